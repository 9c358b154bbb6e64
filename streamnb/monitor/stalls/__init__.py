"""Stalls: finding them, naming them, and ending a process that cannot stop by itself."""
