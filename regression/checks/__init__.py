"""What is checked of a reply, by layer."""
