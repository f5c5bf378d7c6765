"""The Chromium on PATH, through Playwright. Import the `browser` fixture, and open pages with `visitor`."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
]


@contextmanager
def chromium(*flags):
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=[*_OFFLINE, *flags]) as launched,
    ):
        yield launched


# Not for the whole session: while Playwright runs, its event loop keeps other tests from starting one.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@contextmanager
def visitor(browser, url, *, statuses=(), **options):
    """A page with cookies of its own. A console error, a dialog or a request to another site fails the test.

    Chromium logs a page's own 4xx status as an error, so name those that the test expects in `statuses`.
    """
    faults = []

    def on_console(message):
        if message.type == "error" and not any(f"status of {status}" in message.text for status in statuses):
            faults.append(message.text)

    with browser.new_context(**{"base_url": url, "viewport": {"width": 1360, "height": 860}} | options) as context:
        context.set_default_timeout(20_000)
        page = context.new_page()
        page.on("console", on_console)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(f"A dialog: {dialog.message}"), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(f"A request to {request.url}"))
        yield page
    assert faults == []
