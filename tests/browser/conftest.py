import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import program

expect.set_options(timeout=40_000)


@contextmanager
def launched(**options):
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=quiet, **options)


@pytest.fixture(scope="module")
def chromium():
    with launched() as browser:
        yield browser


@pytest.fixture(scope="module")
def demo(demos):
    with demos.site() as stack:
        stack.serve()
        yield stack


@pytest.fixture
def open_page(chromium):
    """Each in its own session. A console error or a request to another host fails the test."""
    contexts, problems = [], []

    def open_page(stack=None, *, tolerate="$^", **options):
        contexts.append(chromium.new_context(base_url=stack and stack.url, **options))
        page = contexts[-1].new_page()
        own = (stack.url if stack else "file:", "data:", "blob:")

        def note(text):
            if not re.search(tolerate, text):
                problems.append(f"{page.url}: {text}")

        page.on(
            "console",
            lambda message: message.type == "error" and note(f"{message.text} {message.location}"),
        )
        page.on("pageerror", lambda error: note(str(error)))
        page.on("request", lambda request: request.url.startswith(own) or note(request.url))
        page.on(
            "dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else note("alert")
        )
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []
