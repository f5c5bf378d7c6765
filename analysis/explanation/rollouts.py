"""Explains rollouts in a thread of its own, so that no page, notification or evaluation waits long for a search."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import datetime, timedelta

from canaryloop.analysis.explanation.cause import Cause
from canaryloop.analysis.explanation.versions import Leads, find_leads
from canaryloop.analysis.rollouts.models import RolloutReport
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.failure_log import FailureLog

_PATIENCE_SECONDS = 2
# While only its figures change, a rollout is searched for at most a tenth of the time.
_REST_PER_SECOND = 9
_QUICK_SECONDS = 0.5
# Late events, erasure and retention change the causes of a rollout that is no longer evaluated.
_RENEWED_AFTER = timedelta(minutes=1)
_DROPPED_AFTER = timedelta(minutes=10)


@dataclass
class _Search:
    """A rollout's latest search, and the result of the last one that ended."""

    harms: object
    figures: object
    asked: datetime
    running: Future[None] | None = None
    leads: Leads | None = None
    seconds: float = 0


class RolloutExplainer:
    """Finds and caches the causes of rollouts, when someone asks for them. Any thread may call it."""

    def __init__(self, rollouts: Rollouts) -> None:
        self._rollouts = rollouts
        self._thread, self._lock, self._failures = ThreadPoolExecutor(1, "explain"), threading.Lock(), FailureLog()
        self._searches: dict[tuple[str, int], _Search] = {}

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def causes(self, report: RolloutReport) -> list[Cause] | None:
        """Return the causes to show, or None if the first search of this harm has failed or is still running."""
        if leads := self._leads(report):
            with self._failures.attempt("Looking up the errors of an explanation"):
                return leads.shown(self._rollouts.store)
        return leads.causes if leads else None

    def top_cause(self, report: RolloutReport) -> Cause | None:
        """Return the first cause with no error's text, or None if there is none within two seconds."""
        leads = self._leads(report)
        return leads.causes[0] if leads and leads.causes else None

    def _leads(self, report: RolloutReport) -> Leads | None:
        if report.evaluated_at is None:
            return Leads(report.agent, [], {})
        harms = {key for key, each in report.metrics.items() if each.guard and each.status == "worse"}
        figures, now, key = (report.arms, report.metrics), self._rollouts.clock(), (report.rollout, report.number)
        with self._lock:
            self._searches = {key: each for key, each in self._searches.items() if now - each.asked < _DROPPED_AFTER}
            search = self._searches.get(key)
            if search is None or search.harms != harms:
                if search and search.running:
                    search.running.cancel()
                search = self._searches[key] = _Search(harms, figures, now)
            if search.running is None or (search.running.done() and _is_due(search, figures, now)):
                search.figures, search.asked = figures, now
                search.running = self._thread.submit(self._search, search, report)
            running, waited = search.running, max((now - search.asked).total_seconds(), 0)
        if search.leads is None or search.seconds < _QUICK_SECONDS:
            wait([running], max(_PATIENCE_SECONDS - waited, 0))
        return search.leads

    def _search(self, search: _Search, report: RolloutReport) -> None:
        rollouts, began = self._rollouts, time.monotonic()
        with self._failures.attempt(f"The explanation of the rollout {report.rollout}"):
            options = rollouts.get(report.rollout, report.number).options()
            if report.closed_at and report.closed_at > report.started_at:
                options = options.model_copy(update={"until": report.closed_at})
            now = report.evaluated_at or rollouts.clock()
            search.leads = find_leads(rollouts.store, rollouts.settings, report, options, now)
        search.seconds = time.monotonic() - began


def _is_due(search: _Search, figures: object, now: datetime) -> bool:
    age = abs(now - search.asked)
    has_rested = search.seconds < _QUICK_SECONDS or age.total_seconds() >= (1 + _REST_PER_SECOND) * search.seconds
    return has_rested and (search.figures != figures or age >= _RENEWED_AFTER)
