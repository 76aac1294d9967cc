"""Follow the tutorials as a reader would, and take their pictures again.

    python tools/site/pictures.py FOLDER [TUTORIAL ...]

Each tutorial's commands run in a new folder under FOLDER, and print the output that its page
quotes. If that folder exists already, only the pictures are taken. Needs Chromium on the PATH.
"""

import io
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from playwright.sync_api import Browser, sync_playwright

import partwise

DOCS = Path(__file__).parents[2] / "docs"
FENCE = re.compile(r"^```\w+\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:\$ )?((?:partwise|cd) (?!.*--watch).*)$", re.MULTILINE)
WIDTH, MARGIN = 1100, 4


class Screenshot(NamedTuple):
    """Of `page`, from its top to the end of the first element that matches `last`."""

    name: str
    page: str
    last: str


SCREENSHOTS = {
    "species": (
        Screenshot("birds-report", "birds-model/report.html", ".cards"),
        Screenshot("birds-unnamed", "why.html", ".row[data-row='4']"),
        Screenshot("birds-explanation", "explanation.html", ".total"),
    ),
    "line": (
        Screenshot("washers-report", "good-only/report.html", ".cards"),
        Screenshot("washers-explanation", "why.html", ".subject .legend"),
    ),
    "slides": (Screenshot("slide-map", "map.html", ".subject .legend:visible"),),
}


def follow(tutorial: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    page = (DOCS / f"start/{tutorial}.md").read_text(encoding="utf-8")
    for line in COMMAND.findall("".join(FENCE.findall(page))):
        print(f"$ {line}", flush=True)
        words = shlex.split(line, comments=True)
        if words[0] == "cd":
            folder /= words[1]
        else:
            subprocess.run([sys.executable, "-m", *words], cwd=folder, check=True)


def take(shot: Screenshot, folder: Path, browser: Browser) -> None:
    page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=1.25)
    page.goto((folder / shot.page).resolve().as_uri())
    last = page.locator(shot.last).first.bounding_box()
    clip = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + MARGIN}
    image = Image.open(io.BytesIO(page.screenshot(clip=clip, full_page=True)))
    image.save(DOCS / f"pictures/{shot.name}.webp", quality=80, method=6)


def draw_front_figure(demo: Path) -> None:
    """The README's picture, which is a figure for a paper."""
    why = partwise.load(demo / "model").explain(demo / "new/bird-1.jpg")
    why.to_figure(items=4).savefig(buffer := io.BytesIO(), dpi=150)
    Image.open(buffer).convert("RGB").save(DOCS / "pictures/explanation.png", optimize=True)


def main(root: Path, tutorials: list[str]) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for tutorial in tutorials or SCREENSHOTS:
            if not (root / tutorial).exists():
                follow(tutorial, root / tutorial)
            (demo,) = (root / tutorial).iterdir()
            for shot in SCREENSHOTS[tutorial]:
                take(shot, demo, browser)
            if tutorial == "species":
                draw_front_figure(demo)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
