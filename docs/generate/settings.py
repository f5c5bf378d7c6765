"""Describes every setting, from the descriptions of the fields of `Settings`."""

import re
from collections.abc import Iterator
from typing import get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from canaryloop.settings import Settings
from docs.generate.markdown import code_list, literal_values, table

# A setting is listed under the first heading whose pattern is found in its name.
_SECTIONS = {
    "The service": ("../operating/service.md", "^(data_dir|host|port|url|retry_seconds|public_url)$"),
    "ClickHouse": ("../operating/clickhouse.md", "^clickhouse_"),
    "Kafka": ("../operating/kafka.md", "^(kafka|worker)_"),
    "Access": ("../operating/access.md", "^(token|allowed_hosts|proxy_)"),
    "Limits": ("../operating/limits.md", "^max_|_per_second$|^buffer_"),
    "Redaction": ("../operating/redaction.md", "^(stored_text|redaction_)"),
    "Retention": ("../operating/retention.md", "_retention_days$"),
    "OpenTelemetry": ("../guides/opentelemetry.md", "^otlp_"),
    "Langfuse": ("../guides/langfuse.md", "^langfuse_"),
    "Browsers": ("../guides/browser.md", "^browser_"),
    "The review": ("../guides/review.md", "review_|^score_thresholds"),
    "Budgets and monitoring": ("../operating/monitoring.md", "^(budget|overview_)"),
    "Notifications": ("../guides/notifications.md", "^(channels|digest_)"),
    "Regression checks": ("../guides/checks.md", "^(databases|checks|endpoint_)"),
    "The judge": ("../guides/judge.md", "^judge_"),
    "Sessions and metrics": ("../concepts/definitions.md", ""),
}


def setting_sections() -> Iterator[str]:
    unlisted = dict(Settings.model_fields)
    for title, (guide, pattern) in _SECTIONS.items():
        fields = {name: unlisted.pop(name) for name in list(unlisted) if re.search(pattern, name)}
        yield f"## {title}\n\n[The guide]({guide}) explains these settings.\n\n"
        yield table(("Setting", "Default", "Meaning"), _rows(fields))


def _rows(fields: dict[str, FieldInfo], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    for name, field in fields.items():
        assert field.description, f"The setting {prefix}{name} needs a description."
        is_mapping = get_origin(field.annotation) is dict
        choices = [] if is_mapping else list(literal_values(field.annotation))
        meaning = field.description + (f" The choices are {code_list(choices)}." if choices else "")
        yield f"`{prefix}{name}`", "required" if field.is_required() else _default(field.default), meaning
        inner = get_args(field.annotation)[1] if is_mapping else field.annotation
        if isinstance(inner, type) and issubclass(inner, BaseModel):
            yield from _rows(inner.model_fields, f"{prefix}{name}.{'NAME.' if is_mapping else ''}")


def _default(value: object) -> str:
    if value is None or isinstance(value, BaseModel):
        return ""
    if isinstance(value, dict):
        return code_list(f"{key} = {each}" for key, each in value.items())
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    return code_list(value if isinstance(value, tuple) else [value])
