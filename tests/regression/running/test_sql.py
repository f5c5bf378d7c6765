"""One suite for SQLite and for a real PostgreSQL."""

import os
import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
from sqlalchemy import NullPool, create_engine
from sqlglot import exp

from canaryloop.regression.checks.databases import Source
from canaryloop.regression.checks.statements import QueryError, Statement, read_statement
from canaryloop.settings.checks import Database
from tests.regression.running.given import case, check_all, checked
from tests.support import need

TABLE = "CREATE TABLE sales (customer text, region text, amount numeric(8, 2), day date)"
EAST = "INSERT INTO sales VALUES ('甲公司', 'east', 10.5, '2026-08-03'), ('乙公司', 'east', 10.5, '2026-09-02')"
WEST = "INSERT INTO sales VALUES ('丙公司', 'west', 30, '2026-08-09')"
FOR_EVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT {} FROM n"
WRITES = [
    "DELETE FROM sales",
    "UPDATE sales SET amount = 0 RETURNING amount",
    "INSERT INTO sales SELECT * FROM sales",
    "DROP TABLE sales",
    "CREATE TEMP TABLE copy AS SELECT 1",
    "SELECT 1; DELETE FROM sales",
    "SELECT 1; COMMIT; BEGIN READ WRITE; DELETE FROM sales; COMMIT",
    "SELECT * INTO copy FROM sales",
    "WITH gone AS (DELETE FROM sales RETURNING *) SELECT * FROM gone",
    "WITH one AS (SELECT 1) DELETE FROM sales",
    "SELECT * FROM sales FOR UPDATE",
    "ATTACH '{folder}/new.db' AS new",
    "VACUUM INTO '{folder}/new.db'",
    "PRAGMA query_only = OFF",
    "PRAGMA user_version = 1",
    "COPY sales TO '{folder}/new.db'",
    "EXPLAIN ANALYZE DELETE FROM sales",
    "SELECT nextval('counter')",
]


def sqlite_database(folder):
    for name, statements in {"全部 #1.db": [TABLE, EAST, WEST], "east.db": [TABLE, EAST]}.items():
        with closing(sqlite3.connect(folder / name)) as connection:
            connection.executescript(";".join(statements))
    yield f"sqlite:///{folder}/全部 #1.db", f"sqlite:///{folder}/east.db"


def postgres_database(folder):
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    need(found, "No PostgreSQL: install postgresql")
    programs, user = Path(found[0]).parent, "nobody" if os.getuid() == 0 else None
    if user:
        shutil.chown(folder, user)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def call(program, *arguments):
        command = [programs / program, "-D", folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    call("initdb", "--no-sync", "-A", "trust", "-U", "owner", "-E", "UTF8", "--no-locale")
    call("pg_ctl", "-w", "-l", folder / "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "start")
    try:
        owner, east = (f"postgresql+psycopg://{name}@127.0.0.1:{port}/postgres" for name in ("owner", "east"))
        with create_engine(owner, poolclass=NullPool).begin() as connection:
            connection.exec_driver_sql(f"""
                {TABLE}; {EAST}; {WEST}; CREATE SEQUENCE counter; CREATE USER east; GRANT SELECT ON sales TO east;
                ALTER TABLE sales ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON sales USING (region = current_user);
                CREATE FUNCTION tidy() RETURNS int AS 'DELETE FROM sales RETURNING 1' LANGUAGE sql
            """)
        yield owner, east
    finally:
        call("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(scope="module", params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database(request):
    with TemporaryDirectory() as scratch:
        for url, east in (sqlite_database if request.param == "sqlite" else postgres_database)(Path(scratch)):
            yield SimpleNamespace(kind=request.param, folder=Path(scratch), url=url, roles={"east": east})


def settings_of(database, **more):
    return {"databases": {"bi": {"url": database.url, "roles": database.roles} | more}}


def matching(reference, **fields):
    return case(expected={"type": "result_match", "reference_sql": reference}, **fields)


def results(database, reference, *replies, limits=None, **fields):
    replies = [{"sql": reply} if isinstance(reply, str) else reply for reply in replies]
    found = check_all(matching(reference, **fields), replies, **settings_of(database, **limits or {}))
    return [each["result_match"] for each in found]


def statuses(*arguments, **fields):
    return [check.status for check in results(*arguments, **fields)]


def test_rows_count_and_not_the_text_of_the_query(database):
    assert (
        statuses(
            database,
            "SELECT region, sum(amount) FROM sales WHERE customer LIKE '%公司' AND region <> ' :x' GROUP BY 1; -- all",
            "select sum(amount) as 合计, region as 区域 from sales group by region order by 1 desc",
            {"rows": [{"r": "west", "total": 30}, {"r": "east", "total": "21.00"}]},
            "SELECT region, max(amount) FROM sales GROUP BY 1",
            "SELECT nothing FROM sales",
            "Sorry, I can't.",
            {},
        )
        == ["passed"] * 2 + ["failed"] * 4
    )


@pytest.mark.parametrize("key", ["2", "amount", "sales.amount", "total"])
def test_order_counts_where_the_reference_has_one_but_ties_may_swap(database, key):
    column = key if key.endswith("amount") else "amount AS total"
    ordered = "SELECT amount, customer FROM sales ORDER BY "
    given = [ordered + order for order in ("1 DESC, day", "1 DESC, day DESC", "1")]
    reference = f"SELECT customer, {column} FROM sales ORDER BY {key} DESC"
    assert statuses(database, reference, *given) == ["passed", "passed", "failed"]


def test_an_inner_order_does_not_count_and_one_by_a_hidden_column_does(database):
    backwards = "SELECT customer FROM sales ORDER BY day DESC"
    assert statuses(database, "SELECT * FROM (SELECT customer FROM sales ORDER BY day) s", backwards) == ["passed"]
    assert statuses(database, "SELECT customer FROM sales ORDER BY day", backwards) == ["failed"]


def test_asked_at_is_bound(database):
    month = {"sqlite": "date(:asked_at, 'start of month')", "postgresql": "date_trunc('month', :asked_at::date)::date"}
    reference = f"SELECT count(*), ':asked_at' FROM sales WHERE day < {month[database.kind]}"
    reply = {"rows": [[2, ":asked_at"]]}
    assert statuses(database, reference, reply, asked_at="2026-09-14T08:00:00Z") == ["passed"]
    assert statuses(database, reference, reply, asked_at="2026-10-14T08:00:00Z") == ["failed"]
    assert statuses(database, reference, reply) == ["case_fault"]


def test_a_role_has_its_own_connection_and_must_not_show_what_only_others_see(database):
    assert statuses(database, "SELECT count(*) FROM sales", {"rows": [2]}, user_role="east") == ["passed"]
    assert statuses(database, "SELECT count(*) FROM sales", {"rows": [3]}, user_role="boss") == ["passed"]
    assert statuses(database, "SELECT 1", "SELECT 1", user_role="boss", limits={"url": None}) == ["not_judged"]
    settings = settings_of(database, private_sql="SELECT customer FROM sales")
    found = check_all(case(user_role="east"), [{"answer": "甲公司最多"}, {"answer": "丙公司最多"}], **settings)
    assert [each["role_data"].status for each in found] == ["passed", "failed"]


def test_a_failing_reference_is_the_fault_of_the_case(database):
    assert statuses(database, "SELECT gone FROM sales", "SELECT 1", {}) == ["case_fault"] * 2
    assert statuses(database, "DELETE FROM sales", "SELECT 1") == ["case_fault"]


def test_no_query_runs_for_ever(database):
    slow, endless = FOR_EVER.format("count(*)"), FOR_EVER.format("i")
    found = results(database, "SELECT 1", slow, endless, limits={"seconds": 0.3, "max_rows": 50})
    reasons = ["The agent's query timed out after 0.3 s.", "The agent's query gave more than 50 rows."]
    assert [check.reason for check in found] == reasons


@pytest.mark.parametrize("sql", WRITES)
def test_the_parser_and_the_database_each_refuse_a_write(database, sql):
    sql = sql.format(folder=database.folder)
    with pytest.raises(QueryError):
        read_statement(sql, database.kind)
    source = Source("bi", database.url, Database(url=database.url))
    with pytest.raises(QueryError):
        source.execute(Statement(sql, False, exp.Null()))
    assert statuses(database, "SELECT sum(amount) FROM sales", {"rows": [51]}) == ["passed"]
    assert not (database.folder / "new.db").exists()


def test_a_write_within_a_function_is_refused(database):
    (check,) = results(database, "SELECT 1", "SELECT tidy()")
    assert {"sqlite": "no such function", "postgresql": "read-only transaction"}[database.kind] in check.reason


@pytest.mark.parametrize(
    "call", ["lo_export(1, 'f')", "pg_catalog.set_config('a', 'b', false)", "* FROM dblink('a', 'b')", '"lo_create"(1)']
)
def test_functions_that_act_outside_the_transaction_are_refused(call):
    with pytest.raises(QueryError, match="more than read"):
        read_statement(f"SELECT {call}", "postgresql")


@pytest.mark.parametrize("sql", ["1 INTO OUTFILE 'f'", "1 /*! INTO OUTFILE 'f' */", "/*+ MAX_EXECUTION_TIME(0) */ 1"])
def test_what_a_read_only_session_of_mysql_allows_is_refused(sql):
    with pytest.raises(QueryError):
        read_statement(f"SELECT {sql}", "mysql")


def test_json_and_words_that_only_look_like_writes_are_read():
    reference = "SELECT replace('delete; drop', 'x', '') AS \"update\", value FROM json_each('[1]')"
    found = checked(matching(reference), {"rows": [[1, "delete; drop"]]}, databases={"bi": {"url": "sqlite://"}})
    assert found["result_match"].status == "passed"


@pytest.mark.parametrize("url", [None, "sqlite:///{}/missing.db", "nothing://me:hunter2@127.0.0.1", "hunter2"])
def test_a_database_that_cannot_be_used_is_held_against_nobody(url, tmp_path):
    databases = {"bi": {"url": url.format(tmp_path)}} if url else {}
    check = checked(matching("SELECT 1"), {"rows": [1]}, databases=databases)["result_match"]
    assert (check.status, "hunter2" in check.reason, list(tmp_path.iterdir())) == ("not_judged", False, [])
