"""Times what the client adds to a turn, with the service up, refusing connections and never answering.

"Call" is the time within the application's calls. "Thread" is all the processor time of the process's other threads,
which is the most that the background thread can have held the GIL. Exits 1 if their sum is over the target anywhere.
"""

import argparse
import logging
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from canaryloop_client import Client, current_turn
from tests.client.receiver import dead_service
from tests.service.running import running_service

_TARGET_MICROSECONDS = 50
_ROUNDS = 5
_QUESTION = "上个月华东地区各门店的销售额是多少？请和去年同期比较。"
_ANSWER = "华东地区上月销售额为 1,204 万元，同比增长 8.2%。Shanghai led with 41% of the total. " * 6
_ARGS = {"metric": "revenue", "region": "east", "month": "2026-08"}
_RESULT = {"revenue": 12_040_000, "growth": 0.082}

Work = Callable[[str, str, str], object]


def as_block(loop: Client) -> Work:
    def answer(session_id: str, question: str, user_id: str) -> None:
        with loop.turn(session_id, question, user_id=user_id) as turn:
            turn.tool("query_metric", _ARGS, _RESULT)
            turn.set(answer=_ANSWER, model="gpt-4.1", input_tokens=1200, output_tokens=90)

    return answer


def as_decorator(loop: Client) -> Work:
    @loop.record
    def answer(session_id: str, question: str, user_id: str) -> str:
        turn = current_turn()
        turn.tool("query_metric", _ARGS, _RESULT)
        turn.set(model="gpt-4.1", input_tokens=1200, output_tokens=90)
        return _ANSWER

    return answer


def one_round(url: str, up: bool, form: Callable[[Client], Work], turns: int, pause: float) -> tuple[float, ...]:
    """Microseconds: the mean call, the call at the 99th percentile, and the thread's mean for a turn."""
    with closing(Client("bench", "v1", url=url, exit_seconds=0)) as loop:
        answer, calls = form(loop), []
        others_before = time.process_time() - time.thread_time()
        for number in range(turns):
            session = f"s{number}"
            began = time.perf_counter()
            answer(session, _QUESTION, "u1")
            calls.append(time.perf_counter() - began)
            # The application stays busy, so any wait for the GIL during a call is in that call's time.
            while time.perf_counter() < began + pause:
                pass
        loop.flush(60 if up else 0)
        others = time.process_time() - time.thread_time() - others_before
        counts = loop.counts()
        assert (counts.sent if up else counts.waiting) == turns, counts
    return statistics.mean(calls) * 1e6, statistics.quantiles(calls, n=100)[-1] * 1e6, others / turns * 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=2000, help="in each round")
    parser.add_argument("--rate", type=float, default=2000, help="turns a second")
    options = parser.parse_args()
    logging.getLogger("canaryloop_client").addHandler(logging.NullHandler())
    worst = 0.0
    print(f"Microseconds a turn at {options.rate:,.0f} turns a second, median of {_ROUNDS} rounds")
    print(f"{'Service':16}{'Form':11}{'Call':>7}{'p99':>7}{'Thread':>8}{'Sum':>7}{'GIL, at most':>14}")
    with (
        TemporaryDirectory() as folder,
        running_service(Path(folder)) as service,
        dead_service(accepts=False) as closed,
        dead_service(accepts=True) as silent,
    ):
        for state, url in (("port closed", closed), ("never answers", silent), ("up", service.url)):
            for name, form in (("with", as_block), ("decorator", as_decorator)):
                rounds = [one_round(url, state == "up", form, options.turns, 1 / options.rate) for _ in range(_ROUNDS)]
                call, tail, thread = map(statistics.median, zip(*rounds, strict=True))
                worst = max(worst, call + thread)
                share = thread * options.rate / 1e6
                print(f"{state:16}{name:11}{call:7.1f}{tail:7.0f}{thread:8.1f}{call + thread:7.1f}{share:14.2%}")
    print(f"The largest sum is {worst:.1f}, against a target of {_TARGET_MICROSECONDS}.")
    return int(worst > _TARGET_MICROSECONDS)


if __name__ == "__main__":
    sys.exit(main())
