"""The write path: files and request bodies in, valid rows out.

From the bottom up, each importing only what is listed before it: `redaction`, `events`, `traces`, and then `sdks`,
`files` and `one_agent`.
"""
