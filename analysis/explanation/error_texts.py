"""Looks up the patterns of the errors that causes name. They are read from `events` each time, and never kept."""

from collections.abc import Sequence

from canaryloop.analysis.explanation.cause import Cause, Suspect
from canaryloop.analysis.explanation.reading import Scope
from canaryloop.analysis.explanation.wording import renamed
from canaryloop.analysis.sessions.error_kinds import error_kind, error_pattern, kind_text
from canaryloop.store.database import Connection

Examples = dict[str, list[str]]
"""The ids of a few sessions that have each kind of error."""

_EXAMPLES = 3


def find_examples(connection: Connection, scope: Scope, causes: Sequence[Cause]) -> Examples:
    """Return the canary's latest sessions with each error that the causes name, whose text will expire last."""
    kinds = {int(each.error_kind, 16) for cause in causes for each in (cause, *cause.related) if each.error_kind}
    if not kinds:
        return {}
    having = f"{scope.on_side(1, 'turns')} AND hasAny(arrayPushBack(tool_errors, error_kind), {{kinds:Array(UInt64)}})"
    rows = connection.rows(
        f"""
        SELECT
            arrayJoin(arrayIntersect(arrayPushBack(tool_errors, error_kind), {{kinds:Array(UInt64)}})) AS kind,
            groupArraySorted({_EXAMPLES})((-toInt64(toUInt32(time)), session_id)).2
        {scope.rows("turns", having, final=False)}
        GROUP BY kind
        """,
        **scope.parameters,
        kinds=sorted(kinds),
    )
    return {kind_text(kind): list(sessions) for kind, sessions in rows}


def with_error_texts(connection: Connection, agent: str, causes: Sequence[Cause], examples: Examples) -> list[Cause]:
    """Return the causes with each error's pattern. An error whose text is gone keeps its kind for a name."""
    if not examples:
        return list(causes)
    rows = connection.rows(
        f"""
        SELECT {error_kind("message")} AS message_kind, any({error_pattern("message")})
        FROM events
        ARRAY JOIN arrayPushBack(tools.error, ifNull(error, '')) AS message
        WHERE agent = {{agent:String}} AND session_id IN {{sessions:Array(String)}} AND NOT expired AND message != ''
        GROUP BY message_kind
        """,
        agent=agent,
        sessions=sorted({session for sessions in examples.values() for session in sessions}),
    )
    patterns = {kind_text(kind): pattern for kind, pattern in rows}

    def value(suspect: Suspect) -> dict[str, str]:
        return {"value": patterns.get(suspect.error_kind or "", suspect.value)}

    def shown(cause: Cause) -> Cause:
        related = [each.model_copy(update=value(each)) for each in cause.related]
        named = cause.model_copy(update=value(cause) | {"related": related})
        return named.model_copy(update={"sentence": renamed(cause, named.name)})

    return [shown(cause) for cause in causes]
