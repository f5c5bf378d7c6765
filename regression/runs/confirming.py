"""Keeps track of the flips of a run while the agent is called again on them."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from canaryloop.regression.diff.flips import Call, Flip, find_flips
from canaryloop.regression.diff.pairs import Pairing
from canaryloop.regression.runs.models import Attempt, Run
from canaryloop.regression.runs.results import case_results, confirmation_results


class Confirmation:
    """Hands out rounds of calls, and takes their attempts, until each flip of the `given` cases is settled.

    The flips are those of the whole run, as `regress diff` will find them.
    """

    def __init__(self, old: Run, new: Run, given: Collection[str]) -> None:
        self._run, self._given = new, given
        self._made = {_place(each): each for each in new.confirmations}
        flips = find_flips(Pairing.of(case_results(old), case_results(new)), confirmation_results(new))
        self._open = {name: flip for name, flip in flips.items() if flip.finding == "undecided"}
        self._handed_out: set[Call] = set()

    @property
    def run(self) -> Run:
        """The run as it stands."""
        return self._run.model_copy(
            update={"confirmations": list(self._made.values()), "unconfirmed": list(self._open)}
        )

    def next_round(self) -> list[tuple[Call, Attempt | None]]:
        """Return the next calls, each with any earlier attempt there whose reply only needs to be checked again.

        No call is handed out twice, so a flip whose reply cannot be judged stays open. Each flip gets its earliest
        trial before any gets a later one, so that a spending cap is shared evenly.
        """
        flips = (flip for name, flip in self._open.items() if name in self._given)
        calls = [call for flip in flips for call in flip.next_calls() if call not in self._handed_out]
        self._handed_out.update(calls)
        earlier = ((call, self._made.get(call)) for call in sorted(calls, key=lambda call: call.repeat))
        return [(call, attempt if attempt and attempt.reply else None) for call, attempt in earlier]

    def record(self, attempts: Iterable[Attempt]) -> None:
        by_case = defaultdict(list)
        for attempt in attempts:
            self._made[_place(attempt)] = attempt
            by_case[attempt.case_id].append(attempt)
        for name, made in by_case.items():
            flip = self._open[name]
            self._open[name] = Flip.of(flip.planned, [*flip.further.attempts, *made], flip.rule)
            if self._open[name].finding != "undecided":
                del self._open[name]


def _place(attempt: Attempt) -> Call:
    return Call(attempt.case_id, attempt.wording, attempt.repeat)
