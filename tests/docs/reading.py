"""Reads the user docs: their commands, Python examples, inline code and tables."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(ROOT.glob("docs/**/*.ipynb")),
    ROOT / "tools/site/templates/reference/settings.md",  # The only template with an example.
]

# Other fences hold output, formulas or folder trees. A flag gives away a misspelt program.
SHELL = re.compile(r"^(\$|partwise|python|pip|cd|curl|torchrun) | --\w", re.MULTILINE)


def name_of(page):
    """Such as guides/python. The stem alone would be reference/python's too."""
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


@dataclass(frozen=True)
class Example:
    """One command line, or one block of Python."""

    page: Path
    line: int
    text: str
    is_python: bool = False

    def __str__(self):
        return f"{name_of(self.page)}:{self.line}"

    @property
    def words(self):
        """A command's words, up to any comment or redirection."""
        return shlex.split(re.split(" >>? ", self.text)[0], comments=True)


def markdown_of(page):
    """A notebook's code cells become fences. One that starts with ! holds a command."""
    text = page.read_text(encoding="utf-8")
    if page.suffix != ".ipynb":
        return text
    blocks = []
    for cell in json.loads(text)["cells"]:
        source = "".join(cell["source"])
        fence = f"```sh\n{source[1:]}\n```" if source[0] == "!" else f"```python\n{source}\n```"
        blocks.append(fence if cell["cell_type"] == "code" else source)
    return "\n\n".join(blocks)


def nodes(page, kind):
    tokens = MarkdownIt().enable("table").parse(markdown_of(page))
    return [node for node in SyntaxTreeNode(tokens).walk() if node.type == kind]


def examples(page):
    """A page's examples, in order."""
    for fence in nodes(page, "fence"):
        first = fence.map[0] + 2
        if fence.info in ("python", "py"):
            yield Example(page, first, fence.content, is_python=True)
        elif SHELL.search(fence.content):
            # In a transcript, the lines without a prompt are output.
            prompt = "$ " if fence.content.startswith("$ ") else ""
            for line, text in enumerate(fence.content.replace("\\\n", " ").splitlines(), first):
                if text.startswith(prompt) and shlex.split(text, comments=True):
                    yield Example(page, line, text.removeprefix(prompt))


def table(page, heading):
    """The inline code in each cell, row by row, of the table whose first heading starts so."""
    (body,) = (
        body for head, body in nodes(page, "table") if head[0][0][0].content.startswith(heading)
    )
    return [
        [[node.content for node in cell.walk() if node.type == "code_inline"] for cell in row]
        for row in body
    ]
