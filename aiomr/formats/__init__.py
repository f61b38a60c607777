"""Reading input and writing output."""
