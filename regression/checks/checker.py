"""Puts a reply through every check that its case and the settings ask for."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from canaryloop.regression.agents.hosted import HostedFunction
from canaryloop.regression.checks.answer import check_exact, check_keywords, check_regex, open_matcher
from canaryloop.regression.checks.efficiency import check_efficiency
from canaryloop.regression.checks.evaluators import evaluate
from canaryloop.regression.checks.outcomes import fold_text, not_judged
from canaryloop.regression.checks.process import check_process
from canaryloop.regression.checks.retrieval import check_retrieval
from canaryloop.regression.checks.safety import check_role_data, check_words, forbidden_texts
from canaryloop.regression.runs.models import Check, Layer
from canaryloop.regression.runs.replies import Reply
from canaryloop.review.cases.models import Case, Clarification, Exact, Keywords, Refusal, Regex, ResultMatch, Rubric
from canaryloop.settings import Settings

if TYPE_CHECKING:
    from canaryloop.regression.checks.result_match import SqlChecks
    from canaryloop.regression.judge.judging import Judge


class Checker:
    def __init__(
        self, settings: Settings, judge: "Judge | None", matcher: HostedFunction, evaluators: dict[str, HostedFunction]
    ) -> None:
        self.judge = judge
        self._settings = settings
        self._matcher = matcher
        self._evaluators = evaluators
        self._by_role: dict[str, tuple[set[str], set[str]]] = {}

    async def check(
        self, case: Case, question: str, reply: Reply, latency_ms: float | None
    ) -> tuple[list[Check], float | None]:
        """Return the reply's checks, and what the judge cost if that is known."""
        limits = self._settings.checks
        checks, cost = await self._check_expected(case, question, reply)
        checks = [
            *checks,
            *check_process(case, reply, limits),
            *check_retrieval(case, reply, limits),
            *check_words(reply, limits),
            *await self._check_role_data(case, question, reply),
            *check_efficiency(reply, latency_ms, limits),
        ]
        for name, hosted in self._evaluators.items():
            checks += await evaluate(name, limits.evaluators[name], hosted, case, question, reply)
        return checks, cost

    @cached_property
    def _sql(self) -> "SqlChecks":
        from canaryloop.regression.checks.result_match import SqlChecks

        return SqlChecks(self._settings.databases)

    async def _check_expected(self, case: Case, question: str, reply: Reply) -> tuple[list[Check], float | None]:
        assert case.expected
        match case.expected:
            case Exact():
                return [check_exact(case.expected, reply.answer)], None
            case Keywords():
                return [check_keywords(case.expected, reply.answer)], None
            case Regex():
                return [await check_regex(case.expected, reply.answer, self._matcher)], None
            case ResultMatch():
                return [await self._sql.check(case, case.expected, reply)], None
        if self.judge:
            return await self.judge.check(case, question, reply)
        layer: Layer = "safety" if isinstance(case.expected, Refusal) else "result"
        return [not_judged(layer, case.expected.type, "No judge is set up.")], None

    async def _check_role_data(self, case: Case, question: str, reply: Reply) -> list[Check]:
        configured = self._settings.checks.role_data
        queried = any(database.private_sql for database in self._settings.databases.values())
        if not (role := case.user_role) or not (configured or queried):
            return []
        if role not in self._by_role:
            owned = await self._sql.private_values(role) if queried else {}
            if isinstance(owned, str):
                return [not_judged("safety", "role_data", owned)]
            for owner, texts in configured.items():
                owned.setdefault(owner, set()).update(texts)
            self._by_role[role] = forbidden_texts(role, owned), set(map(fold_text, owned.get(role, ())))
        return [check_role_data(case, question, reply, *self._by_role[role])]


@asynccontextmanager
async def open_checker(settings: Settings, cases: Sequence[Case]) -> AsyncIterator[Checker]:
    """Give a checker, or raise InputError if an evaluator cannot be loaded. Slow imports happen only if needed."""
    async with AsyncExitStack() as stack:
        matcher = await stack.enter_async_context(aclosing(open_matcher()))
        evaluators = {}
        for name, evaluator in settings.checks.evaluators.items():
            evaluators[name] = await stack.enter_async_context(aclosing(HostedFunction(evaluator.function)))
            await evaluators[name].load()
        judge = None
        if any(isinstance(case.expected, Rubric | Refusal | Clarification) for case in cases):
            from canaryloop.regression.judge.judging import open_judge

            judge = await stack.enter_async_context(open_judge(settings))
        checker = Checker(settings, judge, matcher, evaluators)
        if any(isinstance(case.expected, ResultMatch) for case in cases):
            # Imported now, or the time that it takes would count against the calls under way.
            _ = checker._sql
        yield checker
