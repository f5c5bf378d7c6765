"""Small events, and the way from them to a report. A time is given in minutes after START."""

from datetime import UTC, datetime, timedelta

from canaryloop.analysis.comparison.compare import assess
from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.comparison.question import find_question
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.analysis.statistics.design import USER_CORRELATION, Design, user_weights
from canaryloop.ingest.events.batch import check_events
from canaryloop.settings import Settings
from canaryloop.store.events import insert_events

START = datetime(2026, 9, 14, 8, tzinfo=UTC)
NOW = START + timedelta(days=7)
AGENT, CONTROL, CANARY = "bi", "v1", "v2"
SETTINGS = Settings()


def at(minute):
    return START + timedelta(minutes=minute)


def turn(session_id, turn_id="1", minute=0, **fields):
    return _event("turn", minute, **{"version": CONTROL, "session_id": session_id, "turn_id": turn_id} | fields)


def feedback(kind, session_id=None, turn_id=None, minute=5, **fields):
    return _event("feedback", minute, kind=kind, session_id=session_id, turn_id=turn_id, **fields)


def signal(kind, session_id=None, turn_id=None, minute=5, **fields):
    return _event("signal", minute, kind=kind, session_id=session_id, turn_id=turn_id, **fields)


def outcome(session_id, completed, minute=5, **fields):
    return _event("outcome", minute, session_id=session_id, completed=completed, **fields)


def score(name, value, session_id=None, turn_id=None, minute=5, **fields):
    return _event("score", minute, name=name, session_id=session_id, turn_id=turn_id, **fields) | {"value": value}


def _event(type_name, minute, **fields):
    """A field that is None is not sent."""
    event = {"type": type_name, "agent": AGENT, "time": at(minute)} | fields
    return {name: value for name, value in event.items() if value is not None}


def add(store, events, now=NOW):
    """Store the events as one batch, without settling them."""
    batch = check_events(events, now)
    assert (batch.rejected, batch.notes) == ([], [])
    insert_events(store, batch.rows)


def read_report(store, settings=SETTINGS, *, agent=AGENT, control=CONTROL, canary=CANARY, now=NOW, **options):
    """The report on what is settled."""
    return assess(store, settings, find_question(store, agent, control, canary, Options(**options)), now)


def report_on(store, events, settings=SETTINGS, *, now=NOW, **asked):
    """Store the events, settle and report."""
    add(store, events, now)
    settle(store, settings)
    return read_report(store, settings, now=now, **asked)


def usual_design(rows, sizes=None):
    return Design(rows, user_weights(rows, USER_CORRELATION), sizes)


def sessions(version, count, *, first_minute=0, completed=None, handoff=0.0, **fields):
    """One user a session, over ten hours. A share is met exactly, and a field may be a function of the number."""
    events = []
    for number in range(count):
        name, minute = f"{version}-{number}", first_minute + 600 * number / count
        rank = (number * 37 % 100) / 100
        values = {field: value(number) if callable(value) else value for field, value in fields.items()}
        events.append(turn(name, minute=minute, version=version, user_id=name, **values))
        if completed is not None:
            events.append(outcome(name, rank < completed, minute))
        if rank < handoff:
            events.append(signal("handoff", name, minute=minute))
    return events


def reactions(kind, version, count, share, *, skip=0.0, first=0):
    """Feedback or a signal on an exact share of `sessions`, from the session numbered `first` on.

    Those with the same `skip` fall on the same sessions, so give the shares already taken to keep them apart.
    """
    send = feedback if kind in ("thumbs_up", "thumbs_down", "correction") else signal
    return [
        send(kind, f"{version}-{number}", minute=600 * number / count)
        for number in range(first, count)
        if skip <= number * 379 % 1000 / 1000 < skip + share - 1e-9
    ]


def every(nth, value, otherwise):
    """A field of `sessions` that has one value on every nth session."""
    return lambda number: value if number % nth == nth - 1 else otherwise
