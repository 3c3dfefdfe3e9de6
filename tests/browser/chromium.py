"""A headless Chromium that reaches only the addresses it is given, and keeps what went wrong."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from tab import watched_tab

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def open_tab(allowed, **options):
    """`allowed` is a tuple of the starts of addresses. `options` are those of a browser context."""
    program = shutil.which("chromium")
    assert program, "there is no chromium on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield watched_tab(browser, allowed, options)
        browser.close()
