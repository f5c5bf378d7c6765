"""Reduces spans to rows as they arrive (`spans`), and later builds a turn from the rows of a trace (`turns`).

Both rest on `scores`, `conventions`, `messages` and `rows`.
"""
