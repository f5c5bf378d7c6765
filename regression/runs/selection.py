"""Selects the cases of a set that are to be run."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from canaryloop.errors import NotFoundError
from canaryloop.regression.runs.reasons import quoted
from canaryloop.review.cases.models import Case


@dataclass(frozen=True)
class Filters:
    """The filters on a case set. A case must match every filter, by any one of the filter's values."""

    agent: str | None = None
    case_ids: Sequence[str] = ()
    scenarios: Sequence[str] = ()
    difficulties: Sequence[str] = ()
    tags: Sequence[str] = ()
    must_pass: bool = False

    def apply(self, cases: Sequence[Case]) -> list[Case]:
        """Return the matching cases. A value that no case has is an error, since a typo would leave cases untested."""
        chosen = [case for case in cases if case.must_pass or not self.must_pass]
        for noun, wanted, values_of in (
            ("agent", [self.agent] if self.agent else [], lambda case: [case.agent]),
            ("id", self.case_ids, lambda case: [case.case_id]),
            ("scenario", self.scenarios, lambda case: [case.scenario]),
            ("difficulty", self.difficulties, lambda case: [case.difficulty]),
            ("tag", self.tags, lambda case: case.tags),
        ):
            known = {value for case in cases for value in values_of(case) if value}
            taken: set[str] = set()
            for each in wanted:
                found = {each} & known or {value for value in known if noun == "id" and fnmatchcase(value, each)}
                if not found:
                    raise NotFoundError(
                        f"No case has the {noun} {each!r}. They have {quoted(sorted(known)) or 'none'}."
                    )
                taken |= found
            chosen = [case for case in chosen if not wanted or taken.intersection(values_of(case))]
        return chosen
