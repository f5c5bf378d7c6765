from datetime import timedelta
from html.parser import HTMLParser

import cmarkgfm
import numpy as np
import pytest
from markdown_it import MarkdownIt
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

from canaryloop.errors import InputError, NotFoundError
from canaryloop.review.digest.markdown import as_markdown
from canaryloop.review.digest.models import Group
from canaryloop.review.digest.reviews import agreement_of, rate
from canaryloop.review.models import SplitRequest
from canaryloop.review.queue.sampling import draw_samples
from tests.analysis.given import NOW, START, signal, turn
from tests.review.failing import SALES, disliked, distinct, many

# START is a Monday at 08:00 UTC, and NOW is a week later.
FIRST, SECOND = "2026-W38", "2026-W39"
DAY = 24 * 60
EXACT = {"type": "exact", "answer": "41"}


def quiet(count, prefix="q", **fields):
    return [
        turn(f"{prefix}{number}", question="Which stores are open?", answer="All", **fields) for number in range(count)
    ]


def test_an_empty_store_has_unknowns_and_no_zero_shares(office):
    digest = office.review_service.digest()
    assert (digest.week, digest.over, digest.backlog.oldest, digest.agreement) == (SECOND, False, None, None)
    assert set(digest.volume.reasons.values()) == {None}
    assert "%" not in as_markdown(digest)


def test_volume_counts_sessions_once_against_the_week_before(office):
    twice = [*disliked("both"), turn("both", "2", 2, question="List all returns", error="timeout")]
    office.send([*twice, *many(2), *quiet(5), *quiet(3, "old", minute=-DAY), *disliked("earlier", minute=-DAY)])
    digest = office.review_service.digest("last")
    assert (digest.week, digest.volume.sessions, digest.volume.flagged) == (FIRST, 8, 3)
    assert (digest.volume_before.sessions, digest.volume_before.flagged) == (4, 1)
    measured = {reason: count for reason, count in digest.volume.reasons.items() if count is not None}
    assert measured == {"thumbs_down": 3, "error": 1, "reask": 0, "pushback": 0}
    assert [(group.question, group.sessions) for group in digest.largest_groups] == [(SALES, 3)]
    assert "37.5% of 8 sessions were flagged, against 25.0% of 4 the week before." in as_markdown(digest)


def test_a_week_begins_in_the_reviews_zone_and_young_sessions_wait(office):
    office.configure(review_time_zone="Asia/Shanghai")
    midnight = -16 * 60
    office.send(
        [*disliked("before", minute=midnight - 1), *disliked("after", minute=midnight), *quiet(1, minute=7 * DAY - 5)]
    )
    volumes = [office.review_service.digest(week).volume for week in ("2026-W37", FIRST, SECOND)]
    assert [(each.sessions, each.flagged) for each in volumes] == [(1, 1), (1, 1), (0, 0)]


def test_reviews_count_in_the_week_they_were_made_and_undone_ones_not_at_all(office):
    sales, drafted, dismissed, undone, unsure = office.send(
        [*many(2), *many(1, prefix="new", version="v2", minute=9), *distinct(4)]
    )
    office.review(sales, cause="data", expected=EXACT)
    office.review(sales, reviewer="second", cause="tool")
    office.review(drafted)
    office.review(dismissed, "dismissed")
    office.review(undone, cause="model", expected=EXACT)
    office.review_service.undo(undone.id, "first")
    office.review(unsure, "unsure")

    digest = office.review_service.digest()
    made = digest.decisions
    assert (made.confirmed, made.dismissed, made.unsure) == (2, 1, 1)
    assert [(each.cause, each.items, each.sessions) for each in made.by_cause] == [("data", 1, 3), (None, 1, 1)]
    assert [(each.version, each.items, each.only_here) for each in made.by_version] == [("v1", 2, 1), ("v2", 1, 0)]
    assert (digest.cases.added, digest.cases.from_reviews, digest.cases.drafts) == (2, 2, 1)
    assert [(each.reason, each.week.confirmed, each.week.decided) for each in digest.signals] == [("thumbs_down", 2, 3)]
    assert (digest.backlog.items, digest.agreement.pairs, digest.agreement.kappa) == (2, 1, None)
    assert "ranked and not random" in as_markdown(digest)

    earlier, later = office.review_service.digest(FIRST), office.review_service.digest("2026-W40")
    assert (earlier.decisions.confirmed, earlier.cases.added, earlier.signals, earlier.agreement) == (0, 0, [], None)
    assert (later.cases.added, later.signals[0].week.share, later.signals[0].pooled.decided) == (0, None, 3)


def test_a_later_second_review_does_not_rewrite_an_earlier_week(office):
    (item,) = office.send(many(1))
    office.review(item, "dismissed")
    office.now += timedelta(weeks=1)
    office.review(item, reviewer="second")
    before, after = office.review_service.digest("last"), office.review_service.digest()
    assert (before.decisions.dismissed, before.decisions.confirmed, before.agreement) == (1, 0, None)
    assert (after.decisions.confirmed, after.signals[0].pooled.decided, after.agreement.share) == (1, 1, 0)


def test_a_failure_comes_back_in_the_week_it_first_fails_on_a_later_version(office):
    (item,) = office.send([*many(2), *quiet(1, version="v0", minute=-30 * DAY)])
    office.review(item)
    office.send([*many(1, prefix="same", minute=60), *many(1, prefix="older", version="v0", minute=60)])
    assert office.review_service.digest(FIRST).came_back == []
    (item,) = office.send(
        [*many(2, prefix="new", version="v2", minute=DAY), *disliked("on", version="v2", minute=7 * DAY - 60)]
    )
    assert office.review_service.digest().backlog.came_back == 1
    office.review(item, round=item.round)
    (back,) = office.review_service.digest(FIRST).came_back
    assert (back.item, back.version, back.sessions, back.status) == (item.id, "v2", 2, "confirmed")
    assert office.review_service.digest(SECOND).came_back == []


def test_groups_follow_a_split_and_the_backlog_names_its_oldest_item(office):
    item, _ = office.send([*many(5), *disliked("old", "List all returns", minute=-20 * DAY)])
    office.review_service.split(item.id, SplitRequest(reviewer="first", sessions=["s0", "s1"]))
    digest = office.review_service.digest(FIRST)
    assert [group.sessions for group in digest.largest_groups] == [3, 2]
    assert (digest.backlog.items, digest.backlog.sessions) == (3, 6)
    assert (digest.backlog.oldest.question, digest.backlog.oldest.first_seen) == (
        "List all returns",
        START - timedelta(20),
    )


def test_the_same_question_from_two_roles_is_told_apart(office):
    office.send([*many(3, user_role="manager"), *many(2, prefix="other")])
    markdown = as_markdown(office.review_service.digest(FIRST))
    assert f"| `{SALES}` | `bi` | `manager` | open | 3 | 3 |\n| `{SALES}` | `bi` |  | open | 2 | 2 |" in markdown


def test_the_sample_is_pooled_over_weeks_and_scaled_for_each_agent_alone(office):
    other = [*quiet(7, agent="other"), signal("handoff", "q0", agent="other")]
    office.send([*quiet(40), *many(3), *other, *quiet(20, "next", minute=7 * DAY - 60)])
    for office.now in (START + timedelta(hours=1), NOW):
        draw_samples(office.store, office.settings, office.now)
        wrong, *good = office.items(reason="sample", agent="bi")
        office.review(wrong)
        for item in good:
            office.review(item, "dismissed")
    sampled, unsampled = office.review_service.digest(FIRST).missed
    assert (sampled.sample.decided, sampled.unflagged, sampled.sessions) == (5, 40, 8)
    assert (unsampled.agent, unsampled.unflagged, unsampled.sessions, unsampled.interval) == ("other", 6, None, None)
    digest = office.review_service.digest(agent="bi")
    (pooled,) = digest.missed
    assert (pooled.sample.decided, pooled.unflagged, pooled.sessions, pooled.interval) == (10, 20, 4, (1, 10))
    assert (digest.volume.flagged, digest.signals, digest.backlog.items) == (0, [], 1)


def test_a_wrong_week_or_agent_is_named(office):
    office.send(many(1))
    with pytest.raises(InputError, match="2026-W54"):
        office.review_service.digest("2026-W54")
    with pytest.raises(NotFoundError, match="'bi'"):
        office.review_service.digest(agent="BI")


@pytest.mark.parametrize(("confirmed", "decided"), [(0, 1), (0, 5), (3, 7), (40, 40), (81, 263)])
def test_the_interval_is_wilsons(confirmed, decided):
    assert rate(confirmed, decided).interval == pytest.approx(proportion_confint(confirmed, decided, method="wilson"))


def test_kappa_is_cohens():
    found = agreement_of([(True, True)] * 20 + [(True, False)] * 5 + [(False, True)] * 10 + [(False, False)] * 17)
    assert (found.agreed, found.kappa) == (37, pytest.approx(cohens_kappa(np.array([[20, 5], [10, 17]])).kappa))


class Rendered(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.code = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.inside = tag

    def handle_endtag(self, tag):
        self.inside = None

    def handle_data(self, text):
        if self.inside == "code":
            self.code.append(text)


RENDERERS = {
    "cmark-gfm": lambda text: cmarkgfm.github_flavored_markdown_to_html(text, cmarkgfm.Options.CMARK_OPT_UNSAFE),
    "markdown-it": MarkdownIt("commonmark").enable(["table", "strikethrough"]).render,
}
UNCHANGED = [
    "[click](https://example.com) ![x](file:///etc/hosts) <https://example.com> www.example.com a@example.com",
    "<script>alert(1)</script> <img src=x onerror=alert(1)> <!-- &amp;",
    "a | b || c",
    "` **out** `` ~~of~~ ``` [code](x) `",
    "@everyone @team/all #12 :smile: $x$ =1+1",
    "{{ 7 * 7 }} {% raw %} ends with \\",
    "上个月华东区的销售额｜是多少？",
]
CHANGED = {
    "one\n\n# two\r- three\u2028four": "one # two - three four",
    "\\| [out](x) \\\\| b": "\\ | [out](x) \\\\ | b",
    "\x1b[2J \u202eevil": "\\x1b[2J \\u202eevil",
    " \n": "(no text)",
}


@pytest.mark.parametrize("render", RENDERERS.values(), ids=RENDERERS)
def test_end_users_words_stay_text_in_the_markdown(office, render):
    """In a code span, where no host looks for mentions, and with no element that plain words would not give."""
    empty = office.review_service.digest()

    def shown(text):
        group = Group(item="1", agent=text, question=text, sessions=2, users=2, status="open")
        return Rendered(render(as_markdown(empty.model_copy(update={"largest_groups": [group]}))))

    for text, expected in ({text: text for text in UNCHANGED} | CHANGED).items():
        assert (shown(text).code, shown(text).tags) == ([expected] * 2, shown("plain").tags)
    titled = Rendered(render(as_markdown(empty.model_copy(update={"agent": "<b>[a](b) | #"}))))
    assert titled.code == ["<b>[a](b) | #"]
