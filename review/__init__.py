"""The weekly review, and the cases that it makes."""
