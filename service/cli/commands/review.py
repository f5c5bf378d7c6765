import re
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer, echo

from canaryloop.errors import InputError, NotFoundError
from canaryloop.plurals import counted
from canaryloop.service.cli.commands import case_fields as case
from canaryloop.service.cli.commands.calls import call_service, print_json, print_reply
from canaryloop.service.cli.commands.flags import Agent, Config, Json, Scenario, Url, given
from canaryloop.service.cli.console import tell

review = Typer(no_args_is_help=True, rich_markup_mode=None, help="Review failures on the service, and sum up a week.")

ItemId = Annotated[str, Argument(metavar="ITEM", help="The item's id.")]
Reviewer = Annotated[str | None, Option("--reviewer", metavar="NAME", help="Who reviews. With a token, leave it out.")]
Version = Annotated[str | None, Option("--version", metavar="VERSION", help="Only failures on this version.")]
Reason = Annotated[
    str | None, Option("--reason", metavar="REASON", help="Such as thumbs_down, or sample for the random sessions.")
]
Session = Annotated[str | None, Option("--session", metavar="ID", help="One of the item's sessions, if not its own.")]
Turn = Annotated[str | None, Option("--turn", metavar="ID", help="Which turn, if that session failed on it twice.")]
Round = Annotated[
    int | None, Option("--round", metavar="N", help="The round that `show` gave, so that no later one is decided.")
]

_DECISIONS = {"confirm": "confirmed", "dismiss": "dismissed", "unsure": "unsure"}


@review.command("list")
def list_items(
    agent: Agent = None,
    version: Version = None,
    reason: Reason = None,
    scenario: Scenario = None,
    status: Annotated[str, Option("--status", metavar="STATUS", help="open, confirmed or dismissed.")] = "open",
    limit: Annotated[int | None, Option(metavar="N", help="The most items. Default: 30, or 1000 with --json.")] = None,
    offset: Annotated[int, Option(metavar="N", help="How many to pass over first.")] = 0,
    url: Url = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """List the queue, the highest priority first."""
    query = given(agent=agent, version=version, reason=reason, scenario=scenario, status=status, offset=offset)
    query |= ({} if as_json else {"limit": 30}) | given(limit=limit)
    reply = call_service(config, url, "GET", "/v1/review/items", params=query)
    if as_json:
        return print_json(reply)
    from canaryloop.review.models import ItemPage
    from canaryloop.service.cli.terminal.review import print_page

    return print_page(ItemPage.model_validate(reply), status)


@review.command()
def batch(
    agent: Agent = None,
    version: Version = None,
    reason: Reason = None,
    scenario: Scenario = None,
    reviewer: Annotated[
        str | None, Option(metavar="NAME", help="Leave out second reviews of this reviewer's own decisions.")
    ] = None,
    url: Url = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """List what is left of this week's batch, in order."""
    query = given(agent=agent, version=version, reason=reason, scenario=scenario, reviewer=reviewer)
    reply = call_service(config, url, "GET", "/v1/review/batch", params=query)
    if as_json:
        return print_json(reply)
    from canaryloop.review.models import Batch
    from canaryloop.service.cli.terminal.review import print_batch

    return print_batch(Batch.model_validate(reply))


@review.command()
def show(
    item: ItemId,
    session: Session = None,
    turn: Turn = None,
    version: Version = None,
    full: Annotated[bool, Option("--full", help="Do not shorten tool results, evidence or lists.")] = False,
    url: Url = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Show an item's conversation, and the case that confirming it would make."""
    reply = call_service(
        config, url, "GET", _path(item), params=given(session_id=session, turn_id=turn, version=version)
    )
    if as_json:
        return print_json(reply)
    return _print_detail(reply, full=full)


@review.command("next")
def next_item(
    reviewer: Reviewer = None,
    agent: Agent = None,
    version: Version = None,
    reason: Reason = None,
    scenario: Scenario = None,
    past_budget: Annotated[bool, Option("--past-budget", help="Go on when the week's budget is used up.")] = False,
    url: Url = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Take and show the batch's next item. Nobody else is given it meanwhile."""
    body = given(agent=agent, version=version, reason=reason, scenario=scenario, past_budget=past_budget)
    reply = call_service(config, url, "POST", "/v1/review/next", json=body | given(reviewer=reviewer))
    if as_json or reply["item"] is None:
        more = "" if past_budget else " If the budget is used up, --past-budget goes on."
        return print_reply(reply, as_json, f"This week's batch has nothing left for {reviewer or 'you'}.{more}")
    return _print_detail(call_service(config, url, "GET", _path(reply["item"]["id"])))


@review.command("dismiss", help="Say that an item is no failure. It opens again if it grows sharply.")
@review.command("confirm", help="Confirm a failure, which makes it a case. Fields not given stay as `show` has them.")
def decide(
    context: Context,
    item: ItemId,
    reviewer: Reviewer = None,
    cause: Annotated[
        str | None, Option("--cause", metavar="CAUSE", help="data, retrieval, tool, model, prompt or other.")
    ] = None,
    note: Annotated[str | None, Option(metavar="TEXT", help="Kept with the review.")] = None,
    answer: case.Answer = None,
    criteria: case.Criteria = None,
    exact: case.Exact = None,
    include: case.Include = None,
    exclude: case.Exclude = None,
    regex: case.Regex = None,
    sql: case.Sql = None,
    refusal: case.Refusal = False,
    clarification: case.Clarification = False,
    draft: case.Draft = False,
    question: case.Question = None,
    variations: case.Variations = None,
    scenario: case.Scenario = None,
    difficulty: case.Difficulty = None,
    tags: case.Tags = None,
    tools: case.Tools = None,
    fields: case.Fields = None,
    make_case: Annotated[bool, Option("--make-case", help="Make a case of a dismissed item too.")] = False,
    session: Session = None,
    turn: Turn = None,
    number: Round = None,
    url: Url = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    edits = given(question=question, variations=variations, scenario=scenario, difficulty=difficulty, tags=tags)
    edits |= given(expected_tools=tools) | case.expectation_of(
        draft=draft,
        rubric={"answer": answer, "criteria": criteria},
        exact={"answer": exact},
        keywords={"include": include, "exclude": exclude},
        regex={"pattern": regex},
        result_match={"reference_sql": sql},
        refusal=refusal,
        clarification=clarification,
    )
    decision = _DECISIONS[str(context.info_name)]
    if decision == "dismissed" and (edits or fields) and not make_case:
        raise InputError("A dismissed item makes no case, so its fields would be lost. Add --make-case, or confirm it.")
    said = given(reviewer=reviewer, cause=cause, note=note, make_case=make_case, session_id=session, turn_id=turn)
    body = case.with_fields(said | edits | given(round=number) | {"decision": decision}, fields)
    _report_review(call_service(config, url, "POST", _path(item, "/reviews"), json=body), decision, as_json)


@review.command()
def unsure(
    item: ItemId,
    reviewer: Reviewer = None,
    cause: Annotated[str | None, Option("--cause", metavar="CAUSE", help="The likeliest, if it is a failure.")] = None,
    note: Annotated[str | None, Option(metavar="TEXT", help="What the next reviewer should know.")] = None,
    number: Round = None,
    url: Url = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Leave an item open for another reviewer, with a note."""
    body = given(reviewer=reviewer, decision="unsure", cause=cause, note=note, round=number)
    _report_review(call_service(config, url, "POST", _path(item, "/reviews"), json=body), "marked as unsure", as_json)


@review.command()
def skip(
    item: ItemId, reviewer: Reviewer = None, url: Url = None, as_json: Json = False, config: Config = None
) -> None:
    """Leave an item to others, and to this reviewer on another day."""
    reply = call_service(config, url, "POST", _path(item, "/skip"), json=given(reviewer=reviewer))
    print_reply(reply, as_json, f"Skipped item {item}.")


@review.command()
def undo(
    item: ItemId, reviewer: Reviewer = None, url: Url = None, as_json: Json = False, config: Config = None
) -> None:
    """Withdraw this reviewer's review, and retire the case that rested on it."""
    reply = call_service(config, url, "POST", _path(item, "/undo"), json=given(reviewer=reviewer))
    who = f"{reviewer} has" if reviewer else "you have"
    done = "Undid the review" if reply["changed"] else f"Nothing changed, since {who} no review"
    kept = f"its case {reply['case']['case_id']} stands" if reply["case"] else "has no case"
    print_reply(reply, as_json, f"{done} of item {item}. It is {reply['item']['status']}, and {kept}.")


@review.command()
def split(
    item: ItemId,
    reviewer: Reviewer = None,
    wordings: Annotated[
        list[str] | None, Option("--wording", metavar="TEXT", help="Move this wording, now and later. Repeatable.")
    ] = None,
    sessions: Annotated[
        list[str] | None, Option("--session", metavar="ID", help="Move this session. Repeatable.")
    ] = None,
    url: Url = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Move some of an item's wordings or sessions into a new item."""
    body = given(reviewer=reviewer, wordings=wordings, sessions=sessions)
    reply = call_service(config, url, "POST", _path(item, "/split"), json=body)
    new, left = (counted(reply[key]["group_size"], "session") for key in ("new_item", "item"))
    print_reply(reply, as_json, f"The new item {reply['new_item']['id']} has {new}, and item {item} keeps {left}.")


@review.command()
def digest(
    week: Annotated[
        str | None, Option("--week", metavar="WEEK", help="An ISO week such as 2026-W38, or last. Default: this one.")
    ] = None,
    agent: Agent = None,
    url: Url = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Print a week's digest as Markdown."""
    reply = call_service(config, url, "GET", "/v1/review/digest", params=given(week=week, agent=agent))
    if as_json:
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


def _report_review(reply: dict[str, Any], done: str, as_json: bool) -> None:
    tell(*reply["notes"])
    made = f" Its case is {reply['case']['case_id']}." if reply["case"] else ""
    print_reply(
        reply, as_json, f"Item {reply['item']['id']} {'is' if reply['changed'] else 'was already'} {done}.{made}"
    )
