"""Keeps track of the flips of two runs while one of the versions is called again on them."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable

from canaryloop.regression.diff.flips import Call, Flip, find_flips
from canaryloop.regression.diff.pairs import Pairing
from canaryloop.regression.runs.models import Attempt, Run
from canaryloop.regression.runs.results import case_results


class FurtherCalls(ABC):
    """Hands out rounds of calls, and takes their attempts, until each flip of the `given` cases is settled.

    The flips are those of the whole runs, as `regress diff` will find them.
    """

    def __init__(self, old: Run, new: Run, called: Run, given: Collection[str]) -> None:
        self._run, self._given = called, given
        self._made = {_place(each): each for each in called.confirmations}
        self._flips = find_flips(Pairing.of(case_results(old), case_results(new)), old, new)
        self._handed_out: set[Call] = set()

    @abstractmethod
    def _calls(self, flip: Flip) -> Iterable[Call]:
        """Give the calls that a flip needs next."""

    @abstractmethod
    def _extended(self, flip: Flip, attempts: list[Attempt]) -> Flip:
        """Return a flip with these attempts added."""

    @abstractmethod
    def _is_open(self, flip: Flip) -> bool:
        """Tell whether a flip needs further calls to this version."""

    @property
    def open(self) -> list[str]:
        """The ids of the cases that are not settled."""
        return [name for name, flip in self._flips.items() if self._is_open(flip)]

    @property
    def run(self) -> Run:
        """The called version's run as it stands."""
        return self._run.model_copy(update={"confirmations": list(self._made.values())})

    def next_round(self) -> list[tuple[Call, Attempt | None]]:
        """Return the next calls, each with any earlier attempt there whose reply only needs to be checked again.

        No call is handed out twice, so a flip whose reply cannot be judged stays open. Each flip gets its earliest
        trial before any gets a later one, so that a spending cap is shared evenly.
        """
        flips = (self._flips[name] for name in self.open if name in self._given)
        calls = [call for flip in flips for call in self._calls(flip) if call not in self._handed_out]
        self._handed_out.update(calls)
        earlier = ((call, self._made.get(call)) for call in sorted(calls, key=lambda call: call.repeat))
        return [(call, attempt if attempt and attempt.reply else None) for call, attempt in earlier]

    def record(self, attempts: Iterable[Attempt]) -> None:
        by_case = defaultdict(list)
        for attempt in attempts:
            self._made[_place(attempt)] = attempt
            by_case[attempt.case_id].append(attempt)
        for name, made in by_case.items():
            self._flips[name] = self._extended(self._flips[name], made)


class Confirmation(FurtherCalls):
    """The further calls to the new version, whose run is unfinished while a flip is open."""

    def __init__(self, old: Run, new: Run, given: Collection[str]) -> None:
        super().__init__(old, new, new, given)

    @property
    def run(self) -> Run:
        return super().run.model_copy(update={"unconfirmed": self.open})

    def _calls(self, flip: Flip) -> Iterable[Call]:
        return flip.next_new_calls()

    def _extended(self, flip: Flip, attempts: list[Attempt]) -> Flip:
        return flip.with_new(attempts)

    def _is_open(self, flip: Flip) -> bool:
        return flip.finding == "undecided"


class Recheck(FurtherCalls):
    """The further calls to the old version, on the confirmed falls. One that is left open goes on blocking."""

    def __init__(self, old: Run, new: Run, given: Collection[str]) -> None:
        super().__init__(old, new, old, given)

    def _calls(self, flip: Flip) -> Iterable[Call]:
        return flip.next_old_calls()

    def _extended(self, flip: Flip, attempts: list[Attempt]) -> Flip:
        return flip.with_old(attempts)

    def _is_open(self, flip: Flip) -> bool:
        return flip.needs_recheck


def _place(attempt: Attempt) -> Call:
    return Call(attempt.case_id, attempt.wording, attempt.repeat)
