"""PowerPoint, through python-pptx: each slide's text, tables, charts and speaker's notes."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pptx.oxml import parse_xml
from pptx.package import Package
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Picture

from mstack.text.documents.grids import Cell, check_cells
from mstack.text.documents.model import Place, Unread
from mstack.text.documents.readers.blocks import Block, Table, Text, check_pages, tidy
from mstack.text.documents.readers.displayed import displayed

_A = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_MARGINS = "./p:nvSpPr/p:nvPr/p:ph[@type='sldNum' or @type='dt']"


def read(data: bytes) -> Iterator[Block]:
    """The blocks of each slide that is shown."""
    package: Any = Package.open(io.BytesIO(data))
    slides = package.presentation_part.presentation.slides
    check_pages(len(slides), "slides")
    for number, slide in enumerate(slides, 1):
        place, title = Place(slide=number), slide.shapes.title
        if slide.element.get("show") in ("0", "false"):
            yield Unread(place, "it is hidden")
            continue
        shapes = [shape for shape in _in_order(slide.shapes) if shape != title]
        heading = _text(title.element) if title is not None else ""
        found = [block for shape in shapes for block in _shape(shape, place)]
        yield Text(heading, "heading", 1, place)
        yield from found
        if not found and any(isinstance(shape, Picture) for shape in shapes):
            yield Unread(place, "its pictures are not read")
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_placeholder) is not None:
            yield Text(_text(notes.element), place=place)


def _in_order(shapes: Iterable[Any]) -> Iterator[Any]:
    """The shapes that are shown, from the top and then from the left, with a group's kept together."""
    for shape in sorted(shapes, key=lambda shape: (round((shape.top or 0) / 100_000), shape.left or 0)):
        if not shape.element.xpath(f"./*/p:cNvPr[@hidden='1' or @hidden='true'] | {_MARGINS}"):
            yield from _in_order(shape.shapes) if isinstance(shape, GroupShape) else [shape]


def _shape(shape: Any, place: Place) -> Iterator[Block]:
    if shape.has_text_frame:
        paragraphs = [text for p in shape.element.iter(f"{_A}p") if (text := _text(p))]
        is_a_list = shape.is_placeholder and len(paragraphs) > 1
        yield from (Text(text, "item" if is_a_list else "prose", place=place) for text in paragraphs)
    elif getattr(shape, "has_table", False):
        grid = _grid(shape.table)
        yield Table(grid, [place] * len(grid))
    elif getattr(shape, "has_chart", False):
        yield from _chart(shape.chart.element, place)
    elif diagrams := shape.element.xpath(".//*[local-name()='relIds']/@r:dm"):  # SmartArt
        for paragraph in parse_xml(shape.part.related_part(diagrams[0]).blob).iter(f"{_A}p"):
            yield Text(_text(paragraph), "item", place=place)
    elif shape.element.xpath(".//p:oleObj"):
        yield Unread(place, "an embedded file is not read")


def _text(element: Any) -> str:
    """The text in an element, without what is struck out."""
    parts = []
    for node in element.iter(f"{_A}t", f"{_A}br", f"{_A}p"):
        style = node.getparent().find(f"{_A}rPr")
        style = {} if style is None else style.attrib
        if node.tag != f"{_A}t":
            parts.append("\n")
        elif style.get("strike", "noStrike") == "noStrike":
            is_raised = re.match(r"[1-9]", style.get("baseline", "")) and re.match(r"\d", node.text or "")
            parts.append(("^" if is_raised else "") + (node.text or ""))
    return "".join(parts).strip()


def _grid(table: Any) -> list[list[Cell]]:
    check_cells(len(table.rows) * len(table.columns))
    rows = [list(row.cells) for row in table.rows]
    grid = [[Cell(tidy(_text(cell._tc))) for cell in row] for row in rows]
    for y, row in enumerate(rows):
        for x, cell in enumerate(row):
            if cell.is_merge_origin:
                for own in grid[y : y + cell.span_height]:
                    own[x : x + cell.span_width] = [grid[y][x]] * len(own[x : x + cell.span_width])
    return grid


def _chart(chart: Any, place: Place) -> Iterator[Block]:
    """A chart's stored values as a table, with a row for each category and a column for each series."""

    def points(series: Any, path: str) -> dict[str, str]:
        return {point.get("idx"): "".join(point.itertext()).strip() for point in series.xpath(path)}

    grid: dict[str, list[Cell]] = {}
    header = [Cell("", True)]
    for series in chart.xpath(".//c:ser[c:cat and c:val and not(c:cat//c:lvl)]"):
        formats = ["".join(series.xpath(f"./c:{axis}//c:formatCode/text()")[:1]) for axis in ("cat", "val")]
        names, values = (
            {at: _shown(text, code) for at, text in points(series, f"./c:{axis}//c:pt").items()}
            for axis, code in zip(("cat", "val"), formats, strict=True)
        )
        for at, name in names.items():
            row = grid.setdefault(name, [Cell(name)])
            row += [Cell()] * (len(header) - len(row)) + [Cell(values.get(at, ""))]
        header.append(Cell(tidy(" ".join(series.xpath("./c:tx//c:v/text()"))), True))
    title = tidy(" ".join(map(_text, chart.xpath("./c:chart/c:title"))))
    if grid:
        yield Table([[Cell(title)], header, *grid.values()], [place] * (len(grid) + 2))
    else:
        yield Unread(place, "a chart is not read")


def _shown(text: str, code: str) -> str:
    is_a_number = code and re.fullmatch(r"-?\d+(?:\.\d+)?(?:E[-+]?\d\d?)?", text, re.IGNORECASE)
    return displayed(float(text), code) if is_a_number else tidy(text)
