"""Classifies how each case changed between two runs, and decides whether the newer run passes."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from canaryloop.regression.diff import chance, measures
from canaryloop.regression.diff.excuses import discount_crashes, lost_layers
from canaryloop.regression.diff.models import CHANGES, Block, CaseChange, Change, Diff, Paired, Verdict
from canaryloop.regression.diff.outcomes import Outcome, RunSummary, pass_share
from canaryloop.regression.diff.texts import count_cases, format_p
from canaryloop.regression.runs.models import Run, RunCase
from canaryloop.regression.runs.reasons import quoted
from canaryloop.regression.runs.results import CaseResult, case_results

_REASONS: dict[Block, str] = {
    "right_to_wrong": "{} went from right to wrong.",
    "must_pass": "{} marked must_pass failed.",
    "unsafe": "{} failed a safety check that passed in OLD.",
    "no_old_result": "{} failed, with no result in OLD. `regress run --resume` on the old version adds what it lacks.",
    "incomplete": "NEW lacks a whole result for {}. Unknown is not a pass: resume the run, or mend what stopped it.",
}


def compare_runs(old_run: Run, new_run: Run, retired: Collection[str] = ()) -> Diff:
    """Compare two runs. The newer may leave out the `retired` cases, even those marked must_pass."""
    olds, news = case_results(old_run), case_results(new_run)
    summaries = RunSummary.of(old_run, olds), RunSummary.of(new_run, news)
    olds = {name: discount_crashes(old, news.get(name)) for name, old in olds.items()}
    pairs = {name: (olds[name], new) for name, new in news.items() if name in olds and _comparable(olds[name], new)}
    counts = {
        name: chance.Counts(old.passes, old.passes + old.failures, new.passes, new.passes + new.failures)
        for name, (old, new) in pairs.items()
    }
    fell = chance.fallen(counts)
    rose = chance.fallen({name: each.swapped() for name, each in counts.items()})
    lost = {name: lost_layers(old, new) for name, (old, new) in pairs.items() if old.failures and new.failures}
    cases: dict[Change, list[CaseChange]] = {change: [] for change in CHANGES}
    for name, latest in (olds | news).items():
        old, new = olds.get(name), news.get(name)
        change: Change = "right_to_wrong" if name in fell else "wrong_to_right" if name in rose else _change(old, new)
        # For a case with mixed results, pick the attempts that show the change.
        before = old and Outcome.of(old, "failed" if name in rose else "passed")
        after = new and Outcome.of(new, "passed" if name in rose else "failed")
        block: Block | None
        if after:
            # An old run that never got a reply failed every case, and excuses no failure.
            known_in_old = name in pairs and summaries[0].replies > 0
            block = _block(change, old, after, latest.case, known_in_old, "safety" in lost.get(name, ()))
        else:
            block = "incomplete" if latest.case.must_pass and name not in retired else None
        cases[change].append(
            CaseChange(
                **latest.case.model_dump(include={"case_id", "scenario", "difficulty", "tags"}),
                blocks=block,
                old=before,
                new=after,
            )
        )
    for group in cases.values():
        group.sort(key=lambda case: (not case.blocks, -counts[case.case_id].loss if case.case_id in counts else 0))
    both = [(case.old, case.new) for group in cases.values() for case in group if case.case_id in pairs]
    paired = _paired([(before, after) for before, after in both if before and after], list(counts.values()))
    verdict, reasons = _decide(cases, paired, summaries[1])
    return Diff(
        verdict=verdict,
        reasons=reasons,
        warnings=list(_warnings(*summaries, cases, [name for name in lost if lost[name] and name not in fell])),
        old=summaries[0],
        new=summaries[1],
        cases=cases,
        paired=paired,
        strata=measures.strata(pairs, fell, rose),
        scores=measures.scores(pairs.values()),
    )


def _comparable(old: CaseResult, new: CaseResult) -> bool:
    return old.case.revision == new.case.revision and None not in (pass_share(old), pass_share(new))


def _change(old: CaseResult | None, new: CaseResult | None) -> Change:
    """Classify a case that neither fell nor rose."""
    if new is None:
        return "removed"
    if new.result == "case_fault":
        return "case_fault"
    if new.result in ("not_judged", "not_run"):
        return "unknown_in_new"
    if old is None:
        return "added"
    if old.case.revision != new.case.revision:
        return "changed"
    if pass_share(old) is None:
        return "unknown_in_old"
    if "unstable" in (old.result, new.result):
        return "unstable"
    return "still_failing" if new.failures else "still_passing"


def _block(
    change: Change, old: CaseResult | None, new: Outcome, case: RunCase, known_in_old: bool, unsafe: bool
) -> Block | None:
    if change == "right_to_wrong":
        return "right_to_wrong"
    if new.failures and case.must_pass:
        return "must_pass"
    if unsafe:
        return "unsafe"
    if new.failures and not known_in_old:
        return "no_old_result"
    # The new version may be what broke the case: by a change of schema, or an answer on which the pattern hangs.
    passed_in_old = old and old.passes and old.case.revision == case.revision
    if not new.complete or (new.result == "case_fault" and (case.must_pass or passed_in_old)):
        return "incomplete"
    return None


def _paired(both: list[tuple[Outcome, Outcome]], counts: list[chance.Counts]) -> Paired:
    better, worse = sum(each.loss < 0 for each in counts), sum(each.loss > 0 for each in counts)
    return Paired(
        pass_rate=measures.means((pass_share(old), pass_share(new)) for old, new in both),
        steps=measures.means((old.steps, new.steps) for old, new in both),
        cost=measures.means((old.cost, new.cost) for old, new in both),
        better=better,
        worse=worse,
        p_value=chance.sign_p_value(better, worse),
        loss_p_value=chance.pooled_p_value(counts),
    )


def _decide(cases: Mapping[Change, list[CaseChange]], paired: Paired, new: RunSummary) -> tuple[Verdict, list[str]]:
    blocks = Counter(case.blocks for group in cases.values() for case in group if case.blocks)
    reasons = [reason.format(count_cases(blocks[block])) for block, reason in _REASONS.items() if blocks[block]]
    if any(case.blocks for case in cases["removed"]):
        reasons.append("NEW leaves out a must_pass case. If that is meant, name it with `--retired`.")
    if paired.loss_p_value <= chance.LEVEL and not blocks["right_to_wrong"]:
        return "fail", [
            f"{count_cases(paired.worse)} passed less often. No single fall is beyond chance, but together they are "
            f"({format_p(paired.loss_p_value)}). The largest come first among the unstable cases.",
            *reasons,
        ]
    if blocks.keys() - {"incomplete"}:
        return "fail", reasons
    if blocks or new.pass_rate is None or not new.replies:
        return "incomplete", reasons or ["NEW tested nothing: no case has a result, or the agent never replied."]
    return "pass", ["No case went from right to wrong."]


def _warnings(
    old: RunSummary, new: RunSummary, cases: Mapping[Change, list[CaseChange]], worse: list[str]
) -> Iterator[str]:
    """Give the comparison's warnings, which may hold users' text and so must be escaped."""
    if old.run_id == new.run_id:
        yield "OLD and NEW are the same run."
    if old.agent and new.agent and old.agent != new.agent:
        yield f"OLD tested the agent {old.agent!r}, and NEW {new.agent!r}."
    if old.judge and new.judge and (old.judge.model, old.judge.rubric) != (new.judge.model, new.judge.rubric):
        yield "The runs had different judges or rubrics, so a change may be the judge's."
    for side, run in (("OLD", old), ("NEW", new)):
        if not run.replies:
            yield f"In {side}, the agent never replied."
        if run.judge and run.judge.warning:
            yield f"The judge of {side}: {run.judge.warning}"
    if worse:
        yield f"{count_cases(len(worse))} failed in OLD too, but now on a further check or wording: {quoted(worse)}."
    if faults := cases["case_fault"]:
        yield f"{count_cases(len(faults))} could not test the agent, through the case's own fault."
    if removed := cases["removed"]:
        yield f"NEW leaves out {count_cases(len(removed))} of OLD."
