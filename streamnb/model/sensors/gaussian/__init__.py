"""Sensors that model a number as a normal distribution in each class."""
