"""The doctor finds nothing lost in what real frameworks send, beyond what they cannot send."""

import pytest

from tests.adoption.conversations import report_of
from tests.frameworks.conversations import AGENT
from tests.frameworks.test_recordings import each_framework, replay, service  # noqa: F401

pytestmark = pytest.mark.slow


@each_framework
def test_a_supported_framework_has_no_dropped_spans_and_needs_no_line(framework, service):  # noqa: F811
    replay(service, framework)
    report_of(service, AGENT)
    findings = service.client.get("/v1/doctor").json()["findings"]
    assert [each for each in findings if each["code"] == "dropped_spans" or each["fix"]["commands"]] == []
    if not framework.cannot_send:
        assert [each["message"] for each in findings if each["code"] == "missing_field"] == []
