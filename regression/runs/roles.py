"""Refuses calls that would put one version's answers into the other version's run, where they would excuse a fall."""

from hashlib import sha256

from canaryloop.errors import ConflictError
from canaryloop.regression.runs.models import Run


def fingerprint(target: str | None) -> str | None:
    """Return a hash of an agent's command, function or address. It is too short to give away a secret in them."""
    return sha256(target.strip().encode(errors="replace")).hexdigest()[:6] if target else None


def check_confirming(old: Run, new: Run, called_as: str | None) -> None:
    """Raise ConflictError if the files or the agent do not fit further calls to the new version."""
    if old.against == new.run_id:
        raise ConflictError(
            "The run in --out is the old run of the one that --against names. "
            "To call the old version again, use --recheck in place of --against."
        )
    _check_agent(new, old, called_as, "old")


def check_rechecking(old: Run, new: Run, version: str | None, called_as: str | None) -> None:
    """Raise ConflictError if the files, the version or the agent do not fit further calls to the old version."""
    if new.run_id in (old.run_id, old.against):
        raise ConflictError("--out must hold the old version's run, and --recheck must name the new version's.")
    if old.version and not version:
        raise ConflictError(f"--recheck must call the old version. Confirm that with --version {old.version!r}.")
    if version and version == new.version != old.version:
        raise ConflictError(f"--recheck must call the old version, but {version!r} is the new one.")
    _check_agent(old, new, called_as, "new")


def _check_agent(own: Run, other: Run, called_as: str | None, other_role: str) -> None:
    if called_as and own.called_as and called_as == other.called_as != own.called_as:
        raise ConflictError(
            f"This command, function or address is the one that made the {other_role} version's run. "
            "Name the agent that made the run in --out."
        )
