"""Records what reviewers decide, and turns confirmed failures into cases."""
