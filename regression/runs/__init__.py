"""A run as data: its plan, attempts and results, and the file that holds them."""
