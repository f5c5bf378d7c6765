"""A simulated support agent that reports to canaryloop, and simulated users who talk to it.

    python agent.py CANARY

Half of the users get `v1`, and the others get the version CANARY. `v2` is a bad release, and `v3` is a good one.
The answers, costs, latencies and outcomes are all drawn at random, so no model and no key are needed.
"""

import random
import sys

from canaryloop_client import Client, assign

USERS = 4000
# The share of conversations in which each version solves the user's problem.
SUCCESS_RATES = {"v1": 0.85, "v2": 0.60, "v3": 0.90}

loop = Client("support")


def converse(user_id: str, canary: str, chance: random.Random) -> None:
    """Simulate one user's conversation, and report its turn and its outcome."""
    version = canary if assign(user_id, share=0.5, salt=canary) == "canary" else "v1"
    session_id = f"{canary}-{user_id}"
    solved = chance.random() < SUCCESS_RATES[version]

    with loop.turn(session_id, "Where is my order?", user_id=user_id, version=version) as turn:
        # A real agent calls its model here, and the client times the block.
        answer = "It arrives tomorrow." if solved else "Orders usually take a few days."
        turn.set(answer=answer, cost_usd=chance.uniform(0.003, 0.005), latency_ms=chance.uniform(600, 1200))

    loop.outcome(solved, session_id)


def main() -> None:
    if sys.argv[1:] not in (["v2"], ["v3"]):
        sys.exit("Usage: python agent.py v2|v3")
    canary = sys.argv[1]
    chance = random.Random(canary)
    for number in range(USERS):
        converse(f"user-{number}", canary, chance)
    if not loop.flush(seconds=30):
        sys.exit("The service did not take the events. Is `canaryloop serve` running?")
    print(f"Sent the conversations of {USERS:,} simulated users.")


if __name__ == "__main__":
    main()
