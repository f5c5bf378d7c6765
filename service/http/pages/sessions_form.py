"""Reads the filters of the list of sessions from its address or its form, and writes them back into the form."""

import re
from collections.abc import Mapping
from datetime import datetime, time, timedelta, tzinfo

from pydantic import ValidationError

from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.analysis.sessions.where import read_where
from canaryloop.errors import InputError
from canaryloop.service.http.pages.forms import FormError, sentence
from canaryloop.service.http.pages.times import with_offset

_TIMES = ("since", "until", "around")
_TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3])[:：]([0-5]\d)")


def read_filter(typed: Mapping[str, str], zone: tzinfo, now: datetime) -> SessionFilter:
    """Return the filter, without its blank fields. A time that names no zone is in `zone`.

    Raise FormError for a wrong value, and InputError for a name that is no filter.
    """
    given: dict[str, object] = {name: text for name, text in typed.items() if text.strip()}
    if unknown := [name for name in typed if name not in SessionFilter.model_fields]:
        raise InputError(f"There is no filter {unknown[0]!r}. The filters are {', '.join(SessionFilter.model_fields)}.")
    given |= {name: _spelled_out(typed[name], zone, now) for name in _TIMES if name in given}
    try:
        return SessionFilter.model_validate(given, context=zone)
    except ValidationError as error:
        errors = {str((*fault["loc"], "since")[0]): sentence(fault) for fault in error.errors()}
        unread = "This should be a time such as 14:05 or 2026-09-14 14:05."
        raise FormError({name: unread if "ISO 8601" in text else text for name, text in errors.items()}) from None


def form_values(chosen: SessionFilter, zone: tzinfo) -> dict[str, str]:
    """Return the texts of the form's fields, which `read_filter` reads as the same filter."""
    values = chosen.query()
    values |= {name: _local(getattr(chosen, name), zone) for name in _TIMES if name in values}
    pairs = ", ".join(f"{field}={value}" for field, choices in chosen.where.items() for value in choices)
    try:
        return values | ({"where": pairs} if pairs and read_where(pairs) == chosen.where else {})
    except ValueError:
        return values


def _spelled_out(typed: str, zone: tzinfo, now: datetime) -> str:
    """Return a time in ISO 8601. A time of day alone is the last one that has passed."""
    if not (found := _TIME_OF_DAY.fullmatch(typed.strip())):
        return with_offset(typed)
    local = now.astimezone(zone).replace(tzinfo=None)
    today = datetime.combine(local.date(), time(int(found[1]), int(found[2])))
    return (today if today <= local else today - timedelta(days=1)).isoformat()


def _local(moment: datetime, zone: tzinfo) -> str:
    """Return a time as it would be typed. It names its offset only in an hour that the clocks repeat."""
    try:
        local = moment.astimezone(zone)
    except OverflowError:
        return moment.isoformat(" ")
    is_repeated = local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()
    precision = "auto" if local.second or local.microsecond else "minutes"
    return (local if is_repeated else local.replace(tzinfo=None)).isoformat(" ", precision)
