"""Routes and commands: wiring only."""
