"""The HTML pages, which are rendered on the server."""
