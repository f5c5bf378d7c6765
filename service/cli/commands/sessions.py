from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from canaryloop.errors import ConflictError, InputError, file_errors, validating
from canaryloop.service.cli.app import App
from canaryloop.service.cli.commands.calls import Service, print_json
from canaryloop.service.cli.commands.case_fields import CaseFlags, Question, with_fields
from canaryloop.service.cli.commands.flags import Text, Texts, given, require_text, text_flag
from canaryloop.service.cli.commands.review import Reviewer
from canaryloop.service.cli.console import tell

sessions = App(
    help="Find, read and export conversations on the service. With no command, list them.", default_command="list"
)

SessionId = Annotated[str, Argument(metavar="SESSION", help="The session's id.")]
TurnId = Annotated[str, Argument(metavar="TURN", help="The turn's id, which `show` prints.")]
Agent = Annotated[Text, text_flag("--agent", "NAME", "The agent. Needed where there are several.")]

_FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".parquet": "parquet"}


@dataclass(frozen=True)
class _Filters:
    agent: Agent = None
    user_id: Annotated[Text, Option("--user", "--user-id", metavar="ID", help="Only this user's.")] = None
    version: Annotated[Text, text_flag("--version", "VERSION", "This version answered a turn.")] = None
    since: Annotated[Text, text_flag("--since", "TIME", "It began at or after this time.")] = None
    until: Annotated[Text, text_flag("--until", "TIME", "It began before this time.")] = None
    around: Annotated[Text, text_flag("--around", "TIME", "It has a turn within 15 minutes of this time.")] = None
    time_zone: Annotated[
        Text, text_flag("--time-zone", "ZONE", "The zone of times that name none, such as Asia/Shanghai. Default: UTC.")
    ] = None
    signal: Annotated[Texts, text_flag("--signal", "SIGNAL", "Such as thumbs_down or error. Repeatable.")] = None
    outcome: Annotated[Text, text_flag("--outcome", "OUTCOME", "completed or failed.")] = None
    declared: Annotated[bool | None, Option("--declared/--inferred", help="How its outcome is known.")] = None
    tool: Annotated[Text, text_flag("--tool", "NAME", "It called this tool.")] = None
    failing_tool: Annotated[Text, text_flag("--failing-tool", "NAME", "A call of this tool failed.")] = None
    model: Annotated[Text, text_flag("--model", "NAME", "This model answered a turn.")] = None
    error_kind: Annotated[Text, text_flag("--error-kind", "KIND", "It has an error that an explanation names.")] = None
    score: Annotated[Text, text_flag("--score", "NAME", "It has this score.")] = None
    without: Annotated[Text, text_flag("--without", "FIELD", "It has no value for this field of --where.")] = None
    where: Annotated[
        Texts, text_flag("--where", "FIELD=VALUE", "Only this scenario, role, model or attribute. Repeatable.")
    ] = None
    q: Annotated[Text, Option("--text", "-q", metavar="TEXT", help="A question or an answer has this text.")] = None
    sort: Annotated[Text, text_flag("--sort", "ORDER", "time, latency, cost, steps, low_score, high_score.")] = None

    def query(self) -> dict[str, Any]:
        """Return the route's parameters, with each time in UTC."""
        from canaryloop.analysis.sessions.session_filter import SessionFilter
        from canaryloop.ingest.files.mapping import FieldMap

        flags = {name: value for name, value in vars(self).items() if value is not None}
        require_text(*(value for value in flags.values() if isinstance(value, str)))
        agent, zone = flags.pop("agent", None), FieldMap.parse([], [], flags.pop("time_zone", None), None).time_zone
        with validating("option"):
            return given(agent=agent) | SessionFilter.model_validate(flags, context=zone).query()


@sessions.command("list")
def list_sessions(
    filters: _Filters,
    service: Service,
    limit: Annotated[int | None, Option(metavar="N", help="Up to 1000. Default: 30, or 100 with --json.")] = None,
    cursor: Annotated[Text, text_flag("--cursor", "CURSOR", "Go on where an earlier page ended.")] = None,
) -> None:
    """List the sessions that meet every filter, the latest first."""
    limit = 30 if limit is None and not service.as_json else limit
    reply = service.call("GET", "/v1/sessions", params=filters.query() | given(limit=limit, cursor=cursor), slow=True)
    if service.as_json:
        return print_json(reply)
    from canaryloop.analysis.sessions.models import SessionPage
    from canaryloop.service.cli.terminal.sessions import print_sessions

    return print_sessions(SessionPage.model_validate(reply))


@sessions.command()
def show(
    service: Service,
    session: SessionId,
    agent: Agent = None,
    turn: Annotated[Text, text_flag("--turn", "ID", "Of over 1,000 turns, show those around this one.")] = None,
    full: Annotated[bool, Option("--full", help="Do not shorten tool results or evidence.")] = False,
) -> None:
    """Show a conversation, with its tool calls and all that was attached to it."""
    reply = service.get("/v1/sessions/-", id=session, agent=agent, turn_id=turn)
    if service.as_json:
        return print_json(reply)
    from canaryloop.analysis.sessions.models import SessionDetail
    from canaryloop.service.cli.terminal.sessions import print_session

    return print_session(SessionDetail.model_validate(reply), full=full)


@sessions.command()
def export(
    filters: _Filters,
    service: Service,
    file: Annotated[Path, Argument(metavar="FILE", help="A new file that ends in .jsonl, .csv or .parquet.")],
) -> None:
    """Write all the sessions that meet every filter to a file."""
    from canaryloop.store.private_files import private_file

    if (kind := _FORMATS.get(file.suffix.lower())) is None:
        raise InputError(f"The file's name should end in .jsonl, .csv or .parquet. {file} does not.")
    if file.exists():
        raise ConflictError(f"{file} exists, and an export overwrites nothing. Choose another name.")
    query = filters.query() | {"format": kind}
    with (
        service.connect() as remote,
        closing(remote.download("/v1/sessions", query)) as content,
        file_errors(file, "written"),
        private_file(file) as unfinished,
        unfinished.open("wb") as opened,
    ):
        opened.writelines(content)
    service.print({"file": str(file), "format": kind}, f"Wrote {file}.")


@sessions.command("review")
def send(service: Service, session: SessionId, turn: TurnId, agent: Agent = None, reviewer: Reviewer = None) -> None:
    """Send a turn to the head of the review queue."""
    reply = service.post("/v1/review/turns", agent=agent, session_id=session, turn_id=turn, reviewer=reviewer)
    service.print(reply, f"The turn is the review's item {reply['id']}, which is {reply['status']}.")


@sessions.command("case")
def make_case(
    case: CaseFlags,
    service: Service,
    session: SessionId,
    turn: TurnId,
    agent: Agent = None,
    reviewer: Reviewer = None,
    good: Annotated[bool, Option("--good", help="The answer was good, and the case expects it.")] = False,
    cause: Annotated[Text, text_flag("--cause", "CAUSE", "data, retrieval, tool, model, prompt or other.")] = None,
    note: Annotated[Text, text_flag("--note", "TEXT", "Kept with the review.")] = None,
    question: Question = None,
) -> None:
    """Make a case of a turn. Unless you or its user say what is right, a wrong answer's case is a draft."""
    said = given(agent=agent, session_id=session, turn_id=turn, reviewer=reviewer, cause=cause, note=note)
    body = said | case.edits(question, draft=False) | {"answer_was": "good" if good else "wrong"}
    reply = service.call("POST", "/v1/review/turns/case", json=with_fields(body, case.fields))
    tell(*reply["notes"])
    made = f"Its case is {reply['case']['case_id']}." if reply["case"] else "Its case has been retired."
    service.print(reply, f"The turn is the review's item {reply['item']['id']}. {made}")
