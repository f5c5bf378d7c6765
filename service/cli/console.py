"""Messages and progress on standard error. Whatever came from events is shown as text, and never acted on."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from canaryloop.phrases import printable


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
