"""Runs cases against an agent: makes the attempts that a run lacks, and checks each reply."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from canaryloop.errors import InputError
from canaryloop.phrases import counted
from canaryloop.regression.agents.calls import CallError, UnreachedError
from canaryloop.regression.agents.contract import Agent, request_of
from canaryloop.regression.checks.checker import Checker, open_checker
from canaryloop.regression.checks.outcomes import pass_or_fail
from canaryloop.regression.diff.compare import compare_runs
from canaryloop.regression.runs.confirming import Confirmation, FurtherCalls, Recheck
from canaryloop.regression.runs.journal import Journal, open_journal
from canaryloop.regression.runs.models import MAX_REPEATS, UNREACHED, Attempt, Check, Run, RunCase
from canaryloop.regression.runs.planning import check_resumable, plan_run
from canaryloop.regression.runs.reasons import clip, quoted
from canaryloop.regression.runs.results import attempts_left, case_results
from canaryloop.regression.runs.roles import check_confirming, check_rechecking, fingerprint
from canaryloop.regression.runs.secrets import environment_secrets, without_secrets
from canaryloop.regression.runs.spending import SpendingCap
from canaryloop.regression.runs.summary import Summary, summarize
from canaryloop.review.cases.models import Case, Label
from canaryloop.settings import Settings

_UNDECIDED = ("not_judged", "case_fault")


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    version: Label = None
    repeat: int | None = Field(None, ge=1, le=MAX_REPEATS)
    concurrency: int = Field(4, ge=1, le=1000)
    timeout: float = Field(120, gt=0, le=86_400)
    max_cost: float | None = Field(None, gt=0)
    resume: bool = False
    overwrite: bool = False


class _Task(NamedTuple):
    case: Case
    question: str
    wording: int
    repeat: int
    # An earlier attempt whose reply only needs to be checked again.
    stored: Attempt | None


def choose_work(against: Run | None, recheck: Run | None) -> Callable[..., Awaitable[Summary]]:
    """Return `run_cases` or `recheck_cases`, with the other version's run filled in."""
    if against and recheck:
        raise InputError("--against is for the new version and --recheck for the old one, so give only one of them.")
    return partial(recheck_cases, new=recheck) if recheck else partial(run_cases, against=against)


async def run_cases(
    cases: Sequence[Case],
    agent: Agent,
    out: Path,
    settings: Settings,
    options: Options,
    notify: Callable[[str], None],
    progress: Callable[[int, int], None] = lambda done, total: None,
    against: Run | None = None,
    target: str | None = None,
) -> Summary:
    """Run the cases, and confirm those that flipped since the run `against`. Cancelling it is safe.

    The summary has only the given cases, even if a resumed file has more. `target` is the agent's command, function or
    address, where it is known.
    """
    if options.resume and options.overwrite:
        raise InputError("--resume and --overwrite contradict each other.")
    cases = _runnable(cases, notify)
    given = {case.case_id for case in cases}
    with open_journal(out) as journal:
        if against and journal.holds(against):
            raise InputError(f"{out} holds the run that --against names. Give the new run another --out.")
        earlier = journal.earlier() if options.resume else None
        if not options.resume and not options.overwrite:
            journal.check_replaceable()
        async with open_checker(settings, cases) as checker:
            judge = checker.judge.used if checker.judge else None
            run = plan_run(cases, earlier, options.version, options.repeat, judge)
            if not earlier:
                run = run.model_copy(update={"called_as": fingerprint(target)})
            if against:
                check_confirming(against, run, fingerprint(target))
                run = run.model_copy(update={"against": against.run_id})
            if earlier and _is_finished(earlier):
                run = _without_failed_calls(run, given, keep_crashes=against is not None)
            tasks = list(_tasks(run, cases))
            calls = sum(task.stored is None for task in tasks)
            if earlier:
                again = len(tasks) - calls
                notify(f"Resuming. Attempts: {len(run.attempts):,} kept, {again:,} to check again, {calls:,} to make.")
            await agent.open()
            async with aclosing(agent):
                journal.write(run)
                runner = _Runner(agent, checker, options, notify)
                made = await runner.run(tasks, journal.add, progress)
                latest = {(each.case_id, each.wording, each.repeat): each for each in [*run.attempts, *made]}
                run = run.model_copy(update={"attempts": list(latest.values())})
                if against:
                    confirmation = Confirmation(against, run, given)
                    why = "that passed in the old run and failed in this one"
                    run = await _call_again(confirmation, why, cases, runner, journal, notify, progress)
        runner.report_cap()
        if earlier and made and not any(attempt.reply for attempt in made):
            notify("Every call that was added failed. If the agent was out of reach, --resume makes them again.")
        if against or calls < len(tasks):
            journal.write(run)
    return summarize(_only(run, given), compare_runs(against, run) if against else None)


async def recheck_cases(
    cases: Sequence[Case],
    agent: Agent,
    out: Path,
    settings: Settings,
    options: Options,
    notify: Callable[[str], None],
    progress: Callable[[int, int], None] = lambda done, total: None,
    *,
    new: Run,
    target: str | None = None,
) -> Summary:
    """Call the old version again on the falls that the run `new` confirmed, and add only that to its run in `out`."""
    if options.overwrite or options.repeat:
        raise InputError("--recheck only adds the calls that are needed, so it takes no --overwrite and no --repeat.")
    cases = _runnable(cases, notify)
    with open_journal(out) as journal:
        if not (old := journal.earlier()):
            raise InputError(f"--recheck adds to the old version's run, and there is none in {out}.")
        check_rechecking(old, new, options.version, fingerprint(target))
        revisions = {case.case_id: case.revision for case in old.cases}
        given = {case.case_id for case in cases if RunCase.of(case).revision == revisions.get(case.case_id)}
        recheck = Recheck(old, new, given)
        if absent := [name for name in recheck.open if name not in given]:
            notify(f"Not rechecked, since these cases were left out or have changed since the runs: {quoted(absent)}.")
        async with open_checker(settings, cases) as checker:
            judge = checker.judge.used if checker.judge else None
            check_resumable(old, cases, options.version, None, judge, "--recheck must match the run in --out.")
            if given.intersection(recheck.open):
                await agent.open()
                async with aclosing(agent):
                    runner, why = _Runner(agent, checker, options, notify), "that the new version mostly fails"
                    old = await _call_again(recheck, why, cases, runner, journal, notify, progress)
                runner.report_cap()
                journal.write(old)
    summary = summarize(_only(old, {case.case_id for case in cases}), compare_runs(old, new))
    assert summary.against
    summary.against.to_recheck = recheck.open
    return summary


async def _call_again(
    confirmation: FurtherCalls,
    why: str,
    cases: Sequence[Case],
    runner: "_Runner",
    journal: Journal,
    notify: Callable[[str], None],
    progress: Callable[[int, int], None],
) -> Run:
    """Call the agent again, round by round, until every flip is settled or the cap is reached."""
    run = confirmation.run
    # The file names the open flips before the first call, so that it is unfinished if the calls are cut short.
    journal.write(run)
    by_id = {case.case_id: case for case in cases}
    wordings = {case.case_id: case.wordings for case in run.cases}
    if (flips := len(by_id.keys() & confirmation.open)) and not runner.capped:
        notify(f"Calling the agent again on {counted(flips, 'case')} {why}.")
    while not runner.capped and (calls := confirmation.next_round()):
        tasks = [
            _Task(by_id[case_id], wordings[case_id][wording], wording, repeat, stored)
            for (case_id, wording, repeat), stored in calls
        ]
        confirmation.record(await runner.run(tasks, journal.add_confirmation, progress))
    return confirmation.run


def _only(run: Run, given: Collection[str]) -> Run:
    parts = {
        name: [each for each in getattr(run, name) if each.case_id in given]
        for name in ("cases", "attempts", "confirmations")
    }
    return run.model_copy(update=parts | {"unconfirmed": [each for each in run.unconfirmed if each in given]})


def _without_failed_calls(run: Run, given: Collection[str], keep_crashes: bool) -> Run:
    """Return the run without the calls that gave no reply. A crash that is to be confirmed gets no second chance."""

    def is_kept(attempt: Attempt) -> bool:
        return bool(attempt.reply) or attempt.case_id not in given or (keep_crashes and not attempt.unreached)

    return run.model_copy(
        update={name: list(filter(is_kept, getattr(run, name))) for name in ("attempts", "confirmations")}
    )


def _runnable(cases: Sequence[Case], notify: Callable[[str], None]) -> list[Case]:
    if twice := [case_id for case_id, count in Counter(case.case_id for case in cases).items() if count > 1]:
        raise InputError(f"Several cases have the id {quoted(twice)}.")
    if drafts := [case.case_id for case in cases if not case.expected]:
        notify(f"Left out as drafts, with no expectation: {', '.join(drafts)}.")
    if not (active := [case for case in cases if case.expected]):
        raise InputError("There is no case to run.")
    if len(agents := {case.agent for case in active if case.agent}) > 1:
        notify(f"The cases are of several agents: {quoted(sorted(agents))}. --agent takes those of one.")
    return active


def _is_finished(run: Run) -> bool:
    """Tell whether every attempt was made and judged, and no flip waits to be confirmed.

    Calls with no reply are made again only in a finished run, so that completing one gives a crash no second chance.
    """
    attempts = (attempt for result in case_results(run).values() for attempt in result.attempts)
    judged = all(check.status != "not_judged" for each in attempts for check in each.checks)
    return judged and not attempts_left(run) and not run.unconfirmed


def _tasks(run: Run, cases: Sequence[Case]) -> Iterator[_Task]:
    """Give the missing attempts repeat by repeat, so that a run that is cut short covers as many cases as it can."""
    stored = {(each.case_id, each.wording, each.repeat): each for each in run.attempts}
    wordings = {case.case_id: case.wordings for case in run.cases}
    for repeat in range(run.repeats):
        for case in cases:
            for wording, question in enumerate(wordings[case.case_id]):
                attempt = stored.get((case.case_id, wording, repeat))
                if not attempt or (attempt.reply and any(check.status in _UNDECIDED for check in attempt.checks)):
                    yield _Task(case, question, wording, repeat, attempt)


class _Runner:
    """Makes attempts, under one spending cap for all that it is given."""

    def __init__(self, agent: Agent, checker: Checker, options: Options, notify: Callable[[str], None]) -> None:
        self._agent, self._checker, self._options, self._notify = agent, checker, options, notify
        self.capped = False
        self._cap = SpendingCap(options.max_cost)
        self._secrets = [*agent.secrets, *environment_secrets()]
        self._warn_of_no_cost = options.max_cost is not None

    async def run(
        self, tasks: list[_Task], keep: Callable[[Attempt], None], progress: Callable[[int, int], None]
    ) -> list[Attempt]:
        made: list[Attempt] = []
        pending = iter(tasks)

        async def work() -> None:
            for task in pending:
                if not await self._cap.admit():
                    return
                attempt = await (self._check_again(task, task.stored) if task.stored else self._attempt(task))
                made.append(without_secrets(attempt, self._secrets))
                keep(made[-1])
                progress(len(made), len(tasks))

        progress(0, len(tasks))
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self._options.concurrency):
                    group.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        self.capped = len(made) < len(tasks)
        return made

    def report_cap(self) -> None:
        if self.capped:
            self._notify(f"Stopped at the spending cap of ${self._options.max_cost:g}.")

    async def _attempt(self, task: _Task) -> Attempt:
        place: dict[str, Any] = {"case_id": task.case.case_id, "wording": task.wording, "repeat": task.repeat}
        try:
            returned = await self._agent.call(request_of(task.case, task.question), self._options.timeout)
            reply = self._agent.read_reply(returned.content)
        except CallError as error:
            self._cap.record(None)
            name = UNREACHED if isinstance(error, UnreachedError) else "agent"
            reason = f"The agent {error}".rstrip(".") + "."
            return Attempt(**place, reply=None, checks=[pass_or_fail("result", name, reason)])
        except OSError as error:
            raise InputError(f"The agent cannot be started: {clip(str(error))}. Try a lower --concurrency.") from None
        if reply.cost_usd is None and self._warn_of_no_cost:
            self._warn_of_no_cost = False
            self._notify("The agent gave a reply with no `cost_usd`. The spending cap cannot count such calls.")
        latency_ms = round(1000 * returned.seconds, 1)
        checks, judge_cost = await self._checker.check(task.case, task.question, reply, latency_ms)
        self._cap.record((reply.cost_usd or 0) + (judge_cost or 0))
        return Attempt(**place, reply=reply, checks=checks, latency_ms=latency_ms, judge_cost_usd=judge_cost)

    async def _check_again(self, task: _Task, stored: Attempt) -> Attempt:
        """Redo only the undecided checks, since the database may have changed after the reply was given."""
        assert stored.reply
        fresh, cost = await self._checker.check(task.case, task.question, stored.reply, stored.latency_ms)
        self._cap.record(cost)
        checks: dict[tuple[str, str], Check] = {(check.layer, check.name): check for check in fresh}
        checks |= {(check.layer, check.name): check for check in stored.checks if check.status not in _UNDECIDED}
        total = stored.judge_cost_usd if cost is None else cost + (stored.judge_cost_usd or 0)
        return stored.model_copy(update={"checks": list(checks.values()), "judge_cost_usd": total})
