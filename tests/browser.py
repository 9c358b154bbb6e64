"""The fixture `browser`, which is headless Chromium, and the daemon's page in it."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import missing

PATIENCE_MS = 60_000
HOSTILE = "\"'></textarea></script><img src=x onerror=alert(1)>{{7*7}}"
# On a loaded machine, the page's own limits would run out first.
_PATIENT_PAGE = f"AbortSignal.timeout = AbortSignal.timeout.bind(AbortSignal, {PATIENCE_MS})"

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        missing("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def opened(browser, port, fragment="", **options):
    """The page, which must raise no error, open no dialog, break no policy and ask no other server."""
    troubles, urls, address = [], [], f"http://127.0.0.1:{port}/"
    with browser.new_page(**options) as page:
        page.set_default_timeout(PATIENCE_MS)
        page.add_init_script(_PATIENT_PAGE)
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: (troubles.append(dialog), dialog.dismiss()))
        page.on("console", lambda line: "Failed to load" in line.text or troubles.append(line.text))
        page.on("request", lambda sent: urls.append(sent.url))
        page.goto(address + fragment)
        yield page
    assert not troubles
    assert all(url.startswith(address) for url in urls)


def row_of(page, event_id):
    """The event's row in the page's list."""
    return page.locator("#events li").filter(
        has=page.locator(".id").and_(page.get_by_text(event_id, exact=True))
    )


def find(page, event_id):
    page.get_by_label("Event id").fill(event_id)
    page.keyboard.press("Enter")


def fits_its_window(page):
    """Whether nothing has to be scrolled sideways."""
    panes = "[document.documentElement, ...document.querySelectorAll('#review, #scroller, #detail')]"
    return page.evaluate(f"{panes}.every((pane) => pane.scrollWidth <= pane.clientWidth)")
