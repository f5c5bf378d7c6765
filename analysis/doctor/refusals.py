"""Findings on what was refused lately."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import get_args

from canaryloop.analysis.doctor.commands import with_dead_letters
from canaryloop.analysis.doctor.models import Finding, Fix, Level
from canaryloop.events import MODELS, Feedback, Signal
from canaryloop.settings import Settings
from canaryloop.sources import SOURCES, Route
from canaryloop.store.database import Connection

_MOST_KINDS = 50
_ONGOING = timedelta(hours=1)

_RECENT = f"""
    SELECT agent, route, code, field, sum(count) AS refused, max(minute) AS last
    FROM refusals
    WHERE minute >= toStartOfMinute({{since:DateTime64(6, 'UTC')}})
        AND ({{only:String}} = '' OR agent IN ({{only:String}}, ''))
    GROUP BY agent, route, code, field
    ORDER BY last >= {{ongoing:DateTime64(6, 'UTC')}} DESC, refused DESC, agent, route, code, field
    LIMIT {_MOST_KINDS}
"""

_FEEDBACK, _SIGNALS = (", ".join(get_args(model.model_fields["kind"].annotation)) for model in (Feedback, Signal))
# The fault, and its fix.
_OF_EVENTS = {
    "unreadable": ("it cannot be read", "Send each event as one JSON object, in UTF-8."),
    "unknown_type": ("`type` is unknown", f"Use one of {', '.join(MODELS)}."),
    "unknown_kind": ("`kind` is unknown", f"Feedback is one of {_FEEDBACK}. A signal is one of {_SIGNALS}."),
    "missing_field": ("{field} is missing", "Add {field}."),
    "invalid_value": ("{field} has a wrong value", "Correct {field}."),
    "future_time": ("the time is over a day ahead", "Check the sender's clock, and the unit of its times."),
    "too_large": (
        "it is past a limit on size",
        "Shorten its texts and ids, or send fewer attributes. On Kafka, the setting kafka_event_bytes applies too.",
    ),
    "too_many": (
        "{field} is new, and there are too many already",
        "Check that {field} is a name, and not an id or a time. Else raise the setting max_agents or max_versions.",
    ),
    "wrong_agent": ("the token is for this agent, and `agent` names another", "Correct it, or use its own token."),
    "bad_score": (
        "a score cannot be used",
        "Give it a name, a finite value, and a trace or session id. Map a text in the setting langfuse_scores.",
    ),
    "unstorable": ("ClickHouse would not take it", "Check that ClickHouse is a release that the manual supports."),
}
# These are turned away unread, so nothing tells whose they are, and no reply has more to say.
OF_CALLERS = {
    "no_token": ("no token was sent", "{how}"),
    "unknown_token": ("the token is not among the service's", "Compare it with the setting tokens. {how}"),
    "wrong_role": ("{token} lacks the role `ingest`", "Add that role in the setting tokens, or use another. {how}"),
    "other_site": (
        "it came under an unknown host name, or from another site's page",
        "Add the name that senders call to the setting allowed_hosts. Pages send through the browser script.",
    ),
    "grpc": (
        "the exporter speaks gRPC, and this port takes only HTTP/1.1",
        "Set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf where the application runs. "
        "If its code makes the exporter, use the one for OTLP over HTTP.",
    ),
}
_OF_REQUESTS = OF_CALLERS | {
    "unreadable_body": ("the body cannot be read", "Send JSON Lines, an array or one object, plain or gzipped."),
    "large_body": ("the body is too large", "Send smaller batches, or raise the setting buffer_bytes."),
    "too_fast": (
        "one address sends too fast",
        "Send events in batches, or raise the setting ingest_requests_per_second.",
    ),
    "bad_token": (
        "the token is wrong or has expired",
        "Give the back end the service's browser_secret, and the script a function that fetches a fresh token.",
    ),
    "bad_origin": ("the origin is not allowed", "If the pages are yours, add their origin to browser_origins."),
    "browser_off": ("feedback from browsers is off", "Set browser_secret and browser_origins."),
}
_NUMBER = "Give {field} as a number that is not negative, with no unit."
_BY_FIELD = {
    "time": "Give `time` as ISO 8601, or as Unix seconds or milliseconds.",
    "completed": "Give `completed` as true or false.",
    "value": "Give `value` as a finite number, or as true or false.",
    "tools": 'Give `tools` as a list of names, or of objects with a "name".',
    "cached_input_tokens": "Give `cached_input_tokens` as a whole number, and count them in `input_tokens` too.",
    **dict.fromkeys(("latency_ms", "cost_usd", "input_tokens", "output_tokens"), _NUMBER),
}


def check_refusals(
    connection: Connection, only: str, since: datetime, now: datetime, settings: Settings
) -> Iterator[Finding]:
    rows = connection.rows(_RECENT, only=only, since=since, ongoing=now - _ONGOING)
    for agent, route, code, field, count, last in rows:
        fault, advice = (_OF_EVENTS | _OF_REQUESTS).get(code, _OF_EVENTS["invalid_value"])
        if code == "invalid_value":
            advice = _BY_FIELD.get(field, advice)
        source = SOURCES[route]
        advice = source.fixes.get((code, field), advice)
        words = {
            "field": f"`{field}`" if field else "a field",
            "token": f"the token `{field}`" if field else "the caller",
            "how": f"The sender needs the secret of a token with the role `ingest`, {source.where_token_goes}.",
        }
        reasons = "" if code in OF_CALLERS else source.where_reasons_are
        text = f"{advice.format(**words)} {reasons}".strip()
        noun = "request" if code in _OF_REQUESTS else "record" if source.sends_traces else "event"
        yield Finding(
            level=_level(route, code) if last >= now - _ONGOING else "note",
            code="refused",
            subject=f"{code}:{field}" if field else code,
            agent=agent or None,
            message=f"{count:,} {noun}{' was' if count == 1 else 's were'} refused {source.origin}, the last at "
            f"{last:%H:%M} UTC: {fault.format(**words)}.",
            effect="They wait as dead letters, and count in no metric."
            if route == "kafka"
            else "What was refused is lost, unless it is sent again.",
            count=count,
            fix=with_dead_letters(text, settings) if route == "kafka" else Fix(text=text, route=route),
        )


def _level(route: Route, code: str) -> Level:
    if code == "large_body" and route in ("client", "events"):
        return "note"  # The client and `import` send it again in halves.
    # Anyone on the internet can be refused there, and that must not fail a script.
    # What comes too fast is mostly sent again.
    return "warning" if route == "browser" or code == "too_fast" else "problem"
