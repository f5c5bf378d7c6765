"""How commands show their results in a terminal."""
