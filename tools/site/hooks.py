"""MkDocs hooks for the pages that are generated: the reference, the changelog and the notebook."""

import json
from pathlib import Path
from typing import Any

import command_pages
import setting_pages
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from page_links import ROOT, with_links

NOTEBOOK = ROOT / "docs/start/notebook.ipynb"
NOTEBOOK_PAGE = "start/notebook.md"

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=StrictUndefined,
    trim_blocks=True,
)
TEMPLATES.globals |= {"commands": command_pages, "settings": setting_pages}


def on_files(files: Files, config: MkDocsConfig) -> None:
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "changelog.md", content=changelog))
    files.append(File.generated(config, NOTEBOOK_PAGE, content=_notebook_as_markdown()))


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    path = page.file.src_uri
    if path in TEMPLATES.list_templates():  # The page under docs/ is a stub, for GitHub.
        return with_links(TEMPLATES.get_template(path).render())
    if path == NOTEBOOK_PAGE:
        return markdown
    # GitHub shows a notebook, but a browser would only download it.
    return markdown.replace(f"{NOTEBOOK.name})", f"{Path(NOTEBOOK_PAGE).name})")


def _notebook_as_markdown() -> str:
    blocks = []
    for cell in json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"]:
        source = "".join(cell["source"])
        blocks.append(f"```python\n{source}\n```" if cell["cell_type"] == "code" else source)
    title, _, rest = "\n\n".join(blocks).partition("\n")
    return f"{title}\n\n[Download the notebook]({NOTEBOOK.name}){{ .md-button download }}\n\n{rest}"
