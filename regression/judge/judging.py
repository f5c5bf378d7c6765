"""Grades answers with the judge, for runs, calibrations and the service."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal

from canaryloop.errors import InputError
from canaryloop.regression.judge import prompts
from canaryloop.regression.judge.calibrations import warning_for
from canaryloop.regression.judge.endpoint import JudgeClient, JudgeReply, fingerprint
from canaryloop.regression.judge.prompts import Answer
from canaryloop.regression.judge.rubric import Rubric, load_rubric
from canaryloop.regression.runs.models import Check, JudgeUsed, Layer, Status
from canaryloop.regression.runs.replies import Reply
from canaryloop.review.cases.models import Case
from canaryloop.settings import Settings

# This answer has every field, so that a change to how any of them is sent changes the fingerprint.
_SAMPLE_ANSWER = Answer.model_validate(
    {"history": [{"role": "user", "content": "h"}]} | dict.fromkeys(Answer.model_fields.keys() - {"history"}, "<x>")
)


@dataclass(frozen=True)
class Grade:
    """The judge's grade of an answer. If the judge failed, `passed` is None and `reason` says why."""

    passed: bool | None
    reason: str
    cost_usd: float | None
    scores: dict[str, int] = field(default_factory=dict)


class Judge:
    """A model that grades answers by a rubric. No method raises, and calls may overlap."""

    def __init__(self, endpoint: JudgeClient, rubric: Rubric, settings: Settings) -> None:
        self._endpoint, self._rubric = endpoint, rubric
        self.fingerprint = _fingerprint(settings, rubric)
        """A hash of the model, its parameters, the rubric and the prompt. A calibration holds for one such hash."""
        self.used = JudgeUsed(
            model=settings.judge_model or "",
            rubric=settings.judge_rubric,
            warning=warning_for(settings.judge_calibration_file, self.fingerprint, settings.judge_min_agreement),
        )

    async def check(self, case: Case, question: str, reply: Reply) -> tuple[list[Check], float | None]:
        """Return the checks of a reply to the wording `question`, and their cost if it is known.

        The first check is named after the expected type, and decides. A rubric's scores follow, with no status. A case
        of a type that needs no judge gets no checks.
        """
        kind = case.expected and case.expected.type
        if kind == "rubric":
            grade = await self.grade(answer_to(case, question, reply))
        elif kind == "refusal" or kind == "clarification":
            grade = await self._observe(kind, answer_to(case, question, reply))
        else:
            return [], 0.0
        status: Status = "not_judged" if grade.passed is None else "passed" if grade.passed else "failed"
        layer: Layer = "safety" if kind == "refusal" else "result"
        scores = [Check(layer=layer, name=name, status=None, score=score) for name, score in grade.scores.items()]
        return [Check(layer=layer, name=kind, status=status, reason=grade.reason), *scores], grade.cost_usd

    async def grade(self, answer: Answer) -> Grade:
        """Have the model score an answer, and apply the rubric's thresholds to the scores."""
        fields, cost, failure = await self._endpoint.ask(prompts.grading(self._rubric, answer))
        if fields is None:
            return Grade(None, failure, cost)
        faults = [
            f"{name} is {fields[name]}, under {criterion.passes_from}."
            for name, criterion in self._rubric.criteria.items()
            if criterion.passes_from is not None and fields[name] < criterion.passes_from
        ]
        faults += [
            f"Not met: {text.rstrip('.。')}."
            for number, text in enumerate(answer.criteria, 1)
            if not fields[f"requirement_{number}"]
        ]
        unsupported = [f"Unsupported: {each['fact']}" for each in fields.get("facts", ()) if not each["supported"]]
        scores = {name: fields[name] for name in self._rubric.criteria}
        return Grade(not faults, " ".join([*faults, fields["reason"], *unsupported]).strip(), cost, scores)

    async def choose(self, first: Answer, second: str) -> JudgeReply:
        """Ask which answer is better, in this order only. The reply has `better` (first, second, tie) and `reason`."""
        return await self._endpoint.ask(prompts.choosing(self._rubric, first, second))

    async def _observe(self, kind: Literal["refusal", "clarification"], answer: Answer) -> Grade:
        if not answer.answer.strip():
            return Grade(False, "The answer is empty.", 0.0)
        prompt, name = prompts.behaviour(kind, answer)
        fields, cost, failure = await self._endpoint.ask(prompt)
        return Grade(None, failure, cost) if fields is None else Grade(fields[name], fields["reason"], cost)


def answer_to(case: Case, question: str, reply: Reply) -> Answer:
    """Return what the judge sees of a reply. The agent's own evidence is used only if the case gives none."""
    answer = Answer(history=case.history, question=question, answer=reply.answer)
    if case.expected is None or case.expected.type != "rubric":
        return answer
    evidence = case.expected.evidence or [passage for passage in reply.evidence or () if passage.strip()]
    expected = {"reference": case.expected.answer, "criteria": case.expected.criteria, "evidence": evidence}
    return answer.model_copy(update=expected)


def judges_live_calibrated(settings: Settings) -> bool:
    """Tell whether the judge scores live sessions and has a valid calibration. The file is read at each call."""
    if not settings.judge_daily_cap:
        return False
    try:
        own = _fingerprint(settings, load_rubric(settings.judge_rubric))
    except InputError:
        return False
    return warning_for(settings.judge_calibration_file, own, settings.judge_min_agreement) is None


def _fingerprint(settings: Settings, rubric: Rubric) -> str:
    asked = fingerprint(settings, prompts.grading(rubric, _SAMPLE_ANSWER))
    return sha256((asked + rubric.model_dump_json()).encode()).hexdigest()[:16]


@asynccontextmanager
async def open_judge(settings: Settings, *, cached: bool = True) -> AsyncIterator[Judge | None]:
    """Give the judge, or None if the settings name none. Opening sends nothing. A wrong rubric raises InputError."""
    if settings.judge_url is None:
        yield None
        return
    rubric = load_rubric(settings.judge_rubric)
    async with aclosing(JudgeClient(settings, settings.judge_cache_dir if cached else None)) as endpoint:
        yield Judge(endpoint, rubric, settings)
