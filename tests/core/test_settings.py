from pathlib import Path

import pytest

from canaryloop.errors import InputError
from canaryloop.settings import load_settings


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "canaryloop.toml"


def test_a_flag_wins_over_a_variable_which_wins_over_the_file(file, monkeypatch):
    file.write_text('host = "file"\nport = 1\nbuffer_bytes = 1')
    monkeypatch.setenv("CANARYLOOP_HOST", "variable")
    monkeypatch.setenv("CANARYLOOP_PORT", "2")
    settings = load_settings(port=0, host=None)
    assert (settings.port, settings.host, settings.buffer_bytes) == (0, "variable", 1)


def test_a_file_saved_on_windows_is_read(file):
    file.write_bytes('\ufeffhandoff_tools = ["转人工"]\r\ndata_dir = "~/data"\r\n'.encode())
    settings = load_settings()
    assert (settings.handoff_tools, settings.data_dir) == (("转人工",), Path.home() / "data")


def test_a_list_in_a_variable_is_json(monkeypatch):
    monkeypatch.setenv("CANARYLOOP_HANDOFF_TOOLS", '["a", "b"]')
    assert load_settings().handoff_tools == ("a", "b")
    monkeypatch.setenv("CANARYLOOP_HANDOFF_TOOLS", "a,b")
    with pytest.raises(InputError, match=r"JSON.*handoff_tools"):
        load_settings()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("prot = 1", "'prot': there is none of that name"),
        ("port = 70000", "'port'"),
        ("maturity_minutes = nan", "'maturity_minutes'"),
        ("[prices.m]\ninput = -1\noutput = 1", "'prices.m.input'"),
        ("port = ", "cannot be read as UTF-8 TOML"),
        ('clickhouse_url = "clickhouse://me:hunter2@host:9000"', "must look like https://"),
        ('clickhouse_url = "https://me:hunter2/x@host"', "percent-encoded"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not_shown(text, complaint, file):
    file.write_text(text)
    with pytest.raises(InputError, match=complaint) as caught:
        load_settings()
    assert "hunter2" not in str(caught.value)


def test_a_named_file_must_exist(monkeypatch):
    monkeypatch.setenv("CANARYLOOP_CONFIG", "gone.toml")
    with pytest.raises(InputError, match=r"gone\.toml"):
        load_settings()
