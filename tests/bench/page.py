"""Rewrites the parts of docs/performance.md that lie between markers."""

from dataclasses import dataclass
from pathlib import Path

from bench.rig import BenchError
from support.builds import ROOT

PAGE = ROOT / "docs" / "performance.md"


@dataclass(frozen=True)
class Block:
    key: str
    text: str
    svg: str | None = None


def replace_between_markers(page: str, key: str, text: str) -> str:
    opening, closing = f"<!-- bench:{key} -->", f"<!-- /bench:{key} -->"
    start, end = page.find(opening), page.find(closing)
    if page.count(opening) != 1 or page.count(closing) != 1 or end < start:
        raise BenchError(f"{PAGE.name} must have one {opening} and, after it, one {closing}")
    return f"{page[:start]}{opening}\n\n{text}\n\n{page[end:]}"


def write(block: Block, caption: str = "", path: Path = PAGE) -> None:
    """A plot goes in the folder that is named after the page."""
    plot = Path(path.stem) / f"{block.key}.svg"
    image = f"![A plot of the {block.key} table]({plot})" if block.svg else ""
    text = "\n\n".join(filter(None, [image, block.text, caption]))
    page = replace_between_markers(path.read_text("utf-8"), block.key, text)
    if block.svg:
        (path.parent / path.stem).mkdir(exist_ok=True)
        (path.parent / plot).write_text(block.svg, "utf-8")
    path.write_text(page, "utf-8")
