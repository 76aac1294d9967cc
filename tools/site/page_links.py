"""The source names a page by its path from the root. In the reference, that becomes a link."""

import re
from pathlib import Path
from typing import Any

import griffe

ROOT = Path(__file__).parents[2]


def with_links(text: str) -> str:
    """For a page in docs/reference. Each link's text is the title of the page that it leads to."""

    def link(mention: re.Match[str]) -> str:
        page = ROOT / mention[0]
        # griffe would swallow an error, so a missing page is left for MkDocs to report.
        title = page.read_text(encoding="utf-8").partition("\n")[0] if page.exists() else page.name
        return f"[{title.lstrip('# ')}](../{mention[1]})"

    return re.sub(r"\bdocs/([\w/-]+\.md)", link, text)


class LinkPages(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = with_links(obj.docstring.value)
