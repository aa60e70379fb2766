"""PDFs: reading order, tables whatever their rules, what pages cut in two, and scans."""

import io

import pypdfium2
import pytest

import mstack
from mstack.text.documents.extract import fingerprint, read
from tests.readers.saving import add_table, as_pdf, new_pdf, rows_of, said, saved

LEFT = "Bikes may be hired from the shop on the quay on any day of the week. Each rider must leave a deposit of £50 and show a card with a photograph."
RIGHT = "Repairs are done in the old mill by the river and take about two days. A courtesy bike is lent to anyone whose repair takes longer than that."
RATES = rows_of("Bike | Hour | Day\nTandem | £9 | £30\nRacer | £6 | £22")
ROWS = ["For Bike Tandem, the Hour is £9, the Day is £30.", "For Bike Racer, the Hour is £6, the Day is £22."]


def kept(pdf):
    return saved("a.pdf", bytes(pdf.output()))


def test_columns_are_read_in_turn_though_the_file_writes_across_them():
    pdf = new_pdf(18)
    pdf.text(10, 20, "Our shops")
    pdf.set_font_size(11)
    columns = [pdf.multi_cell(80, text=text, dry_run=True, output="LINES") for text in (LEFT, RIGHT)]
    for y, pair in enumerate(zip(*columns, strict=True)):
        for x, line in enumerate(pair):
            pdf.text(10 + 95 * x, 30 + 5 * y, line)
    pdf.set_y(52)
    add_table(pdf, RATES, borders_layout="NONE")
    found = read(kept(pdf)).statements
    assert " ".join(one.text for one in found[1:-2]) == f"{LEFT} {RIGHT}"
    assert [one.text for one in found[-2:]] == ROWS and {one.heading for one in found[1:]} == {"Our shops"}


@pytest.mark.parametrize(
    "rules",
    ["ALL", "NONE", "INTERNAL", "MINIMAL", "HORIZONTAL_LINES", "NO_HORIZONTAL_LINES", "SINGLE_TOP_LINE"],
)
@pytest.mark.parametrize("align", ["LEFT", "CENTER", "RIGHT"])
def test_a_table_between_paragraphs_with_any_rules_and_a_cell_that_wraps(rules, align):
    pdf = new_pdf()
    pdf.multi_cell(0, 5, LEFT, new_x="LMARGIN")
    note = "Comes with a lock, two lamps and a basket for your shopping"
    rows = rows_of(
        f"Bike | Notes | Hour | Day\nTandem | Two seats | £9 | £30\nTown bike | {note} | £5 | £18\nRacer | Light | £6 | £22"
    )
    add_table(
        pdf,
        rows,
        borders_layout=rules,
        text_align=align,
        line_height=5,
        padding=1.5,
        first_row_as_headings=True,
        v_align="MIDDLE" if align == "CENTER" else "TOP",
    )
    pdf.multi_cell(0, 5, RIGHT)
    found = read(kept(pdf)).statements
    assert [[value for _, value in one.cells] for one in found if one.cells] == rows[1:]
    assert {tuple(label for label, _ in one.cells) for one in found if one.cells} == {tuple(rows[0])}
    assert " ".join(one.text for one in found if not one.cells) == f"{LEFT} {RIGHT}"


@pytest.mark.parametrize("options", [{}, {"borders_layout": "NONE"}, {"first_row_as_headings": True}])
def test_a_table_keeps_its_header_on_later_pages(options):
    rows = [["Part", "Trade", "Retail"], *([f"Part{n}", f"£{n}", f"£{2 * n}"] for n in range(1, 80))]
    found = read(as_pdf(rows, **options)).statements
    assert [one.text for one in found] == [
        f"For Part {a}, the Trade is {b}, the Retail is {c}." for a, b, c in rows[1:]
    ]
    assert {one.place.page for one in found} == {1, 2, 3}


def test_running_headers_and_page_numbers_go_and_a_cut_sentence_is_joined():
    pdf = new_pdf()
    for number, text in enumerate(
        ["Each rider must leave a deposit and show a", "card with a photograph. Locks are free."], 1
    ):
        pdf.text(10, 10, "Quay Cycles")
        pdf.text(10, 150, text)
        pdf.text(90, 290, f"Page {number} of 2")
        if number == 1:
            pdf.add_page()
    assert [(one.place.page, one.text) for one in read(kept(pdf)).statements] == [
        (1, "Quay Cycles"),
        (1, "Each rider must leave a deposit and show a card with a photograph."),
        (1, "Page 1 of 2"),
        (2, "Locks are free."),
    ]


def test_lists_leaders_a_footnotes_mark_and_a_watermark():
    pdf = new_pdf()
    for y, (mark, text) in enumerate(
        [("•", "Bring ID"), ("•", "Pay first"), ("4.1", "Hire ends at dusk."), ("4.2", "Late fees apply.")]
    ):
        pdf.text(10, 40 + 6 * y, mark)
        pdf.text(25, 40 + 6 * y, text)
    pdf.text(10, 90, "Soup .................. £4")
    pdf.text(10, 96, "Pie ..................... £6")
    pdf.set_y(120)
    pdf.write_html("<p>A lock costs £5<sup>1</sup> a day.</p>")
    with pdf.rotation(45, 10, 100):
        pdf.text(10, 100, "DRAFT")
    assert said(kept(pdf)) == [
        "Bring ID",
        "Pay first",
        "4.1 Hire ends at dusk.",
        "4.2 Late fees apply.",
        "Soup: £4.",
        "Pie: £6.",
        "A lock costs £5^1 a day.",
        "DRAFT",
    ]


def test_a_table_that_is_set_sideways():
    pdf = new_pdf()
    with pdf.rotation(90, 100, 100):
        add_table(pdf, RATES)
    assert said(kept(pdf)) == ROWS


def with_a_scan(first):
    """A PDF whose last page is a picture of a sentence and a table."""
    printed = new_pdf(14)
    printed.multi_cell(0, text="Helmets are free for children.\n\n", new_x="LMARGIN")
    add_table(printed, rows_of("Bike | Hour | Day\nTandem | $9 | $30\nRacer | $6 | $22"))
    image = io.BytesIO()
    pypdfium2.PdfDocument(bytes(printed.output()))[0].render(scale=3, grayscale=True).to_pil().save(
        image, "JPEG", quality=90
    )
    pdf = new_pdf()
    if first:
        pdf.text(10, 50, first)
        pdf.add_page()
    pdf.image(image, 0, 0, 210)
    return kept(pdf)


def test_a_scanned_page_is_read_by_ocr():
    found = read(with_a_scan("Locks are free."))
    assert not found.unread
    assert [(one.place.page, one.text) for one in found.statements] == [
        (1, "Locks are free."),
        (2, "Helmets are free for children."),
        *((2, row.replace("£", "$")) for row in ROWS),
    ]


def test_without_ocr_a_scanned_page_is_named(monkeypatch):
    before = fingerprint()
    monkeypatch.setenv("MSTACK_OCR", "off")
    found = read(with_a_scan("Locks are free."))
    assert (found.text, [one.place.page for one in found.unread]) == ("Locks are free.", [2])
    assert "mstack[ocr]" in found.unread[0].why and fingerprint() != before
    with pytest.raises(mstack.InputError, match=r"page 1: it is a scan.*mstack\[ocr\]"):
        mstack.extract(with_a_scan(""))
    monkeypatch.setenv("MSTACK_OCR", "nolanguage")
    assert "OCR failed" in read(with_a_scan("Locks are free.")).unread[0].why
