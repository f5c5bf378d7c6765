from random import Random

from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.review.models import Filters, ReviewRequest
from canaryloop.review.queue.intake import take_in
from canaryloop.review.service import ReviewService
from canaryloop.settings import Settings
from canaryloop.store.opening import open_store, scratch_store
from tests.analysis import awkward
from tests.analysis.given import add, read_report
from tests.clickhouse_server import running_clickhouse
from tests.review.failing import many

QUESTION = "上个月 'east' 的销售额\\是多少?\t{x:String} 100%"


def results(store):
    agent, settings, now = awkward.AGENTS[0], awkward.SETTINGS, awkward.NOW
    add(store, awkward.awkward_events(Random(0), agent, ties=True), now)
    add(store, [event | {"agent": "other"} for event in many(3, QUESTION)], now)
    settle(store, settings)
    take_in(store, settings, now)
    report = read_report(store, settings, agent=agent, control=awkward.CONTROL, canary=awkward.CANARY, now=now)
    review_service = ReviewService(store, settings, lambda: now)
    queue = review_service.items(Filters(), "open").items
    (item,) = review_service.items(Filters(agent="other"), "open").items
    case = review_service.review(item.id, ReviewRequest(reviewer="lead", decision="confirmed", cause="data")).case
    assert len(queue) > 1
    assert case.question == QUESTION
    # A review's id is drawn at random.
    case_fields = case.model_dump(mode="json", exclude={"provenance": {"review"}})
    return report.model_dump_json(), [each.model_dump_json() for each in queue], case_fields


def test_a_server_in_another_time_zone_gives_the_same_report_queue_and_case_as_embedded(tmp_path, monkeypatch):
    with scratch_store() as store:
        embedded = results(store)
    monkeypatch.setenv("TZ", "Asia/Shanghai")
    with running_clickhouse(tmp_path) as clickhouse, open_store(Settings(clickhouse_url=clickhouse.url())) as store:
        with store.connection() as connection:
            assert connection.value("SELECT serverTimezone()") == "Asia/Shanghai"
        assert results(store) == embedded
