"""Sends test messages. They bypass the outbox, so they need no service and no ClickHouse."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from canaryloop.clock import utc_now
from canaryloop.notifications.messages import trial_message
from canaryloop.notifications.payloads import payload_for
from canaryloop.notifications.sending import SendError, send
from canaryloop.settings import Settings


def send_trials(settings: Settings, names: Sequence[str]) -> dict[str, str | None]:
    """Send a test message to each channel. Return, by channel, why it failed, or None if it was taken."""

    def attempt(name: str) -> str | None:
        channel, now = settings.channels[name], utc_now()
        try:
            send(channel, payload_for(channel, trial_message(name, now), uuid4().hex, settings.public_url, now))
        except SendError as error:
            return str(error)
        return None

    distinct = list(dict.fromkeys(names))
    with ThreadPoolExecutor() as pool:
        return dict(zip(distinct, pool.map(attempt, distinct), strict=True))
