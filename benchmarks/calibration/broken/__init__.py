"""Plainly broken canaries and their healthy twins, on thin and messy evidence, under the product's default settings."""
