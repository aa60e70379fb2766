"""Tables on a page: from the rules around their cells, or else from how their words line up."""

from __future__ import annotations

import bisect
import itertools
import statistics
from collections import Counter
from collections.abc import Sequence

from mstack.text.documents.grids import BLANK, Cell
from mstack.text.documents.headers import is_figure
from mstack.text.documents.readers.lines import Line, Phrase, Rule, Word, lines_of, unwrapped

Span = tuple[float, float]

_NEAR = 3  # points between rules that count as meeting
_MOST_CROSSINGS = 3000  # more is a drawing, or graph paper


def with_ruled_tables(words: list[Word], rules: Sequence[Rule]) -> list[Word]:
    """The words, where those inside each ruled table are replaced by one that holds its grid."""
    for boxes in _ruled(rules):
        xs, ys = (sorted({edge for box in boxes for edge in box[axis::2]}) for axis in (0, 1))
        owners = {
            (y, x): box
            for box in boxes
            for y in range(ys.index(box[1]), ys.index(box[3]))
            for x in range(xs.index(box[0]), xs.index(box[2]))
        }
        inside: dict[tuple[float, ...], list[Word]] = {box: [] for box in boxes}
        rest: list[Word] = []
        for word in words:
            at = (
                bisect.bisect(ys, word.base - word.size / 3) - 1,
                bisect.bisect(xs, (word.left + word.right) / 2) - 1,
            )
            (inside[owners[at]] if at in owners and not word.grid else rest).append(word)
        lines = {box: lines_of(own) for box, own in inside.items()}
        cells = {box: _cell(own) for box, own in lines.items()}
        grid = [
            [cells[owners[y, x]] if (y, x) in owners else BLANK for x in range(len(xs) - 1)]
            for y in range(len(ys) - 1)
        ]
        bounds = xs[0], ys[0], xs[-1], ys[-1]
        if _is_ruled_throughout(grid, list(lines.values())) and not _has_neighbours(rest, *bounds):
            size = statistics.median(word.size for own in inside.values() for word in own)
            words = [*rest, Word("", xs[0], xs[-1], ys[0] + size, size, grid=grid)]
    return words


def _ruled(rules: Sequence[Rule]) -> list[list[tuple[float, ...]]]:
    """The boxes of the cells of each table, which pdfplumber finds where rules cross."""
    upright = [rule for rule in rules if rule.left == rule.right]
    if not 2 < len(upright) < 10 * _MOST_CROSSINGS:
        return []
    from pdfplumber import table

    edges = [
        {
            "x0": left,
            "x1": right,
            "top": top,
            "bottom": bottom,
            "doctop": top,
            "width": right - left,
            "height": bottom - top,
        }
        | {"orientation": "v" if left == right else "h", "object_type": "line"}
        for left, top, right, bottom in rules
    ]
    edges = table.merge_edges(edges, _NEAR, _NEAR, _NEAR, _NEAR)
    if len(edges) > _MOST_CROSSINGS // 3:
        return []
    crossings = table.edges_to_intersections(edges, _NEAR, _NEAR)
    cells = table.intersections_to_cells(crossings) if len(crossings) <= _MOST_CROSSINGS else []
    return [list(boxes) for boxes in table.cells_to_tables(cells)]


def _is_ruled_throughout(grid: list[list[Cell]], cells: list[list[Line]]) -> bool:
    """Whether rules part every row and column. If they part only some, the words' places must tell."""
    stacks = sum(sum(is_figure(line.text) for line in lines) > 1 for lines in cells)
    spreads = sum(any(sum(is_figure(p.text) for p in line.phrases) > 1 for line in lines) for lines in cells)
    full = sum(len({cell for cell in row if cell.text}) > 1 for row in grid)
    tall = [lines for lines in cells if len(lines) > 1]
    is_listed = (
        len(tall) >= len(grid[0])
        and not any(line.text[0].islower() for line in tall[0])
        and len({len(lines) for lines in tall}) == 1
    )
    if full == 2 and is_listed and tall[0][0].base > min(lines[0].base for lines in cells if lines) + _NEAR:
        return False  # one rule below the header, and none between the rows
    return full > 1 and not (stacks and stacks >= full - 1) and spreads < 2


def _has_neighbours(words: list[Word], left: float, top: float, right: float, bottom: float) -> bool:
    """Whether a table goes on beyond its boxes, as when only the inner rules or every other row are drawn."""
    level = [word for word in words if top < word.base < bottom and not word.grid]
    beside = [line for line in lines_of(level) if left - 150 < line.right and line.left < right + 150]
    return len(beside) > 1 and all(len(phrase.words) < 5 for line in beside for phrase in line.phrases)


def _cell(lines: Sequence[Line]) -> Cell:
    return Cell(unwrapped(line.text for line in lines), bool(lines) and all(line.is_bold for line in lines))


def aligned_table(lines: Sequence[Line], rules: Sequence[Rule]) -> list[list[Cell]] | None:
    """The grid of some lines whose phrases stand in columns, or None if they do not."""
    columns, first = _columns(lines)
    if len(columns) < 2:
        return None
    placed = [_placed(line, columns) for line in lines]
    crossing = sum(len(xs) > 1 for own in placed[first:] if len(own) > 1 for xs, _ in own)
    if sum(len(own) > 1 for own in placed) < 2 or 3 * crossing > len(lines):
        return None
    grid: list[list[Cell]] = []
    for numbers in _rows(lines, placed, rules):
        row = [BLANK] * len(columns)
        for xs, phrase in (one for at in numbers for one in placed[at]):
            before, is_bold = row[xs.start], all(word.is_bold for word in phrase.words)
            row[xs.start : xs.stop] = [Cell(unwrapped([before.text, phrase.text]), is_bold)] * len(xs)
        (xs, phrase), *others = (one for at in numbers for one in placed[at])
        if grid and not others and not is_figure(phrase.text):  # a section's title, wherever it is set
            row = [row[xs.start]] * len(columns)
        grid.append(row)
    return grid


def _columns(lines: Sequence[Line]) -> tuple[list[Span], int]:
    """Each column's span, from the lines with the usual number of phrases, and the first such line."""
    counts = Counter(len(line.phrases) for line in lines if len(line.phrases) > 1)
    usual = max(counts, key=lambda count: (counts[count], count))
    for count in dict.fromkeys((max(counts), usual)):
        own = [line.phrases for line in lines if len(line.phrases) == count]
        spans = [
            (min(p.left for p in column), max(p.right for p in column)) for column in zip(*own, strict=True)
        ]
        if all(a[1] < b[0] for a, b in itertools.pairwise(spans)):
            first = next(at for at, line in enumerate(lines) if len(line.phrases) == count)
            if count == usual or first < 3 or len(own) > 1:
                # Labels at the left, as of merged cells, may stand on too few lines to be usual.
                firsts = [line.phrases[0] for line in lines[first:] if len(line.phrases) > 1]
                if beyond := [phrase for phrase in firsts if phrase.right < spans[0][0] - lines[first].size]:
                    spans.insert(0, (min(p.left for p in beyond), max(p.right for p in beyond)))
                return spans, first
    return [], 0


def _placed(line: Line, columns: list[Span]) -> list[tuple[range, Phrase]]:
    """Each phrase of a line with the columns that it stands in."""

    def under(left: float, right: float) -> range:
        own = [x for x, (a, b) in enumerate(columns) if left < b and a < right]
        own = own or [
            min(range(len(columns)), key=lambda x: max(columns[x][0] - right, left - columns[x][1]))
        ]
        return range(own[0], own[-1] + 1)

    if len(line.phrases) == len(columns):
        return [(range(x, x + 1), phrase) for x, phrase in enumerate(line.phrases)]
    found = []
    for phrase in line.phrases:
        centre = (phrase.left + phrase.right) / 2
        between = [
            x
            for x, (a, b) in enumerate(itertools.pairwise(columns))
            if a[1] < phrase.left
            and phrase.right < b[0]
            and abs(centre - (a[1] + b[0]) / 2) < (b[0] - a[1]) / 5
        ]
        if between and not is_figure(phrase.text):  # a label that is centred over two columns
            found.append((range(between[0], between[0] + 2), phrase))
            continue
        groups = [phrase.words[:1]]
        for a, b in itertools.pairwise(phrase.words):  # narrow columns leave little more than a space
            is_parted = b.left - a.right > 0.4 * b.size or (is_figure(b.text) and len(line.phrases) > 1)
            if is_parted and under(a.left, a.right).stop <= under(b.left, b.right).start:
                groups.append([])
            groups[-1].append(b)
        found += [(under(g[0].left, g[-1].right), Phrase(g, g[0].left, g[-1].right)) for g in groups]
    return found


def _rows(
    lines: Sequence[Line], placed: list[list[tuple[range, Phrase]]], rules: Sequence[Rule]
) -> list[list[int]]:
    """The lines of each row. A cell that wraps gives a row several."""
    left, right = min(line.left for line in lines), max(line.right for line in lines)
    levels = [
        rule.top for rule in rules if rule.top == rule.bottom and rule.left < right and left < rule.right
    ]
    pairs = list(itertools.pairwise(lines))
    gaps = [b.base - a.base for a, b in pairs]
    ruled = [any(a.base < y < b.base for y in levels) for a, b in pairs]
    opening = [at for at in range(1, len(lines)) if placed[at][0][0].start == 0 and len(placed[at]) > 1]
    is_ruled = sum(ruled) > 1 and sum(ruled) >= 0.8 * len(opening)
    loose = sorted(gaps)[-max(len(opening) * 2 // 3, 1)]  # a gap that parts rows
    rows = [[0]]
    for at in range(1, len(lines)):
        own, above = placed[at], [one for earlier in rows[-1] for one in placed[earlier]]
        figures = [{xs.start for xs, p in cells if is_figure(p.text) and xs.start} for cells in (own, above)]
        is_close = gaps[at - 1] < 1.45 * lines[at].size
        is_partial = len(own) < max(len(placed[earlier]) for earlier in rows[-1]) and not figures[0]
        runs_on = (
            is_partial
            and is_close
            and (own[0][0].start > 0 or own[0][1].text[0].islower() or own[0][1].text[0] == "(")
        )
        ends_a_label = is_close and own[0][1].text[0].islower() and all(xs.stop == 1 for xs, _ in above)
        is_tight = is_close and gaps[at - 1] < 0.8 * loose
        clashes = figures[0] & figures[1] or any(len(xs) > 1 for xs, _ in above + own)
        if not (ruled[at - 1] or clashes) and (is_ruled or is_tight or runs_on or ends_a_label):
            rows[-1].append(at)
        else:
            rows.append([at])
    return rows
