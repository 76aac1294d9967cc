"""Links into the docs from outside them. `make docs` checks those within, and the changelog's."""

import re

import pytest
from pymdownx.slugs import slugify

from .reading import ROOT, nodes

github_anchor = slugify(case="lower")


def anchors(page):
    return {github_anchor(heading[0].content, "-") for heading in nodes(page, "heading")}


def leads_somewhere(link):
    path, _, anchor = link.partition("#")
    return (ROOT / path).exists() and (not anchor or anchor in anchors(ROOT / path))


@pytest.mark.parametrize("name", ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"])
def test_the_links_of_a_top_level_page_lead_somewhere(name):
    links = [node.attrs["href"] for node in nodes(ROOT / name, "link")]
    links += [node.attrs["src"] for node in nodes(ROOT / name, "image")]
    local = [name + link if link[0] == "#" else link for link in links if "://" not in link]
    assert local
    assert [link for link in local if not leads_somewhere(link)] == []


def test_the_pages_that_the_source_names_exist():
    patterns = ("*.md", "*.txt", "Makefile", "benchmarks/*.py", "examples/**/*", "src/**/*")
    texts = {
        str(path.relative_to(ROOT)): path.read_text(encoding="utf-8", errors="replace")
        for pattern in patterns
        for path in ROOT.glob(pattern)
        if path.is_file() and path.suffix != ".pyc"
    }
    mentions = [
        (name, mention)
        for name, text in texts.items()
        for mention in re.findall(r"\bdocs/[\w/-]+\.(?:md|ipynb)(?:#[\w-]+)?", text)
    ]
    assert mentions
    assert [(name, mention) for name, mention in mentions if not leads_somewhere(mention)] == []
