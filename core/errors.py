"""Failures that a user can act on. The message is a whole sentence, and is shown as it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, Self

from pydantic import ValidationError

_MOST_FAULTS = 20


class CanaryloopError(Exception):
    """The base of every expected failure."""


class InputError(CanaryloopError):
    """A file, body, option or setting is wrong. The same call will fail again."""

    @classmethod
    def from_validation(cls, noun: str, error: ValidationError) -> Self:
        """Name each wrong field. Its value is left out, since it may be a secret."""
        sentences = []
        for fault in error.errors()[:_MOST_FAULTS]:
            field = ".".join(map(str, fault["loc"]))
            cause = "there is none of that name" if fault["type"] == "extra_forbidden" else fault["msg"]
            cause = cause.removeprefix("Value error, ").rstrip(".")
            sentences.append(f"Wrong {noun} {field!r}: {cause}." if field else f"{cause}.")
        return cls(" ".join(sentences))


class TooLargeError(InputError):
    """A request is past a limit, which the message names. Waiting will not help, but sending it in parts may."""


class NotFoundError(CanaryloopError):
    """A name matches nothing. The message lists the names that exist."""


class UnknownAgentError(NotFoundError):
    """`brief` is for a caller who may not learn which agents there are."""

    def __init__(self, agent: str, known: str) -> None:
        self.brief = f"There is no agent {agent!r}."
        super().__init__(f"{self.brief} The agents are {known}.")


class ForbiddenError(CanaryloopError):
    """The caller may not do this."""


class UnknownCallerError(ForbiddenError):
    """The call has no token, or a wrong one."""


class ConflictError(CanaryloopError):
    """The call is valid, but the stored state forbids it."""


class UnavailableError(CanaryloopError):
    """The work cannot be done just now. The same call may succeed later."""


@contextmanager
def validating(noun: str) -> Iterator[None]:
    """Turn a ValidationError into an InputError that calls each wrong field by `noun`, such as "option"."""
    try:
        yield
    except ValidationError as error:
        raise InputError.from_validation(noun, error) from None


@contextmanager
def file_errors(name: object, action: Literal["read", "written"]) -> Iterator[None]:
    """Turn an OSError into an InputError that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{name} cannot be {action}: {error.strerror or error}.") from error
