import json
import math
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from typer import Argument, Exit, Option

from canaryloop.analysis.rollouts.names import NAME_RULE, is_rollout_name
from canaryloop.errors import CanaryloopError, ConflictError, InputError, UnavailableError
from canaryloop.phrases import printable
from canaryloop.service.cli.commands.calls import Service
from canaryloop.service.cli.console import tell

EXIT_CODES = {"promote": 0, "rollback": 1, "wait": 3, "inconclusive": 4}
_ERROR = 2
_PAUSE_SECONDS = 1.0

Answer = dict[str, Any]


def gate(
    service: Service,
    name: Annotated[str, Argument(metavar="NAME", help="The rollout.")],
    canary: Annotated[
        str | None, Option("--canary", metavar="VERSION", help="Fail unless the rollout is of this version.")
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Keep asking while the verdict is wait.")] = False,
    timeout: Annotated[
        str | None, Option("--timeout", metavar="DURATION", help="Wait, for at most this long: 90s, 30m or 48h.")
    ] = None,
) -> None:
    """Turn a rollout's verdict into an exit code.

    The code is 0 for promote, 1 for rollback, 3 for wait, 4 for inconclusive and 2 for an error.
    """
    try:
        seconds = _read_timeout(timeout) if timeout is not None else math.inf if wait else 0
        answer = _final_answer(name, canary, seconds, service)
        shown = json.dumps(answer) if service.as_json else printable(f"{answer['verdict']}: {answer['reason']}")
        print(shown, flush=True)
    except Exception as error:
        # Python, and Typer on a closed pipe, would exit with 1, which here means rollback.
        crash = f"The gate failed, and gives no verdict. {traceback.format_exception_only(error)[-1].strip()}"
        with suppress(OSError):
            tell(f"Error: {error if isinstance(error, CanaryloopError) else crash}")
        raise Exit(_ERROR) from None
    raise Exit(EXIT_CODES[answer["verdict"]])


def _read_timeout(text: str) -> float:
    from canaryloop.analysis.comparison.options import read_duration

    duration = read_duration(text)
    if duration is not None:
        return duration.total_seconds()
    if text.strip().replace(".", "", 1).isdecimal():
        return float(text)
    raise InputError("--timeout should be a duration such as 90s, 30m or 48h.")


def _final_answer(name: str, canary: str | None, seconds: float, service: Service) -> Answer:
    if not is_rollout_name(name):
        raise InputError(f"{name!r} cannot be a rollout: {NAME_RULE}.")
    path, query = f"/v1/rollouts/{name}/gate", {} if canary is None else {"canary": canary}
    with service.connect() as remote:
        return await_verdict(lambda: remote.call("GET", path, params=query), seconds, service.settings.retry_seconds)


def await_verdict(ask: Callable[[], Answer], seconds: float, first_answer_seconds: float) -> Answer:
    """Ask until the verdict is not `wait`, or `seconds` have passed, and hold to the rollout that answered first.

    An outage is waited out. Before any answer it may be a wrong address, and gets only `first_answer_seconds`.
    """
    began, number, told = time.monotonic(), None, None
    while True:
        try:
            answer = ask()
        except UnavailableError as error:
            if time.monotonic() - began >= (seconds if number else min(seconds, first_answer_seconds)):
                raise
            state, news = "away", f"{error} Trying again."
        else:
            number = _check(answer, number)
            if answer["verdict"] != "wait" or time.monotonic() - began >= seconds:
                return answer
            state, news = "waiting", f"Waiting: {answer['reason']}"
        if state != told:
            told = state
            tell(news)
        time.sleep(max(0, min(_PAUSE_SECONDS, began + seconds - time.monotonic())))


def _check(answer: Answer, number: int | None) -> int:
    if answer.get("verdict") not in EXIT_CODES or not {"state", "number", "reason"} <= answer.keys():
        raise CanaryloopError("That is not a reply of canaryloop: check --url.")
    if number not in (None, answer["number"]):
        raise ConflictError(
            f"The rollout was closed while the gate waited, and one of {answer['canary']!r} has taken its name."
        )
    if answer["state"] != "open":
        raise ConflictError(answer["reason"])
    return int(answer["number"])
