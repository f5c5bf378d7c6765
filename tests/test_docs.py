"""The README and the manual are run, not only read.

- `sh` blocks run in order in a scratch folder for their page, against one service. A `text` block directly after one
  shows its output, with `...` for what is left out.
- `json` and `jsonl` blocks parse, and the events in them are accepted. `toml` blocks are settings.
- `sql` blocks find rows in a store that has been used. Those on the views also run as `canaryloop sql` runs them.
- A line that sets up, serves until it is stopped or benchmarks is not run. Its target or its flags must exist.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from canaryloop.analysis.sql.query import SqlRequest, run_query
from canaryloop.analysis.sql.views import VIEWS
from canaryloop.clock import utc_now
from canaryloop.ingest.events.batch import check_events
from canaryloop.settings import Settings, load_settings
from docs.generate.pages import generated_pages
from tests.judge_server import grades, judge_server
from tests.notifications.receivers import receiving
from tests.service.in_process import invoke, local_service
from tests.service.running import environment, running_service
from tests.support import CANARYLOOP, ROOT
from tests.traces.spans import post, whole_turn

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
CHECKED_LANGUAGES = {"sh", "json", "jsonl", "toml", "sql"}
# Each would look like a checked block to a reader, and be skipped.
OTHER_SPELLINGS = {"", "bash", "shell", "console", "zsh", "ndjson"}
DEFAULT_ADDRESS = re.compile(r"(127\.0\.0\.1|localhost):8470")
NOT_RUN = re.compile(
    r"""^[ ]*(?:\w+=\S*[ ]+)*(?:\.venv/bin/)?
    (?P<command>make | git[ ]clone | pip[ ]install | python3?[ ]-m[ ]benchmarks\S* | canaryloop[ ](?:serve|demo))
    (?P<arguments>(?:[ ].*)?)$
    (?:\ncd[ ]canaryloop$)?  # into the clone""",
    re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    content: str
    shown_output: str


@cache
def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks_of(page):
    tokens = parse(page)
    return [
        Block(
            f"{page.name}:{token.map[0] + 1}",
            token.info.strip(),
            token.content,
            following.content if following and following.info.strip() == "text" else "",
        )
        for token, following in zip(tokens, [*tokens[1:], None], strict=True)
        if token.type == "fence"
    ]


def blocks_in(*languages):
    return [block for page in PAGES for block in blocks_of(page) if block.language in languages]


def each_block(*languages):
    return pytest.mark.parametrize("block", blocks_in(*languages), ids=lambda block: block.place)


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def service_url(tmp_path_factory):
    with running_service(tmp_path_factory.mktemp("service")) as service:
        yield service.url


@cache
def known_flags(command):
    program, *arguments = [*command.split(), "--help"]
    if program == "canaryloop":
        shown = invoke(*arguments)
    else:
        shown = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    shown.check_returncode()
    return set(re.findall(r"--[\w-]+", shown.stdout))


def check_without_running(line):
    """Returns what takes the line's place in the script."""
    command, arguments = line["command"], shlex.split(line["arguments"], comments=True)
    assert not {"&&", "||", ";", "|"} & set(arguments), f"What follows would go unchecked: {line[0]}"
    if command == "make":
        targets = set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
        assert {word for word in arguments if "=" not in word} <= targets, f"No such target: {line[0]}"
    elif command.startswith(("canaryloop", "python")):
        flags = {word.partition("=")[0] for word in arguments if word.startswith("--")}
        assert flags <= known_flags(command), f"No such flag: {line[0]}"
    return ":"


def run_commands(page, folder, url):
    for name in ("examples", "docs"):
        if (ROOT / name).exists():
            shutil.copytree(ROOT / name, folder / name)
    programs = Path(CANARYLOOP).parent
    (folder / ".venv").symlink_to(programs.parent)
    variables = environment(url=url) | {"PATH": f"{programs}:{os.environ['PATH']}", "no_proxy": "*", "COLUMNS": "80"}
    address = urlsplit(url).netloc
    for block in blocks_of(page):
        if block.language != "sh":
            continue
        script = NOT_RUN.sub(check_without_running, block.content.replace("\\\n", ""))
        done = subprocess.run(
            ["bash", "-e", "-c", DEFAULT_ADDRESS.sub(address, script)],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, f"{block.place} failed:\n{done.stdout}"
        # Spaces are ignored, since they follow the widths of columns and the wrapping of lines.
        output = "".join(done.stdout.split())
        for shown in re.split(r"\n|\.\.\.", DEFAULT_ADDRESS.sub(address, block.shown_output)):
            assert "".join(shown.split()) in output, f"{block.place} did not print {shown!r}:\n{done.stdout}"


def inline_tokens(page):
    return [child for token in parse(page) for child in token.children or []]


def anchors_of(page):
    """As GitHub makes them from headings."""
    tokens = parse(page)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in filter(None, (token.attrGet("href") or token.attrGet("src") for token in inline_tokens(page))):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        anchor = unquote(url.fragment) if target.suffix == ".md" else ""
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    return broken


@each_of([page for page in PAGES if any(block.language == "sh" for block in blocks_of(page))])
@pytest.mark.slow
def test_commands_run_and_print_what_is_shown(page, tmp_path, service_url):
    run_commands(page, tmp_path, service_url)


@each_of(PAGES)
def test_relative_links_resolve(page):
    assert broken_links(page) == []


def test_the_index_links_to_every_page():
    index = ROOT / "docs/README.md"
    linked = {index.parent / token.attrGet("href") for token in inline_tokens(index) if token.attrGet("href")}
    assert {page for page in PAGES if page.parent.parent == index.parent} <= linked


def test_no_block_escapes_its_check_by_its_label():
    assert [block.place for block in blocks_in(*OTHER_SPELLINGS)] == [], f"Use text or one of {CHECKED_LANGUAGES}"


@each_block("json", "jsonl")
def test_json_parses_and_its_events_are_accepted(block):
    try:
        value = json.loads(block.content)
        values = value if isinstance(value, list) else [value]
    except json.JSONDecodeError:
        values = [json.loads(line) for line in block.content.splitlines() if line.strip()]
    batch = check_events([value for value in values if isinstance(value, dict) and "type" in value], utc_now())
    assert (batch.rejected, batch.notes) == ([], [])


@each_block("toml")
def test_toml_loads_as_settings(block, tmp_path):
    file = tmp_path / "canaryloop.toml"
    file.write_text(block.content, encoding="utf-8")
    assert load_settings(file).model_fields_set


@pytest.fixture(scope="module")
def example_store(tmp_path_factory):
    """The store of a service that has had the example file, a trace, a rollout, a channel and a judge."""
    folder = tmp_path_factory.mktemp("example")
    rollout = {"name": "bi-release", "agent": "bi", "control": "v2.2", "canary": "v2.3", "started_at": "2026-09-14"}
    recent = {"type": "turn", "agent": "help", "version": "v1", "session_id": "s", "turn_id": "1", "question": "Why?"}
    recent |= {"answer": "Because.", "time": utc_now().timestamp() - 7200}
    with judge_server(lambda material: grades(5)) as judge, receiving("slack") as slack:
        settings = judge.settings(folder) | {"judge_daily_cap": 1000, "judge_sample_share": 1}
        channels = json.dumps({"team": {"kind": "slack", "url": slack.url}})
        with local_service(folder, channels=channels, **settings) as service:
            service.client.post("/v1/events", content=(ROOT / "examples/simulated-events.jsonl").read_bytes())
            service.client.post("/v1/events", json=recent)
            service.tick()
            service.client.post("/v1/rollouts", json=rollout)
            post(service, whole_turn(1))
            service.tick(60), service.tick(60)
            yield service.runtime.store


@pytest.mark.parametrize(
    "block",
    [block for block in blocks_in("sql") if not block.place.startswith("sql.md")],
    ids=lambda block: block.place,
)
def test_sql_finds_rows(block, example_store):
    with example_store.connection() as connection:
        for statement in filter(str.strip, re.split(r";\s*$", block.content, flags=re.MULTILINE)):
            assert connection.rows(statement)


@pytest.mark.parametrize(
    "block",
    [block for block in blocks_in("sql") if re.search(rf"FROM ({'|'.join(VIEWS)})\b", block.content)],
    ids=lambda block: block.place,
)
def test_sql_on_the_views_finds_rows_as_an_admins_query(block, example_store):
    assert run_query(example_store, Settings(), SqlRequest(query=block.content)).rows


def test_the_generated_pages_are_up_to_date():
    outdated = [page.name for page, text in generated_pages().items() if page.read_text(encoding="utf-8") != text]
    assert outdated == [], "Run `make docs`."


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```sh\nfalse\ntrue\n```", "failed"),
        ("```sh\necho wait\n```\n\n```text\n...\npromote\n```", "did not print 'promote'"),
        ("```sh\nmake nothing\n```", "No such target"),
        ("```sh\nA=1 .venv/bin/canaryloop serve \\\n  --prot 1\n```", "No such flag"),
        ("```sh\nmake setup && false\n```", "unchecked"),
    ],
)
def test_a_page_with_a_wrong_command_fails(text, complaint, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(text)
    with pytest.raises(AssertionError, match=complaint):
        run_commands(page, tmp_path, "http://127.0.0.1:8470")


def test_a_link_to_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `serve` command\n[a](#the-serve-command) [b](page.md#other) [c](gone.md)")
    assert broken_links(page) == ["page.md#other", "gone.md"]
