"""A run as JSON Lines: its plan, then one line for each attempt, so that an interruption loses none that ended."""

from pathlib import Path

from pydantic import ValidationError

from canaryloop.errors import InputError
from canaryloop.regression.runs import Attempt, Run, RunPlan


def dump_run(run: Run) -> bytes:
    lines = [run.model_dump_json(exclude={"attempts"}), *(attempt.model_dump_json() for attempt in run.attempts)]
    return "".join(f"{line}\n" for line in lines).encode()


def read_run(path: Path) -> Run:
    try:
        return parse_run(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def parse_run(content: bytes) -> Run:
    """An attempt that was cut off in the last line counts as not made."""
    lines = content.removeprefix(b"\xef\xbb\xbf").splitlines(keepends=True)
    plan, attempts = None, []
    for number, line in enumerate(lines, 1):
        try:
            if plan and line.strip():
                attempts.append(Attempt.model_validate_json(line))
            elif line.strip():
                plan = RunPlan.model_validate_json(line)
        except ValidationError as error:
            if not plan or line.endswith((b"\n", b"\r")):
                cause = InputError.from_validation("field", error)
                raise InputError(f"Line {number} is not as `regress run` writes it. {cause}") from None
    if plan is None:
        raise InputError("The file is empty.")
    return Run(**dict(plan), attempts=attempts)
