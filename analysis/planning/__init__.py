"""How many users and days a verdict needs, worked out before a rollout."""
