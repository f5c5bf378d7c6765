"""Dead letters: what a worker could not store, kept on a topic of its own with the reason and the origin.

A letter's key is its id, so the copies that a replay of the events makes fold into one. A record with that key and no
headers closes the letter.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from pydantic import BaseModel, Field, ValidationError

from canaryloop.clock import utc_now
from canaryloop.errors import InputError, NotFoundError
from canaryloop.ingest.events.body import split_body
from canaryloop.ingest.redaction import Redactor, redactor_for
from canaryloop.settings import Settings
from canaryloop.streams.kafka.checking import Refused, check_record
from canaryloop.streams.kafka.clients import RecordTooLargeError
from canaryloop.streams.kafka.letter_text import LARGEST_VALUE_BYTES, redacted_reason, redacted_value
from canaryloop.streams.kafka.producer import OutgoingRecord, Producer, pack
from canaryloop.streams.kafka.reader import Reader, Record
from canaryloop.streams.kafka.topics import dead_letter_topic

_LONGEST_REASON = 2000
_PREVIEW_BYTES = 200


class LetterHeaders(BaseModel):
    """The headers of a dead letter: why it was refused, and where it came from."""

    code: str
    reason: str
    topic: str
    partition: int
    offset: int
    index: int | None = Field(None, description="The event's place in its record. None for the whole record.")
    size: int = Field(description="In bytes. A value that was cut or withheld is shorter.")

    @property
    def id(self) -> str:
        return ":".join(str(part) for part in (self.partition, self.offset, self.index) if part is not None)


@dataclass(frozen=True)
class Letter:
    """An open dead letter, and its place on the topic of dead letters."""

    label: LetterHeaders
    time: datetime
    preview: str
    partition: int
    offset: int


@dataclass(frozen=True)
class Replay:
    sent: list[Letter]
    refused: list[Letter]
    """The letters that still fail, each with its present reason."""


def make_letter(topic: str, origin: Record, refused: Refused, redactor: Redactor) -> OutgoingRecord:
    value = redacted_value(refused.value, redactor)
    label = LetterHeaders(
        code=refused.code,
        reason=redacted_reason(refused, redactor)[:_LONGEST_REASON],
        topic=topic,
        partition=origin.partition,
        offset=origin.offset,
        index=refused.place,
        size=len(refused.value if value is None else value),
    )
    fields = label.model_dump(exclude_none=True)
    headers = [(name, str(value).encode(errors="backslashreplace")) for name, value in fields.items()]
    return OutgoingRecord((value or b"")[:LARGEST_VALUE_BYTES], label.id.encode(), headers)


def send_letters(producer: Producer, topic: str, letters: Sequence[OutgoingRecord]) -> None:
    """Write letters, cutting their values until the topic takes them. An unwritten one would block its partition."""
    while True:
        try:
            return producer.send(topic, letters)
        except RecordTooLargeError:
            if not (longest := max(len(letter.value or b"") for letter in letters)):
                raise
            letters = [letter._replace(value=(letter.value or b"")[: longest // 2]) for letter in letters]


class DeadLetters:
    """Lists, shows, replays and clears the dead letters. It is for one thread at a time."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._topic = settings, dead_letter_topic(settings)
        self._reader, self._producer = Reader(settings), Producer(settings)

    def open(self, ids: Sequence[str] = ()) -> list[Letter]:
        """Return the open letters with these ids, or else all of them, the oldest first."""
        letters: dict[bytes | None, Letter] = {}
        for partition, offsets in self._reader.offsets(self._topic).items():
            for record in self._reader.read(self._topic, partition, offsets.first, offsets.stable):
                letters.pop(record.key, None)
                with suppress(ValidationError):
                    preview = (record.value or b"")[:_PREVIEW_BYTES].decode(errors="replace")
                    label = LetterHeaders.model_validate(dict(record.headers))
                    letters[record.key] = Letter(label, record.time, preview, partition, record.offset)
        found = {letter.label.id: letter for letter in sorted(letters.values(), key=lambda letter: letter.time)}
        if unknown := [each for each in ids if each not in found]:
            raise NotFoundError(f"No open dead letter has the id {unknown[0]!r}. `dead-letters list` gives the ids.")
        return [found[each] for each in dict.fromkeys(ids)] if ids else list(found.values())

    def value(self, letter: Letter) -> bytes:
        """Return a letter's bytes. Those that were cut or withheld are read from their origin, unredacted."""
        label = letter.label
        value = self._value_at(self._topic, letter.partition, letter.offset)
        if value is not None and len(value) == label.size:
            return value
        if (value := self._value_at(label.topic, label.partition, label.offset)) is None:
            raise NotFoundError(f"The dead letter {label.id} is not whole, and Kafka has deleted its origin.")
        return value if label.index is None else split_body(value)[label.index]

    def replay(self, letters: Sequence[Letter]) -> Replay:
        """Validate letters again, send on the events that pass, and close each letter that passes whole.

        The events go unsealed, since only a worker can count agents and versions. What it refuses is a letter again.
        """
        replay, redactor = Replay([], []), redactor_for(self._settings)
        for letter in letters:
            try:
                rows, refusals = check_record(self.value(letter), utc_now(), self._settings, redactor=redactor)
            except (NotFoundError, InputError) as error:
                reason = str(error)
            else:
                self._producer.send(self._settings.kafka_topic, [OutgoingRecord(value) for value in pack(rows)])
                if not refusals:
                    self.clear([letter])
                    replay.sent.append(letter)
                    continue
                reason = refusals[0].reason
            replay.refused.append(replace(letter, label=letter.label.model_copy(update={"reason": reason})))
        return replay

    def clear(self, letters: Sequence[Letter]) -> None:
        self._producer.send(self._topic, [OutgoingRecord(None, letter.label.id.encode()) for letter in letters])

    def close(self) -> None:
        self._reader.close()
        self._producer.close()

    def _value_at(self, topic: str, partition: int, offset: int) -> bytes | None:
        record = next(self._reader.read(topic, partition, offset, offset + 1), None)
        return None if record is None else record.value or b""
