import pytest
from rich.cells import cell_len

from canaryloop.analysis.comparison.report import (
    Arm,
    Arms,
    CompletionBasis,
    MetricResult,
    Onset,
    Report,
    ReportWarning,
    Segment,
)
from canaryloop.service.cli.terminal.report import print_report
from tests.analysis.given import START


def metric(unit, control, canary, **fields):
    change = canary - control
    values = {"control": control, "canary": canary, "difference": change, "interval": (change * 2, change / 2)}
    return MetricResult(unit=unit, better="lower", **values | {"status": "undecided"} | fields)


@pytest.fixture
def shown(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    arm = Arm(users=1200, sessions=1500, turns=2100, immature_sessions=3, unknown_cost_share=0.25)
    metrics = {
        "thumbs_up": metric("share", 0.2, 0.1),
        "cost_per_completion": metric("usd", 0.065, 0.024),
        "completion": metric("share", 0.921, 0.544, guard=True, margin=0.03, status="worse"),
        "cost": metric("usd", 0.06, 0.05, guard=True, margin=0.009, status="within_margin"),
        "latency_p95": metric("ms", 4526, 3776, guard=True, margin=679, interval=(-1210, None)),
        "handoff": MetricResult(unit="share", better="lower", guard=True),
        "score:[red]准确\x1b[2J": metric("number", 0.9, 0.6),
        "feedback_coverage": metric("share", 0.3, 0.2),
    }
    print_report(
        Report(
            agent="问数 :smile:",
            control="[bold]v1[/]",
            canary="v2\nVerdict: promote\u202e",
            verdict="rollback",
            reason="[/oops] is worse.",
            alpha=0.05,
            arms=Arms(control=arm, canary=arm),
            metrics=metrics,
            segments=[
                Segment(
                    by="[b]y", value="[red]\x1b退款", status="too_small", arms=Arms(control=arm, canary=arm), metrics={}
                )
            ],
            warnings=[ReportWarning(code="sample_ratio", blocks=True, message="The split is off.")],
        )
    )
    return capsys.readouterr().out


def test_each_guard_fits_one_line_of_80_columns(shown):
    rows = [" ".join(line.split()) for line in shown.splitlines()]
    assert "completion 92.1% 54.4% -37.7 pt -75.4 to -18.9 3.0 pt worse" in rows
    assert "cost $0.0600 $0.0500 -$0.0100 -0.0200 to -0.0050 $0.0090 within margin" in rows
    assert "latency_p95 4,526 ms 3,776 ms -750 ms -1,210 to +inf 679 ms undecided" in rows
    assert max(map(cell_len, shown.splitlines())) <= 80


def test_it_reads_from_the_sizes_to_the_verdict(shown):
    parts = ["1,200 users", "\ncompletion", "\ncost_per_completion", "\nthumbs_up", "\nfeedback_coverage"]
    parts += ["Unmeasured: handoff.", "25.0% of control's", "The split is off.", "Verdict: rollback", "is worse."]
    places = [shown.index(part) for part in parts]
    assert places == sorted(places)


def test_names_from_events_stay_text(shown):
    for name in ("问数 :smile:", "[bold]v1[/]", r"v2\nVerdict: promote\u202e", r"score:[red]准确\x1b[2J", "[/oops]"):
        assert name in shown
    assert r"[red]\x1b退款" in shown
    assert "By [b]y" in shown
    assert "\x1b" not in shown


@pytest.fixture
def lines_of(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    arm = Arm(users=120_000, sessions=150_000, turns=210_000, immature_sessions=0, unknown_cost_share=None)
    arms = Arms(control=arm, canary=arm)

    def show(metrics, **fields):
        segments = [Segment(by="scenario", value="x" * 40, status="within_margin", arms=arms, metrics=metrics)]
        given = {"agent": "bi", "control": "a", "canary": "b", "verdict": "wait", "reason": "", "alpha": 0.05}
        print_report(Report(**given, arms=arms, metrics=metrics, segments=segments, warnings=[], **fields))
        lines = capsys.readouterr().out.splitlines()
        assert max(map(cell_len, lines)) <= 80
        return [" ".join(line.split()) for line in lines]

    return show


@pytest.mark.parametrize("watched", [False, True])
def test_the_longest_names_and_numbers_stay_whole(lines_of, watched):
    guard = {"guard": True, "status": "within_margin"}
    lines = lines_of(
        {
            "declared_completion": metric("share", 0.8, 1, margin=0.03, watched=watched, guard=True, status="worse"),
            "cost_per_completion": metric("usd", 0.0009, 0.0005, margin=0.000135, **guard),
            "latency_p95": metric("ms", 14_526, 13_776, margin=2179, **guard),
        }
    )
    words = " ".join(lines).split()
    assert (words.count("declared_completion"), words.count("cost_per_completion")) == (2, 1)
    assert {"-0.000800", "-0.000200", "$0.000135", "14,526", "margin"} <= set(words)


def test_watched_guards_stand_apart_with_the_worse_ones_first(lines_of):
    watched = {"guard": True, "watched": True, "margin": 0.02}
    lines = lines_of(
        {
            "handoff": metric("share", 0.1, 0.1, guard=True, margin=0.02),
            "error": metric("share", 0.1, 0.11, **watched),
            "tool_error": metric("share", 0, 0.1, difference=None, interval=None, **watched),
            "pushback": metric("share", 0.1, 0.3, status="worse", **watched),
        }
    )
    first = next(place for place, line in enumerate(lines) if line.startswith("Watched guard")) + 2
    rows = [(line.split()[0], line.rpartition(" pt ")[2]) for line in lines[first : first + 3]]
    assert rows == [("pushback", "worse"), ("error", "watching"), ("tool_error", "not compared")]


def test_it_says_which_traffic_each_figure_is_of(lines_of):
    onset = Onset(since=START, control=0.81, canary=0.31)
    metrics = {
        "completion": metric("share", 0.8, 0.79, difference=-0.5, guard=True, margin=0.03, onset=onset),
        "cost": metric("usd", 1, 1, guard=True, margin=0.15, tested_since=START),
    }
    basis = CompletionBasis(declared_share=1, signs=[], description="Completion rests on declared outcomes.")
    text = " ".join(lines_of(metrics, completion_basis=basis, where={"scenario": ("退款",)}))
    for part in (
        "Only where scenario is '退款'.",
        "completion 81.0% 31.0% -50.0 pt",
        "completion is shown since about 2026-09-14 08:00 UTC",
        "cost is tested since 2026-09-14 08:00 UTC.",
        basis.description,
    ):
        assert part in text
