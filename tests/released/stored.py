"""Data as each released format stored it, with what that release answered on it.

`python -m tests.released.stored` adds the folder for today's format. Those of released formats never change.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from canaryloop.store.migrate import FORMAT_VERSION
from tests.service.running import environment, running_service
from tests.support import CANARYLOOP

HERE = Path(__file__).parent
# So that no release of the price library changes a cost.
PRICES = json.dumps({"gpt-4.1": {"input": 2, "output": 8}, "gpt-4.1-mini": {"input": 0.4, "output": 1.6}})
# These move with the clock.
_PASSING = {"priority", "evaluated_at"}


def run_program(service, folder):
    variables = environment(url=service.url, prices=PRICES)
    variables["PATH"] = f"{Path(CANARYLOOP).parent}{os.pathsep}{variables['PATH']}"
    command = [sys.executable, HERE / "program.py", HERE / "events.jsonl.gz"]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr


def answer(service, path):
    reply = service.client.get(path).raise_for_status()
    return [json.loads(line, object_hook=_without_passing) for line in reply.iter_lines()]


def _without_passing(fields):
    return {name: value for name, value in fields.items() if name not in _PASSING}


def _answers(service):
    (item,) = answer(service, "/v1/review/items?agent=shop&status=confirmed")[0]["items"]
    (run,) = answer(service, "/v1/runs")[0]["runs"]
    paths = [
        "/v1/compare?agent=bi&control=v2.2&canary=v2.3",
        "/v1/compare?agent=shop&control=v1&canary=v2",
        "/v1/rollouts/first/report",
        "/v1/rollouts/first/history",
        "/v1/rollouts/open",
        "/v1/review/items?agent=bi&reason=handoff",
        f"/v1/review/items/{item['id']}",
        "/v1/cases",
        f"/v1/runs/{run['run_id']}",
        "/v1/erasures",
    ]
    return {path: answer(service, path) for path in paths}


def _portable(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if Path(member.name).name in ("holder.txt", "lock") else member


def _make(target):
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with running_service(folder, prices=PRICES) as service:
            run_program(service, folder)
            answers = _answers(service)
        target.mkdir()
        (target / "answers.json").write_text(json.dumps(answers, ensure_ascii=False) + "\n")
        shutil.copyfile(folder / "backup.zip", target / "backup.zip")
        with tarfile.open(target / "data.tar.xz", "w:xz") as archive:
            archive.add(service.data_dir, "data", filter=_portable)


if __name__ == "__main__":
    _make(HERE / f"format-{FORMAT_VERSION}")
