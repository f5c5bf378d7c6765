"""The service on a real filesystem that fills up: a small tmpfs, in a mount namespace of its own."""

import errno
import itertools
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests import backends
from tests.limits.capped import assert_no_traceback
from tests.service.running import running_service, wait_until
from tests.service.traffic import lines, report_of, turn, turns_in
from tests.support import CANARYLOOP
from tests.traces import spans

pytestmark = [pytest.mark.slow, pytest.mark.skipif(bool(backends.SERVER), reason="It fills the embedded engine's disk")]


class Disk:
    """`enter` runs a command where the disk is mounted. From here it is reached through its holder's root."""

    def __init__(self, holder, mount):
        self.enter = ["nsenter", "--target", str(holder), "--user", "--mount", "--preserve-credentials"]
        self._ballast = Path(f"/proc/{holder}/root{mount}/ballast")

    def fill(self, leaving=0):
        with self._ballast.open("ab", buffering=0) as file, pytest.raises(OSError) as full:
            while True:
                file.write(bytes(2**20))
        assert full.value.errno == errno.ENOSPC
        os.truncate(self._ballast, self._ballast.stat().st_size - leaving)

    def free(self):
        self._ballast.unlink()


@contextmanager
def small_disk(mount):
    mount.mkdir()
    script = 'mount -t tmpfs -o size=200m disk "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(mount)]
    try:
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except FileNotFoundError:
        pytest.skip("unshare is not on PATH")
    with holder:
        if (said := holder.stdout.readline()) != b"mounted\n":
            pytest.skip(f"This system allows no mount in a user namespace: {said.decode().strip()}")
        yield Disk(holder.pid, mount)


class Caller:
    """Sends 100 turns a request, with text that does not compress, and remembers what became of each body."""

    def __init__(self):
        self._starts, self.acknowledged, self.refused = itertools.count(0, 100), 0, []

    def send(self, service):
        start = next(self._starts)
        body = lines(turn(number, answer=os.urandom(1000).hex()) for number in range(start, start + 100))
        reply = service.client.post("/v1/events", content=body)
        assert reply.status_code in (200, 503), reply.text
        if reply.is_success:
            self.acknowledged += 100
        else:
            self.refused.append(body)
        return reply

    def send_until_refused(self, service):
        for _ in range(200):
            if not (reply := self.send(service)).is_success:
                return reply
        raise AssertionError("The disk never filled")


def test_a_full_disk_gives_503_and_loses_nothing_acknowledged(tmp_path):
    caller = Caller()
    with small_disk(tmp_path / "data") as disk:
        with running_service(tmp_path, within=disk.enter) as service:
            assert caller.send(service).is_success
            disk.fill(leaving=3 * 2**20)
            reply = caller.send_until_refused(service)
            assert reply.headers["Retry-After"] == "1"
            assert "disk is full" in reply.json()["detail"]
            disk.fill()
            assert spans.post(service, spans.whole_turn(0)).status_code == 503
            ready = service.client.get("/readyz")
            assert (ready.status_code, "disk is full" in ready.text) == (503, True)
            assert service.client.get("/healthz").status_code == 200
            assert service.client.get("/metrics").status_code == 200
            for path in ("/", "/v1/compare?agent=bi&control=a&canary=b", "/v1/doctor", "/review"):
                assert service.client.get(path).status_code in (200, 503)

            disk.free()
            wait_until(lambda: service.client.get("/readyz").status_code == 200)
            assert caller.send(service).is_success
            assert turns_in(report_of(service)) == caller.acknowledged

            disk.fill(leaving=3 * 2**20)
            caller.send_until_refused(service)
            service.stop(signal.SIGKILL)
        assert_no_traceback(service)

        disk.fill()
        with running_service(tmp_path, within=disk.enter) as service:
            assert caller.send(service).status_code == 503
            disk.free()
            wait_until(lambda: service.client.get("/readyz").status_code == 200)
            assert turns_in(report_of(service)) == caller.acknowledged
            for body in caller.refused:
                assert service.client.post("/v1/events", content=body).json()["accepted"] == 100
            assert turns_in(report_of(service)) == caller.acknowledged + 100 * len(caller.refused)
        assert_no_traceback(service)


def test_a_first_start_on_a_full_disk_says_so(tmp_path):
    with small_disk(tmp_path / "data") as disk:
        disk.fill()
        command = [*disk.enter, CANARYLOOP, "serve", "--data-dir", str(tmp_path / "data"), "--port", "0"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "disk is full" in done.stderr, "Traceback" in done.stderr) == (2, True, False), done.stderr


def test_too_little_room_to_rewrite_a_part_is_said_at_once_and_holds_up_no_stop(tmp_path):
    def disk_finding():
        findings = service.client.get("/v1/doctor").json()["findings"]
        return next((each["level"] for each in findings if each["code"] == "disk_full"), None)

    body = lines(turn(number, user_id=f"u{number}", answer=os.urandom(5000).hex()) for number in range(2000))
    with small_disk(tmp_path / "data") as disk:
        with running_service(tmp_path, within=disk.enter) as service:
            assert service.client.post("/v1/events", content=body).is_success
            assert (turns_in(report_of(service)), disk_finding()) == (2000, None)
            disk.fill(leaving=60 * 2**20)
            assert disk_finding() == "warning"
            disk.fill(leaving=12 * 2**20)
            reply = service.client.delete("/v1/users/u1")
            assert (reply.status_code, "The disk is too full" in reply.json()["detail"]) == (503, True)
            assert disk_finding() == "problem"
            wait_until(lambda: "The erase job failed" in service.log.read_text(), 60)
            assert service.stop() == 0

        disk.free()
        with running_service(tmp_path, within=disk.enter) as service:
            wait_until(lambda: turns_in(report_of(service)) == 1999, 60, every=0.5)
