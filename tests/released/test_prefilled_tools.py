"""The released version gave each case the tools of its failed turn. Such cases are found, and cleared on request."""

import json
import tarfile

import pytest

from tests import backends
from tests.analysis.given import feedback, turn
from tests.released.stored import HERE
from tests.service.running import run_command, running_service, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(bool(backends.SERVER), reason="It opens a data folder")]

RELEASED = "shop-39e41f282d"
EVENTS = [turn("s", agent="new", question="Where is it?", tools=["find"]), feedback("thumbs_down", "s", agent="new")]


def test_only_tools_that_nobody_chose_are_listed_and_cleared(tmp_path):
    with tarfile.open(HERE / "format-13" / "data.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with running_service(tmp_path) as service:

        def cases(*arguments):
            return run_command("cases", *arguments, "--url", service.url)

        def findings():
            found = json.loads(cases("check", "--json").stdout)["findings"]
            return [each["case_id"] for each in found if each["kind"] == "prefilled_tools"]

        client = service.client
        client.post("/v1/events", content=json.dumps(EVENTS, default=str))
        wait_until(lambda: client.get("/v1/review/items?agent=new").json()["items"])
        (item,) = client.get("/v1/review/items?agent=new").json()["items"]
        chosen = {"reviewer": "a", "decision": "confirmed", "expected": {"type": "refusal"}, "expected_tools": ["find"]}
        new = client.post(f"/v1/review/items/{item['id']}/reviews", json=chosen).json()["case"]["case_id"]

        checked = cases("check")
        assert (checked.returncode, "cases clear-tools" in checked.stderr, findings()) == (1, True, [RELEASED])
        assert "Nothing was changed" in cases("clear-tools", RELEASED, new, "--by", "lead").stderr
        assert cases("clear-tools", "--by", "lead").stdout.splitlines() == [
            f"{RELEASED} no longer requires find_order.",
            "Cleared the tools of 1 case.",
        ]
        stored = {each["case"]["case_id"]: each["case"] for each in client.get("/v1/case-list").json()["cases"]}
        assert (stored[RELEASED]["expected_tools"], stored[new]["expected_tools"]) == ([], ["find"])

        client.patch(f"/v1/cases/{RELEASED}", json={"by": "lead", "revision": 2, "expected_tools": ["find_order"]})
        assert findings() == []
