"""The text of a file. Citation offsets index exactly this text."""

from __future__ import annotations

import io
import json
import logging
import os
import re
from html.parser import HTMLParser
from pathlib import Path

from mstack.errors import InputError
from mstack.files import decode, read_bytes
from mstack.text.documents.model import EXTRACTION, Content
from mstack.text.documents.statements import statements

FILE_LIMIT = 50 * 2**20
SUFFIXES = (
    ".txt",
    ".text",
    ".md",
    ".markdown",
    ".rst",
    ".html",
    ".htm",
    ".pdf",
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
)

_UNSEEN = {"script", "style", "template", "noscript", "svg", "title", "s", "del", "strike"}
_END_OPTIONAL = {"p": ("div", "section", "body"), "li": ("ul", "ol"), "tr": ("table",), "td": ("tr", "table")}
_VOID = {"br", "hr", "img", "input", "meta", "link", "wbr", "source", "col"}
_BLOCKS = {
    *(
        "p",
        "div",
        "section",
        "article",
        "header",
        "footer",
        "main",
        "nav",
        "aside",
        "blockquote",
        "pre",
        "hr",
    ),
    *("ul", "ol", "dl", "dt", "table", "caption", "figure", "figcaption", "form", "details", "summary"),
}


def extract(file: str | os.PathLike[str]) -> str:
    """Return the text of a file, which is what the offsets of its citations index.

    The text is decoded and has Unix line ends. HTML becomes Markdown, and a PDF gives the text of its pages.
    See documents.md.

    Args:
        file: The file's path.

    Raises:
        InputError: The file cannot be read, is over 50 MiB, is damaged or encrypted, or is a PDF with no
            text.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("hours.html").write_text("<p>We open at <b>nine</b>.</p>")
        >>> mstack.extract("hours.html")
        'We open at nine.'
    """
    path = Path(file)
    data, suffix = read_bytes(path, FILE_LIMIT), path.suffix.lower()
    if suffix == ".pdf" or data.startswith(b"%PDF-"):
        return _pdf(data, path)
    if suffix in (".html", ".htm"):
        return _html(data, path)
    text = decode(data, path)
    if suffix == ".json" and text.strip():
        try:
            json.JSONDecoder(strict=False).raw_decode(text.strip())
        except json.JSONDecodeError as error:
            raise InputError(f"{path} is not valid JSON: {error.msg} at line {error.lineno}.") from None
        except (RecursionError, ValueError):
            raise InputError(f"{path} is nested too deeply, or holds a number too long to read.") from None
    return text


def read(path: Path) -> Content:
    """Read a file into the model of a document. Raise InputError if none of it can be read."""
    text = extract(path)
    return Content(text, statements(text, is_csv=path.suffix.lower() in (".csv", ".tsv")))


def fingerprint() -> str:
    """What reading depends on besides the file. A cache of contents is stale when this changes."""
    return str(EXTRACTION)


def _pdf(data: bytes, path: Path) -> str:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # it warns about each flaw that it repairs
    try:
        text = "\n\n".join(page.extract_text().strip() for page in pypdf.PdfReader(io.BytesIO(data)).pages)
    except (pypdf.errors.FileNotDecryptedError, pypdf.errors.DependencyError):
        raise InputError(f"{path} is encrypted. Save a copy without a password.") from None
    except Exception as error:  # a damaged file can fail anywhere in the parser
        raise InputError(f"{path} is not a readable PDF: {error}") from None
    if not text.strip():
        raise InputError(f"{path} holds no text. If it is a scan, run OCR on it first.")
    return text.encode(errors="replace").decode().replace("\0", "")


def _html(data: bytes, path: Path) -> str:
    declared = re.search(rb"""(?:charset|encoding)=["']?([\w-]+)""", data[:2048], re.IGNORECASE)
    # Pages often keep a stale Western label, so only other labels are believed, and never over valid UTF-8.
    if declared and not re.match(rb"utf|iso-8859-1$|latin-?1|us-ascii", declared[1].lower()):
        try:
            data.decode()
        except UnicodeDecodeError:
            try:
                data = data.decode(declared[1].decode()).encode()
            except (LookupError, UnicodeError):
                raise InputError(f"{path} is not in the encoding that it declares.") from None
    page = _Page()
    page.feed(decode(data, path))
    page.close()
    lines = (" ".join(line.split()) for line in "".join(page.parts).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


class _Page(HTMLParser):
    """Turns a page's visible text into Markdown, so that headings, lists and tables keep their meaning."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._unseen: list[str] = []  # the hidden element being skipped, once for each level of it
        self._rows = self._cells = 0
        self._in_pre = False

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        try:
            return super().parse_marked_section(i, report)
        except AssertionError:  # a stray "<![", which a browser reads as a comment
            return self.parse_bogus_comment(i)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._unseen == [tag] and tag in _END_OPTIONAL:  # the next of its kind ends it
            self._unseen = []
        hidden = "hidden" in dict(attrs) or re.search(r"display:\s*none", dict(attrs).get("style") or "")
        if self._unseen:
            self._unseen += [tag] if tag == self._unseen[0] else []
        elif tag in _UNSEEN or (hidden and tag not in _VOID):
            self._unseen = [tag]
        elif tag == "sup":
            self.parts.append("^")  # or 10<sup>6</sup> would read as 106
        elif tag == "tr":
            self.parts.append("\n" + ("|---" * self._cells + "|\n" if self._rows == 1 else "") + "|")
            self._rows, self._cells = self._rows + 1, 0
        elif tag in ("td", "th"):
            self.parts.append(" | " if self._cells else " ")
            self._cells += 1
        elif self._cells and tag != "table":
            self.parts.append(" " if tag in _BLOCKS | {"br", "li"} else "")
        elif re.fullmatch(r"h[1-6]", tag):
            self.parts.append(f"\n\n{'#' * int(tag[1])} ")
        else:
            self.parts.append(
                {"li": "\n- ", "br": "\n", "dd": ": "}.get(tag, "\n\n" if tag in _BLOCKS else "")
            )
            self._in_pre |= tag == "pre"
            if tag == "table":
                self._rows = self._cells = 0

    def handle_endtag(self, tag: str) -> None:
        if self._unseen and tag in _END_OPTIONAL.get(self._unseen[0], ()):  # so does the end of its parent
            self._unseen = []
        if self._unseen:
            del self._unseen[len(self._unseen) - (tag == self._unseen[0]) :]
            return
        if tag == "table":
            self._rows = self._cells = 0
        self._in_pre &= tag != "pre"
        if not self._cells and tag != "dt" and (tag in _BLOCKS or re.fullmatch(r"h[1-6]", tag)):
            self.parts.append("\n\n")

    def handle_data(self, data: str) -> None:
        if self.parts[-1:] == ["^"] and not re.match(r"[-−+]?\d", data):  # "1st", or a note's mark
            self.parts.pop()
        if not self._unseen:
            text = data if self._in_pre else data.replace("\n", " ")
            self.parts.append(text.replace("|", "\\|") if self._cells else text)
