"""Runs an admin's own read-only query on the views `sessions`, `turns` and `eval_result`."""
