"""Reports that are both a text for a terminal and a self-contained page.

Each function takes plain text, never markup, and escapes it for both.
"""

import base64
import io
import os
import textwrap
from collections.abc import Callable, Sequence
from html import escape
from importlib import resources
from typing import NamedTuple

from PIL import Image

from fastgabor.io.errors import ImageError
from fastgabor.io.words import printable
from fastgabor.pictures.drawing import photograph
from fastgabor.storage.atomic import replacing

_WIDTH, _THUMBNAIL = 96, 128


class Passage(NamedTuple):
    """A part of a report. Its markup is made only for a page, since pictures are slow to draw."""

    text: str
    html: Callable[[], str]


class Document(NamedTuple):
    title: str
    passages: Sequence[Passage]

    def text(self) -> str:
        parts = [f"{self.title}\n{'=' * len(self.title)}", *(own.text for own in self.passages)]
        return "\n\n".join(filter(None, parts))

    def save(self, path: str | os.PathLike[str]) -> None:
        style = resources.files(__package__).joinpath("report.css").read_text("utf-8")
        page = (
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{escape(self.title)}</title>\n<style>\n{style}</style>\n</head>\n<body>\n"
            f"<h1>{escape(self.title)}</h1>\n{page_only(*self.passages).html()}\n</body>\n</html>\n"
        )
        with replacing(path) as file:
            file.write(page.encode(errors="backslashreplace"))  # A file's name may be any bytes.


def heading(title: str) -> Passage:
    return Passage(f"{printable(title)}\n{'-' * len(title)}", lambda: f"<h2>{escape(title)}</h2>")


def paragraph(words: str) -> Passage:
    text = textwrap.fill(printable(words), _WIDTH, break_on_hyphens=False)
    return Passage(text, lambda: f"<p>{escape(words)}</p>")


def table(header: Sequence[str], rows: Sequence[Sequence[str]], words: int = 1) -> Passage:
    """The first `words` columns hold words, and the others numbers."""
    cells, numbers = [list(map(printable, row)) for row in (header, *rows)], len(header) - words
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads, kinds = [str.ljust] * words + [str.rjust] * numbers, [' class="words"'] * words
    kinds += [""] * numbers

    def on_screen(row: Sequence[str]) -> str:
        padded = (pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True))
        return "  ".join(padded).rstrip()

    def on_page(row: Sequence[str], tag: str = "td") -> str:
        pairs = zip(kinds, row, strict=True)
        return "".join(f"<{tag}{kind}>{escape(cell)}</{tag}>" for kind, cell in pairs)

    text = "\n".join(map(on_screen, cells))
    return Passage(text, lambda: html_table([on_page(header, "th"), *map(on_page, rows)]))


def figure(draw: Callable[[], Image.Image], caption: str) -> Passage:
    """A picture, which only the page shows."""
    below = f"<figcaption>{escape(caption)}</figcaption>"
    return Passage("", lambda: f"<figure>{_image(draw(), 'png', caption)}{below}</figure>")


def gallery(entries: Sequence[tuple[object, Sequence[str]]]) -> Passage:
    """Images, each with some lines under it, which only the page shows."""

    def card(item: object, lines: Sequence[str]) -> str:
        try:
            picture = _image(photograph(item, _THUMBNAIL), "jpeg", lines[0])
        except ImageError as error:  # The file has changed since; the results still stand.
            picture = escape(str(error))
        caption = "".join(f"<span>{escape(line)}</span>" for line in lines)
        return f"<figure><div>{picture}</div><figcaption>{caption}</figcaption></figure>"

    return Passage("", lambda: f'<div class="gallery">{"".join(card(*e) for e in entries)}</div>')


def page_only(*passages: Passage) -> Passage:
    """Passages that a terminal leaves out."""
    return Passage("", lambda: "\n".join(passage.html() for passage in passages))


def folded(title: str, *passages: Passage) -> Passage:
    """Passages that only the page shows, once its reader opens them."""
    summary = f"<summary>{escape(title)}</summary>"
    return Passage("", lambda: f"<details>{summary}{page_only(*passages).html()}</details>")


def html_table(rows: Sequence[str], kind: str = "plain") -> str:
    """A table of rows that are markup already."""
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="wide"><table class="{kind}">\n{body}\n</table></div>'


def _image(image: Image.Image, form: str, alternative: str) -> str:
    image.save(buffer := io.BytesIO(), form, quality=85)
    data = base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="{escape(alternative)}" src="data:image/{form};base64,{data}">'
