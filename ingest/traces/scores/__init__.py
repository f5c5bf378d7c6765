"""Scores, feedback and evaluations, which wait among the spans until a trace says which agent they are about."""
