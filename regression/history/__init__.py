"""The runs that were sent to the service."""
