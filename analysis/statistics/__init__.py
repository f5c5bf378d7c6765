"""The tests behind a verdict, as pure functions of arrays."""
