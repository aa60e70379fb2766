import json
from pathlib import Path

import pytest
from fpdf import FPDF

import mstack
from mstack.text.documents import extract
from mstack.text.documents import sources as documents
from tests.conftest import stack
from tests.server import prompt_of


def pdf(*pages, password=None):
    document = FPDF()
    document.set_font("Helvetica", size=14)
    if password:
        document.set_encryption(password, password)
    for text in pages:
        document.add_page()
        document.multi_cell(90, text=text)
    return bytes(document.output())


FILES = {
    "a.txt": "The café in the north wing is open to visitors and to all members of\nthe staff. It shuts at 17:00.".encode(
        "cp1252"
    ),
    "guide/b.md": "# Parking\r\n\r\n- The **west** car park has 80 spaces.\r\n".encode("utf-16"),
    "c.HTML": b"<title>x</title><script>var a='The gym is free.'</script><p>The gym costs<br>"
    b"&pound;5 a <b>visit</b>.<p hidden>x</p><div hidden><div>x</div>The gym is free.</div>"
    b"<table><tr><th>room<th>seats<tr><td>Oak<td>12<tr><td>Elm<td><p>30</table>",
    "d.pdf": pdf("Welcome.", "The fire assembly point is beside the old water tower on the hill."),
    "e.csv": 'Price list;;\n\nitem;price;note\nHammer;"$14";"big; heavy"\nGlue;$4;\n'.encode("utf-8-sig"),
    "f.json": json.dumps(
        {"lifts": [{"name": "Lift A", "max_people": 8}, {"name": "Lift B", "max_people": 13}]}
    ).encode(),
    "logo.png": b"\x89PNG\0\0",
    ".git/notes.txt": b"The gym is free.",
    "blank.txt": b"",
}


@pytest.fixture
def folder(tmp_path):
    for name, data in FILES.items():
        (tmp_path / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "docs" / name).write_bytes(data)
    return tmp_path / "docs"


@pytest.mark.parametrize(
    ("claim", "file", "quoted"),
    [
        ("The café shuts at 5 pm.", "a.txt", "It shuts at 17:00."),
        ("There are 80 spaces in the west car park.", "guide/b.md", "The **west** car park has 80 spaces."),
        ("A visit to the gym costs £5.", "c.HTML", "£5 a visit"),
        ("The Elm room has 30 seats.", "c.HTML", "Elm | 30"),
        ("The fire assembly point is next to the old water tower.", "d.pdf", "assembly point"),
        ("A hammer costs $14.", "e.csv", 'Hammer;"$14";"big; heavy"'),
        ("Lift B takes at most 13 people.", "f.json", '"max_people": 13'),
    ],
)
def test_each_format_is_cited_by_path_and_offsets(folder, claim, file, quoted):
    (found,) = mstack.check(claim, context=folder).claims
    citation = found.citations[0]
    assert (found.verdict, citation.doc_id) == ("supported", file)
    assert quoted in citation.text == mstack.extract(folder / file)[citation.start : citation.end]


def test_scripts_hidden_elements_and_hidden_files_are_not_sources(folder):
    assert mstack.check("The gym is free.", context=folder).action == "abstain"


def test_html_in_the_encoding_that_it_declares(tmp_path):
    (tmp_path / "a.html").write_bytes('<meta charset="windows-1251"><p>Музей'.encode("cp1251"))
    assert mstack.extract("a.html") == "Музей"


def test_retrieval_finds_by_meaning_and_by_rare_words(server):
    pages = [f"Locker {700 + i} is on floor {i % 4} and is cleaned weekly." for i in range(40)]
    pages[17] = "Dogs and cats are welcome in every bedroom."
    server.says("unanswerable")
    for question, page in [("Can I bring my pet?", 17), ("Where is locker 731?", 31)]:
        stack(passages=2).answer(question, context=pages)
        assert pages[page] in prompt_of(server.requests[-1])
        assert prompt_of(server.requests[-1]).count("Source:") == 2


def test_files_of_one_name_in_two_folders_keep_apart():
    for name, text in [("a", "Apes climb."), ("b", "Bees hum.")]:
        Path(name).mkdir()
        Path(name, "x.txt").write_text(text)
    result = mstack.check("Apes climb. Bees hum.", context=[Path("a"), Path("b")])
    assert [claim.citations[0].doc_id for claim in result.claims] == ["a/x.txt", "b/x.txt"]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("gone.txt", None, "does not exist"),
        ("empty.txt", b" \n", "holds no text"),
        ("image.txt", b"\x89PNG\0\0\1\2" * 3, "not a text file"),
        ("report.docx", b"PK\x03\x04 zipped", "not a readable Word file"),
        ("broken.pdf", b"%PDF-1.4 nothing more", "not a readable PDF"),
        ("scan.pdf", pdf(""), "OCR"),
        ("locked.pdf", pdf("Secret.", password="x"), "encrypted"),
        ("broken.json", b'{"a": 1,', "not valid JSON"),
        ("deep.json", b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_document_is_named(name, data, message):
    if data is not None:
        Path(name).write_bytes(data)
    with pytest.raises(mstack.InputError, match=f"{name}.*{message}"):
        mstack.check("Cats purr.", context=Path(name))


def test_limits_on_files(folder, monkeypatch):
    with Path("huge.txt").open("wb") as file:
        file.truncate(extract.FILE_LIMIT + 1)
    with pytest.raises(mstack.InputError, match="limit of 50 MiB"):
        mstack.check("Cats purr.", context=Path("huge.txt"))
    Path("nothing").mkdir()
    with pytest.raises(mstack.InputError, match="holds no documents"):
        mstack.check("Cats purr.", context=Path("nothing"))
    monkeypatch.setattr(documents, "FILES_LIMIT", 3)
    with pytest.raises(mstack.InputError, match="limit of 3 documents"):
        mstack.check("Cats purr.", context=folder)
