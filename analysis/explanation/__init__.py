"""Explains a harm by its causes. Start at `versions.py`, `spans.py` or `rollouts.py`, which all take these steps.

1. Read: `reading` takes a bounded sample of both sides, and `observations` turns it into arrays.
2. Search: `candidates` lists what could be a cause, and `findings` and `cost` test each of them with `contrast`.
3. Rank: `search` corrects for the number of tests, and merges the findings that are the same sessions.
4. Show: `wording` makes each a `Cause`, and `error_texts` looks up its error messages.

The two sides are called control and canary throughout, also where they are an earlier and a later span of time.
"""
