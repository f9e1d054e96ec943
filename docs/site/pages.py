"""An MkDocs hook. The site is laid out like the repository, so the same links work in both."""

import json
import re
from pathlib import Path
from textwrap import indent
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2]
SOURCES = ("README.md", "CHANGELOG.md", "docs/*.md", "docs/*.png", "notebooks/*.md")
LINKABLE = ("configs/*.yaml", "benchmarks/*.py")


def public_names() -> dict[str, list[str]]:
    """Each module's names, from the last table of api.md."""
    table = (ROOT / "docs/api.md").read_text(encoding="utf-8").split("## Public names")[1]
    rows = (re.findall(r"`(.+?)`", line) for line in table.splitlines() if line.startswith("| `"))
    return {module: names for module, *names in rows}


def on_config(config: MkDocsConfig) -> None:
    section = next(entry["API"] for entry in config["nav"] if "API" in entry)
    section += [{m.rpartition(".")[2]: f"docs/reference/{m}.md"} for m in public_names()]


def on_files(files: Files, config: MkDocsConfig) -> None:
    for path in (path for pattern in SOURCES + LINKABLE for path in ROOT.glob(pattern)):
        name = path.relative_to(ROOT).as_posix()
        files.append(File(name, str(ROOT), config.site_dir, config.use_directory_urls))
    pages = {f"notebooks/{p.stem}.md": _notebook(p) for p in ROOT.glob("notebooks/*.ipynb")}
    for module, names in public_names().items():
        pages[f"docs/reference/{module}.md"] = _reference(module, names)
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Point links to notebooks at their pages, and the public names at their reference."""
    markdown = re.sub(r"(\]\([\w./]+)\.ipynb\)", r"\1.md)", markdown)
    markdown = re.sub(r"(\]\((?:\.\./)?notebooks)/?\)", r"\1/README.md)", markdown)
    if page.file.src_uri == "docs/api.md":
        for module, names in public_names().items():
            for name in names:
                markdown = markdown.replace(f" `{name}`", f" [`{name}`][{module}.{name}]")
    return markdown


def _reference(module: str, names: list[str]) -> str:
    """These names' docstrings, with those of their members that the docs mention."""
    pages = (ROOT / f"docs/{page}.md" for page in ("api", "devices", "extending", "jobs"))
    code = re.findall(r"`([^`\n]+)`", "".join(page.read_text(encoding="utf-8") for page in pages))
    words = "|".join(sorted(set(re.findall(r"\w+", " ".join(code)))))
    # The main classes are shown whole, since their bases are not public.
    options = {"filters": [f"^({words})$"], "inherited_members": "." not in module}
    entries = (f"::: {module}.{name}\n    options: {json.dumps(options)}" for name in names)
    return "\n\n".join([f"# {module}", *entries])


def _notebook(path: Path) -> str:
    """A notebook with its stored outputs, as Markdown."""
    parts = []
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
        source = "".join(cell["source"])
        parts.append(f"```python\n{source}\n```" if cell["cell_type"] == "code" else source)
        for output in cell.get("outputs", []):
            data = output.get("data") or {"text/plain": output["text"]}
            if "image/png" in data:
                parts.append(f"![The cell's figure](data:image/png;base64,{data['image/png']})")
            else:
                parts.append(indent("".join(data["text/plain"]), "    "))
    return "\n\n".join(parts)
