"""ASGI middleware, for what applies to every request whatever its route."""
