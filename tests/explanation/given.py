from tests.analysis.given import CANARY, CONTROL, outcome, turn


def visits(version, count, made, *, first_minute=0, minutes=600):
    """One user a session. `made` gives a session's fields from its number, with `completed` among them."""
    events = []
    for number in range(count):
        name, minute = f"{version}-{first_minute}-{number}", first_minute + minutes * number / count
        fields = {"user_id": name} | made(number)
        events.append(outcome(name, fields.pop("completed", number % 11 > 0), minute))
        events.append(turn(name, minute=minute, version=version, **fields))
    return events


def shop(failing):
    """A third of the sessions are refunds, whose tool fails in `failing` of 50 calls, and the session with it."""

    def made(number):
        if number % 3:
            return {"scenario": "search", "tools": [{"name": "find"}], "attributes": {"request": f"r{number}"}}
        if number // 3 * 7 % 50 >= failing:
            return {"scenario": "refund", "tools": [{"name": "退款<b>"}]}
        call = {"name": "退款<b>", "error": f"Ledger timed out on order {number}"}
        return {"scenario": "refund", "tools": [call], "completed": False}

    return made


def failing_tool(count=1500):
    return visits(CONTROL, count, shop(1)) + visits(CANARY, count, shop(13))
