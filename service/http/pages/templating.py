"""Renders templates. This module does not import the runtime, so that commands can write pages to files."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from canaryloop.analysis.comparison.guard_ranking import ADJUSTED, describe_span, shown_status, shown_values
from canaryloop.analysis.metrics.definitions import format_value, metric_named
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.analysis.sessions.where import describe_where
from canaryloop.phrases import counted
from canaryloop.service.http.pages import chart_library, guards, harm, texts, times

STATIC = Path(__file__).with_name("static")


def link(path: str, *parts: str, **query: object) -> str:
    """Build a link such as `link("/cases", case_id, agent=agent)`. Empty parameters are left out."""
    # A template's `a if b` gives an undefined value, which is unequal to "" but is written as nothing.
    given = urlencode({name: value for name, value in query.items() if value is not None and str(value)})
    return "/".join([path, *(quote(part, safe="") for part in parts)]) + (f"?{given}" if given else "")


def session_link(session_id: str, agent: str | None, turn_id: str | None = None, around: str | None = None) -> str:
    """Build the link to a session's page, which marks the turn `turn_id` or the one nearest to the time `around`.

    An id that a browser or a proxy would alter in a path goes in the query.
    """
    if session_id.isprintable() and session_id.strip(".") and not {"/", "\\"} & set(session_id):
        return link("/sessions", session_id, agent=agent, turn_id=turn_id, around=around)
    return link("/sessions", "-", id=session_id, agent=agent, turn_id=turn_id, around=around)


def sessions_link(agent: str, chosen: SessionFilter) -> str:
    """Build the link to the list of an agent's sessions that meet a filter."""
    return link("/sessions", agent=agent, **chosen.query())


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"link": link, "session_link": session_link, "sessions_link": sessions_link}
_templates.globals |= {each.__name__: each for each in (harm.canary_sessions, harm.failed_guard, harm.harmed_segment)}
_templates.globals["chart_library"] = chart_library
_templates.filters |= {"label": texts.label, "counted": counted, "language": texts.language}
_templates.filters |= {"value": format_value, "utc": times.time_text, "ago": texts.ago, "percent": texts.percent}
_templates.filters |= {"interval": guards.interval_text, "margin": guards.margin_text, "p": guards.p_text}
_templates.filters |= {"span": describe_span, "shown_status": shown_status, "shown_values": shown_values}
_templates.filters |= {"metric_label": lambda key: metric_named(key).label, "where": describe_where}
_templates.filters |= {"because": texts.because, "tone": texts.tone}
_templates.filters |= {"field_label": texts.field_label, "field_lines": texts.field_lines}
_templates.globals["ADJUSTED"] = ADJUSTED
_templates.tests["web_address"] = texts.is_web_address
_templates.tests["sql"] = texts.is_sql


def render_template(template: str, /, **context: Any) -> str:
    return _templates.get_template(template).render(context)


def render_standalone(template: str, own_sheet: str, /, **context: Any) -> str:
    """Render a page that needs no other file. The template gets `styles`, and their `styles_hash` for its policy."""
    styles = "".join((STATIC / name).read_text(encoding="utf-8") for name in ("style.css", own_sheet))
    return render_template(template, styles=Markup(styles), styles_hash=policy_hash(styles.encode()), **context)


def policy_hash(content: bytes) -> str:
    """Return the hash by which a content security policy allows an inline script or style sheet."""
    return b64encode(sha256(content).digest()).decode()
