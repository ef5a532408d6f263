"""Drives `profile.html` in Chromium: profile_page.py WAVETANK PAIRS FOLDER. PAIRS is the built example."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright

# As long as the name that it replaces in the program.
MARKUP = b"</script><b"
PLACEHOLDER = b"column_sums"


def use(page: Any, folder: Path) -> None:
    page.goto((folder / "profile.html").as_uri())
    assert "median error" in page.inner_text("#caveats")
    launches = page.locator("#launches tbody tr")
    assert launches.count() == page.locator("#roofline circle").count() == 12

    launches.nth(0).click()
    assert "bound by LDS bank conflicts" in page.inner_text("#summary")
    page.locator("#source tbody tr", has_text="sum += tile[lane]").click()
    assert "ds_read" in "".join(page.locator("#code .marked").all_inner_texts())
    page.screenshot(path=folder / "conflicts.png", full_page=True)

    launches.nth(10).click()
    assert MARKUP.decode() in page.inner_text("#summary h2") and page.locator("b").count() == 0
    page.locator("#code tbody tr", has_text="s_waitcnt vmcnt").locator("button").first.click()
    assert "global_load_dword" in page.inner_text("#code .marked")
    assert "pairs.hip:" in page.inner_text("#source .marked")
    page.locator("#timeline rect", has_text="memory latency, at").last.click(force=True)
    assert "s_" in page.inner_text("#code .marked")
    page.screenshot(path=folder / "latency.png", full_page=True)


def main(wavetank: str, pairs: Path, folder: Path) -> None:
    renamed = folder / "renamed"
    renamed.write_bytes(pairs.read_bytes().replace(b"11" + PLACEHOLDER, b"11" + MARKUP))
    renamed.chmod(0o755)
    subprocess.run([wavetank, "run", "--quiet", "--profile", folder, "--", renamed], check=True)
    problems: list[object] = []
    requests: list[str] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        page = browser.new_page(viewport={"width": 1500, "height": 900}, offline=True)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: requests.append(request.url))
        use(page, folder)
    assert not problems and len(requests) == 1, (problems, requests)
    print("lines, waits and the timeline lead to their instructions, and names stay text")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
