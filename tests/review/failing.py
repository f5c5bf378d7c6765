"""Sessions that fail."""

from tests.analysis.given import feedback, turn

SALES = "What were the sales in the east last month?"


def disliked(session, question=SALES, minute=0, **fields):
    return [
        turn(session, minute=minute, question=question, answer="42", **{"user_id": session} | fields),
        feedback("thumbs_down", session, "1", minute + 1),
    ]


def many(count, question=SALES, prefix="s", **fields):
    return [event for number in range(count) for event in disliked(f"{prefix}{number}", question, **fields)]


def distinct(count, prefix="d", **fields):
    """Each fails on a question of its own."""
    questions = {f"{prefix}{number}": f"Show the {prefix} orders of store {number + 1}" for number in range(count)}
    return [event for session, question in questions.items() for event in disliked(session, question, **fields)]
