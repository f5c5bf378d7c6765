"""The HTTP service: its API, its pages and who may use them."""
