"""Finds questions, answers and tool calls in the message formats of model APIs and frameworks."""
