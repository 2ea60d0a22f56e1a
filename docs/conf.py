"""Sphinx's settings for `make docs`.

The pages are plain Markdown, so the site's menu and the docstrings are added to them here.
"""

import re
from typing import Any

import poolnn

project = "poolnn"
version = release = poolnn.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["*.md", "docs/**.md"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 3
smartquotes_action = "D"  # Only dashes. Curly quotes would spoil strings that readers copy.

default_role = "code"  # Docstrings mark code with single backticks, as Markdown does.
autodoc_typehints = "none"  # The unions would bury the names, and the docstrings give the types.
autodoc_mock_imports = ["keras"]
napoleon_custom_sections = [("Call args", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "sphinx_book_theme"
html_title = "poolnn"
html_show_copyright = False
html_theme_options = {"home_page_in_toc": True, "show_toc_level": 2, "navbar_persistent": []}

GUIDES = ["images", "sequences", "text", "detection", "grids", "graphs"]
MENU = {
    "Guides": [f"docs/guides/{page}" for page in GUIDES],
    "Porting and deploying": ["docs/porting", "docs/porting-more", "docs/deploying"],
    "Reference": ["docs/api", "docs/semantics", "docs/performance"],
    "Development": ["CONTRIBUTING", "docs/architecture", "CHANGELOG"],
}


def menu(pages: list[str], caption: str = "") -> str:
    lines = [":hidden:", *[f":caption: {caption}"] * bool(caption), *pages]
    return "\n```{toctree}\n" + "\n".join(lines) + "\n```\n"


def entries(page: str) -> str:
    """The docstring of each name in the page's first table, with a line for each of its ranks."""
    table = re.findall(r"(?:^\|.*\n)+", page, re.MULTILINE)[0]
    heading, _, *rows = table.splitlines()
    # A first column holds names, and a second one does under the heading "layer".
    columns = [1, 2] if "| layer |" in heading[1:] else [1]
    cells = (row.split("|")[column] for column in columns for row in rows)
    directives = []
    for name, signature in re.findall(r"`(?:poolnn\.)?([\w.]+)([^`]*)`", " ".join(cells)):
        if name.rpartition(".")[2][0].islower():
            directives.append(f".. autofunction:: poolnn.{name}")
            continue
        # A signature that the table gives comes first, since the mock of Keras hides the real one.
        directives.append(f".. autoclass:: poolnn.{name}{signature}")
        for rank in (1, 2, 3):
            if hasattr(poolnn, f"{name}{rank}d"):
                summary = getattr(poolnn, f"{name}{rank}d").__doc__.splitlines()[0]
                directives.append(f".. py:class:: poolnn.{name}{rank}d\n\n   {summary}")
    return "\n## Details\n\n```{eval-rst}\n" + "\n\n".join(directives) + "\n```\n"


def extend_page(app: Any, name: str, source: list[str]) -> None:
    if name == root_doc:
        source[0] += "".join(menu(pages, caption) for caption, pages in MENU.items())
    elif name == "docs/api":
        source[0] += menu(re.findall(r"(reference/\w+)\.md", source[0]))
    elif name.startswith("docs/reference/"):
        source[0] += entries(source[0])


def without_flaxs_arguments(*event: Any) -> tuple[str, str] | None:
    *_, signature, returns = event
    return (re.sub(r", name=None, parent=.*", ")", signature), returns) if signature else None


def setup(app: Any) -> None:
    app.connect("source-read", extend_page)
    app.connect("autodoc-process-signature", without_flaxs_arguments)
