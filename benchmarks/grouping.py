"""Measures grouping: the share of pairs that get one key in each source, and the speed.

    python -m benchmarks.grouping PAIRS.jsonl [MORE.jsonl ...]

Each line of a file is {"source": ..., "reask": true or false, "first": ..., "second": ...}, where "reask" says that
the two are the same question. Both are read as opening a session, which merges the most.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean

from benchmarks.reask import Pairs, read_pairs
from canaryloop.language.grouping.keys import group_key


def merged_share(pairs: Pairs) -> float:
    keys = [[group_key(question, opens_session=True) for question in pair] for pair in pairs]
    return mean(first is not None and first == second for first, second in keys)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    shares = defaultdict(list)
    print("source      same  pairs   merged  odd rows  even rows  keys per CPU second")
    for (source, same), pairs in read_pairs(parser.parse_args().files).items():
        started = time.process_time()
        share = merged_share(pairs)
        speed = 2 * len(pairs) / (time.process_time() - started)
        odd, even = merged_share(pairs[::2]), merged_share(pairs[1::2] or pairs)
        shares[same].append((share, odd, even))
        print(f"{source:<10}{same!s:>6}{len(pairs):>7}{share:>9.2%}{odd:>10.2%}{even:>11.2%}{speed:>21,.0f}")
    for same, rows in shares.items():
        share, odd, even = map(mean, zip(*rows, strict=True))
        print(f"{'mean':<10}{same!s:>6}{'':>7}{share:>9.2%}{odd:>10.2%}{even:>11.2%}")


if __name__ == "__main__":
    main()
