"""The checks that a reply must pass, with one module for each layer."""
