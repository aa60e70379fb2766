"""Word: mammoth turns a document into HTML, with its tracked changes accepted."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import mammoth
from lxml import etree
from selectolax.lexbor import LexborHTMLParser

from mstack.text.documents.grids import check_cells
from mstack.text.documents.model import NOWHERE, Unread
from mstack.text.documents.readers import html
from mstack.text.documents.readers.blocks import Block, Text
from mstack.text.documents.readers.main_content import remove_unseen
from mstack.text.documents.readers.numbering import labels
from mstack.text.documents.statements import is_a_table

_STYLES = "p[style-name='Title'] => h1:fresh\np[style-name^='List'] => ul > li:fresh\n" + "".join(
    f"p[style-name^='toc {level}'] => !\n" for level in range(1, 10)
)
_ON = "[not(@w:val='0' or @w:val='false' or @w:val='off')]"
_UNSEEN = f"//w:del[w:r] | //w:moveFrom[w:r] | //w:r[w:rPr[(w:vanish | w:strike | w:dstrike){_ON}]]"
_EMBEDDED = "//w:altChunk | //w:object | "
_EMBEDDED += "//*[local-name()='relIds' or local-name()='oMath' or local-name()='chart']"
_TABBED = (
    "//w:body/w:p[count(.//w:r/w:tab) > 1][not(.//w:p | .//w:footnoteReference | .//w:endnoteReference)]"
)
_PARSER = etree.XMLParser(resolve_entities=False)


def read(data: bytes) -> Iterator[Block]:
    """The blocks of a document: its page headers and footers, and then its body."""
    source, copy = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    parts = {
        name: Part(source.read(name))
        for name in sorted(source.namelist())
        if re.fullmatch(r"word/(?:document|header|footer|footnotes|endnotes|styles|numbering)\d*\.xml", name)
    }
    body = next(part for name, part in parts.items() if name.startswith("word/document"))
    _mend_tables(body)
    _tabulate(body)
    if numbering := parts.get("word/numbering.xml"):
        for paragraph, label in list(labels(body, parts.get("word/styles.xml"), numbering)):
            if body.text(paragraph):
                paragraph.insert(len(body.find("w:pPr", paragraph)), body.new("r", "t", text=f"{label} "))
    _place_notes(body, list(parts.values()))
    if styles := parts.get("word/styles.xml"):
        _mark_headings(body, styles)
        # Mammoth parses in Python, and would spend most of its time on looks.
        for node in styles.find("w:latentStyles | w:style/*[not(self::w:name or .//w:numPr or .//w:numId)]"):
            node.getparent().remove(node)
    with zipfile.ZipFile(copy, "w") as mended:
        for name in {name for name in source.namelist() if name.endswith((".xml", ".rels"))}:
            mended.writestr(name, etree.tostring(parts[name].root) if name in parts else source.read(name))
    page = mammoth.convert_to_html(
        copy, style_map=_STYLES, convert_image=lambda image: [], include_embedded_style_map=False
    )
    margins = [part for name, part in parts.items() if name.startswith(("word/header", "word/footer"))]
    # A line with a field in it is a page number or the like.
    lines = (
        part.text(p)
        for part in margins
        for p in part.find("//w:p[not(.//w:instrText | .//w:fldSimple | .//w:p)]")
    )
    yield from map(Text, dict.fromkeys(lines))
    # Mammoth's lists all start at 1, and their true numbers are in the text by now.
    if root := LexborHTMLParser(page.value.replace("<ol>", "<ul>").replace("</ol>", "</ul>")).body:
        remove_unseen(root)
        yield from html.blocks(root)
    if not body.find("//w:t[normalize-space()]") and body.find("//w:drawing | //w:pict"):
        yield Unread(NOWHERE, "it is only pictures. Save it as a PDF, which OCR can read")
    if count := len(body.find(_EMBEDDED)):
        yield Unread(NOWHERE, f"charts, diagrams, equations and embedded files are not read ({count} here)")


class Part:
    """One XML file of a document, without its deleted, hidden and struck-out text."""

    def __init__(self, data: bytes) -> None:
        self.root = etree.fromstring(data, _PARSER)
        self._namespace = etree.QName(self.root).namespace
        for node in self.find(_UNSEEN):
            node.getparent().remove(node)

    def find(self, path: str, within: Any = None) -> list[Any]:
        return list((self.root if within is None else within).xpath(path, namespaces={"w": self._namespace}))

    def first(self, path: str, within: Any) -> str:
        """The first attribute that a path finds, or an empty string."""
        return str(next(iter(self.find(path, within)), ""))

    def text(self, node: Any) -> str:
        found = self.find(".//w:t | .//w:r/w:tab | .//w:br | .//w:p", node)
        return "".join("\t" if one.tag.endswith("}tab") else one.text or " " for one in found).strip(" ")

    def new(self, *tags: str, text: str | None = None, value: str | None = None) -> Any:
        """New elements, each inside the one before. The last has the text or the value."""
        outer = inner = etree.Element(f"{{{self._namespace}}}{tags[0]}")
        for tag in tags[1:]:
            inner = etree.SubElement(inner, f"{{{self._namespace}}}{tag}")
        inner.text = text
        if value:
            inner.set(f"{{{self._namespace}}}val", value)
        return outer


def _mend_tables(body: Part) -> None:
    """Give blank cells to rows that begin after the first column, which mammoth would shift to the left."""
    size = len(body.find("//w:tc"))
    check_cells(size)
    for count in body.find("//w:trPr/w:gridBefore/@w:val"):
        check_cells(size := size + int(count))
        for _ in range(int(count)):
            count.getparent().getparent().addnext(body.new("tc", "p"))


def _tabulate(body: Part) -> None:
    """Make tables of the paragraphs that were lined up with tabs, in three or more columns."""
    runs: list[list[Any]] = []
    for paragraph in body.find(_TABBED):
        if not runs or paragraph.getprevious() is not runs[-1][-1]:
            runs.append([])
        runs[-1].append(paragraph)
    for run in runs:
        rows = [body.text(paragraph).split("\t") for paragraph in run]
        if len(set(map(len, rows))) > 1 or len({sum(map(bool, row)) for row in rows}) == 1:
            rows = [[cell for cell in row if cell.strip()] for row in rows]  # short cells need more tabs
            rows[0] = [""] * (len(rows[0]) == len(rows[-1]) - 1) + rows[0]  # a blank corner
        if not is_a_table(rows) or len(set(map(len, rows))) > 1 or sum(map(any, zip(*rows, strict=True))) < 3:
            continue
        run[0].addprevious(table := body.new("tbl"))
        for paragraph, row in zip(run, rows, strict=True):
            table.append(body.new("tr"))
            table[-1].extend(body.new("tc", "p", "r", "t", text=cell) for cell in row)
            paragraph.getparent().remove(paragraph)


def _place_notes(body: Part, parts: list[Part]) -> None:
    """Put each footnote and endnote after the paragraph or table that cites it, so under the same heading."""
    notes = {
        (kind, *part.find("@w:id", note)): part.text(note)
        for part in parts
        for kind in ("footnote", "endnote")
        for note in part.find(f"/w:{kind}s/w:{kind}")
    }
    for number, mark in reversed(
        list(enumerate(body.find("//w:footnoteReference | //w:endnoteReference"), 1))
    ):
        note = notes.get(
            (etree.QName(mark).localname.removesuffix("Reference"), *body.find("@w:id", mark)), ""
        )
        body.find("ancestor::w:p | ancestor::w:tbl", mark)[0].addnext(
            body.new("p", "r", "t", text=f"[{number}] {note}")
        )
        mark.getparent().replace(mark, body.new("t", text=f"[{number}]"))


def _mark_headings(body: Part, styles: Part) -> None:
    """Make headings of the paragraphs whose style is a company's own, built on a heading's."""
    bases, levels = {}, {}
    for style in styles.find("w:style[@w:styleId]"):
        (id,) = styles.find("@w:styleId", style)
        bases[id] = styles.find("w:basedOn/@w:val", style)
        levels[id] = styles.find("w:pPr/w:outlineLvl/@w:val", style)
    for mark in body.find("//w:p/w:pPr/w:pStyle[@w:val]"):
        (id,) = body.find("@w:val", mark)
        level = levels.get(id) or next((levels.get(base) for base in bases.get(id, ())), None)
        if level and level[0] in "012345":
            mark.getparent().replace(mark, body.new("pStyle", value=f"Heading{int(level[0]) + 1}"))
