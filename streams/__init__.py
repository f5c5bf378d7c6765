"""What keeps running: the periodic jobs."""
