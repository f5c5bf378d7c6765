"""The settings for what is kept of end users' text, which `Settings` inherits."""

import re
from typing import Literal

from pydantic import BaseModel, Field, SecretStr, field_validator

StoredText = Literal["redacted", "none", "verbatim"]


class RedactionSettings(BaseModel):
    stored_text: StoredText = Field("redacted", description="What is kept of end users' text.")
    redaction_key: SecretStr | None = Field(
        None,
        min_length=32,
        description="The key from which placeholders are made. Embedded, the default is a file in the data folder.",
    )
    redaction_patterns: dict[str, str] = Field({}, description="More values to redact, as named RE2 patterns.")

    @property
    def keeps_text(self) -> bool:
        return self.stored_text != "none"

    @field_validator("redaction_patterns")
    @classmethod
    def _check_redaction_patterns(cls, patterns: dict[str, str]) -> dict[str, str]:
        for name, pattern in patterns.items():
            from canaryloop.language.redaction.patterns import compile_pattern  # Most commands never need it.

            if not re.fullmatch(r"[a-z][a-z_]{0,23}", name):
                raise ValueError("a pattern's name has up to 24 small letters and '_'")
            try:
                compile_pattern(pattern)
            except ValueError as fault:
                raise ValueError(f"the pattern {name!r} {fault}") from None
        return patterns
