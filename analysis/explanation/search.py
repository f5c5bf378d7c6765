"""Searches some metrics for their causes, corrects for the whole search, and merges and ranks what is left.

Nothing here reads the store.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from scipy.special import ndtri

from canaryloop.analysis.explanation.candidates import count_tests, list_segments, list_shifts
from canaryloop.analysis.explanation.cause import Cause, Suspect
from canaryloop.analysis.explanation.cost import FACTORS, cost_findings
from canaryloop.analysis.explanation.findings import Finding, judge_segment, judge_shift
from canaryloop.analysis.explanation.harm import Harm
from canaryloop.analysis.explanation.reading import Scope
from canaryloop.analysis.explanation.wording import describe

# Half of the 5% that is promised, which leaves room for the factors of cost and for approximate tails.
_LEVEL = 0.025
_MOST_CAUSES = 8
_MOST_RELATED = 5
# Causes that account for this much leave no room for one whose part is unknown.
_EXPLAINED = 0.8
_NEARLY_ALL = 0.9
# Of findings that account for about as much, the more specific one leads. A factor of cost says how, and not where.
_PREFERENCE = {"fails": 1.3, "slower": 1.3, "occurs": 1.05, "calls": 1, "share": 1, "harmed": 0.75, "dearer": 0.6}


def find_causes(
    harms: Sequence[tuple[Harm, Scope]], handoff_tools: Collection[str], *, chosen_from: int = 0
) -> list[Cause]:
    """Return the causes of some harms, in their order. What explains several is named for the first.

    Where the harms were picked as the worst of more metrics, `chosen_from` is the number of those.
    """
    causes: list[Cause] = []
    named: set[str] = set()
    for harm, scope in harms:
        # A verdict's proof of a harm has already allowed for the choice among the metrics.
        metrics = 1 if harm.is_proven else max(chosen_from, len(harms))
        for finding in _merge(_search(harm, scope, handoff_tools, _LEVEL / metrics, len(harms)), harm):
            if finding.suspect.name not in named:
                causes.append(describe(finding, harm.metric, scope))
                named |= {each.name for each in (finding.suspect, *finding.related)}
    return causes[:_MOST_CAUSES]


def _threshold(level: float, tests: int) -> float:
    """Return the strength that any of so many tests reaches by chance no more often than `level` (Bonferroni)."""
    return -float(ndtri(level / max(tests, 1)))


def _search(harm: Harm, scope: Scope, handoff_tools: Collection[str], level: float, harms: int) -> list[Finding]:
    segments = list(list_segments(harm, handoff_tools))
    # No verdict has proven that a harm is larger in one segment, so each of the harms is another chance to seem so.
    threshold, beyond_rest = _threshold(level, count_tests(harm)), _threshold(_LEVEL, harms * len(segments))
    shifts = list_shifts(harm, handoff_tools, side_by_side=scope.side_by_side)
    judged = [judge_shift(shift, harm, threshold) for shift in shifts]
    judged += [judge_segment(*each, harm, threshold, beyond_rest) for each in segments]
    findings = [each for each in judged if each]
    if harm.metric.key != "cost":
        return findings
    # A rise in cost must lie in one of its few factors, so they have a level of their own.
    factors = list(cost_findings(harm, _threshold(level if harm.is_proven else level / 4, FACTORS)))
    if any(each.suspect.kind == "model" for each in factors):
        findings = [each for each in findings if (each.suspect.kind, each.change) != ("model", "share")]
    return findings + factors


def _merge(findings: list[Finding], harm: Harm) -> list[Finding]:
    """Return the findings that add something to those before them, the largest first. Each lists those it covers."""
    shifts = sorted((each for each in findings if each.change != "harmed"), key=_rank)
    # Of segments that overlap, the harmed one has the strongest evidence, whereas a wider one has as large a part.
    segments = sorted((each for each in findings if each.change == "harmed"), key=lambda each: -each.strength)
    leaders: list[Finding] = []
    for finding in shifts + segments:
        if leader := next((each for each in leaders if _covers(each, finding, harm)), None):
            if _is_tool_behind(finding, leader, harm):
                # The error's part rests on what these very failures did, and the tool's on its usual ones too.
                tool = replace(finding, part=leader.part or finding.part, related=[])
                for suspect in (leader.suspect, *leader.related):
                    _relate(tool, suspect)
                leaders = [tool if each is leader else each for each in leaders]
            else:
                _relate(leader, finding.suspect)
        else:
            leaders.append(finding)
    if sum(each.part or 0 for each in leaders) >= _EXPLAINED:
        leaders = [each for each in leaders if each.part is not None]
    return sorted(leaders, key=_rank)


def _is_tool_behind(finding: Finding, leader: Finding, harm: Harm) -> bool:
    """Return whether a leading error is only how one tool fails. The tool then says better where to look."""
    return (leader.suspect.kind, finding.change) == ("error", "fails") and _covers(finding, leader, harm)


def _rank(finding: Finding) -> tuple[float, float]:
    preference, (control, canary) = _PREFERENCE[finding.change], finding.figures
    if finding.change == "share":
        # A scenario brings its tools with it, and what grew says more than what shrank.
        preference *= (1.3 if finding.suspect.kind == "scenario" else 1) * (
            1 if (canary or 0) > (control or 0) else 0.6
        )
    elif finding.change == "slower" and finding.suspect.kind == "model":
        preference = _PREFERENCE["dearer"]
    part = 1 / 4 if finding.part is None else finding.part
    return -preference * (min(part, 1) if finding.change == "harmed" else part), -finding.strength


def _covers(leader: Finding, finding: Finding, harm: Harm) -> bool:
    """Return whether most of a finding's difference is gone once the leader's rows are left out."""
    if leader.suspect == finding.suspect:
        return True
    design = harm.design
    everywhere = design.mean(leader.affected.astype(float), harm.rows, canary=True) >= _NEARLY_ALL
    if finding.change == "dearer" or (everywhere and leader.change != "fails"):
        return False
    others = finding.rows[~leader.affected[finding.rows]]
    whole, left = design.contrast(finding.values, finding.rows), design.contrast(finding.values, others)
    kept = design.canary_weight(others) / design.canary_weight(finding.rows)
    return left.difference / whole.difference * kept < 1 / 3 or left.strength < min(2, whole.strength / 2)


def _relate(leader: Finding, suspect: Suspect) -> None:
    if suspect != leader.suspect and suspect not in leader.related and len(leader.related) < _MOST_RELATED:
        leader.related.append(suspect)
