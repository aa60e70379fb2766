"""Files that are small on disk and vast when opened are refused, in a process with little memory."""

import json
import os
import random
import subprocess
import sys
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import openpyxl
import pypdfium2
import pytest

import mstack
from mstack.text.documents.extract import read
from mstack.text.documents.readers import worker
from tests.readers.saving import FORMATS, as_excel, rows_of, saved, word, zipped

UNDER_A_CAP = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (400 * 2**20,) * 2)
import mstack
found = {}
for name in sys.argv[1:]:
    try:
        found[name] = mstack.extract(name)[-200:]
    except mstack.InputError as error:
        found[name] = str(error)
print(json.dumps(found))
"""
RATES = rows_of("Bike | Day\nRacer | £22")


def sheet_with(name, old, new):
    source = zipfile.ZipFile(as_excel(RATES))
    parts = {part: source.read(part) for part in source.namelist()}
    parts["xl/worksheets/sheet1.xml"] = parts["xl/worksheets/sheet1.xml"].replace(old, new)
    return saved(name, zipped(parts))


def expanding_pdf():
    """A page whose content is a gigabyte of spaces, compressed twice."""
    packer = zlib.compressobj()
    start, block = (packer.compress(b" " * 2**20) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    stream = zlib.compress(start + block * 1000)
    return (
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj 2 0 obj<</Type/Pages/Count 1/Kids[3 0 R]>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R>>endobj\n"
        b"4 0 obj<</Length %d/Filter[/FlateDecode/FlateDecode]>>stream\n%b\nendstream endobj\ntrailer<</Root 1 0 R>>"
    ) % (len(stream), stream)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_vast_files_are_refused_or_read_small_under_a_cap_on_memory():
    with (
        zipfile.ZipFile("bomb.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("word/document.xml", "w") as part,
    ):
        for _ in range(251):
            part.write(b" " * 2**20)
    pages = pypdfium2.PdfDocument.new()
    for _ in range(5001):
        pages.new_page(9, 9)
    pages.save("pages.pdf")
    far = openpyxl.load_workbook(as_excel(RATES))
    far.active["XFD1048576"] = "Stray"
    far.save("far.xlsx")
    diagonal = "".join(
        f'<row r="{n}"><c r="{openpyxl.utils.get_column_letter(n)}{n}"><v>1</v></c></row>'
        for n in range(9, 9000)
    )
    expected = {
        Path("bomb.docx"): "expands past the limit of 250 MiB",
        Path("pages.pdf"): "5,001 pages, over the limit of 5,000",
        saved("bomb.pdf", expanding_pdf()): "of memory",
        sheet_with(
            "cells.xlsx", b"</row></sheetData>", b"<c><v>1</v></c>" * 10**6 + b"</row></sheetData>"
        ): "1,000,000 cells",
        sheet_with("diagonal.xlsx", b"</sheetData>", diagonal.encode() + b"</sheetData>"): "1,000,000 cells",
        saved("cells.csv", "1,2,3,4\n" * 300_000): "1,000,000 cells",
        saved("ragged.csv", "a," * 5000 + "\n" + "1\n" * 5000): "1,000,000 cells",
        saved(
            "spans.html", "<table><tr>" + "<td colspan=999999999 rowspan=0>x" * 50 + "<tr><td>y" * 5000
        ): "1,000,000 cells",
        word(
            '<w:tbl><w:tr><w:trPr><w:gridBefore w:val="999999999"/></w:trPr></w:tr></w:tbl>'
        ): "1,000,000 cells",
        # These hold little, so they are read.
        Path("far.xlsx"): "Stray",
        sheet_with(
            "merged.xlsx",
            b"</sheetData>",
            b'</sheetData><mergeCells><mergeCell ref="C3:XFD1048576"/></mergeCells>',
        ): "| Racer | £22 |",
        saved(
            "span.html", "<table><tr><td colspan=999999999>Rates<tr><td>Bike<td>Day<tr><td>Racer<td>£22"
        ): "| Racer | £22 |",
    }
    done = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, *expected], capture_output=True, check=True, timeout=300
    )
    found = json.loads(done.stdout)
    assert {name: text for name, text in found.items() if expected[Path(name)] not in text} == {}


def test_a_reader_that_dies_costs_no_later_file_and_threads_do_not_mix_files():
    pages = [saved(f"{n}.html", f"<p>Page {n}") for n in range(6)]
    assert mstack.extract(pages[0]) == "Page 0"
    child = worker._idle[os.getpid()].process
    child.kill()
    child.wait()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(mstack.extract, pages)) == [f"Page {n}" for n in range(6)]


@pytest.mark.parametrize("save", FORMATS[3:8])
def test_a_damaged_file_gives_statements_or_an_input_error(save):
    path, rng = save(RATES), random.Random(0)
    whole = path.read_bytes()
    for _ in range(12):
        data, at = bytearray(whole), rng.randrange(len(whole))
        data[at : at + rng.choice((1, 20, len(whole)))] = rng.randbytes(rng.choice((0, 1, 20)))
        with suppress(mstack.InputError):
            found = read(saved(path, bytes(data)))
            assert all(found.text[one.start : one.end].strip().encode() for one in found.statements)
