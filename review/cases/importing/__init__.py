"""Imports a file of cases without losing what anyone else has done to them."""
