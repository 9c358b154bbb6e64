"""Reading and writing the user's topics."""
