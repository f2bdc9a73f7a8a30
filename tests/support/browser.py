"""Headless Chromium, for the report and for Dagster's pages."""

from urllib.parse import urlsplit

import pytest

from tests.support.tools import program

PATIENCE_MS = 120_000
QUIET = [
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--metrics-recording-only",
    "--no-first-run",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@pytest.fixture(scope="module")
def chromium():
    """One for each module: Playwright's event loop would disturb later tests that start their own."""
    from playwright.sync_api import sync_playwright

    executable = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """A fresh tab that can reach only files and this machine.

    `page.errors` lists script and console errors, and `page.outside` the other addresses that it asked for.
    """
    context = chromium.new_context(viewport={"width": 1360, "height": 900}, locale="en-US", timezone_id="UTC")
    tab = context.new_page()
    tab.errors, tab.outside = [], []

    def refuse(route):
        tab.outside.append(route.request.url)
        route.abort()

    context.route(lambda url: urlsplit(url).hostname not in (None, "127.0.0.1", "localhost"), refuse)
    tab.on("pageerror", lambda error: tab.errors.append(str(error)))
    tab.on("console", lambda message: message.type == "error" and tab.errors.append(message.text))
    yield tab
    context.close()


def sees(place, text, **options):
    """Waits until a page, or a part of one, shows a text. Returns the element that has it."""
    from playwright.sync_api import expect

    element = place.get_by_text(text, **options).filter(visible=True).first
    expect(element).to_be_visible(timeout=PATIENCE_MS)
    return element
