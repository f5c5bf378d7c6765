"""Measures the rules for pushback and non-answers: the share of texts they flag in each group, and their speed.

    python benchmarks/text_signals.py FOLDER [MORE.jsonl ...]

FOLDER holds next-messages.jsonl, question-pairs.jsonl, intents.jsonl, refusals.jsonl and tau-airline.jsonl, which are
public sets that docs/evidence/language.md credits. Each line of a further file is
{"rule": "pushback" or "non_answer", "source": ..., "label": ..., "text": ...}.
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from canaryloop.language.non_answers.detect import find_non_answers
from canaryloop.language.pushback.detect import find_pushback

RULES = {"pushback": find_pushback, "non_answer": find_non_answers}
PUBLIC_FILES = ("next-messages.jsonl", "question-pairs.jsonl", "intents.jsonl", "refusals.jsonl", "tau-airline.jsonl")


class Group(NamedTuple):
    """The texts of one source that share a label, and the rule that reads them."""

    rule: str
    source: str
    label: str


def read_groups(paths: Iterable[Path]) -> dict[Group, list[str]]:
    """Return the texts of these files by group. A public set is known by its file name."""
    groups: dict[Group, list[str]] = defaultdict(list)
    for path in paths:
        with path.open(encoding="utf-8-sig") as lines:
            for row in map(json.loads, filter(str.strip, lines)):
                for group, text in _texts_of(path.name, row):
                    groups[group].append(text)
    return groups


def flagged_share(group: Group, texts: list[str]) -> float:
    """Return the share of the texts that the group's rule flags."""
    return float(RULES[group.rule](pa.array(texts)).mean())


def _texts_of(file_name: str, row: dict[str, Any]) -> Iterator[tuple[Group, str]]:
    match file_name:
        case "next-messages.jsonl":
            yield Group("pushback", row["source"], "unhappy" if row["unhappy"] else "other"), row["next"]
        case "question-pairs.jsonl":
            group = Group("pushback", row["source"], "questions")
            yield from ((group, row["first"]), (group, row["second"]))
        case "intents.jsonl":
            yield Group("pushback", row["source"], "intents"), row["text"]
        case "refusals.jsonl":
            yield Group("non_answer", "xstest", row["refused"]), row["answer"]
        case "tau-airline.jsonl":
            for rule, field in (("pushback", "question"), ("non_answer", "answer")):
                if row.get(field):
                    yield Group(rule, "tau-bench", f"{field}s"), row[field]
        case _:
            yield Group(row["rule"], row["source"], row["label"]), row["text"]


def _microseconds(group: Group, texts: list[str]) -> float:
    """Return the least processor time of five calls, the first of which warms the patterns up."""
    column, times = pa.array(texts), []
    for _ in range(5):
        started = time.process_time()
        RULES[group.rule](column)
        times.append(time.process_time() - started)
    return min(times) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("more", nargs="*", type=Path)
    arguments = parser.parse_args()
    groups = read_groups([*(arguments.folder / name for name in PUBLIC_FILES), *arguments.more])
    print(f"{'rule':<12}{'source':<14}{'label':<20}{'texts':>7}{'flagged':>9}{'CPU µs a text':>15}")
    for group, texts in sorted(groups.items()):
        share, each = flagged_share(group, texts), _microseconds(group, texts) / len(texts)
        print(f"{group.rule:<12}{group.source:<14}{group.label:<20}{len(texts):>7}{share:>9.2%}{each:>15.2f}")
    for rule in RULES:
        print(f"{rule}: {_microseconds(Group(rule, '', ''), ['Hello']):.0f} µs for a call with one text")


if __name__ == "__main__":
    main()
