"""The judge, as a run, a calibration and the service use it."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from typing import TYPE_CHECKING, Literal

from canaryloop.errors import InputError
from canaryloop.regression.judge import prompts
from canaryloop.regression.judge.calibrations import warning_for
from canaryloop.regression.judge.prompts import Answer
from canaryloop.regression.judge.rubric import Rubric, load_rubric
from canaryloop.regression.runs.models import Check, JudgeUsed, Layer, Status
from canaryloop.regression.runs.replies import Reply
from canaryloop.review.cases.models import Case
from canaryloop.settings import Settings

if TYPE_CHECKING:
    from canaryloop.regression.judge.endpoint import Asked, Endpoint

# It has every part, so that a change to how any is put shows in the fingerprint.
_SPECIMEN = Answer.model_validate(
    {"history": [{"role": "user", "content": "h"}]} | dict.fromkeys(Answer.model_fields.keys() - {"history"}, "<x>")
)


@dataclass(frozen=True)
class Grade:
    """`passed` is None where the judge failed, which `reason` then explains."""

    passed: bool | None
    reason: str
    cost_usd: float | None
    scores: dict[str, int] = field(default_factory=dict)


class Judge:
    """No method raises, and any number of calls may be under way."""

    def __init__(self, endpoint: "Endpoint", rubric: Rubric, settings: Settings) -> None:
        self._endpoint, self._rubric = endpoint, rubric
        self.fingerprint = _fingerprint(settings, rubric)
        """Of the model, its parameters, the rubric and the prompt. A calibration holds only for the same."""
        self.used = JudgeUsed(
            model=settings.judge_model or "",
            rubric=settings.judge_rubric,
            warning=warning_for(settings.judge_calibration_file, self.fingerprint, settings.judge_min_agreement),
        )

    async def check(self, case: Case, question: str, reply: Reply) -> tuple[list[Check], float | None]:
        """The checks, and their cost if it is known. `question` is the wording that the agent got.

        The first check is named after the expected type, and decides. A rubric's scores follow, with no status.
        A case of a type that needs no judge gets no checks.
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
        """The judge only scores. Whether that passes is worked out here."""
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

    async def choose(self, first: Answer, second: str) -> "Asked":
        """In this order only. The fields are `better` (first, second or tie) and `reason`."""
        return await self._endpoint.ask(prompts.choosing(self._rubric, first, second))

    async def _observe(self, kind: Literal["refusal", "clarification"], answer: Answer) -> Grade:
        if not answer.answer.strip():
            return Grade(False, "The answer is empty.", 0.0)
        prompt, name = prompts.behaviour(kind, answer)
        fields, cost, failure = await self._endpoint.ask(prompt)
        return Grade(None, failure, cost) if fields is None else Grade(fields[name], fields["reason"], cost)


def answer_to(case: Case, question: str, reply: Reply) -> Answer:
    """What the agent says that it retrieved is the evidence only where the case gives none."""
    answer = Answer(history=case.history, question=question, answer=reply.answer)
    if case.expected is None or case.expected.type != "rubric":
        return answer
    evidence = case.expected.evidence or [passage for passage in reply.evidence or () if passage.strip()]
    expected = {"reference": case.expected.answer, "criteria": case.expected.criteria, "evidence": evidence}
    return answer.model_copy(update=expected)


def judges_live_calibrated(settings: Settings) -> bool:
    """Whether the judge scores live sessions and has a calibration that holds. The file is read at each call."""
    if not settings.judge_daily_cap:
        return False
    try:
        own = _fingerprint(settings, load_rubric(settings.judge_rubric))
    except InputError:
        return False
    return warning_for(settings.judge_calibration_file, own, settings.judge_min_agreement) is None


def _fingerprint(settings: Settings, rubric: Rubric) -> str:
    from canaryloop.regression.judge.endpoint import fingerprint  # The client is slow to import.

    asked = fingerprint(settings, prompts.grading(rubric, _SPECIMEN))
    return sha256((asked + rubric.model_dump_json()).encode()).hexdigest()[:16]


@asynccontextmanager
async def open_judge(settings: Settings, *, cached: bool = True) -> AsyncIterator[Judge | None]:
    """None unless the settings name an endpoint. Opening sends nothing. Raises InputError for a wrong rubric."""
    if settings.judge_url is None:
        yield None
        return
    from canaryloop.regression.judge.endpoint import Endpoint  # The client is slow to import.

    rubric = load_rubric(settings.judge_rubric)
    async with aclosing(Endpoint(settings, settings.judge_cache_dir if cached else None)) as endpoint:
        yield Judge(endpoint, rubric, settings)
