"""Saves a table in each format, through the libraries that write them. "<" merges leftward, and "^" upward."""

import csv
import io
import zipfile
from html import escape
from pathlib import Path

from mstack.text.documents.extract import read


def rows_of(table):
    return [[cell.strip() for cell in line.split("|")] for line in table.strip("\n").splitlines()]


def cells_of(rows):
    """Each cell's row, column, text, height and width."""
    for y, row in enumerate(rows):
        for x, text in enumerate(row):
            if text not in ("<", "^"):
                width = next(n for n, cell in enumerate([*row[x + 1 :], ""], 1) if cell != "<")
                height = next(
                    n for n, cell in enumerate([*(r[x] for r in rows[y + 1 :]), ""], 1) if cell != "^"
                )
                yield y, x, text, height, width


def saved(name, data):
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return Path(name)


def said(path, form=None):
    return [one.text for one in read(path).statements if form in (None, one.form)]


def unmerged(rows):
    return [["" if cell in ("<", "^") else cell for cell in row] for row in rows]


def as_csv(rows, name="a.csv", delimiter=",", encoding="utf-8"):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows(unmerged(rows))
    return saved(name, out.getvalue().encode(encoding))


def as_unicode_text(rows):
    return as_csv(rows, "a.txt", "\t", "utf-16")


def as_markdown(rows):
    lines = [f"| {' | '.join(row)} |" for row in unmerged(rows)]
    return saved("a.md", "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]]))


def as_html(rows):
    lines = [[] for _ in rows]
    for y, _, text, height, width in cells_of(rows):
        lines[y].append(f"<td rowspan={height} colspan={width}>{escape(text)}")
    return saved("a.html", "<table>" + "".join("<tr>" + "".join(line) for line in lines) + "</table>")


def fill(table, rows):
    for y, x, text, height, width in cells_of(rows):
        if height * width > 1:
            table.cell(y, x).merge(table.cell(y + height - 1, x + width - 1))
        table.cell(y, x).text = text


def as_word(rows):
    import docx

    document = docx.Document()
    fill(document.add_table(len(rows), len(rows[0])), rows)
    document.save("a.docx")
    return Path("a.docx")


def zipped(parts):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return out.getvalue()


def word(body, footnotes="", numbering=""):
    """A Word file with this XML, for what python-docx cannot write."""
    spaces = (
        'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:v="urn:schemas-microsoft-com:vml" '
        'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
    )
    parts = {
        "word/document.xml": f"<w:document {spaces}><w:body>{body}</w:body></w:document>",
        "word/footnotes.xml": f"<w:footnotes {spaces}>{footnotes}</w:footnotes>",
        "word/numbering.xml": f"<w:numbering {spaces}>{numbering}</w:numbering>",
    }
    return saved("a.docx", zipped(parts))


def as_slides(rows):
    import pptx

    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    fill(shapes.add_table(len(rows), len(rows[0]), 0, 0, 10**6, 10**6).table, rows)
    deck.save("a.pptx")
    return Path("a.pptx")


def as_excel(rows):
    import openpyxl

    book = openpyxl.Workbook()
    for y, x, text, height, width in cells_of(rows):
        book.active.cell(y + 2, x + 2, text or None)
        if height * width > 1:
            book.active.merge_cells(None, y + 2, x + 2, y + 1 + height, x + 1 + width)
    book.save("a.xlsx")
    return Path("a.xlsx")


def new_pdf(size=11):
    from fpdf import FPDF

    pdf = FPDF()
    pdf.core_fonts_encoding = "cp1252"
    pdf.set_font("Helvetica", size=size)
    pdf.add_page()
    return pdf


def add_table(pdf, rows, **options):
    with pdf.table(**{"first_row_as_headings": False, "text_align": "LEFT", **options}) as table:
        lines = [table.row() for _ in rows]
        for y, _, text, height, width in cells_of(rows):
            lines[y].cell(text, rowspan=height, colspan=width, v_align=options.get("v_align", "TOP"))


def as_pdf(rows, **options):
    pdf = new_pdf()
    add_table(pdf, rows, **options)
    return saved("a.pdf", bytes(pdf.output()))


def as_unruled_pdf(rows):
    return as_pdf(rows, borders_layout="NONE")


def as_lined_pdf(rows):
    return as_pdf(
        rows, borders_layout="HORIZONTAL_LINES", text_align=("LEFT", *["RIGHT"] * (len(rows[0]) - 1))
    )


def as_centred_pdf(rows):
    return as_pdf(rows, borders_layout="NONE", text_align="CENTER")


FORMATS = [
    as_csv,
    as_unicode_text,
    as_markdown,
    as_html,
    as_word,
    as_slides,
    as_excel,
    as_pdf,
    as_unruled_pdf,
    as_lined_pdf,
    as_centred_pdf,
]
