import re
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Context, Option, echo

from canaryloop.errors import InputError, NotFoundError
from canaryloop.phrases import counted
from canaryloop.service.cli.app import App
from canaryloop.service.cli.commands.calls import Service, print_json
from canaryloop.service.cli.commands.case_fields import CaseFlags, Question, with_fields
from canaryloop.service.cli.commands.flags import Agent, Scenario, Text, given, text_flag
from canaryloop.service.cli.console import tell

review = App(help="Review failures on the service, and sum up a week.")

ItemId = Annotated[str, Argument(metavar="ITEM", help="The item's id.")]
Reviewer = Annotated[str | None, Option("--reviewer", metavar="NAME", help="Who reviews. With a token, leave it out.")]
Version = Annotated[str | None, Option("--version", metavar="VERSION", help="Only failures on this version.")]
Session = Annotated[str | None, Option("--session", metavar="ID", help="One of the item's sessions, if not its own.")]
Turn = Annotated[str | None, Option("--turn", metavar="ID", help="Which turn, if that session failed on it twice.")]
Round = Annotated[
    int | None, Option("--round", metavar="N", help="The round that `show` gave, so that no later one is decided.")
]

_DECISIONS = {"confirm": "confirmed", "dismiss": "dismissed", "unsure": "unsure"}


@dataclass(frozen=True)
class _Filters:
    agent: Agent = None
    version: Version = None
    reason: Annotated[Text, text_flag("--reason", "REASON", "Such as thumbs_down, or sample for random ones.")] = None
    scenario: Scenario = None


@review.command("list")
def list_items(
    filters: _Filters,
    service: Service,
    status: Annotated[str, Option("--status", metavar="STATUS", help="open, confirmed or dismissed.")] = "open",
    limit: Annotated[int | None, Option(metavar="N", help="The most items. Default: 30, or 1000 with --json.")] = None,
    offset: Annotated[int, Option(metavar="N", help="How many to pass over first.")] = 0,
) -> None:
    """List the queue, the highest priority first."""
    limit = 30 if limit is None and not service.as_json else limit
    reply = service.get("/v1/review/items", status=status, offset=offset, limit=limit, **vars(filters))
    if service.as_json:
        return print_json(reply)
    from canaryloop.review.models import ItemPage
    from canaryloop.service.cli.terminal.review import print_page

    return print_page(ItemPage.model_validate(reply), status)


@review.command()
def batch(
    filters: _Filters,
    service: Service,
    reviewer: Annotated[
        str | None, Option(metavar="NAME", help="Leave out second reviews of this reviewer's own decisions.")
    ] = None,
) -> None:
    """List what is left of this week's batch, in order."""
    reply = service.get("/v1/review/batch", reviewer=reviewer, **vars(filters))
    if service.as_json:
        return print_json(reply)
    from canaryloop.review.models import Batch
    from canaryloop.service.cli.terminal.review import print_batch

    return print_batch(Batch.model_validate(reply))


@review.command()
def show(
    service: Service,
    item: ItemId,
    session: Session = None,
    turn: Turn = None,
    version: Version = None,
    full: Annotated[bool, Option("--full", help="Do not shorten tool results, evidence or lists.")] = False,
) -> None:
    """Show an item's conversation, and the case that confirming it would make."""
    reply = service.get(_path(item), session_id=session, turn_id=turn, version=version)
    if service.as_json:
        return print_json(reply)
    return _print_detail(reply, full=full)


@review.command("next")
def next_item(
    filters: _Filters,
    service: Service,
    reviewer: Reviewer = None,
    past_budget: Annotated[bool, Option("--past-budget", help="Go on when the week's budget is used up.")] = False,
) -> None:
    """Take and show the batch's next item. Nobody else is given it meanwhile."""
    reply = service.post("/v1/review/next", reviewer=reviewer, past_budget=past_budget, **vars(filters))
    if service.as_json or reply["item"] is None:
        more = "" if past_budget else " If the budget is used up, --past-budget goes on."
        return service.print(reply, f"This week's batch has nothing left for {reviewer or 'you'}.{more}")
    return _print_detail(service.get(_path(reply["item"]["id"])))


@review.command("dismiss", help="Say that an item is no failure. It opens again if it grows sharply.")
@review.command("confirm", help="Confirm a failure, which makes it a case. Fields not given stay as `show` has them.")
def decide(
    case: CaseFlags,
    service: Service,
    context: Context,
    item: ItemId,
    reviewer: Reviewer = None,
    cause: Annotated[
        str | None, Option("--cause", metavar="CAUSE", help="data, retrieval, tool, model, prompt or other.")
    ] = None,
    note: Annotated[str | None, Option(metavar="TEXT", help="Kept with the review.")] = None,
    draft: Annotated[bool, Option("--draft", help="Expect nothing yet, whatever was prefilled.")] = False,
    question: Question = None,
    make_case: Annotated[bool, Option("--make-case", help="Make a case of a dismissed item too.")] = False,
    session: Session = None,
    turn: Turn = None,
    number: Round = None,
) -> None:
    edits = case.edits(question, draft=draft)
    decision = _DECISIONS[str(context.info_name)]
    if decision == "dismissed" and (edits or case.fields) and not make_case:
        raise InputError("A dismissed item makes no case, so its fields would be lost. Add --make-case, or confirm it.")
    said = given(reviewer=reviewer, cause=cause, note=note, make_case=make_case, session_id=session, turn_id=turn)
    body = with_fields(said | edits | given(round=number) | {"decision": decision}, case.fields)
    _report_review(service.call("POST", _path(item, "/reviews"), json=body), decision, service)


@review.command()
def unsure(
    service: Service,
    item: ItemId,
    reviewer: Reviewer = None,
    cause: Annotated[str | None, Option("--cause", metavar="CAUSE", help="The likeliest, if it is a failure.")] = None,
    note: Annotated[str | None, Option(metavar="TEXT", help="What the next reviewer should know.")] = None,
    number: Round = None,
) -> None:
    """Leave an item open for another reviewer, with a note."""
    reply = service.post(
        _path(item, "/reviews"), reviewer=reviewer, decision="unsure", cause=cause, note=note, round=number
    )
    _report_review(reply, "marked as unsure", service)


@review.command()
def skip(service: Service, item: ItemId, reviewer: Reviewer = None) -> None:
    """Leave an item to others, and to this reviewer on another day."""
    reply = service.post(_path(item, "/skip"), reviewer=reviewer)
    service.print(reply, f"Skipped item {item}.")


@review.command()
def undo(service: Service, item: ItemId, reviewer: Reviewer = None) -> None:
    """Withdraw this reviewer's review, and retire the case that rested on it."""
    reply = service.post(_path(item, "/undo"), reviewer=reviewer)
    who = f"{reviewer} has" if reviewer else "you have"
    done = "Undid the review" if reply["changed"] else f"Nothing changed, since {who} no review"
    kept = f"its case {reply['case']['case_id']} stands" if reply["case"] else "has no case"
    service.print(reply, f"{done} of item {item}. It is {reply['item']['status']}, and {kept}.")


@review.command()
def split(
    service: Service,
    item: ItemId,
    reviewer: Reviewer = None,
    wordings: Annotated[
        list[str] | None, Option("--wording", metavar="TEXT", help="Move this wording, now and later. Repeatable.")
    ] = None,
    sessions: Annotated[
        list[str] | None, Option("--session", metavar="ID", help="Move this session. Repeatable.")
    ] = None,
) -> None:
    """Move some of an item's wordings or sessions into a new item."""
    reply = service.post(_path(item, "/split"), reviewer=reviewer, wordings=wordings, sessions=sessions)
    new, left = (counted(reply[key]["group_size"], "session") for key in ("new_item", "item"))
    service.print(reply, f"The new item {reply['new_item']['id']} has {new}, and item {item} keeps {left}.")


@review.command()
def digest(
    service: Service,
    week: Annotated[
        str | None, Option("--week", metavar="WEEK", help="An ISO week such as 2026-W38, or last. Default: this one.")
    ] = None,
    agent: Agent = None,
) -> None:
    """Print a week's digest as Markdown."""
    reply = service.get("/v1/review/digest", week=week, agent=agent)
    if service.as_json:
        return print_json(reply)
    from canaryloop.review.digest.markdown import as_markdown
    from canaryloop.review.digest.models import Digest

    return echo(as_markdown(Digest.model_validate(reply)).encode(), nl=False)


def _path(item: str, leaf: str = "") -> str:
    if not re.fullmatch(r"\w+", item, re.ASCII):
        raise NotFoundError(f"There is no review item {item!r}.")
    return f"/v1/review/items/{item}{leaf}"


def _print_detail(reply: dict[str, Any], *, full: bool = False) -> None:
    from canaryloop.review.models import ItemDetail
    from canaryloop.service.cli.terminal.review import print_detail

    print_detail(ItemDetail.model_validate(reply), full=full)


def _report_review(reply: dict[str, Any], done: str, service: Service) -> None:
    tell(*reply["notes"])
    made = f" Its case is {reply['case']['case_id']}." if reply["case"] else ""
    service.print(reply, f"Item {reply['item']['id']} {'is' if reply['changed'] else 'was already'} {done}.{made}")
