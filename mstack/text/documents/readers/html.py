"""HTML: a page's main content, parsed as a browser would by selectolax."""

from __future__ import annotations

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from mstack.files import decode
from mstack.text.documents.grids import BLANK, Cell, Refused, check_cells
from mstack.text.documents.model import NOWHERE, Form, Unread
from mstack.text.documents.readers.blocks import Block, Table, Text, tidy
from mstack.text.documents.readers.main_content import remove_surroundings, remove_unseen
from mstack.text.documents.readers.numbering import spelt
from mstack.text.documents.statements import table_at

_BLOCKS = set(  # elements that begin a new line
    "address article aside blockquote body caption center dd details div dl dt fieldset figcaption "  # noqa: SIM905
    "figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main ol option p pre section summary table "
    "tbody td tfoot th thead tr ul".split()
)
_ROLES = {
    "table": "table",
    "grid": "table",
    "cell": "td",
    "gridcell": "td",
    "columnheader": "th",
    "rowheader": "th",
}
_KINDS = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
_MOST_COLUMNS = 1000  # that a cell may span, as in browsers


def read(data: bytes) -> Iterator[Block]:
    """The blocks of a page's main content."""
    page = LexborHTMLParser(_decoded(data))
    if page.body:
        remove_unseen(page.body)
        beside = remove_surroundings(page.body)
        _number_items(page.body)
        yield from blocks(page.body)
        if beside:
            yield Unread(
                NOWHERE, f"text outside the page's main content is not read, such as “{beside[0][:80]}”"
            )


def _number_items(body: LexborNode) -> None:
    """Write each item's number before its first text, as a browser shows it."""
    for items in body.css("ol:not([reversed])"):
        number, kind = _integer(items, "start"), _KINDS.get(items.attributes.get("type") or "", "")
        for item in (one for one in items.iter() if one.tag == "li"):
            number = _integer(item, "value", number)
            texts = (one for one in item.traverse(include_text=True) if (one.text_content or "").strip())
            if first := next(texts, None):
                first.insert_before(f"{spelt(number, kind)}. ")
            number += 1


def _decoded(data: bytes) -> str:
    declared = re.search(rb"""(?:charset|encoding)=["']?([\w-]+)""", data[:2048], re.IGNORECASE)
    # Pages often keep a stale Western label, so only other labels are believed, and never over valid UTF-8.
    if declared and not re.match(rb"utf|iso-8859-1$|latin-?1|us-ascii", declared[1].lower()):
        try:
            data.decode()
        except UnicodeDecodeError:
            try:
                data = data.decode(declared[1].decode()).encode()
            except (LookupError, UnicodeError):
                raise Refused("is not in the encoding that it declares.") from None
    return decode(data, "").strip()


def blocks(root: LexborNode) -> Iterator[Block]:
    """The blocks inside an element, in order. It keeps its own stack, as pages can nest very deeply."""
    todo: list[tuple[LexborNode | None, Form, int]] = [(child, "prose", 0) for child in _backwards(root)]
    run: list[str] = []
    form: Form = "prose"
    level = 0
    while todo:
        node, own, own_level = todo.pop()
        tag = _tag(node) if node else "p"  # no node marks the end of a block
        if tag == "dd" and run:
            run.append("" if "".join(run).rstrip().endswith((":", "?")) else ":")
            run.append(" ")
        elif tag in _BLOCKS and "".join(run).strip() and not (tag == "p" and "".join(run[-2:]) == ": "):
            yield Text("".join(run), form, level)
            run = []
        if node is None:
            continue
        if tag == "-text":
            text = node.text_content or ""
            if text.strip() or (run and run[-1] != " "):
                run.append(re.sub(r"\s+", " ", text))
            form, level = (own, own_level) if text.strip() else (form, level)
        elif tag == "br":
            run.append("\n")
        elif tag == "pre":
            lines = node.text().strip("\n").split("\n")
            rows = table_at(lines, 0)  # a table that is lined up with spaces, if it fills the block
            yield Table(list(rows.values())) if len(lines) - 1 in rows else Text(node.text(), "code")
        elif tag == "table" and not _is_layout(node):
            yield from _table(node)
        else:
            if tag == "sup" and re.match(r"[-−+]?\d", node.text()):
                run.append("^")  # or 10<sup>6</sup> would read as 106
            elif tag in ("button", "select", "label") and run:
                run.append(" ")
            if re.fullmatch(r"h[1-6]", tag):
                own, own_level = "heading", int(tag[1])
            elif tag == "li":
                own = "item"
            todo += [(None, own, 0)] if tag in _BLOCKS and tag != "dt" else []
            todo += [(child, own, own_level) for child in _backwards(node)]
    if run:
        yield Text("".join(run), form, level)


def _backwards(node: LexborNode) -> list[LexborNode]:
    return list(node.iter(include_text=True))[::-1]


def _tag(node: LexborNode) -> str:
    """An element's tag, or the one that its role stands for."""
    role = node.attributes.get("role") if node.tag in ("div", "span") else None
    return _ROLES.get(role or "") or node.tag or ""


def _rows(table: LexborNode) -> Iterator[tuple[LexborNode, list[list[LexborNode]]]]:
    """Each group of a table's rows, with the head first and the foot last, and the cells of its rows."""
    order = {"thead": 0, "tbody": 1, "tfoot": 2}
    groups = sorted((one for one in table.iter() if one.tag in order), key=lambda one: order[one.tag or ""])
    for group in groups or [table]:
        rows = [row for row in group.iter() if row.tag == "tr"] if groups else table.css("[role=row]")
        yield group, [[cell for cell in row.iter() if _tag(cell) in ("td", "th")] for row in rows]


def _is_layout(table: LexborNode) -> bool:
    """Whether a table only arranges the page, as a frame around headings or other tables."""
    rows = [row for _, group in _rows(table) for row in group]
    if table.attributes.get("role") in ("presentation", "none") or max(map(len, rows), default=0) < 2:
        return True
    has_header = any(_tag(cell) == "th" for row in rows for cell in row)
    if len(rows) == 1:
        return any(len(cell.text()) > 200 or cell.css_first("table, h1, h2, h3") for cell in rows[0])
    return (
        not has_header and sum(len(row) > 1 for row in rows) < 2 and bool(table.css_first("td table, h1, h2"))
    )


def _table(table: LexborNode) -> Iterator[Block]:
    """A table, and after it any that are nested in its cells, each under the name of its row."""
    grid: list[list[Cell]] = [[Cell(tidy(one.text()))] for one in table.iter() if one.tag == "caption"]
    nested, size = list[Table](), 0
    groups = list(_rows(table))
    end = len(grid) + sum(len(rows) for _, rows in groups)
    y = len(grid)
    grid += [[] for _ in range(end - y)]
    for group, rows in groups:
        for row in rows:
            x = 0
            for node in row:
                inside = list(blocks(node))
                cell = Cell(_joined(inside), _tag(node) == "th" or group.tag == "thead" or _is_bold(node))
                name = [next((one for one in grid[y] if one.text), cell)]
                nested += [Table([name, *one.grid]) for one in inside if isinstance(one, Table)]
                while x < len(grid[y]) and grid[y][x] is not BLANK:
                    x += 1
                width, height = (
                    min(_integer(node, "colspan") or 1, _MOST_COLUMNS),
                    _integer(node, "rowspan") or end,
                )
                for own in grid[y : y + height]:
                    size += max(x + width - len(own), 0)
                    check_cells(size)
                    own += [BLANK] * (x + width - len(own))
                    own[x : x + width] = [cell] * width
                x += width
            y += 1
    yield Table(grid)
    yield from nested


def _integer(node: LexborNode, name: str, default: int = 1) -> int:
    found = re.match(r"\s*(\d{1,9})", node.attributes.get(name) or "")
    return int(found[1]) if found else default


def _is_bold(cell: LexborNode) -> bool:
    return "".join("".join(one.text() for one in cell.css("b, strong")).split()) == "".join(
        cell.text().split()
    )


def _joined(inside: list[Block]) -> str:
    """A cell's paragraphs and list items on one line."""
    texts = [one for one in inside if isinstance(one, Text)]
    return tidy("".join(one.text + ("; " if one.form == "item" else " ") for one in texts)).removesuffix(";")
