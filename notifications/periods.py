"""Finds the notifications that come once in a period: a passed budget, and the weekly digest."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from canaryloop.analysis.metrics.spend import Spend
from canaryloop.errors import NotFoundError
from canaryloop.monitoring.overview import read_overview
from canaryloop.notifications.messages import Message, budget_message, digest_message
from canaryloop.notifications.outbox import Note, read_states
from canaryloop.review.digest.models import Digest
from canaryloop.review.weeks import Week
from canaryloop.settings import Budget, Channel, Settings
from canaryloop.store.database import Connection

DigestReader = Callable[[str, str], Digest]
"""Returns the digest of a week and an agent."""


class BudgetWatch:
    """Finds the budgets that have been passed in the current day or month."""

    def __init__(self, settings: Settings, name: str, channel: Channel) -> None:
        self._name = name
        self._budgets = {
            agent: budget for agent, budget in settings.budgets.items() if not channel.agents or agent in channel.agents
        }

    def baseline(self, connection: Connection, now: datetime) -> list[Note]:
        return [Note(note.subject) for note in self._passed(connection)]

    def news(self, connection: Connection, now: datetime) -> list[Note]:
        if not (passed := self._passed(connection)):
            return []
        sent = read_states(connection, self._name, (note.subject for note in passed))
        return [note for note in passed if not sent[note.subject]]

    def _passed(self, connection: Connection) -> list[Note]:
        """Return a note for each passed budget. Its subject holds the amount, so a raised budget is reported anew."""
        if not self._budgets or not (overview := read_overview(connection)):
            return []
        return [
            Note(
                f"budget {spend.period} {spend.start:%FT%R} {spend.budget_usd} {each.agent}",
                message=budget_message(each.agent, spend, overview.time),
            )
            for each in overview.agents
            for spend in each.spend
            if spend.passed and _is_current(spend, self._budgets.get(each.agent, Budget()))
        ]


def _is_current(spend: Spend, budget: Budget) -> bool:
    """Return whether the spend was measured against today's budget. The stored overview may predate a change."""
    return spend.budget_usd == (budget.daily_usd if spend.period == "day" else budget.monthly_usd)


class DigestWatch:
    """Finds the digest that is due. Only the latest week is ever due, however many were missed."""

    def __init__(self, settings: Settings, read_digest: DigestReader, name: str, channel: Channel) -> None:
        self._settings, self._read_digest = settings, read_digest
        self._name, self._agents = name, channel.agents or ("",)
        self._done: str | None = None

    def baseline(self, connection: Connection, now: datetime) -> list[Note]:
        return [Note(subject) for subject in self._subjects(self._due_week(now))]

    def news(self, connection: Connection, now: datetime) -> list[Note]:
        if (week := self._due_week(now)) == self._done:
            return []
        agents = self._subjects(week)
        unsent = [subject for subject, sent in read_states(connection, self._name, agents).items() if not sent]
        if not unsent:
            self._done = week
        return [Note(subject, message=self._message(week, agents[subject])) for subject in unsent]

    def _subjects(self, week: str) -> dict[str, str]:
        return {f"digest {week} {agent}": agent for agent in self._agents}

    def _due_week(self, now: datetime) -> str:
        """Return the latest week whose hour has come, and whose last sessions have become mature."""
        settings = self._settings
        delay = max(timedelta(hours=settings.digest_hour), timedelta(minutes=settings.maturity_minutes))
        return Week.at(now - delay, settings.review_time_zone).plus(-1).name

    def _message(self, week: str, agent: str) -> Message | None:
        with suppress(NotFoundError):
            digest = self._read_digest(week, agent)
            if digest.volume.sessions or digest.volume_before.sessions or digest.backlog.items:
                return digest_message(digest)
        return None
