"""Measures the re-ask detector: the share of pairs it flags in each source, and its speed.

    python benchmarks/reask.py PAIRS.jsonl [MORE.jsonl ...]

Each line of a file is {"source": ..., "reask": true or false, "first": ..., "second": ...}.
"""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean

from canaryloop.language.reasks.detect import is_reask

Pairs = list[tuple[str, str]]


def read_pairs(paths: list[Path]) -> dict[tuple[str, bool], Pairs]:
    """Pairs by their source and label."""
    groups: dict[tuple[str, bool], Pairs] = defaultdict(list)
    for path in paths:
        with path.open(encoding="utf-8-sig") as lines:
            for row in map(json.loads, filter(str.strip, lines)):
                groups[row["source"], row["reask"]].append((row["first"], row["second"]))
    return groups


def flagged_share(pairs: Pairs) -> float:
    return sum(is_reask(first, second) for first, second in pairs) / len(pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    shares = defaultdict(list)
    print(f"{'source':<16}{'re-asks':>8}{'pairs':>8}{'flagged':>9}{'pairs per CPU second':>22}")
    for (source, reask), pairs in read_pairs(parser.parse_args().files).items():
        started = time.process_time()
        share = flagged_share(pairs)
        speed = len(pairs) / (time.process_time() - started)
        shares[reask].append(share)
        print(f"{source:<16}{'yes' if reask else 'no':>8}{len(pairs):>8}{share:>9.2%}{speed:>22,.0f}")
    for reask, values in shares.items():
        print(f"mean {'recall' if reask else 'false positives'}: {mean(values):.2%}")


if __name__ == "__main__":
    main()
