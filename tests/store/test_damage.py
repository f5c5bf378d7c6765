"""Files that were cut short or overwritten on disk: derived tables are repaired, and a loss is never silent."""

import os
from pathlib import Path

import pytest

from canaryloop.analysis.comparison import compare
from canaryloop.analysis.sessions.traffic_filter import ALL_TRAFFIC
from canaryloop.errors import UnavailableError
from tests import backends
from tests.analysis.rolling import meanwhile
from tests.clickhouse_server import running_clickhouse
from tests.real_folders import real_folders
from tests.retention.scene import files_with
from tests.service.in_process import invoke, local_service
from tests.service.running import wait_until
from tests.service.traffic import lines, report_of, turn, turns_in

__all__ = ["real_folders"]

pytestmark = [
    pytest.mark.usefixtures("real_folders"),
    pytest.mark.skipif(bool(backends.SERVER), reason="It damages the files in the data folder"),
]

GOOD = [turn(number, error=False) for number in range(3000)]
BAD = [turn(number, error=number % 2 == 1 and "timeout", user_id=f"person-{number}") for number in range(3000, 3800)]
ROLLOUT = {"name": "web", "agent": "bi", "control": "a", "canary": "b", "started_at": "2023-01-01T00:00:00Z"}
NO_MERGES = "ALTER TABLE {} MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 0"
NEWEST_FILE = """SELECT argMax(path, max_block_number) || 'data.bin' FROM system.parts
    WHERE database = currentDatabase() AND table = '{}' AND active"""


def sql(service, statement):
    with service.runtime.store.connection() as connection:
        return connection.rows(statement) if statement.startswith("SELECT") else connection.execute(statement)


def store_traffic(folder, table, *bodies):
    """Store and settle each body, and return the file of the table's newest part. Its parts are never merged."""
    with local_service(folder) as service:
        sql(service, NO_MERGES.format(table))
        for body in bodies or (GOOD, BAD):
            assert service.client.post("/v1/events", content=lines(body)).is_success
            report = report_of(service)
        assert bodies or report["verdict"] == "rollback"
        return sql(service, NEWEST_FILE.format(table))[0][0]


def cut(path):
    os.truncate(path, Path(path).stat().st_size // 2)


def zero(path):
    with Path(path).open("r+b") as file:
        file.seek(file.seek(0, os.SEEK_END) // 2)
        file.write(bytes(64))


def blocks(report):
    return [each["code"] for each in report["warnings"] if each["blocks"]]


def findings(service):
    return {each["code"]: each["level"] for each in service.client.get("/v1/doctor").json()["findings"]}


@pytest.mark.parametrize(("table", "damage"), [("sessions", cut), ("turns", cut), ("turns", zero)])
def test_a_derived_table_repairs_itself_and_the_verdict_waits_for_it(tmp_path, caplog, table, damage):
    damage(store_traffic(tmp_path, table))
    with local_service(tmp_path) as service:
        service.tick(only="scrub")
        report = report_of(service)
        assert (report["verdict"], "backlog" in blocks(report)) == ("wait", True)
        assert findings(service)["repairing"] == "warning"
        service.tick(only="repair")
        report = report_of(service)
        assert (report["verdict"], turns_in(report), report["arms"]["canary"]["sessions"]) == ("rollback", 3800, 1900)
        assert "repairing" not in findings(service)
        assert sql(service, "SELECT name FROM system.detached_parts") == []
    assert f"of the table {table}" in caplog.text


def test_a_part_that_is_set_aside_during_a_report_holds_that_report(tmp_path, monkeypatch):
    zero(store_traffic(tmp_path, "turns"))
    with local_service(tmp_path) as service:
        meanwhile(monkeypatch, compare, "_read_samples", lambda: service.tick(only="scrub"))
        monkeypatch.setattr("canaryloop.analysis.comparison.question.choose_traffic", lambda *_: ALL_TRAFFIC)
        report = report_of(service)
        assert (report["verdict"], turns_in(report), "backlog" in blocks(report)) == ("wait", 3000, True)


def test_a_repair_writes_nothing_while_the_disk_lacks_room(tmp_path, monkeypatch):
    cut(store_traffic(tmp_path, "turns"))
    monkeypatch.setattr("canaryloop.store.disk._ROOM_FOR_A_PART", 10**12)
    with local_service(tmp_path) as service:
        with pytest.raises(UnavailableError, match="too full"):
            service.tick(only="repair")
        assert sql(service, "SELECT count() FROM turns")[0][0] == 3000


def test_lost_events_are_shown_everywhere_and_outlast_a_restart_until_the_loss_is_accepted(tmp_path, caplog):
    cut(store_traffic(tmp_path, "events"))
    with local_service(tmp_path) as service:
        service.client.post("/v1/rollouts", json=ROLLOUT)
        service.client.post("/v1/rollouts", json=ROLLOUT | {"name": "later", "started_at": "2100-01-01T00:00:00Z"})
        service.tick()
        touched, later = (service.client.get(f"/v1/rollouts/{name}/report").json() for name in ("web", "later"))
        assert ("data_lost" in blocks(touched), "data_lost" in blocks(later)) == (True, False)
        assert findings(service)["data_lost"] == "problem"
        assert "canaryloop_lost_parts 1.0" in service.client.get("/metrics").text
        assert service.client.post("/v1/rebuild").status_code == 409
    assert "Stored data is lost" in caplog.text

    refused = invoke("rebuild", "--data-dir", tmp_path / "data")
    assert (refused.returncode, "--accept-loss" in refused.stderr) == (2, True)
    with local_service(tmp_path) as service:
        assert turns_in(report_of(service)) == 3800
        service.client.post("/v1/events", content=lines(BAD[:300]))
        assert invoke("rebuild", "--accept-loss", "--url", service.url).returncode == 0
        report = report_of(service)
        assert (turns_in(report), "data_lost" in blocks(report)) == (3300, False)
        assert "canaryloop_lost_parts 0.0" in service.client.get("/metrics").text


def test_a_repair_keeps_what_was_derived_from_lost_events(tmp_path):
    cut(store_traffic(tmp_path, "events"))
    with local_service(tmp_path) as service:
        links = sql(service, "SELECT path FROM system.parts WHERE table = 'links' AND active")
    cut(f"{links[-1][0]}data.bin")
    with local_service(tmp_path) as service:
        service.tick()
        report = report_of(service)
        assert (turns_in(report), "repairing" in findings(service), "data_lost" in blocks(report)) == (
            3800,
            False,
            True,
        )


def test_zeroed_bytes_lose_only_the_rows_around_them(tmp_path):
    zero(store_traffic(tmp_path, "events", GOOD + BAD))
    with local_service(tmp_path) as service:
        backup = invoke("backup", tmp_path / "backup.zip", "--url", service.url)
        assert (backup.returncode, "is damaged" in backup.stderr) == (2, True)
        service.tick(only="scrub-suspect")
        [(kept, lost)] = sql(service, "SELECT uniqExact(content), (SELECT sum(rows_lost) FROM damage) FROM events")
        assert 0 < lost <= 1024 and kept == 3800 - lost
        assert "data_lost" in blocks(report_of(service))
        assert invoke("backup", tmp_path / "backup.zip", "--url", service.url).returncode == 0


def test_an_erasure_deletes_the_damaged_files_and_the_loss_stays_on_record(tmp_path):
    path = store_traffic(tmp_path, "events")
    os.truncate(path, Path(path).stat().st_size - 1)
    with local_service(tmp_path) as service:
        assert service.client.delete("/v1/users/person-3001").is_success
        assert sql(service, "SELECT name FROM system.detached_parts") == []
        assert files_with(tmp_path, ["person-3001"]) == set()
        assert "data_lost" in blocks(report_of(service))


@pytest.mark.slow
def test_a_server_that_restarts_with_damaged_files_gives_no_verdict_on_what_is_left(tmp_path):
    with (
        running_clickhouse(tmp_path / "clickhouse") as clickhouse,
        local_service(tmp_path, clickhouse_url=clickhouse.url()) as service,
    ):
        for table in ("sessions", "events"):
            sql(service, NO_MERGES.format(table))
        for body in (GOOD, BAD):
            service.client.post("/v1/events", content=lines(body))
            report_of(service)
        files = {table: sql(service, NEWEST_FILE.format(table))[0][0] for table in ("sessions", "events")}
        clickhouse.kill()
        cut(files["sessions"])
        zero(files["events"])
        clickhouse.start()
        wait_until(lambda: service.client.get("/readyz").is_success)

        report = report_of(service)
        assert (report["verdict"], "backlog" in blocks(report)) == ("wait", True)
        service.tick()
        assert (findings(service)["data_lost"], "repairing" in findings(service)) == ("problem", False)
        service.client.post("/v1/events", content=lines(BAD))
        assert service.client.post("/v1/rebuild", params={"accept_loss": True}).is_success
        report = report_of(service)
        assert (report["verdict"], report["arms"]["canary"]["sessions"]) == ("rollback", 1900)
        assert "data_lost" not in blocks(report)
        assert sql(service, "SELECT name FROM system.detached_parts") == []
