"""A run as JSON Lines: its plan, then one line for each attempt, so that an interruption loses none that ended."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import Path

from pydantic import BaseModel, ValidationError

from canaryloop.errors import InputError
from canaryloop.formats.files import naming_file
from canaryloop.regression.runs.models import Attempt, Run


class _ConfirmationLine(BaseModel):
    confirmation: Attempt


_CONFIRMATION = re.compile(rb'\s*\{\s*"confirmation"')


def dump_run(run: Run) -> bytes:
    plan = run.model_dump_json(exclude={"attempts", "confirmations"}).encode() + b"\n"
    return b"".join([plan, *map(dump_attempt, run.attempts), *map(dump_confirmation, run.confirmations)])


def dump_attempt(attempt: Attempt) -> bytes:
    return attempt.model_dump_json().encode() + b"\n"


def dump_confirmation(attempt: Attempt) -> bytes:
    """Return a confirming attempt's line. It is wrapped, so that no reader can take it for a planned attempt."""
    return _ConfirmationLine(confirmation=attempt).model_dump_json().encode() + b"\n"


def read_run(path: Path) -> Run:
    with naming_file(path):
        return parse_run(path.read_bytes())


def parse_run(content: bytes) -> Run:
    """Parse a run's file, or the single object that the service sends. A last line that is cut off is ignored."""
    if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):  # As PowerShell's `>` saves it.
        content = content.decode("utf-16", errors="replace").encode()
    content = content.removeprefix(BOM_UTF8)
    # The object may be indented, and its first line is then only a brace.
    lines = [content] if re.match(rb"\s*\{\s*[\r\n]", content) else content.splitlines(keepends=True)
    plan, attempts, confirmations = None, [], []
    for number, line in enumerate(lines, 1):
        try:
            if plan and _CONFIRMATION.match(line):
                confirmations.append(_ConfirmationLine.model_validate_json(line).confirmation)
            elif plan and line.strip():
                attempts.append(Attempt.model_validate_json(line))
            elif line.strip():
                plan = Run.model_validate_json(line)
        except ValidationError as error:
            if not plan or line.endswith((b"\n", b"\r")):
                cause = InputError.from_validation("field", error)
                raise InputError(f"Line {number} is not as `regress run` writes it. {cause}") from None
    if plan is None:
        raise InputError("The file is empty.")
    return plan.model_copy(
        update={"attempts": [*plan.attempts, *attempts], "confirmations": [*plan.confirmations, *confirmations]}
    )
