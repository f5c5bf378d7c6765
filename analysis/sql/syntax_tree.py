"""Reads the syntax tree that ClickHouse prints for `EXPLAIN AST`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from canaryloop.errors import InputError

_LINE = re.compile(r"(?P<indent> *)(?P<kind>\w+)(?P<name>.*?)(?: \(alias .*?\))?(?: \(children (?P<children>\d+)\))?")
_UNREADABLE = "The query cannot be checked. Use names that have no brackets in them."


@dataclass
class Node:
    kind: str
    """ClickHouse's name for this part of a query, such as `Function` or `TableIdentifier`."""
    name: str
    children: list["Node"] = field(default_factory=list)

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all below it, each before its children."""
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += reversed(node.children)


def read_tree(lines: Iterable[str]) -> Node:
    """Return the root. Raise InputError unless every line is a node with as many children as it declares."""
    top = Node("", "")
    path, declared = [top], [(top, 1)]
    for line in lines:
        found = _LINE.fullmatch(line)
        if found is None or len(found["indent"]) >= len(path):
            raise InputError(_UNREADABLE)
        node = Node(found["kind"], found["name"].removeprefix(" "))
        del path[len(found["indent"]) + 1 :]
        path[-1].children.append(node)
        path.append(node)
        declared.append((node, int(found["children"] or 0)))
    if any(len(node.children) != count for node, count in declared):
        raise InputError(_UNREADABLE)
    return top.children[0]
