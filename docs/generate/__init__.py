"""Writes the parts of the manual that follow from the source. `make docs` runs it, and a test checks the result."""
