"""Values that no reader expects, of every type that JSON has."""

ODD_VALUES = [
    *(None, True, 0, -1, 1.5, 1e300, -1e300, 10**30, 10**400, float("nan"), float("inf")),
    *("", " ", "NaN", "\x00", "\ud83d", "'\\", "²", "٣", "9" * 5000),
    *("0001-01-01T00:00:00+08:00", "9999-12-31T23:59:59-08:00"),
    *("{", '"', '{"args": 1, "kwargs": 2}', '{"input": 1e300, "output": -1, "total": []}', '{"prompt_tokens": {}}'),
    *([], [[1]], {}, {"a": {"b": None}}),
]  # fmt: skip
