"""Reads what the LangSmith SDK sends: runs, which become spans, and feedback, which becomes scores."""
