"""Word, Excel and PowerPoint files, as people keep them."""

import datetime
import io
import struct
import zipfile
from pathlib import Path

import docx
import openpyxl
import pptx
import pytest
from openpyxl.styles import Font
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

import mstack
from mstack.text.documents.extract import read
from mstack.text.documents.readers.displayed import displayed
from tests.readers.saving import fill, rows_of, said, saved, word, zipped


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def row(*cells, style=""):
    return f"<w:tr><w:trPr>{style}</w:trPr>{''.join(f'<w:tc><w:p>{run(cell)}</w:p></w:tc>' for cell in cells)}</w:tr>"


def test_word_is_read_with_its_changes_accepted_and_without_hidden_text():
    changed = (
        run("Hire costs ") + f"<w:del>{run('£9')}</w:del><w:ins>{run('£6')}</w:ins>" + run("0", "<w:vanish/>")
    )
    changed += run(" or £2", "<w:dstrike/>") + run(".", '<w:vanish w:val="0"/>')
    moved = f"<w:moveFrom>{run('Bring ID.')}</w:moveFrom></w:p><w:p><w:moveTo>{run('Bring ID.')}</w:moveTo>"
    rows = row("Bike", "Hour", "Day") + row("Cargo", "£1", "£2", style="<w:del/>") + row("Racer", "£6", "£22")
    rows += row("£5", "£20", style='<w:gridBefore w:val="1"/>')
    assert said(word(f"<w:p>{changed}</w:p><w:p>{moved}</w:p><w:tbl>{rows}</w:tbl>")) == [
        "Hire costs £6.",
        "Bring ID.",
        "For Bike Racer, the Hour is £6, the Day is £22.",
        "For Hour £5, the Day is £20.",
    ]


def test_words_text_boxes_and_footnotes_are_read_once_under_their_own_heading():
    def heading(text):
        return f'<w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr>{run(text)}</w:p>'

    box = f"<w:txbxContent><w:p>{run('Locks are free.')}</w:p></w:txbxContent>"
    both = f"<mc:Choice Requires='wps'><w:drawing>{box}</w:drawing></mc:Choice><mc:Fallback><w:pict><v:shape><v:textbox>{box}</v:textbox></v:shape></w:pict></mc:Fallback>"
    body = heading("Hire") + f'<w:p>{run("It costs £6")}<w:r><w:footnoteReference w:id="2"/></w:r></w:p>'
    body += f"<w:p><w:r><mc:AlternateContent>{both}</mc:AlternateContent></w:r></w:p>" + heading("Repairs")
    found = read(
        word(body, footnotes=f'<w:footnote w:id="2"><w:p>{run("Not on Sundays.")}</w:p></w:footnote>')
    )
    assert [(one.text, one.heading) for one in found.statements[1:-1]] == [
        ("It costs £6", "Hire"),
        ("Not on Sundays.", "Hire"),
        ("Locks are free.", "Hire"),
    ]


def test_words_automatic_numbers_are_counted_as_word_shows_them():
    def level(depth, kind, pattern):
        own = f'<w:start w:val="1"/><w:numFmt w:val="{kind}"/><w:lvlText w:val="{pattern}"/>'
        return f'<w:lvl w:ilvl="{depth}">{own}</w:lvl>'

    def item(text, depth, id=1):
        return f'<w:p><w:pPr><w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{id}"/></w:numPr></w:pPr>{run(text)}</w:p>'

    levels = level(0, "decimal", "%1.") + level(1, "decimal", "%1.%2.") + level(2, "lowerRoman", "(%3)")
    anew = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride>'
    numbering = f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>' + "".join(
        f'<w:num w:numId="{id}"><w:abstractNumId w:val="0"/>{own}</w:num>' for id, own in ((1, ""), (2, anew))
    )
    items = [("Hire", 0), ("Pay first.", 1), ("Care", 0), ("Lock it.", 1), ("Ring us.", 1), ("by day", 2)]
    items += [("by night", 2), ("Plain", 0, 0), ("Fees", 0, 2), ("Fines", 0, 2)]
    path = word("".join(item(*one) for one in items), numbering=numbering)
    shown = "1. Hire|1.1. Pay first.|2. Care|2.1. Lock it.|2.2. Ring us.|(i) by day|(ii) by night|Plain|7. Fees|8. Fines"
    assert [line.removeprefix("- ") for line in mstack.extract(path).split("\n") if line] == shown.split("|")
    assert "2.2. Ring us." in said(path)


@pytest.mark.parametrize("tabs", ["\t", "\t\t"])
def test_a_table_typed_with_tabs_and_a_list_numbered_by_its_style(tabs):
    document = docx.Document()
    for line in ("Bike\tHour\tDay", f"Racer{tabs}£6\t£22", "Tandem\t£9\t£30"):
        document.add_paragraph(line)
    for step in ("Book.", "Ride."):
        document.add_paragraph(step, "List Number")
    document.save("a.docx")
    assert said(Path("a.docx"))[0] == "For Bike Racer, the Hour is £6, the Day is £22."
    assert mstack.extract("a.docx").endswith("\n1. Book.\n2. Ride.")


def test_words_own_styles_lists_page_headers_and_nested_tables():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Valid until May."
    document.styles.add_style("House", docx.enum.style.WD_STYLE_TYPE.PARAGRAPH).base_style = document.styles[
        "Heading 2"
    ]
    document.add_paragraph("Hire", "House")
    document.add_paragraph("Bring ID", "List Bullet")
    fill(
        outer := document.add_table(3, 3), rows_of("Shop | Opens | Rates\nQuay | 9:00 | \nMill | 8:00 | none")
    )
    fill(outer.cell(1, 2).add_table(2, 2), rows_of("Bike | Day\nRacer | £22"))
    document.save("a.docx")
    found = {one.text: (one.form, one.heading) for one in read(Path("a.docx")).statements}
    assert found["Valid until May."] == ("prose", "") and found["Bring ID"] == ("item", "Hire")
    assert found["For Bike Racer, the Day is £22."] == ("row", "Hire, Quay")
    assert found["For Shop Mill, the Opens is 8:00, the Rates is none."] == ("row", "Hire")


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (0.15, "0%", "15%"),
        (0.12345, "0.0%", "12.3%"),
        (2.675, '"£"#,##0.00', "£2.68"),
        (1234.5, "[$$-409]#,##0.00", "$1,234.50"),
        (7.5, "#,##0.00\\ [$€-407]", "7.50 €"),
        (49, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$49.00"),
        (0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$-"),
        (-49, "$#,##0_);[Red]($#,##0)", "-$49"),
        (0, '0;0;"Free"', "Free"),
        (2_500_000, '0.0,,"m"', "2.5m"),
        (1500, '[>=1000]0.0,"k";0', "1.5k"),
        (14, '0 "days"', "14 days"),
        (501, "00000", "00501"),
        (5550123, "000-0000", "555-0123"),
        (0.1 + 0.2, "General", "0.3"),
        (1200, "General", "1200"),
        (1.5, "# ?/?", "1.5"),
        (46025, "mm-dd-yy", "3 January 2026"),
        (46025, "mmm-yy", "January 2026"),
        (46025.75, "yyyy-mm-dd hh:mm", "3 January 2026 18:00"),
        (0.375, "h:mm AM/PM", "09:00"),
        (1.5, "[h]:mm", "36:00"),
        (True, "General", "Yes"),
    ],
)
def test_a_value_is_read_as_it_is_displayed(value, code, shown):
    assert displayed(value, code) == shown


def test_a_workbook_gives_each_shown_sheet_with_its_cells_and_names_what_it_leaves():
    book = openpyxl.Workbook()
    rates = book.create_sheet("Rates", 0)
    for cells in (
        ["Bike", "Day", "Cost", "Off", "From", "Week"],
        ["Racer", 22, 9, 0.1, datetime.date(2026, 2, 1), "=B2*7"],
        ["Old", 1],
        ["Gone", 2],
    ):
        rates.append(cells)
    rates["B2"].number_format, rates["D2"].number_format = '"£"0.00', "0%"
    rates["A4"].font = rates["B4"].font = Font(strike=True)
    rates.column_dimensions["C"].hidden = rates.row_dimensions[3].hidden = True
    book["Sheet"]["C7"] = "Locks are free."
    book.create_sheet("Draft").sheet_state, book["Draft"]["A1"] = "hidden", "Locks cost £9."
    book.save("a.xlsx")
    found = read(Path("a.xlsx"))
    assert [(str(one.place), one.heading, one.text) for one in found.statements[1:]] == [
        (
            "sheet Rates, cells A2:E2",
            "Rates",
            "For Bike Racer, the Day is £22.00, the Off is 10%, the From is 1 February 2026.",
        ),
        ("sheet Sheet, cells C7", "", "Locks are free."),
    ]
    assert [str(one).split(".")[0] for one in found.unread] == [
        "sheet Rates: its hidden rows and columns are not read",
        "sheet Rates, cells F2: formulas have no stored value",
        "sheet Draft: it is hidden",
    ]


def test_slides_give_their_titles_groups_charts_and_notes():
    deck = pptx.Presentation()
    first, hidden, last = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (1, 1, 6))
    first.shapes.title.text, first.placeholders[1].text = "Hire", "Bring ID\nPay first"
    first.notes_slide.notes_text_frame.text = "Locks are free."
    hidden.shapes.title.text = "Draft"
    hidden.element.set("show", "0")
    last.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Open daily."
    data = CategoryChartData(number_format="0%")
    data.categories = ["Quay", "Mill"]
    data.add_series("Growth", [0.25, 0.1])
    last.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 10**6, 9, 9, data)
    deck.save("a.pptx")
    found = read(Path("a.pptx"))
    assert [(one.place.slide, one.heading, one.text) for one in found.statements[1:]] == [
        (1, "Hire", "Bring ID"),
        (1, "Hire", "Pay first"),
        (1, "Hire", "Locks are free."),
        (3, "", "Open daily."),
        (3, "", "For Quay, the Growth is 25%."),
        (3, "", "For Mill, the Growth is 10%."),
    ]
    assert list(map(str, found.unread)) == ["slide 2: it is hidden"]


def compound(name, data=b""):
    """An Office file from before 2007, which holds one stream of this name."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF
    head = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack(
        "<16x5H6x9I", 62, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end, 0, end, 0
    )
    chain = struct.pack("<10I", 0xFFFFFFFD, end, *range(3, 10), end)
    entries = b"".join(
        struct.pack(
            "<64sHBB3I36xIQ",
            text.encode("utf-16-le"),
            2 * len(text) + 2,
            kind,
            1,
            free,
            free,
            child,
            start,
            size,
        )
        for text, kind, child, start, size in (("Root Entry", 5, 1, end, 0), (name, 2, free, 2, 4096))
    )
    return (
        (head + bytes(4)).ljust(512, b"\xff")
        + chain.ljust(512, b"\xff")
        + entries.ljust(512, b"\0")
        + data.ljust(4096, b"\0")
    )


def test_an_old_workbook_is_read():
    import xlwt

    book = xlwt.Workbook()
    sheet = book.add_sheet("Rates")
    sheet.write_merge(0, 0, 0, 1, "Hire")
    for y, x, value in ((1, 0, "Bike"), (1, 1, "Day"), (2, 0, "Racer"), (2, 1, 22)):
        sheet.write(y, x, value, xlwt.easyxf(num_format_str="$0.00"))
    book.save("a.xls")
    last = read(Path("a.xls")).statements[-1]
    assert (last.text, last.heading, last.place.cells) == (
        "For Bike Racer, the Day is $22.00.",
        "Rates, Hire",
        "A3:B3",
    )


def test_a_file_is_read_as_what_it_is_whatever_its_name():
    expected = ["For Bike Racer, the Day is £22."]
    assert said(saved("a.xls", "<html><table><tr><th>Bike<th>Day<tr><td>Racer<td>£22</table>")) == expected
    assert said(saved("b.xls", "Bike\tDay\nRacer\t£22\n")) == expected
    assert said(word(f"<w:tbl>{row('Bike', 'Day')}{row('Racer', '£22')}</w:tbl>").rename("a.doc")) == expected


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.doc", compound("WordDocument"), "Word's format from before 2007"),
        ("a.ppt", compound("PowerPoint Document"), "PowerPoint's format from before 2007"),
        ("a.xlsx", compound("EncryptedPackage"), "is encrypted"),
        ("a.xls", compound("Workbook", b"nonsense"), "not a readable Excel file"),
        ("a.doc", b"{\\rtf1 Hello}", "Rich Text Format"),
        ("a.odt", zipped({"content.xml": ""}), "OpenDocument"),
        ("a.docx", zipped({"notes.txt": ""}), "zip archive"),
        ("a.docx", zipped({"word/document.xml": "<cut"}), "not a readable Word file"),
        ("a.pptx", b"<!DOCTYPE html><p>Sign in", "is a web page"),
        ("a.pdf", b"<!DOCTYPE html><p>Sign in", "is a web page"),
        ("a.xlsx", b"\0" * 100, "not the kind of file"),
        ("a.html", b"\x89PNG\0\0\1\2" * 9, "not a text file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(name, data, cause):
    with pytest.raises(mstack.InputError, match=f"^{name} (?! ).*{cause.removeprefix('is ')}"):
        mstack.extract(saved(name, data))


def test_a_word_file_of_pictures_says_so():
    with pytest.raises(mstack.InputError, match="only pictures"):
        mstack.extract(word("<w:p><w:r><w:drawing/></w:r></w:p>"))


def test_a_document_cannot_draw_in_another_file():
    secret = saved("secret.txt", "The code is 4711.").absolute()
    parts = zipfile.ZipFile(io.BytesIO(word(f"<w:p>{run('Hello &x;')}</w:p>").read_bytes()))
    body = f'<!DOCTYPE d [<!ENTITY x SYSTEM "{secret.as_uri()}">]>' + parts.read("word/document.xml").decode()
    try:
        found = mstack.extract(saved("a.docx", zipped({"word/document.xml": body})))
    except mstack.InputError as error:
        found = str(error)
    assert "4711" not in found
