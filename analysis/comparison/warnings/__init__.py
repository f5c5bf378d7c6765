"""Finds the reasons for which a comparison cannot be trusted as it stands."""
