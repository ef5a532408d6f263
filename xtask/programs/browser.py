"""An offline page in Chromium, for the tests of wavetank's reports."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def watched_page(width: int, height: int, files: int) -> Iterator[Any]:
    """It fails if a script does, if a dialog opens, or if the page requests anything but that many files."""
    from playwright.sync_api import sync_playwright

    problems: list[object] = []
    requests: list[str] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        page = browser.new_page(viewport={"width": width, "height": height}, offline=True)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog))
        page.on("request", lambda request: requests.append(request.url))
        yield page
    assert not problems and len(requests) == files, (problems, requests)
