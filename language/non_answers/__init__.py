"""Recognises answers in which the agent declines or finds nothing."""
