import json

import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

from canaryloop.errors import InputError, UnavailableError
from canaryloop.regression.judge import prompts
from canaryloop.regression.judge.agreement import Rated, kappa, length_bias
from canaryloop.regression.judge.calibrating import calibrate
from canaryloop.regression.judge.calibrations import Counts, save_calibration
from canaryloop.regression.judge.judging import judges_live_calibrated
from canaryloop.regression.judge.labels import Labelled, read_labels
from canaryloop.settings import Settings
from tests.judge_server import Raw, grades
from tests.support import ROOT


def counts(*cells):
    names = ("both_pass", "only_judge_passes", "only_label_passes", "both_fail")
    return Counts(**dict(zip(names, cells, strict=True)), not_judged=0)


@pytest.fixture
def measure(server, with_judge, tmp_path):
    """Calibrates on answers that say how the scripted judge is to treat them, and saves the result."""
    server.respond = lambda material: {"up": grades(5), "down": grades(1)}.get(material["answer"], Raw(500))

    def run(*cells, broken=0):
        kinds = [("up", True), ("up", False), ("down", True), ("down", False), ("broken", True)]
        labelled = [
            Labelled(question=f"{number} {place}", answer=answer, label=label)
            for place, ((answer, label), count) in enumerate(zip(kinds, [*cells, broken], strict=True))
            for number in range(count)
        ]
        measured = with_judge(lambda judge: calibrate(judge, labelled * 2, "labels", lambda *_: None))
        save_calibration(tmp_path / "calibration.json", measured.calibration)
        return measured

    return run


def test_agreement_and_kappa_are_those_of_statsmodels(measure, server):
    measured = measure(20, 5, 3, 12, broken=2)
    calibration, expected = measured.calibration, cohens_kappa([[20, 5], [3, 12]])
    assert calibration.counts == counts(20, 5, 3, 12).model_copy(update={"not_judged": 2})
    assert calibration.agreement.value == 0.8
    assert calibration.agreement.interval == pytest.approx(proportion_confint(32, 40, method="wilson"))
    assert calibration.kappa.value == pytest.approx(expected.kappa)
    # Its interval is the normal approximation, which holds for large counts.
    large = cohens_kappa([[1000, 250], [150, 600]])
    assert kappa(counts(1000, 250, 150, 600)).interval == pytest.approx((large.kappa_low, large.kappa_upp), abs=0.003)
    assert len(measured.misses) == 10
    assert all(material.keys() == {"question", "answer"} for material in server.materials)


def test_the_interval_of_kappa_covers_the_truth():
    random, shares = np.random.default_rng(1), [0.55, 0.1, 0.05, 0.3]
    truth = cohens_kappa(np.reshape(shares, (2, 2)) * 100).kappa
    intervals = [kappa(counts(*random.multinomial(50, shares))).interval for _ in range(200)]
    assert 0.91 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.99
    assert kappa(counts(5, 0, 0, 5)).interval[0] < 0.7


def test_length_bias_is_what_the_labels_do_not_explain():
    right = length_bias([Rated(length > 50, length > 50, length) for length in range(100)])
    assert right.value == 0 and right.interval[0] < 0 < right.interval[1]
    wordy = length_bias([Rated(length % 2 == 0, length >= 50, length) for length in range(100)])
    assert wordy.value > 0.9 and wordy.interval[0] > 0.7
    assert length_bias([Rated(label, True, 5) for label in (True, True, False)]) is None


@pytest.mark.parametrize(
    ("cells", "broken", "warning"),
    [
        ((6, 2, 2, 6), 0, "agreed with 75.0% of 16 labels, which is under the 80.0%"),
        ((18, 2, 0, 0), 0, "chance alone could explain"),
        ((6, 0, 0, 6), 8, "8 of its answers were not judged"),
    ],
)
def test_a_run_is_warned_of_a_poor_judge(measure, with_judge, cells, broken, warning):
    measure(*cells, broken=broken)
    assert warning in with_judge(lambda judge: judge.used.warning)


def test_a_calibration_holds_only_for_the_same_model_rubric_and_prompt(measure, with_judge, tmp_path, monkeypatch):
    def warning(**settings):
        return with_judge(lambda judge: judge.used.warning, **settings)

    assert warning().startswith("The judge is uncalibrated.")
    measure(6, 0, 0, 6)
    own, text = tmp_path / "own.toml", (ROOT / "regression/judge/rubrics/quality.toml").read_text()
    own.write_text(text)
    assert warning() is None and warning(judge_rubric=str(own)) is None
    own.write_text(text.replace("passes_from = 4", "passes_from = 3"))
    for other in ({"judge_model": "other"}, {"judge_rubric": str(own)}, {"judge_parameters": {}}):
        assert "another model, rubric or prompt" in warning(**other)
    monkeypatch.setattr(prompts, "_GROUND_RULES", "Be kind.")
    assert "another model, rubric or prompt" in warning()
    (tmp_path / "calibration.json").write_text("<<<<<<<")
    assert "counts as uncalibrated" in warning()


def test_too_little_to_go_by_is_no_calibration(measure):
    with pytest.raises(InputError, match="needs both labels"):
        measure(3, 0, 0, 0)
    with pytest.raises(UnavailableError, match=r"Only 1 of 3 answers.*answered 500"):
        measure(0, 0, 0, 1, broken=2)


RECORDS = [
    {"question": "销售额？", "answer": "420, 万", "label": "pass", "criteria": ["a", "b"]},
    {"question": "Sales?", "answer": "", "label": False},
]


@pytest.mark.parametrize(
    "text",
    [
        "\n\n".join(map(json.dumps, RECORDS)),
        json.dumps(RECORDS, indent=2),
        '\ufeffquestion,answer,label,criteria\r\n销售额？,"420, 万",TRUE,"a\r\nb"\r\nSales?,,0,\r\n',
        'Labels\n\nQuestion; Answer; Label; Criteria;\n销售额？;420, 万;通过;"a\nb";\n;;;;\nSales?;;不通过;;',
    ],
)
def test_a_file_of_labels_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "labels").write_bytes(text.encode())
    labels = read_labels(tmp_path / "labels", pytest.fail)
    read = [(each.question, each.answer, each.label, each.criteria) for each in labels]
    assert read == [("销售额？", "420, 万", True, ["a", "b"]), ("Sales?", "", False, [])]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"question,answer,label\nq,a,4", "Line 2: Wrong field 'label': should be pass or fail"),
        (b"question,answer,label\nq,a,b,pass", "Line 2: The header has 3 cells"),
        (b'question,answer,label\nq,"a,pass', "Line 2: The row has a quote that is not closed"),
        (b'{"question": "q", "answer": "a"}', "Line 1: Wrong field 'label'"),
        (b'{"question": "q", "answer": "a", "label": 1}\n{"question', "without its pair on line 2"),
        ("question,answer,label\nCafé?,Yes,pass".encode("cp1252"), "not UTF-8"),
        (b"question,answer\nq,a", "neither JSON, nor a table"),
        (b"", "empty"),
    ],
)
def test_a_wrong_file_of_labels_names_the_cause(tmp_path, content, complaint):
    (tmp_path / "labels").write_bytes(content)
    with pytest.raises(InputError, match=complaint):
        read_labels(tmp_path / "labels", pytest.fail)


def test_other_columns_are_named_and_not_read(tmp_path):
    (tmp_path / "labels").write_text("question,answer,label,refrence,notes\nq,a,pass,r,n")
    notes = []
    assert [each.reference for each in read_labels(tmp_path / "labels", notes.append)] == [None]
    assert notes[0].startswith("Not read: 'notes', 'refrence'.")


def test_only_a_live_judge_with_a_calibration_that_holds_guards_rollouts(measure, server, tmp_path):
    def guards(**changes):
        return judges_live_calibrated(Settings(**server.settings(tmp_path, **{"judge_daily_cap": 10} | changes)))

    assert not guards()
    measure(10, 10, 10, 10)
    assert not guards()
    measure(20, 1, 1, 20)
    assert guards()
    assert not any([guards(judge_daily_cap=0), guards(judge_model="another"), guards(judge_rubric="faithfulness")])
