"""Makes the README's pictures in docs/images, from a demo of its own. Run it with `make screenshots`."""

import argparse
import io
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

#: In a lower window, the table of queues would scroll.
LEAST_HEIGHT = 860
WIDTH, MOST_HEIGHT, SHARPNESS = 1440, 1120, 1.5
#: Of the demo's opening jobs: one that is over its queue's quota, and one that finds no rack.
OVER_QUOTA, OUT_OF_RACKS = "/jobs/biology/fold-17/", "locomotion-20"
RESERVED = "rack-a4"


@contextmanager
def demo() -> Iterator[str]:
    """Gives the link that signs in."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "controlplane.cli", "up", "--demo", "--data-dir", folder, "--port", str(port)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                links = (
                    found[0] for line in process.stdout or () if (found := re.search(r"http\S+/sign-in/\S+", line))
                )
                yield next(links, "") or sys.exit("The demo did not start.")
            finally:
                process.terminate()


def save(page: Page, path: Path, *, down_to: str) -> None:
    """Cuts the window off below an element. With a palette, a page is a third of the size."""
    page.mouse.move(0, 0)
    bottom = page.locator(down_to).evaluate("(element) => element.getBoundingClientRect().bottom + scrollY")
    page.set_viewport_size({"width": WIDTH, "height": max(LEAST_HEIGHT, min(round(bottom) + 14, MOST_HEIGHT))})
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE).save(path, optimize=True)
    print(f"{path}: {path.stat().st_size // 1024} KB")


def take(page: Page, link: str, folder: Path) -> None:
    site = link.partition("/sign-in/")[0]
    page.goto(link)
    page.get_by_role("button", name="Sign in without a password").click()

    page.goto(f"{site}/topology/")
    expect(waiting := page.locator("#waiting").get_by_role("link", name=OUT_OF_RACKS)).to_be_visible()
    page.reload()
    save(page, folder / "topology.png", down_to="#map")
    waiting.click()
    expect(page.locator("#selection")).to_be_visible()
    save(page, folder / "topology-waiting.png", down_to="#map")

    page.goto(f"{site}/queues/")
    save(page, folder / "queues.png", down_to="#live")

    page.goto(site + OVER_QUOTA)
    expect(page.get_by_text("Verified").first).to_be_visible()
    expect(page.locator("#start-part p").first).to_be_visible()
    save(page, folder / "why.png", down_to="#why-part")

    # The demo's jobs take minutes, and its own reservations are hours away.
    start, end = (f"{datetime.now(UTC) + timedelta(minutes=minutes):%Y-%m-%dT%H:%M}" for minutes in (4, 30))
    page.goto(f"{site}/timetable/reserve/?hyper_node={RESERVED}&start={start}&end={end}")
    page.get_by_label("Name", exact=True).fill("new-switch")
    page.get_by_role("button", name="Reserve", exact=True).click()
    expect(page.locator("#in-the-way")).to_be_visible()
    page.goto(f"{site}/timetable/?span=5m")
    expect(page.locator(".lanes .stay:is(.kept, .planned)").first).to_be_visible()
    save(page, folder / "timetable.png", down_to="#band-rack-b1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent / "images")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    expect.set_options(timeout=60_000)
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium) as browser,
        demo() as link,
    ):
        take(browser.new_page(viewport={"width": WIDTH, "height": 900}, device_scale_factor=SHARPNESS), link, folder)


if __name__ == "__main__":
    main()
