"""Drives `profile.html` in Chromium: profile_page.py WAVETANK PAIRS FOLDER. PAIRS is the built example."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path
from typing import Any

from browser import watched_page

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
    with watched_page(1500, 900, files=1) as page:
        use(page, folder)
    print("lines, waits and the timeline lead to their instructions, and names stay text")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
