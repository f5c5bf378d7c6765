"""Judges a sample of live sessions, and stores the judge's scores as ordinary score events."""

import asyncio
import logging
import random
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from msgspec import json

from canaryloop.analysis.sessions.conversation import read_conversation
from canaryloop.clock import Clock, utc_now
from canaryloop.errors import InputError
from canaryloop.events import CUT_MARK
from canaryloop.ingest.events.body import read_body
from canaryloop.ingest.redaction import VERBATIM, Redactor
from canaryloop.jobs import Job
from canaryloop.regression.judge.draws import Drawn, Slot, draw, record, waiting
from canaryloop.regression.judge.judging import Grade, open_judge
from canaryloop.regression.judge.prompts import Answer
from canaryloop.regression.judge.rubric import load_rubric
from canaryloop.regression.judge.turns import answer_at
from canaryloop.settings import Settings
from canaryloop.settings.judge import JUDGE_SCORE
from canaryloop.store.database import Connection, Store
from canaryloop.store.events import insert_events

_log = logging.getLogger(__name__)

_EVERY_SECONDS = 0.5
_LOOK_FOR_STOP_SECONDS = 0.1
_PAUSE_AFTER_FAILURE = timedelta(minutes=1)
_LONGEST_REASON = 2000


class LiveJudge:
    """The job that draws and judges sessions. Its progress is in ClickHouse, so another process can take over."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        settle: Callable[[], None],
        stalled_since: Callable[[], datetime | None],
        stopping: Callable[[], bool],
        clock: Clock = utc_now,
        redactor: Redactor = VERBATIM,
    ) -> None:
        self._store, self._settings, self._clock, self._redactor = store, settings, clock, redactor
        self._settle, self._stalled_since, self._stopping = settle, stalled_since, stopping
        self._drawn: Slot | None = None
        self._finished: Slot | None = None
        self._paused_until = clock()
        self._unsaved: list[tuple[Drawn, str, Grade]] = []
        self._warned: str | None = None

    def jobs(self) -> list[Job]:
        """Return the job, or none if the judge is off. A wrong rubric or setting raises InputError, at start-up."""
        if not self._settings.judge_daily_cap:
            return []
        if not self._settings.keeps_text:
            raise InputError('judge_daily_cap is set, but with stored_text = "none" the judge has nothing to read.')
        load_rubric(self._settings.judge_rubric)
        return [Job("judge", _EVERY_SECONDS, self.judge_some)]

    def judge_some(self) -> int:
        """Judge a few sessions, and return how many. They are few, so that a process that loses the jobs soon stops."""
        self._save()
        now = self._clock()
        slot = Slot.at(now, self._settings)
        if slot == self._finished or now < self._paused_until:
            return 0
        self._draw_if_due(slot)
        with self._store.connection() as connection:
            rows = waiting(connection, self._settings, slot.day)
            # Recorded before the request, so that no crash makes us pay for a session twice.
            record(connection, [row._replace(state="begun") for row in rows])
            chosen = {row: _choose_turn(connection, row) for row in rows}
            record(connection, [row._replace(state="not_judged") for row, turn in chosen.items() if not turn])
        if not rows:
            self._finished = self._drawn
        if turns := [(row, *turn) for row, turn in chosen.items() if turn]:
            grades = asyncio.run(self._grade([answer for _, _, answer in turns]))
            self._unsaved = [(row, turn_id, grade) for (row, turn_id, _), grade in zip(turns, grades, strict=True)]
            self._note_failures(grades)
            self._save()
        return len(rows)

    def _draw_if_due(self, slot: Slot) -> None:
        """Draw the slot's sessions once none is still waiting to be stored, since those may all be of one version."""
        stalled = self._stalled_since()
        if slot != self._drawn and (stalled is None or stalled > slot.until):
            self._settle()
            with self._store.connection() as connection:
                draw(connection, self._settings, slot)
            self._drawn = slot

    async def _grade(self, answers: Sequence[Answer]) -> list[Grade]:
        # With no cache, since the judge's reasons quote users, whose text belongs in ClickHouse alone.
        async with open_judge(self._settings, cached=False) as judge:
            assert judge
            if judge.used.warning and judge.used.warning != self._warned:
                _log.warning("%s", judge.used.warning)
            self._warned = judge.used.warning
            tasks = [asyncio.create_task(judge.grade(answer)) for answer in answers]
            while not self._stopping() and not all(task.done() for task in tasks):
                await asyncio.wait(tasks, timeout=_LOOK_FOR_STOP_SECONDS)
            stopped = Grade(None, "The service is stopping.", None)
            return [stopped if task.cancel() else task.result() for task in tasks]

    def _note_failures(self, grades: Sequence[Grade]) -> None:
        failures = [grade.reason for grade in grades if grade.passed is None]
        if failures:
            _log.warning("%d of %d live sessions were not judged: %r", len(failures), len(grades), failures[0])
        if len(failures) == len(grades):
            # Without a pause, an outage would use up the whole draw.
            self._paused_until = self._clock() + _PAUSE_AFTER_FAILURE

    def _save(self) -> None:
        """Store the grades. They were paid for, so they are kept in memory until ClickHouse takes them."""
        if not self._unsaved:
            return
        now = self._clock()
        if events := [event for judged in self._unsaved for event in _scores(*judged, now)]:
            insert_events(self._store, read_body(json.encode(events), now, redactor=self._redactor).rows)
        ended = [
            row._replace(state="not_judged" if grade.passed is None else "judged", cost_usd=grade.cost_usd)
            for row, _, grade in self._unsaved
        ]
        with self._store.connection() as connection:
            record(connection, ended)
        self._unsaved = []


def _choose_turn(connection: Connection, row: Drawn) -> tuple[str, Answer] | None:
    """Return a random turn to judge, since the last is often only thanks, or None if the version had no question."""
    turns = read_conversation(connection, row.agent, row.session_id).turns
    places = [place for place, turn in enumerate(turns) if turn.version == row.version and turn.question.strip()]
    if not places:
        return None
    place = random.Random(row.session_id).choice(places)
    return turns[place].turn_id, answer_at(turns, place)


def _scores(row: Drawn, turn_id: str, grade: Grade, now: datetime) -> list[dict[str, object]]:
    if grade.passed is None:
        return []
    reason = grade.reason[:_LONGEST_REASON] + (CUT_MARK if len(grade.reason) > _LONGEST_REASON else "")
    target = {"type": "score", "agent": row.agent, "session_id": row.session_id, "turn_id": turn_id, "time": now}
    return [
        {**target, "name": JUDGE_SCORE, "value": int(grade.passed), "text": reason},
        *({**target, "name": f"{JUDGE_SCORE}_{name}", "value": score} for name, score in grade.scores.items()),
    ]
