"""The write path: files and request bodies in, valid events out."""
