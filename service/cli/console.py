"""Messages and progress on standard error. Whatever came from events is shown as text, and never acted on."""

import sys
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Control codes, format codes such as a right-to-left override, lone surrogates, and line and paragraph separators.
_ACTING_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return "".join(ascii(each)[1:-1] if unicodedata.category(each) in _ACTING_CATEGORIES else each for each in text)


def tell(*messages: str) -> None:
    for message in messages:
        print(printable(message), file=sys.stderr)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Give a `progress(done, total)` function. The bar is drawn only on a terminal, and is gone afterwards."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
