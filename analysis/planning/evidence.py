"""The evidence of quality that a plan expects, and what the verdict's own rules make of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from propcache import cached_property

from canaryloop.analysis.comparison.columns import Columns, known_name
from canaryloop.analysis.comparison.completion import CompletionEvidence
from canaryloop.analysis.comparison.guards import Guard
from canaryloop.analysis.comparison.samples import Sample
from canaryloop.analysis.metrics.definitions import JUDGE_KEY
from canaryloop.analysis.planning.paths import Baseline
from canaryloop.analysis.planning.traffic import Exposure
from canaryloop.analysis.statistics.arrays import Flags
from canaryloop.analysis.statistics.bounds import FEWEST_USERS
from canaryloop.signals import SIGNALS

DEFAULT_COMPLETION = 0.7
EVIDENCE_COLUMNS = ("completed", "outcome", *(each.column for each in SIGNALS if each.counted_in == "sessions"))
# The verdict's rules read sessions and not rates, so they are given this many a version that have the rates.
_TYPICAL_SESSIONS = 50_000


class Ruling(NamedTuple):
    """How a rollout is judged, given its evidence of quality."""

    guards: dict[str, Guard]
    """The measured guards, by key."""
    shortfall: str | None
    """Why no promotion is possible, if that is so."""


@dataclass(frozen=True)
class Evidence:
    """The shares of control's sessions that show how they went."""

    declared: float = 1.0
    """The share of sessions with an outcome."""
    declared_completion: float = DEFAULT_COMPLETION
    failing: float = 0.0
    """Of the sessions with no outcome, the share with a sign of failure."""
    reacting: float = 0.0
    """Of the sessions with no outcome, the share with feedback, a signal or pushback."""

    @property
    def completion(self) -> float:
        """Completion as a report shows it: a session with neither an outcome nor a sign of failure has completed."""
        return self.declared * self.declared_completion + (1 - self.declared) * (1 - self.failing)

    @property
    def informative(self) -> float:
        """The share of all sessions that show anything, good or bad."""
        return self.declared + (1 - self.declared) * self.reacting

    def with_completion(self, completion: float) -> "Evidence":
        """Return evidence with this completion. The rate among declared outcomes moves only as far as it must."""
        if self.declared == 1:
            return replace(self, declared_completion=completion)
        inferred = (completion - self.declared * self.declared_completion) / (1 - self.declared)
        if 0 <= inferred <= 1:
            return replace(self, failing=1 - inferred)
        inferred = float(inferred > 1)
        among_declared = (completion - (1 - self.declared) * inferred) / self.declared
        return replace(self, declared_completion=among_declared, failing=1 - inferred)

    def is_enough(self, exposure: Exposure) -> Flags:
        """Return, by look, whether the evidence is expected to have come from as many users as a promotion needs."""
        on_control, _ = exposure.users_with(self.informative)
        return np.minimum(on_control, self.informative * exposure.canary_sessions) >= FEWEST_USERS - 0.5

    def ruling(self, guards: Mapping[str, Guard], measured: Mapping[str, Baseline], *, enough: bool) -> Ruling:
        """Return how these guards judge a rollout, once its evidence is `enough` or before that."""
        evidence = CompletionEvidence(
            self._typical_sessions, {"outcome"} if self.informative else set(), assume_enough=enough
        )
        judged_share = measured[JUDGE_KEY].coverage if JUDGE_KEY in measured else 0
        adjusted = evidence.adjust(dict(guards), measured, judged_share)
        return Ruling({key: guard for key, guard in adjusted.items() if key in measured}, evidence.shortfall(guards))

    @cached_property
    def _typical_sessions(self) -> Sample:
        rank = np.tile((np.arange(_TYPICAL_SESSIONS) + 0.5) / _TYPICAL_SESSIONS, 2)
        number = np.arange(rank.size)
        columns: dict[str, np.ndarray] = {
            "unit": number,
            "second": np.zeros(rank.size, np.uint32),
            "on_canary": number >= _TYPICAL_SESSIONS,
            "mature": np.ones(rank.size, bool),
            "completed": rank < self.completion,
            "outcome": rank < self.declared * self.declared_completion,
            known_name("outcome"): rank < self.declared,
            "pushback": (rank >= self.declared) & (rank < self.informative),
        }
        return Sample.of(Columns(columns), number)


def measure_evidence(sessions: Sample, kinds_sent: set[str]) -> Evidence:
    """Return the evidence in control's sessions, of which there must be some. The sample holds `EVIDENCE_COLUMNS`."""
    control, completed = ~sessions.rows.canary, sessions.flags("completed")
    declared = control & sessions.known("outcome")
    inferred = control & ~declared
    evidence = Evidence(declared=float(declared[control].mean()))
    if inferred.any():
        reacting = CompletionEvidence(sessions, kinds_sent).informative[inferred]
        evidence = replace(evidence, reacting=float(reacting.mean()))
    # A handful of outcomes says little of the rate that more of them would have.
    if declared.sum() >= FEWEST_USERS:
        evidence = replace(evidence, declared_completion=float(completed[declared].mean()))
    return evidence.with_completion(float(completed[control].mean()))
