"""What the pages advise, and what their charts draw."""

import json
import re
import shlex
import subprocess
import sys
from datetime import timedelta
from math import inf
from types import SimpleNamespace
from urllib.parse import quote_plus
from xml.etree import ElementTree

import pytest

from canaryloop.analysis.comparison.guard_ranking import shown_status, worst_first, worst_guard
from canaryloop.analysis.comparison.report import (
    Arm,
    Arms,
    CompletionBasis,
    MetricResult,
    Onset,
    ReportWarning,
    Segment,
)
from canaryloop.analysis.rollouts.examples import Examples
from canaryloop.analysis.rollouts.history import GuardPoint
from canaryloop.analysis.rollouts.models import Override, RolloutReport
from canaryloop.analysis.rollouts.timeline import Timeline
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.errors import InputError
from canaryloop.monitoring.overview import Overview
from canaryloop.review.models import ItemPage
from canaryloop.service.http.access.caller import UNCHECKED
from canaryloop.service.http.pages import guards
from canaryloop.service.http.pages.advice import Urgency, advise_on_rollout, command_line
from canaryloop.service.http.pages.cards import rollout_row
from canaryloop.service.http.pages.charts import history_chart
from canaryloop.service.http.pages.report import figures_of, trends_of
from canaryloop.service.http.pages.report_file import write_report
from canaryloop.service.http.pages.templating import render_template
from tests.analysis.given import START
from tests.service.in_process import invoke

ARM = Arm(users=1, sessions=1, turns=1, immature_sessions=0, unknown_cost_share=None)
ARMS = Arms(control=ARM, canary=ARM)


def guard(difference=None, interval=None, **fields):
    given = {"unit": "share", "better": "lower", "guard": True, "margin": 0.02, "status": "undecided"}
    return MetricResult(difference=difference, interval=interval, **given | fields)


def report(verdict="wait", **fields):
    given = {"agent": "bi", "control": "old", "canary": "new", "reason": "", "alpha": 0.05, "arms": ARMS, "metrics": {}}
    given |= {"warnings": [], "segments": [], "rollout": "r", "number": 1, "started_at": START, "stale": False}
    given |= dict.fromkeys(["share", "evaluated_at", "rollback_at", "closed_at", "override"])
    return RolloutReport(verdict=verdict, **given | fields)


def by_hand(verdict, measured):
    override = Override(verdict=verdict, reason="", by=None, at=START, measured_verdict=measured, measured_reason="")
    return report(verdict, override=override)


def blocked(*codes, verdict="wait", **fields):
    return report(verdict, warnings=[ReportWarning.block(code, "") for code in codes], **fields)


def watched(difference, **fields):
    return guard(difference, (-0.1, 0.2), **{"watched": True, "control": 0.1, "canary": 0.1 + difference} | fields)


HARMED = [Segment(by="scenario", value="x", status="harmed", arms=ARMS, metrics={})]


@pytest.mark.parametrize(
    ("given", "urgency", "words"),
    [
        (report("rollback"), Urgency.HARM, "back to old"),
        (report("rollback", stale=True), Urgency.HARM, "back to old"),
        (by_hand("rollback", "promote"), Urgency.HARM, "back to old"),
        (by_hand("promote", "rollback"), Urgency.WAITING, "Follow the decision"),
        (by_hand("wait", "rollback"), Urgency.WAITING, "Follow the decision"),
        (by_hand("promote", "wait"), Urgency.WAITING, "Follow the decision"),
        (report(stale=True), Urgency.ATTENTION, "Move no traffic"),
        (report("inconclusive"), Urgency.ATTENTION, "Decide by hand"),
        (report("promote", warnings=[ReportWarning.block("backlog", "")]), Urgency.ATTENTION, "no more traffic"),
        (report("promote", segments=HARMED), Urgency.ATTENTION, "harmed segment"),
        (report(metrics={"error": guard(status="worse")}), Urgency.ATTENTION, "no more traffic"),
        (report(metrics={"copy": guard(status="worse", guard=False)}), Urgency.WAITING, "as it is"),
        (report("promote", warnings=[ReportWarning.note("unpriced_model", "")]), Urgency.FINE, "Give new more"),
        (report(metrics={"pushback": watched(0.05)}), Urgency.WAITING, "as it is"),
        (report("promote", metrics={"pushback": watched(0.05)}), Urgency.FINE, "Give new more"),
        (report(lacks_evidence=True), Urgency.ATTENTION, "send outcomes or feedback"),
        (blocked("unknown_agent"), Urgency.ATTENTION, "Check the agent's name: bi "),
        (blocked("unknown_agent", verdict="inconclusive"), Urgency.ATTENTION, "Check the agent's name"),
        (blocked("canary_silent", "unknown_control"), Urgency.ATTENTION, "Check control's name: old "),
        (blocked("no_match"), Urgency.ATTENTION, "Check the filter"),
        (blocked("missing_signal", "segment_harm"), Urgency.ATTENTION, "harmed segment"),
        (blocked("sample_ratio", "clock_skew"), Urgency.ATTENTION, "clocks"),
        (blocked("unpriced_model", canary="{0}"), Urgency.ATTENTION, "Give {0} no more traffic, and give each model"),
        (blocked("of_a_later_release"), Urgency.ATTENTION, "clear the warning"),
        (report("rollback", closed_at=START), Urgency.OVER, "closed"),
    ],
)
def test_what_to_do_follows_from_all_that_is_known(given, urgency, words):
    advice = advise_on_rollout(given)
    assert (advice.urgency, words in advice.step) == (urgency, True)


@pytest.mark.parametrize("decision", ["promote", "wait"])
def test_a_decision_is_questioned_only_for_harm_that_was_proven_after_it(decision):
    given = by_hand(decision, "rollback")
    hidden = advise_on_rollout(given, hides_rollback=True)
    assert (hidden.urgency, "hides a measured rollback" in hidden.step) == (Urgency.HARM, True)
    assert "accepts the harm" in advise_on_rollout(given).detail


def test_a_version_is_one_word_of_a_command():
    given = report("rollback", canary="it's $(new); `x`")
    assert shlex.split(command_line(advise_on_rollout(given), given, "http://a"))[-3] == given.canary


def test_worse_is_more_whichever_way_a_metric_is_better():
    assert guards.harm_of(guard(-0.04, (None, -0.02), better="higher")) == (2, (1, inf))
    assert guards.harm_of(guard(-0.04, (None, -0.02))) == (-2, (-inf, -1))


def test_guards_are_ranked_by_status_and_then_by_harm_in_margins():
    metrics = {
        "safe": guard(0.019, status="within_margin"),
        "near": guard(0.03),
        "far": guard(300, unit="ms", margin=100),
        "proven": guard(-0.01, status="worse", better="higher"),
        "watched": guard(1, guard=False),
    }
    assert list(worst_first(metrics)) == ["proven", "far", "near", "safe"]


def test_a_watched_guard_is_the_worst_only_when_it_is_the_trouble():
    calm = {"thumbs_down": watched(0.08), "cost": guard(-0.01, status="better")}
    assert (worst_guard(calm), shown_status(calm["thumbs_down"])) == ("cost", "watching")
    suspect = calm | {"pushback": watched(0.05, suspect=True), "handoff": guard(0.01)}
    assert (worst_guard(suspect), shown_status(suspect["pushback"])) == ("pushback", "looks_worse")
    harmed = suspect | {"handoff": guard(0.015, status="worse"), "reask": watched(0.2, status="worse")}
    assert worst_guard(harmed) == "reask"
    assert worst_guard(harmed | {"handoff": guard(0.03, status="worse")}) == "handoff"


def test_watched_guards_are_compact_but_for_the_worst_two():
    metrics = {"completion": guard(0), "error": watched(0), "approval": guard(watched=True)}
    metrics |= {
        key: watched(rise, status="worse") for key, rise in [("reask", 0.1), ("pushback", 0.3), ("correction", 0.2)]
    }
    figures = figures_of(report(metrics=metrics))
    parts = [[row.key for row in rows] for rows in (figures.guards, figures.concerns, figures.watched)]
    assert parts == [["pushback", "correction", "completion"], ["reask"], ["error", "approval"]]


def words_of(page):
    return " ".join(re.sub(r"<style>.*?</style>|<[^>]*>", "", page, flags=re.DOTALL).split())


REQUEST = SimpleNamespace(url=SimpleNamespace(path="/"), query_params={})


def card_of(given):
    context = {"request": REQUEST, "caller": UNCHECKED, "reviewer": None}
    context |= {
        "closed": [],
        "agents": [],
        "unlisted": [],
        "needing_attention": 0,
        "window": "1d",
        "url": "",
        "now": START,
    }
    return render_template(
        "overview.html", overview=None, rollouts=[rollout_row(given, advise_on_rollout(given))], **context
    )


def file_of(given, folder):
    write_report(given, folder / "report.html", START)
    return (folder / "report.html").read_text()


FALLEN = guard(-0.5, (-0.7, -0.3), control=0.8, canary=0.3, better="higher", status="worse")


def test_a_late_harm_is_shown_with_the_values_of_its_time(tmp_path):
    late = FALLEN.model_copy(update={"canary": 0.79, "onset": Onset(since=START, control=0.81, canary=0.3)})
    given = report("rollback", metrics={"completion": late})
    card, file = words_of(card_of(given)), words_of(file_of(given, tmp_path))
    assert all("81.0% → 30.0% since about 2026-09-14 08:00 UTC" in page for page in (card, file))
    assert ("79.0%" in card, "80.0% → 79.0% over all traffic" in file) == (False, True)


def test_a_card_shows_and_links_to_the_segment_that_is_harmed():
    segment = HARMED[0].model_copy(update={"metrics": {"completion": FALLEN}})
    card = card_of(blocked("segment_harm", segments=[segment], metrics={"cost": guard(0, status="within_margin")}))
    assert "completion 80.0% → 30.0% ✕ worse Worst guard in scenario x" in words_of(card)
    assert "outcome=failed&amp;where=" + quote_plus('{"scenario": ["x"]}') in card


def test_a_card_that_lacks_evidence_says_so_and_leads_to_the_doctor():
    card = card_of(report(lacks_evidence=True))
    assert ("no evidence of quality" in card, '"/doctor?agent=bi"' in card, "bad sessions" in card) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize("completion_is_watched", [False, True])
def test_a_report_says_what_completion_rests_on_and_which_traffic_counts(tmp_path, completion_is_watched):
    metrics = {
        "completion": guard(0, watched=completion_is_watched, status="within_margin", tested_since=START),
        "declared_completion": watched(0.01),
    }
    basis = CompletionBasis(declared_share=0.1, signs=[], description="It rests on a tenth.")
    given = report(metrics=metrics, completion_basis=basis, where={"scenario": ("<b>",)})
    file = words_of(file_of(given, tmp_path))
    assert (file.count("It rests on a tenth."), "undecided" in file) == (1, False)
    assert "tested since 2026-09-14 08:00 UTC" in file
    assert "only where scenario is &#39;&lt;b&gt;&#39;" in file
    assert ("Among declared outcomes: 10.0% → 11.0%" in words_of(card_of(given))) != completion_is_watched


def figure_of(chart):
    return json.loads(ElementTree.fromstring(chart).get("data-figure"))


def drawn(chart):
    """The places across of each named part."""
    figure, parts = figure_of(chart), {}
    for trace in figure["data"]:
        known = [x for x, y in zip(trace["x"], trace["y"], strict=True) if y is not None]
        parts.setdefault(trace["part"], []).extend(known)
    return parts | {shape["name"]: [shape["x0"]] for shape in figure["layout"]["shapes"] if "name" in shape}


def chart_of(metric):
    return figures_of(report(metrics={"handoff": metric})).guards[0].chart


def test_an_interval_is_drawn_to_the_scale_of_its_margin():
    parts = drawn(chart_of(guard(-0.06, (-0.08, -0.01), better="higher")))
    zero, margin = parts["zero"][0], parts["margin"][0]
    assert margin > zero
    assert [(x - zero) / (margin - zero) for x in parts["end"] + parts["estimate"]] == pytest.approx([0.5, 4, 3])


@pytest.mark.parametrize(
    ("metric", "marks", "words"),
    [
        (guard(0.01, (-0.01, None)), (1, 1, 1), "-1.0 pt or more"),
        (guard(0.01, (None, 0.03)), (1, 1, 1), "+3.0 pt or less"),
        (guard(0.01), (0, 0, 1), "no interval yet"),
        (guard(0.9, (0.8, 1)), (0, 2, 0), "+80.0 pt to +100.0 pt"),
        (guard(0.9), (0, 1, 0), "+90.0 pt"),
        (guard(1, (0.5, 2), unit="usd", margin=1), (2, 0, 1), "+$0.5000 to +$2.00"),
    ],
)
def test_an_end_that_is_open_or_out_of_sight_is_an_arrow_and_is_told(metric, marks, words):
    chart = chart_of(metric)
    parts = drawn(chart)
    assert tuple(len(parts.get(name, [])) for name in ("end", "open-end", "estimate")) == marks
    assert words in ElementTree.fromstring(chart).get("aria-label")
    assert "style" not in chart


@pytest.mark.parametrize("metric", [guard(), guard(0.1, margin=None), guard(0.1, margin=0)])
def test_a_guard_with_no_estimate_or_margin_has_no_chart(metric):
    assert chart_of(metric) is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seconds", [0.2, 10, 3600, 40 * 86400])
def test_a_history_is_drawn_through_gaps_and_open_ends(seconds):
    metrics = [guard(margin=None), guard(0), guard(0.1, (None, 0.5)), guard(), guard(0, (-0.1, None))]
    points = [GuardPoint.model_validate(each, from_attributes=True) for each in metrics]
    times = [START + timedelta(seconds=seconds * step) for step in range(len(points))]
    chart = history_chart(times, points, 1, times[2], "words")
    parts = drawn(chart)
    assert (len(parts["trend"]), parts["moment"][0]) == (3, parts["trend"][1])
    assert not re.search(r"\b(nan|inf)\b", chart)


def history_of(*evaluations):
    points = [
        SimpleNamespace(
            time=START + timedelta(hours=hour),
            guards={key: GuardPoint.model_validate(each, from_attributes=True) for key, each in metrics.items()},
        )
        for hour, metrics in enumerate(evaluations)
    ]
    return trends_of(report(metrics=evaluations[-1]), Timeline(points))


def test_a_history_follows_a_margin_that_changes():
    (row,) = history_of(*({"handoff": guard(0, (-0.1, 0.1), margin=margin)} for margin in (0.04, 0.01, 0.02)))
    chart = ElementTree.fromstring(row.chart)
    (margin,) = (trace for trace in figure_of(row.chart)["data"] if trace["part"] == "margin")
    assert margin["y"] == pytest.approx([4, 1, 2])
    assert re.findall(r"margin (\S+)", chart.get("aria-label")) == ["+4.0", "+2.0"]


def test_a_watched_guard_has_a_history_only_if_it_has_been_a_concern():
    calm = {"cost": guard(0), "error": watched(0), "reask": watched(0)}
    assert [row.key for row in history_of(calm | {"reask": watched(0.1, status="worse")}, calm)] == ["cost", "reask"]


@pytest.mark.slow
def test_the_chart_package_is_never_imported():
    code = "import sys, canaryloop.service.http.app, canaryloop.service.cli.main; sys.exit('plotly' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_stale_rollout_says_so_once():
    stale = report(stale=True, reason="Too old.", warnings=[ReportWarning.block("stale", "Too old.")])
    context = {"history": SimpleNamespace(latest_number=1, actions=[]), "failures": ItemPage(items=[], total=0)}
    context |= {
        "request": REQUEST,
        "caller": UNCHECKED,
        "reviewer": None,
        "now": START,
    }
    context |= {"causes": [], "examples": Examples("completion", SessionFilter(), []), "timeline": Timeline([])}
    context |= {"troubled": [], "segment": None}
    advice, figures = advise_on_rollout(stale), figures_of(stale)
    page = render_template(
        "rollout.html", report=stale, advice=advice, figures=figures, trends=[], command="", **context
    )
    assert (page.count("Too old."), ">stale</span>" in page, "Move no traffic" in page) == (1, True, True)


@pytest.mark.parametrize(("age", "stale"), [(90, False), (91, True), (-91, True)])
@pytest.mark.parametrize("unlisted", [[], ["bi"]], ids=["empty", "with an agent"])
def test_an_overview_that_is_too_old_says_so_even_if_it_is_empty(age, stale, unlisted):
    overview = Overview(time=START, every_seconds=10, settle_lag_seconds=0, agents=[], reviews=[])
    context = {
        "request": REQUEST,
        "caller": UNCHECKED,
        "reviewer": None,
        "unlisted": unlisted,
    }
    context |= {"rollouts": [], "closed": [], "agents": [], "needing_attention": 0, "window": "1d", "url": ""}
    page = render_template("overview.html", overview=overview, now=START + timedelta(seconds=age), **context)
    assert ("have not been measured since 2026-09-14 08:00" in page) == stale
    assert ("No events yet" in page) == (not stale and not unlisted)
    assert ("No agent has sent a turn yet" in page) is False


@pytest.mark.parametrize(("name", "words"), [("events.jsonl", "must end in .html"), ("gone/r.html", "no folder gone")])
def test_compare_refuses_a_wrong_destination_before_it_reads(tmp_path, name, words):
    (tmp_path / "events.jsonl").write_text("kept")
    done = invoke("compare", "events.jsonl", "--control", "a", "--canary", "b", "--html", name, cwd=tmp_path)
    assert (done.returncode, words in done.stderr, (tmp_path / "events.jsonl").read_text()) == (2, True, "kept")


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(InputError, match="Is a directory"):
        write_report(report(), tmp_path, START)
