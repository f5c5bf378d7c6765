"""Has the judge decide, case by case, which of two runs has the better answers."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import Literal, get_args

from pydantic import BaseModel
from scipy.stats import binomtest

from canaryloop.errors import InputError
from canaryloop.regression.judge.agreement import share
from canaryloop.regression.judge.batches import Progress, gather, total_cost
from canaryloop.regression.judge.calibrations import Estimate
from canaryloop.regression.judge.judging import Judge, answer_to
from canaryloop.regression.judge.prompts import Answer
from canaryloop.regression.runs.models import JudgeUsed, Run, RunCase
from canaryloop.regression.runs.replies import Reply
from canaryloop.review.cases.models import Case

Better = Literal["old", "new", "tie", "not_judged"]


class Pair(BaseModel):
    case_id: str
    question: str
    old_answer: str | None
    new_answer: str | None
    better: Better
    reason: str
    orders_disagree: bool = False
    cost_usd: float | None = 0.0


class Preference(BaseModel):
    judge: JudgeUsed
    counts: dict[Better, int]
    orders_disagree: int
    new_share: Estimate | None
    """The newer run's share of the cases that one side won."""
    p_value: float | None
    left_out: list[str]
    """The cases that changed between the runs, or that either did not run."""
    cost_usd: float | None
    pairs: list[Pair]


async def compare_runs(
    judge: Judge, old: Run, new: Run, cases: Sequence[Case] | None, progress: Progress
) -> Preference:
    """Compare the first attempt at each case's own question, and no other, so that the pairs are independent.

    A run holds neither a case's history nor what it expects, which `cases` adds.
    """
    old_replies, new_replies = _first_replies(old), _first_replies(new)
    in_both = old_replies.keys() & new_replies.keys()
    shared = [case for case in new.cases if (case.case_id, case.revision) in in_both]
    if not shared:
        raise InputError("The runs have no case in common that both ran and that is unchanged.")
    if not any(old_replies[case.case_id, case.revision] or new_replies[case.case_id, case.revision] for case in shared):
        raise InputError("Neither run has an answer to a case that they share, so there is nothing to compare.")
    known = {(case.case_id, RunCase.of(case).revision): case for case in cases or ()}
    keys = [(case.case_id, case.revision) for case in shared]
    if cases is not None and (lacking := [key[0] for key in keys if key not in known]):
        raise InputError(f"The cases are not those that were run: {lacking[0]!r} is missing or has changed since.")
    work = [
        _compare(judge, known.get(key) or _bare(case), old_replies[key], new_replies[key])
        for key, case in zip(keys, shared, strict=True)
    ]
    pairs = await gather(work, progress)
    counts = Counter(pair.better for pair in pairs)
    won = counts["old"] + counts["new"]
    return Preference(
        judge=judge.used,
        counts={better: counts[better] for better in get_args(Better)},
        orders_disagree=sum(pair.orders_disagree for pair in pairs),
        new_share=share(counts["new"], won) if won else None,
        p_value=binomtest(counts["new"], won).pvalue if won else None,
        left_out=sorted({case.case_id for case in [*old.cases, *new.cases]} - {case.case_id for case in shared}),
        cost_usd=total_cost(pair.cost_usd for pair in pairs),
        pairs=pairs,
    )


def _first_replies(run: Run) -> dict[tuple[str, str], Reply | None]:
    """Return the reply of each case's first attempt, by the case's id and revision."""
    first = {each.case_id: each.reply for each in run.attempts if each.wording == each.repeat == 0}
    return {(case.case_id, case.revision): first[case.case_id] for case in run.cases if case.case_id in first}


def _bare(case: RunCase) -> Case:
    return Case.model_construct(case_id=case.case_id, question=case.wordings[0])


async def _compare(judge: Judge, case: Case, old: Reply | None, new: Reply | None) -> Pair:
    pair = Pair(
        case_id=case.case_id,
        question=case.question,
        old_answer=old.answer if old else None,
        new_answer=new.answer if new else None,
        better="tie",
        reason="The answers are the same." if old else "Neither gave an answer.",
    )
    if pair.old_answer == pair.new_answer:
        return pair
    if old is None or new is None:
        return pair.model_copy(update={"better": "old" if old else "new", "reason": "The other gave no answer."})
    # The same evidence in both orders, and in an order that does not tell whose it is.
    evidence = sorted({*(old.evidence or ()), *(new.evidence or ())})

    def first(reply: Reply) -> Answer:
        return answer_to(case, case.question, Reply(answer=reply.answer, evidence=evidence))

    old_first, new_first = await asyncio.gather(
        judge.choose(first(old), new.answer), judge.choose(first(new), old.answer)
    )
    pair.cost_usd = total_cost([old_first.cost_usd, new_first.cost_usd])
    if old_first.fields is None or new_first.fields is None:
        return pair.model_copy(update={"better": "not_judged", "reason": old_first.failure or new_first.failure})
    better = {"first": "old", "second": "new", "tie": "tie"}[old_first.fields["better"]]
    if better != {"first": "new", "second": "old", "tie": "tie"}[new_first.fields["better"]]:
        return pair.model_copy(update={"orders_disagree": True, "reason": "The judge's choice changed with the order."})
    return pair.model_copy(update={"better": better, "reason": old_first.fields["reason"]})
