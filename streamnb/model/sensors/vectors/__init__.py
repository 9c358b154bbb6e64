"""Sensors of vectors: a Gaussian for each class, with one full covariance for all."""
