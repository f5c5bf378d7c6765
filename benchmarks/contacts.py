"""Gives redaction something to do in simulated traffic."""

from collections.abc import Iterable, Iterator
from random import Random

from canaryloop.simulation.session import Fields

_SHARE = 0.02


def with_contacts(events: Iterable[Fields], random: Random) -> Iterator[Fields]:
    """One question in fifty ends in a made-up phone number or email address."""
    for event in events:
        if "question" in event and random.random() < _SHARE:
            number = random.randrange(10**8)
            contact = f"电话138{number:08}" if number % 2 else f"Reply to user{number}@example.com"
            yield event | {"question": f"{event['question']} {contact}"}
        else:
            yield event
