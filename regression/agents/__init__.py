"""The ways to call the agent under test."""
