"""What released versions promised. To make one of these pass, change the product and not the files beside this one."""

import gzip
import json
import tarfile

import pytest

from canaryloop.analysis.metrics.definitions import DEFAULT_GUARDS
from canaryloop.store.migrate import FORMAT_VERSION
from tests import backends
from tests.released.stored import HERE, PRICES, answer, run_program
from tests.released.surface import promised, surface
from tests.service.running import run_command, running_service

FORMATS = sorted(folder.name for folder in HERE.glob("format-*"))
RETESTED = {"reason", "guard", "margin", "interval", "p_value", "status"}
embedded_only = pytest.mark.skipif(bool(backends.SERVER), reason="It opens a data folder")


def assert_still_holds(old, new, place):
    """An object may have gained fields."""
    if isinstance(old, dict):
        assert old.keys() <= new.keys(), place
        for name in old:
            assert_still_holds(old[name], new[name], f"{place} {name}")
    elif isinstance(old, list):
        assert len(old) == len(new), place
        for number, pair in enumerate(zip(old, new, strict=True)):
            assert_still_holds(*pair, f"{place} {number}")
    else:
        assert new == (pytest.approx(old, rel=1e-9) if isinstance(old, float) else old), place


def corrected(old, path, name):
    """What the changelog says has been corrected since that format. Counts, plain values and verdicts all stay."""
    if name == "format-13" and path.startswith("/v1/compare"):
        return json.loads(
            json.dumps(old), object_hook=lambda fields: {key: fields[key] for key in fields.keys() - RETESTED}
        )
    if name == "format-13" and path == "/v1/rollouts/open":
        old[0]["rules"]["guards"] = list(DEFAULT_GUARDS)
    return old


def assert_answers_as_it_did(service, name):
    for path, old in json.loads((HERE / name / "answers.json").read_text()).items():
        assert_still_holds(corrected(old, path, name), answer(service, path), path)


def test_nothing_public_has_gone_and_nothing_is_public_by_accident(store):
    now = surface(store)
    assert not [line for line in now if "canaryloop__" in line], "Two models share a name, so theirs hold their modules"
    assert sorted(promised() - now) == []
    assert sorted(now - promised()) == [], "If these are meant to last, run python -m tests.released.surface"


def test_todays_format_has_a_data_folder():
    assert f"format-{FORMAT_VERSION}" in FORMATS


@pytest.mark.slow
def test_a_program_for_the_first_release_runs(tmp_path):
    with running_service(tmp_path, prices=PRICES) as service:
        run_program(service, tmp_path)


@embedded_only
@pytest.mark.parametrize("name", FORMATS)
def test_a_released_data_folder_opens_whole_and_takes_a_replay_and_a_rebuild(name, tmp_path):
    with tarfile.open(HERE / name / "data.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with running_service(tmp_path, prices=PRICES) as service:
        assert_answers_as_it_did(service, name)
        erased = {
            "type": "turn",
            "agent": "shop",
            "version": "v1",
            "session_id": "erased",
            "turn_id": "9",
            "time": 1.7e9,
        }
        replay = gzip.decompress((HERE / "events.jsonl.gz").read_bytes()) + json.dumps(erased).encode()
        assert service.client.post("/v1/events", content=replay).json()["rejected"] == []
        service.client.post("/v1/rebuild").raise_for_status()
        assert_answers_as_it_did(service, name)


@pytest.mark.slow
@embedded_only
@pytest.mark.parametrize("name", FORMATS)
def test_a_released_backup_is_restored(name, tmp_path):
    done = run_command("restore", HERE / name / "backup.zip", "--data-dir", tmp_path / "data")
    assert done.returncode == 0, done.stderr
    with running_service(tmp_path, prices=PRICES) as service:
        assert_answers_as_it_did(service, name)
