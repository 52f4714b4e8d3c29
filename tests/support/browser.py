"""A headless Chromium whose pages must stay free of console errors, which include violations of the CSP."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def browser_page(**context_options):
    """Gives the page and the list of its complaints so far. Any that are left at the end fail the test."""
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert chromium, "Chromium is not on PATH"
    complaints = []

    def note(message):
        if message.type in ("error", "warning"):
            complaints.append(message.text)

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_context(**context_options).new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: complaints.append(str(error)))
        yield page, complaints
        assert complaints == []
