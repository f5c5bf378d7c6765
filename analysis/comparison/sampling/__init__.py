"""Bounds the memory of a large comparison: ClickHouse totals all its rows, and the tests read a random part of them."""
