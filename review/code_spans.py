"""Shows users' text in Markdown as code.

Escaping with backslashes would not do: hosts find mentions, issue numbers and addresses in any text that is not code.
"""

import re


def fence_for(text: str, shortest: int = 1) -> str:
    """Return a run of backticks that is longer than any in the text."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def escape_pipes(cell: str) -> str:
    """Escape a table cell's pipes. Renderers disagree on a backslash before one, so a space is put between the two."""
    return cell.replace("\\|", "\\ |").replace("|", "\\|")
