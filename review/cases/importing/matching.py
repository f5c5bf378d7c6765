"""Finds the id under which each record of a file is stored, or is to be."""

import hashlib
from collections.abc import Sequence
from itertools import count

from canaryloop.errors import ForbiddenError, InputError
from canaryloop.review.cases.erased import ERASED
from canaryloop.review.cases.file_records import CaseRecord
from canaryloop.review.cases.importing.lineages import lineage_of, split_lineages
from canaryloop.review.cases.importing.updates import can_repair
from canaryloop.review.cases.models import Case
from canaryloop.review.cases.records import derived_ids
from canaryloop.review.cases.revisions import Histories


class RecordMatcher:
    """Matches the records of one file, and never gives two of them the same id."""

    def __init__(
        self, stored: Histories, records: Sequence[CaseRecord], only_agent: str | None, *, new_ids: bool
    ) -> None:
        self._stored, self._only_agent, self._new_ids = stored, only_agent, new_ids
        self._agents = sorted(filter(None, set(stored.agents.values())))
        self._used = {each.case.case_id for each in records}

    def id_of(self, record: CaseRecord) -> str:
        """Return the record's id in the set. Raise an error if that would take over another agent's case."""
        case = record.case
        if self._only_agent and case.agent != self._only_agent:
            raise self._forbidden(case)
        if case.case_id not in self._stored.agents:
            found = self._id_under_other_agent(case)
        elif self._is_other_case(record):
            spare = self._spare_id(case)
            found = spare if self._new_ids or spare in self._stored.agents else case.case_id
        else:
            found = case.case_id
        if found in self._stored.agents and not self._may_change(found, case):
            if self._only_agent:
                raise self._forbidden(case)
            raise InputError(
                f"The case {found!r} belongs to the agent {self._stored.agents[found]!r}, not {case.agent!r}. "
                "Give it another id, or import with new ids. Nothing was imported."
            )
        self._used.add(found)
        return found

    def _id_under_other_agent(self, case: Case) -> str:
        """Return the id of the same record as it was imported with no agent or with one, or else the case's own."""
        if case.case_id not in derived_ids(case, {case.agent, None}):
            return case.case_id
        twins = [
            each
            for each in derived_ids(case, [case.agent, None] if case.agent else self._agents)
            if each in self._stored.agents and each not in self._used and self._may_change(each, case)
        ]
        if len(twins) > 1 and not case.agent:
            raise InputError(
                f"A record with no agent could be any of the cases {', '.join(twins)}. Name its agent. "
                "Nothing was imported."
            )
        return twins[0] if twins else case.case_id

    def _is_other_case(self, record: CaseRecord) -> bool:
        if "question" not in record.given:
            return False
        history = self._stored.of(record.case.case_id)
        if history[0].case.question == ERASED:
            # Under another id, the erased text would come back.
            return False
        if not self._may_change(record.case.case_id, record.case):
            return True
        lineages = split_lineages(history)
        own = lineage_of(record, lineages)
        return own is None or (own is not lineages[-1] and not can_repair(own, history))

    def _spare_id(self, case: Case) -> str:
        """Return an id that follows from the record, so that the next import of its file finds the case again."""
        stem = f"{case.case_id[:180]}-{hashlib.sha256(case.question.strip().encode()).hexdigest()[:6]}"
        return next(
            each
            for each in (f"{stem}-{number}" if number > 1 else stem for number in count(1))
            if each not in self._used and (each not in self._stored.agents or self._may_change(each, case))
        )

    def _may_change(self, case_id: str, case: Case) -> bool:
        owner = self._stored.agents[case_id]
        return owner == case.agent or (not self._only_agent and None in (owner, case.agent))

    def _forbidden(self, case: Case) -> ForbiddenError:
        return ForbiddenError(
            f"The case {case.case_id!r} is not of the agent {self._only_agent!r}. Nothing was imported."
        )
