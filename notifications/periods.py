"""What a channel is told once in a period: a passed budget, and the digest."""

from contextlib import suppress
from datetime import datetime, timedelta

from canaryloop.analysis.metrics.spend import Spend
from canaryloop.errors import NotFoundError
from canaryloop.monitoring.overview import read_overview
from canaryloop.notifications.messages import Message, budget_message, digest_message
from canaryloop.notifications.outbox import Note, read_states
from canaryloop.review.digest.reading import read_digest
from canaryloop.review.service import ReviewService
from canaryloop.review.weeks import Week
from canaryloop.settings import Budget, Channel, Settings
from canaryloop.store.database import Connection


class BudgetWatch:
    def __init__(self, settings: Settings, name: str, channel: Channel) -> None:
        self._name = name
        self._budgets = {
            agent: budget for agent, budget in settings.budgets.items() if not channel.agents or agent in channel.agents
        }

    def standing(self, connection: Connection, now: datetime) -> list[Note]:
        return [Note(note.subject) for note in self._passed(connection)]

    def news(self, connection: Connection, now: datetime) -> list[Note]:
        if not (passed := self._passed(connection)):
            return []
        told = read_states(connection, self._name, (note.subject for note in passed))
        return [note for note in passed if not told[note.subject]]

    def _passed(self, connection: Connection) -> list[Note]:
        """The amount is part of the subject, so that a raised budget is told of when it is passed in turn."""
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
    """The stored overview may be from before the budget was changed."""
    return spend.budget_usd == (budget.daily_usd if spend.period == "day" else budget.monthly_usd)


class DigestWatch:
    """Only the latest week is ever due, however many were missed."""

    def __init__(self, review_service: ReviewService, name: str, channel: Channel) -> None:
        self._review_service, self._name, self._agents = review_service, name, channel.agents or ("",)
        self._done: str | None = None

    def standing(self, connection: Connection, now: datetime) -> list[Note]:
        return [Note(subject) for subject in self._subjects(self._due_week(now))]

    def news(self, connection: Connection, now: datetime) -> list[Note]:
        if (week := self._due_week(now)) == self._done:
            return []
        agents = self._subjects(week)
        untold = [subject for subject, told in read_states(connection, self._name, agents).items() if not told]
        if not untold:
            self._done = week
        return [Note(subject, message=self._message(week, agents[subject])) for subject in untold]

    def _subjects(self, week: str) -> dict[str, str]:
        return {f"digest {week} {agent}": agent for agent in self._agents}

    def _due_week(self, now: datetime) -> str:
        """Sunday's last sessions must have become mature."""
        settings = self._review_service.settings
        delay = max(timedelta(hours=settings.digest_hour), timedelta(minutes=settings.maturity_minutes))
        return Week.at(now - delay, settings.review_time_zone).plus(-1).name

    def _message(self, week: str, agent: str) -> Message | None:
        with suppress(NotFoundError):
            digest = read_digest(self._review_service, week, agent)
            if digest.volume.sessions or digest.volume_before.sessions or digest.backlog.items:
                return digest_message(digest)
        return None
