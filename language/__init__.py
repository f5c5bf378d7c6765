"""Rules about what users write, in Chinese and English."""
