"""An MkDocs hook that brings in what lies outside docs/: the README, and the files it links to.

Links are written for a reader of the repository. Here they are pointed at the site's own copies.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from pygments.formatters import HtmlFormatter

ROOT = Path(__file__).resolve().parents[2]
LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+(?=[)#])")


def place_in_site(path: Path) -> str:
    if path == ROOT / "README.md":
        return "index.md"
    if path.is_relative_to(ROOT / "docs"):
        return path.relative_to(ROOT / "docs").as_posix()
    return f"files/{path.relative_to(ROOT).as_posix()}.md"


def as_markdown(path: Path) -> str:
    title = f"# {path.relative_to(ROOT).as_posix()}\n\n"
    if path.is_dir():
        names = sorted(each.name for each in path.iterdir() if each.is_file())
        return title + "".join(f"- [{name}]({path.name}/{name})\n" for name in names)
    text = path.read_text(encoding="utf-8")
    return text if path.suffix == ".md" else f"{title}````{path.suffix[1:]}\n{text}````\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for page in pages:  # the list grows as links to other files are found

        def relink(link: re.Match[str], page: Path = page) -> str:
            target = (page.parent / link[0]).resolve()
            if not target.exists():
                return link[0]  # MkDocs reports it
            if target not in pages and not target.is_relative_to(ROOT / "docs"):
                pages.append(target)
            folder = posixpath.dirname(place_in_site(page)) or "."
            return posixpath.relpath(place_in_site(target), folder)

        text = as_markdown(page)
        if page.suffix == ".md" or page.is_dir():
            text = LINK.sub(relink, text)
        if original := files.get_file_from_path(place_in_site(page)):
            original.content_string = text
        else:
            files.append(File.generated(config, place_in_site(page), content=text))

    style = Path(__file__).with_name("style.css").read_text()
    colours = HtmlFormatter(style="friendly").get_style_defs(".highlight")
    files.append(File.generated(config, "style.css", content=f"{colours}\n{style}"))
    return files
