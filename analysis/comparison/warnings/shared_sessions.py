"""Finds conversations that are folded under one session id, and feedback that is lost to one, for `shared_session`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import numpy as np

from canaryloop.analysis.comparison.report import ReportWarning
from canaryloop.analysis.comparison.samples import OF_VERSIONS, SINCE, UNTIL
from canaryloop.analysis.comparison.warnings.failure_rates import FAILURES, read_failure_rates
from canaryloop.analysis.comparison.warnings.recent_traffic import FEWEST_LEFT_OUT, RecentTraffic, is_too_many
from canaryloop.analysis.sessions.environments import ENVIRONMENT
from canaryloop.analysis.sessions.inventory import listed
from canaryloop.analysis.sessions.orphans import orphans_among
from canaryloop.analysis.sessions.settling.history import MOST_TURNS
from canaryloop.analysis.sessions.settling.workspace import known_user
from canaryloop.session_ids import IS_DERIVED_SQL, PLACEHOLDER_SQL, SENT_PLACEHOLDER_SQL, SessionIds
from canaryloop.store.database import Connection
from canaryloop.store.events import SESSION_KEY

# More people than a small group chat has, and more endings than one conversation has.
_MANY = 15
# No conversation has this many turns.
_ENDLESS = 1000
_LARGE_SHARE = 0.1
_FAILING_SHARE = 0.25
_MOST_SUSPECTS = 200
_MOST_NAMED = 3
_LONGEST_NAME = 80

_IN_SPAN = f"agent = {{agent:String}} AND time >= {SINCE} AND time < {UNTIL}"
# The report's filter names a column that `events` lacks.
_ENVIRONMENT = f"attributes['{ENVIRONMENT}'] AS {ENVIRONMENT}"

# A shared session may have begun long before the span, and on any version. FINAL would only make this slower.
_SUSPECTS = f"""
    SELECT session_id, max(turns_sent) >= {MOST_TURNS}
    FROM sessions
    WHERE agent = {{agent:String}} AND received >= {SINCE} - INTERVAL 1 DAY AND turns_sent >= {_MANY}
        AND (users != 1 OR turns_sent >= 10 * {_MANY})
    GROUP BY session_id
    ORDER BY max(users) >= {_MANY} DESC, max(turns_sent) DESC, session_id
    LIMIT {_MOST_SUSPECTS}
"""
_UNDER_SUSPECTS = f"{_IN_SPAN} AND session_id IN {{suspects:Array(String)}}"
_REACTIONS = f"""
    SELECT session_id, uniqExactIf(content, type = 'outcome') AS outcomes,
        uniqExactIf(content, kind = 'thumbs_down') AS thumbs_down
    FROM events WHERE {_UNDER_SUSPECTS} AND type != 'turn'
    GROUP BY session_id
"""
_UNDER_PLACEHOLDERS = f"""
    SELECT agent, session_id, turn_id, content, {SENT_PLACEHOLDER_SQL} AS sent_under
    FROM events
    WHERE {_IN_SPAN} AND type != 'turn'
        AND ({IS_DERIVED_SQL} OR session_id = '' AND turn_id != '' AND placeholder != '')
"""
# A Langfuse score that names only a session has no agent until a trace of that session says whose it is.
_SESSION_SCORES = f"""
    SELECT lowerUTF8(substring(trace_id, {len(SESSION_KEY) + 1})) AS sent_under, uniqExact(span_id)
    FROM spans
    WHERE startsWith(trace_id, '{SESSION_KEY}') AND sent_under IN {{placeholders:Array(String)}}
        AND only_for IN ('', {{agent:String}}) AND start_us >= {{since:Int64}} AND start_us < {{until:Int64}}
    GROUP BY sent_under
"""


@dataclass(frozen=True)
class _Suspect:
    """What one version has sent under one session id. `anonymous` counts the turns with no user."""

    session_id: str
    version: str
    turns: int
    users: int
    anonymous: int
    anonymous_ids: int
    errors: int
    seconds: int
    outcomes: int
    thumbs_down: int
    is_cut: bool
    """Whether the session has more turns than a session is derived from."""

    def is_implausible(self, traffic: int, span: timedelta) -> bool:
        """Return whether its turns with no user are too many, or too unlike one conversation, to be one."""
        return (
            self.anonymous >= _MANY
            and is_too_many(self.anonymous, traffic)
            and (
                self.anonymous >= _ENDLESS
                or max(self.anonymous - self.anonymous_ids, self.outcomes) >= _MANY
                or max(self.errors, self.thumbs_down) >= max(_MANY, _FAILING_SHARE * self.turns)
                # A conversation ends, while an id that everyone shares keeps pace with the traffic.
                or (
                    self.anonymous >= max(3 * _MANY, _LARGE_SHARE * traffic)
                    and self.seconds >= span.total_seconds() / 2
                )
            )
        )


def shared_sessions(connection: Connection, session_ids: SessionIds, recent: RecentTraffic) -> Iterator[ReportWarning]:
    """Yield one warning for all the session ids that hide a part of the recent traffic."""
    faults = [
        *_folded(connection, session_ids, recent),
        *_folded_in_small_groups(connection, recent),
        *_repeated_turn_ids(connection, recent),
        *_lost_reactions(connection, session_ids, recent),
        *_failure_path(connection, recent),
    ]
    if faults:
        advice = (
            "Give each conversation its own session_id, or each turn a turn_id that no other has, and send the same "
            "ids with its feedback. This ends by itself once two thirds of the canary's traffic have come after that."
        )
        yield ReportWarning.block("shared_session", " ".join([*faults, advice]))


def _folded(connection: Connection, session_ids: SessionIds, recent: RecentTraffic) -> Iterator[str]:
    """Yield a fault for each version that has many conversations under a few session ids."""
    suspects = _read_suspects(connection, session_ids, recent)
    for version in sorted({each.version for each in suspects}):
        turns, sessions = recent.count("turns", version), recent.count("sessions", version)
        own = [each for each in suspects if each.version == version]
        folds = [
            each
            for each in own
            if each.users >= _MANY
            or each.is_cut
            or session_ids.is_placeholder(each.session_id)
            or each.is_implausible(turns, recent.duration(version))
        ]
        hidden, users = sum(each.turns for each in folds), sum(each.users for each in folds)
        if is_too_many(users, sessions) or is_too_many(hidden, max(turns - hidden, 0)):
            names = _named([each.session_id for each in folds])
            whose = f" of {users:,} users" if users >= _MANY else ""
            yield (
                f"{hidden:,} recent turns{whose} on {version!r} are folded under the session id {names}, so their "
                "sessions are not counted. If that id means no session, list it in placeholder_sessions."
            )


def _folded_in_small_groups(connection: Connection, recent: RecentTraffic) -> Iterator[str]:
    """Yield a fault if the canary's ids, as when made of the minute or the host, each fold a few users' failures."""
    selection, failing = recent.selection, " OR ".join(FAILURES["sessions"])
    # `users` is never lowered, so the latest row of each session has its highest.
    rows = connection.rows(
        f"""
        SELECT version, sum(most - 1), min(session_id)
        FROM (
            SELECT session_id, any(version) AS version, max(users) AS most
            FROM (SELECT * {selection.rows("sessions", final=False)} AND users > 1 AND ({failing}))
            GROUP BY session_id
        )
        WHERE most < {_MANY}
        GROUP BY version
        """,
        **selection.parameters,
    )
    found = {version: (hidden, example) for version, hidden, example in rows}
    if selection.canary in found:
        hidden, example = found[selection.canary]
        control, canary = (recent.count("sessions", version) for version in (selection.control, selection.canary))
        expected = found.get(selection.control, (0, ""))[0] * canary / max(control, 1)
        if hidden >= 2 * _MANY and is_too_many(hidden - 2 * expected, canary):
            yield (
                f"{hidden:,} recent users on {selection.canary!r} are folded into other users' failing sessions, "
                f"such as {_named([example])}, which control's are not."
            )


def _read_suspects(connection: Connection, session_ids: SessionIds, recent: RecentTraffic) -> list[_Suspect]:
    """Return the session ids that may be shared, the largest first.

    They are read from `events`, since turns with one id replace each other in `turns`.
    """
    if not (is_cut := {name: bool(cut) for name, cut in connection.rows(_SUSPECTS, **recent.whole.parameters)}):
        return []
    rows = connection.records(
        f"""
        WITH {known_user("user_id")} AS user, {_ENVIRONMENT}
        SELECT * FROM (
            SELECT
                session_id,
                version,
                uniqExact(turn_id, time) AS turns,
                uniqExactIf(user, user != '') AS users,
                uniqExactIf(turn_id, time, user = '') AS anonymous,
                uniqExactIf(turn_id, user = '') AS anonymous_ids,
                uniqExactIf(turn_id, time, failed) AS errors,
                dateDiff('second', min(time), max(time)) AS seconds
            FROM events
            WHERE {_UNDER_SUSPECTS} AND type = 'turn' AND {OF_VERSIONS} AND {recent.selection.traffic.sql}
            GROUP BY session_id, version
        ) AS sent
        LEFT JOIN ({_REACTIONS}) AS reactions USING session_id
        ORDER BY turns DESC, session_id
        """,
        suspects=list(is_cut),
        anonymous_users=sorted(session_ids.anonymous_users),
        **recent.selection.parameters,
    )
    return [_Suspect(**row, is_cut=is_cut[row["session_id"]]) for row in rows]


def _repeated_turn_ids(connection: Connection, recent: RecentTraffic) -> Iterator[str]:
    """Yield a fault where a user's turns under a placeholder have replaced each other, having the same turn id."""
    replacing = f"{IS_DERIVED_SQL} AND turns_sent > 1"
    whole = recent.whole
    if not connection.rows(
        f"SELECT 1 {whole.rows('sessions', final=False)} AND {replacing} LIMIT 1", **whole.parameters
    ):
        return
    rows = connection.rows(
        f"""
        WITH {_ENVIRONMENT}
        SELECT version, sum(turns - 1), groupUniqArray({PLACEHOLDER_SQL})
        FROM (
            SELECT session_id, version, uniqExact(time) AS turns
            FROM events
            WHERE {_IN_SPAN} AND type = 'turn' AND {OF_VERSIONS} AND {IS_DERIVED_SQL} AND {whole.traffic.sql}
            GROUP BY session_id, version, revision
            HAVING turns > 1
        )
        GROUP BY version
        ORDER BY version
        """,
        **recent.selection.parameters,
    )
    for version, replaced, names in rows:
        if is_too_many(replaced, recent.count("sessions", version)):
            yield (
                f"{replaced:,} recent turns on {version!r} under the placeholder session id {_named(sorted(names))} "
                "were replaced by later ones with the same turn id."
            )


def _lost_reactions(connection: Connection, session_ids: SessionIds, recent: RecentTraffic) -> Iterator[str]:
    """Yield a fault if many reactions under a placeholder have found no turn.

    Such reactions have no version, so their number is compared with the version that has less traffic.
    """
    whole, placeholders = recent.whole, sorted(session_ids.placeholders)
    has_scores = bool(connection.rows(_SESSION_SCORES, placeholders=placeholders, **whole.parameters))
    if not has_scores and not connection.rows(f"{_UNDER_PLACEHOLDERS} LIMIT 1", **whole.parameters):
        return
    parameters = recent.selection.parameters
    lost = Counter(orphans_among(connection, _UNDER_PLACEHOLDERS, "sent_under", **parameters))
    if has_scores:
        in_use = f"SELECT DISTINCT {PLACEHOLDER_SQL} {whole.rows('sessions', final=False)} AND {IS_DERIVED_SQL}"
        placeholders = [name for (name,) in connection.rows(in_use, **parameters)]
        lost.update(
            {row[0]: row[1] for row in connection.rows(_SESSION_SCORES, placeholders=placeholders, **parameters)}
        )
    if lost.total() < FEWEST_LEFT_OUT:
        return
    sizes = [recent.count("sessions", version) for version in (whole.control, whole.canary)]
    if is_too_many(lost.total(), min(filter(None, sizes), default=0)):
        names = _named(sorted(lost, key=lambda name: (-lost[name], name)))
        yield (
            f"{lost.total():,} recent feedback, signal, outcome and score events have the placeholder session id "
            f"{names}, and nothing else tells which turn they are about, so they are not counted."
        )


def _failure_path(connection: Connection, recent: RecentTraffic) -> Iterator[str]:
    """Yield a fault if the canary fails more than control, and does so under a placeholder.

    The tests may miss that, since they leave out a sign of failure that control has never reported.
    """
    whole = recent.whole
    lone = f"{whole.rows('sessions', final=False)} AND version = {{canary:String}} AND {IS_DERIVED_SQL}"
    if not connection.rows(f"SELECT 1 {lone} LIMIT 1", **whole.parameters):
        return
    selection = recent.selection
    count, names = connection.rows(
        f"SELECT uniqExact(session_id), arraySort(groupUniqArray({PLACEHOLDER_SQL})) {lone}", **selection.parameters
    )[0]
    if not is_too_many(count, recent.count("sessions", whole.canary) - count):
        return
    rates = partial(read_failure_rates, connection, selection, "sessions")
    placeholders, others = rates(whole.canary, IS_DERIVED_SQL), rates(whole.canary, f"NOT {IS_DERIVED_SQL}")
    if np.any(placeholders.exceed(others) & rates(whole.canary).exceed(rates(whole.control))):
        yield (
            f"{count:,} recent turns of the canary have the placeholder session id {_named(names)}. They fail clearly "
            "more than its other sessions, and make it fail more than control."
        )


def _named(session_ids: list[str]) -> str:
    """Return the first few session ids, shortened, for a sentence."""
    return listed([name[:_LONGEST_NAME] for name in session_ids], _MOST_NAMED)
