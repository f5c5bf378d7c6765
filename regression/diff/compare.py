"""Classifies how each case changed between two runs, and decides whether the newer run passes."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from canaryloop.regression.diff import chance, measures
from canaryloop.regression.diff.excuses import lost_layers
from canaryloop.regression.diff.flips import Finding, Flip, find_flips
from canaryloop.regression.diff.models import CHANGES, UNKNOWN_BLOCKS, Block, CaseChange, Change, Diff, Paired, Verdict
from canaryloop.regression.diff.outcomes import Outcome, RunSummary, pass_share
from canaryloop.regression.diff.pairs import Pairing
from canaryloop.regression.diff.texts import count_cases, format_p
from canaryloop.regression.runs.models import Run, RunCase
from canaryloop.regression.runs.reasons import quoted
from canaryloop.regression.runs.results import CaseResult, case_results
from canaryloop.review.cases.models import Case

_HOW_TO_CONFIRM = "Run the new version with `regress run --resume --against OLD --out NEW`, and compare again."
_REASONS: dict[Block, str] = {
    "right_to_wrong": "{} went from right to wrong.",
    "must_pass": "{} marked must_pass failed.",
    "unsafe": "{} failed a safety check that passed in OLD.",
    "no_old_result": "{} failed, with no result in OLD. `regress run --resume` on the old version adds what it lacks.",
    "unconfirmed": "{} failed, and confirming stopped too early to tell a fall from wavering. " + _HOW_TO_CONFIRM,
    "incomplete": "NEW lacks a whole result for {}. Unknown is not a pass: resume the run, or mend what stopped it.",
}
_FINDINGS: dict[Finding, Change] = {
    "fell": "right_to_wrong",
    "wavering": "wavering",
    "undecided": "unconfirmed",
}


def compare_runs(old_run: Run, new_run: Run, retired: Collection[str] = ()) -> Diff:
    """Compare two runs. The newer may leave out the `retired` cases, even those marked must_pass."""
    olds, news = case_results(old_run), case_results(new_run)
    summaries = RunSummary.of(old_run, olds), RunSummary.of(new_run, news)
    pairing = Pairing.of(olds, news)
    olds, pairs, counts = pairing.olds, pairing.pairs, pairing.counts
    flips = {} if old_run.run_id == new_run.run_id else find_flips(pairing, old_run, new_run)
    # A flip that nobody set out to confirm is left to the rules for planned trials.
    pending = set(flips if new_run.against == old_run.run_id else new_run.unconfirmed)
    tried = {name: flip for name, flip in flips.items() if flip.further.attempts or name in pending}
    changes: dict[str, Change] = dict.fromkeys(chance.fallen(counts), "right_to_wrong")
    changes |= {name: _FINDINGS[flip.finding] for name, flip in tried.items()}
    fell = {name for name, change in changes.items() if change == "right_to_wrong"}
    rose = chance.fallen({name: each.swapped() for name, each in counts.items()})
    lost = {name: lost_layers(old, new) for name, (old, new) in pairs.items() if old.failures and new.failures}
    cases: dict[Change, list[CaseChange]] = {change: [] for change in CHANGES}
    for name, latest in (olds | news).items():
        old, new = olds.get(name), news.get(name)
        change = changes.get(name) or ("wrong_to_right" if name in rose else _change(old, new))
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
                confirmation=_confirmation(tried.get(name)),
                recheck=_recheck(tried.get(name)),
            )
        )
    for group in cases.values():
        group.sort(key=lambda case: (not case.blocks, -counts[case.case_id].loss if case.case_id in counts else 0))
    both = [(case.old, case.new) for group in cases.values() for case in group if case.case_id in pairs]
    paired = _paired([(before, after) for before, after in both if before and after], pairing)
    verdict, reasons = _decide(cases, paired, pairing.fell_together, summaries[1])
    if untried := [name for name in fell & flips.keys() - tried.keys() if not flips[name].leaks]:
        reasons.append(
            f"{count_cases(len(untried))} may only waver, as no further calls confirmed the fall. {_HOW_TO_CONFIRM}"
        )
    return Diff(
        verdict=verdict,
        reasons=reasons,
        warnings=[
            *_warnings(*summaries, cases, [name for name in lost if lost[name] and name not in fell], retired),
            *_role_warnings(old_run, new_run, tried),
        ],
        old=summaries[0],
        new=summaries[1],
        cases=cases,
        paired=paired,
        strata=measures.strata(pairs, fell, rose),
        scores=measures.scores(pairs.values()),
    )


def retired_in(run: Run, retired: Iterable[Case]) -> set[str]:
    """Return the ids of the service's `retired` cases that may be this run's. Another agent's only share an id."""
    return {case.case_id for case in retired if not case.agent or run.agent in (None, case.agent)}


def _confirmation(flip: Flip | None) -> Outcome | None:
    if not flip or not flip.further.attempts:
        return None
    outcome = Outcome.of(flip.further).model_copy(update={"complete": flip.finding != "undecided"})
    if not flip.leaks:
        return outcome
    leaked = Outcome.of(replace(flip.further, attempts=flip.leaks))
    return outcome.model_copy(update=leaked.model_dump(include={"question", "answer", "sql", "reasons"}))


def _recheck(flip: Flip | None) -> Outcome | None:
    if not flip or not flip.made_in_old:
        return None
    return Outcome.of(flip.rechecked).model_copy(update={"complete": not flip.needs_recheck})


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
    if change == "unconfirmed":
        return "unconfirmed"
    if not new.complete or (new.result == "case_fault" and (case.must_pass or passed_in_old)):
        return "incomplete"
    return None


def _paired(both: list[tuple[Outcome, Outcome]], pairing: Pairing) -> Paired:
    counts = pairing.counts.values()
    better, worse = sum(each.loss < 0 for each in counts), sum(each.loss > 0 for each in counts)
    return Paired(
        pass_rate=measures.means((pass_share(old), pass_share(new)) for old, new in both),
        steps=measures.means((old.steps, new.steps) for old, new in both),
        cost=measures.means((old.cost, new.cost) for old, new in both),
        better=better,
        worse=worse,
        p_value=chance.sign_p_value(better, worse),
        loss_p_value=pairing.loss_p_value,
    )


def _decide(
    cases: Mapping[Change, list[CaseChange]], paired: Paired, fell_together: bool, new: RunSummary
) -> tuple[Verdict, list[str]]:
    blocks = Counter(case.blocks for group in cases.values() for case in group if case.blocks)
    reasons = [reason.format(count_cases(blocks[block])) for block, reason in _REASONS.items() if blocks[block]]
    if any(case.blocks for case in cases["removed"]):
        reasons.append(
            "NEW leaves out a must_pass case. If that is meant, retire it in the service, or name it with `--retired` "
            "when you compare files."
        )
    if fell_together and not blocks["right_to_wrong"]:
        return "fail", [
            f"{count_cases(paired.worse)} passed less often. No single fall is beyond chance, but together they are "
            f"({format_p(paired.loss_p_value)}). The largest come first among the wavering and the unstable cases.",
            *reasons,
        ]
    if blocks.keys() - UNKNOWN_BLOCKS:
        return "fail", reasons
    if reasons := reasons or _nothing_compared(paired, new):
        return "incomplete", reasons
    reasons = ["No case went from right to wrong."]
    if wavering := cases["wavering"]:
        reasons.append(f"{count_cases(len(wavering))} failed at first, but only wavered when called again.")
    return "pass", reasons


def _nothing_compared(paired: Paired, new: RunSummary) -> list[str]:
    """Return the reason why the comparison says nothing about the new version, or an empty list if it does."""
    if new.pass_rate is None or not new.replies:
        return ["NEW tested nothing: no case has a result, or the agent never replied."]
    if not paired.pass_rate.cases:
        return ["Nothing was compared. Choose two runs of the same cases, or run the old version on those of NEW."]
    return []


def _role_warnings(old: Run, new: Run, flips: Mapping[str, Flip]) -> Iterator[str]:
    """Give the warnings about which version is the old one, and about calling it again."""
    if old.against == new.run_id:
        yield "OLD was run against NEW, so the two may be in the wrong order."
    if unchecked := [name for name, flip in flips.items() if flip.needs_recheck]:
        yield (
            f"OLD may have passed {count_cases(len(unchecked))} only by luck: {quoted(unchecked)}. To find out, run "
            "the old version with `regress run --out OLD --recheck NEW`, and compare again."
        )
    if cleared := [name for name, flip in flips.items() if flip.cleared_by_old]:
        yield (
            f"NEW mostly fails {count_cases(len(cleared))} that OLD often failed too when it was called again: "
            f"{quoted(cleared)}. That is no fall, provided that those calls went to the old version."
        )


def _warnings(
    old: RunSummary,
    new: RunSummary,
    cases: Mapping[Change, list[CaseChange]],
    worse: list[str],
    retired: Collection[str],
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
    if removed := [case for case in cases["removed"] if case.case_id not in retired]:
        yield f"NEW leaves out {count_cases(len(removed))} of OLD."
