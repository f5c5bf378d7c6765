"""The routes of the JSON API, with one file for each resource."""
