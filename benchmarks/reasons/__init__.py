"""What explanations cost, and whether their reasons can be believed."""
