"""The index: what it keeps, whom it holds up, what it skips, and where its citations point."""

import asyncio
import json
import logging
import os
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import bm25s
import httpx2
import numpy as np
import pytest

import mstack
from mstack.request import content_hash, from_log
from mstack.text import embeddings
from mstack.text.documents import bm25, files, folders, index, progress, reading, vectors
from mstack.text.documents.model import EXTRACTION, Place, Unread
from mstack.text.documents.readers import worker
from mstack.text.documents.sources import gather
from mstack.text.words import terms
from tests.conftest import notes, stack
from tests.doors import Served, eventually
from tests.project.test_promises import STORED, restored
from tests.server import prompt_of
from tests.text.test_documents import pdf

HOSTED = {"local_checks": False, "judge": {"model": "openai/judge"}}


def write(contents, folder="docs"):
    for name, data in contents.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return Path(folder)


def lockers(count, first=0):
    """A text with one passage for each locker."""
    more = "It is cleaned every week, and its door is checked at the same time by the caretaker. " * 4
    return "\n\n".join(
        f"# Row {i}\n\nLocker {i} has the code {7 * i + 1000}. {more}" for i in range(first, count)
    )


def cited(routes, claim, **options):
    return [one.doc_id for one in routes.check(claim, **options).claims[0].citations]


def warned(caplog):
    found = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    caplog.clear()
    return found


@pytest.fixture
def read(monkeypatch):
    """The names of the files that are parsed in this process."""
    names, real = [], reading.read
    monkeypatch.setattr(reading, "read", lambda path: names.append(path.name) or real(path))
    return names


@pytest.fixture
def embedded(monkeypatch):
    """The passages that the index gives to the embedder."""
    texts, real = [], vectors.embed_step

    def step(name, new):
        texts.extend(new[: len(found := real(name, new))])
        return found

    monkeypatch.setattr(vectors, "embed_step", step)
    return texts


def test_bm25_gives_the_scores_of_bm25s():
    rng = random.Random(0)
    words = ["refund", "café", "the", "14", "3.5", "東京", *(f"w{chr(97 + i)}x" for i in range(26))]
    for _ in range(20):
        texts = [" ".join(rng.choices(words, k=rng.randint(0, 30))) for _ in range(rng.randint(3, 40))]
        documents = [texts[:1], texts[1:2], texts[2:]]
        ours = bm25.BM25(list(map(bm25.count_terms, documents)), list(map(len, documents)))
        theirs = bm25s.BM25()
        theirs.index([terms(text) or ["_"] for text in texts], show_progress=False)
        query = " ".join(["refund", "unseen", *rng.choices(words, k=6)])
        assert np.array_equal(ours.scores(query), theirs.get_scores(terms(query)))


def test_only_new_content_is_read_and_only_new_passages_are_embedded(read, embedded):
    docs = write({"a.md": lockers(6), "b.md": "Glue costs $4."})

    def work():  # a new stack each time, so that only the disk remembers
        read.clear(), embedded.clear()
        asyncio.run(stack(docs="docs").aindex())
        return sorted(read), len(embedded)

    assert work() == (["a.md", "b.md"], 7)
    assert work() == ([], 0)
    (docs / "a.md").rename(docs / "moved.md")
    shutil.copy(docs / "b.md", docs / "copy.md")
    assert work() == ([], 0)
    before = (docs / "moved.md").stat()
    write({"moved.md": lockers(6).replace("1021", "9999")})
    os.utime(docs / "moved.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    asyncio.run(stack(docs="docs", **HOSTED).aindex())  # a route with no embedder reads the edit first
    assert read == ["moved.md"] and work() == ([], 1) and "9999" in embedded[0]

    def matrix(home):
        found = index.Index(Path(home)).corpus(
            gather(docs), embedder := mstack.Stack().config.defaults.embedder, 5
        )
        return np.concatenate([document.vectors[embedder] for document in found.documents])

    assert np.array_equal(matrix("home/index"), matrix("afresh"))  # so no result depends on the history


def test_the_index_is_made_again_if_damaged_or_older_and_keeps_no_text_that_is_gone(
    server, home, read, monkeypatch
):
    docs = write({"a.md": "Cats purr.", "b.md": "The vault opens with swordfish."})
    write({f"{'0' * 64}.json": '{"version": 2, "text": "Cats bark."}'}, home / "index")
    assert cited(stack(docs="docs", **HOSTED), "Cats purr.") == ["a.md"]
    (file,) = (home / "index").iterdir()
    assert b"swordfish" in file.read_bytes()
    (docs / "b.md").unlink()
    assert cited(stack(docs="docs", **HOSTED), "The vault opens with swordfish.") == []
    assert b"swordfish" not in file.read_bytes()
    whole = file.read_bytes()
    for damaged in (whole[:20], whole[:5000], whole[:4096] + b"\xff" * (len(whole) - 4096)):
        file.write_bytes(damaged)
        assert cited(stack(docs="docs", **HOSTED), "Cats purr.") == ["a.md"]
    read.clear()
    monkeypatch.setattr(files, "fingerprint", lambda: "another version")
    assert cited(stack(docs="docs", **HOSTED), "Cats purr.") == read == ["a.md"]


def test_an_index_that_cannot_be_written_is_named(server, home):
    write({"index": "in the way"}, home)
    routes = stack(docs=str(write({"a.md": "Cats purr."})), **HOSTED)
    with pytest.raises(mstack.StoreError, match="Cannot write the document index"):
        routes.check("Cats purr.")
    (home / "index").unlink()
    assert cited(routes, "Cats purr.") == ["a.md"]


@pytest.mark.parametrize("is_large", [False, True])
def test_no_request_cites_what_a_file_no_longer_holds(server, monkeypatch, is_large):
    monkeypatch.setattr(folders, "LARGE", 2 if is_large else 500)
    monkeypatch.setattr(folders, "DELAY_S", 1000)
    docs, routes = write({"a.md": "Cats purr.", "b.md": "Bees hum."}), stack(docs="docs", **HOSTED)
    assert cited(routes, "Cats purr.") == ["a.md"]
    write({"a.md": "Dogs bark."})
    assert (cited(routes, "Cats purr."), cited(routes, "Dogs bark.")) == ([], ["a.md"])
    (docs / "a.md").unlink()
    assert cited(routes, "Dogs bark.") == []


def test_a_file_that_changes_while_it_is_read_is_not_stored_under_its_old_hash(server, monkeypatch):
    write({"a.md": "Cats purr."})
    real = reading.read
    with monkeypatch.context() as patch:
        patch.setattr(reading, "read", lambda path: path.write_text("Dogs bark!!") and real(path))
        assert cited(stack(docs="docs", **HOSTED), "Dogs bark.") == ["a.md"]
    write({"a.md": "Cats purr."})
    assert cited(stack(docs="docs", **HOSTED), "Cats purr.") == ["a.md"]


def test_reading_holds_up_only_its_own_route_and_is_done_once_and_off_the_clock(server, monkeypatch):
    write({"slow.md": "Cats purr."}), write({"b.md": "Bees hum."}, "other")
    hasty = {"docs": "docs", "budget": {"timeout_s": 2}}
    routes = mstack.Stack({"defaults": HOSTED, "routes": {"a": hasty, "b": {"docs": "other"}}})
    real, began, go_on = reading.read, [], threading.Event()

    def slowly(path):
        if path.name == "slow.md":
            began.append(path)
            assert go_on.wait(30)
        return real(path)

    monkeypatch.setattr(reading, "read", slowly)
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(cited, routes, "Cats purr.", route="a") for _ in range(2)]
        eventually(lambda: began)
        assert cited(routes, "Bees hum.", route="b") == ["b.md"]
        assert not go_on.wait(2) and not any(one.done() for one in waiting)
        go_on.set()
        assert [one.result() for one in waiting] == [["slow.md"]] * 2 and len(began) == 1


def test_a_large_new_file_is_searched_while_it_is_embedded_unless_the_route_is_to_be_certified(
    server, monkeypatch
):
    write({"a.md": lockers(6)})
    monkeypatch.setattr(index, "SHORT_WAIT", 4)
    shared = {"docs": "docs", "judge": {"model": "openai/judge"}, "checkers": {"reader": None}}
    routes = mstack.Stack({"defaults": shared, "routes": {"a": {}, "strict": {"risk": {"alpha": 0.1}}}})
    assert "still being indexed" not in notes(routes.check("Locker 3 has the code 1021.", route="a"))
    real, go_on = vectors.on_model_thread, threading.Event()
    monkeypatch.setattr(
        vectors,
        "on_model_thread",
        lambda work, *args: (work is not embeddings.embed_step or go_on.wait(60)) and real(work, *args),
    )
    write({"new.md": lockers(12, 6)})
    with ThreadPoolExecutor(1) as pool:
        strict = pool.submit(routes.check, "Locker 9 has the code 1063.", route="strict")
        early = routes.check("Locker 9 has the code 1063.", route="a")
        assert early.claims[0].citations[0].doc_id == "new.md" and "still being indexed" in notes(early)
        assert not strict.done()
        go_on.set()
        assert strict.result().action == "emit" and "still being indexed" not in notes(strict.result())
    assert "still being indexed" not in notes(routes.check("Locker 9 has the code 1063.", route="a"))


def test_a_long_text_embeds_only_a_shortlist_and_evidence_is_found_anywhere(server, monkeypatch):
    text, count, real = lockers(2100), [], embeddings.embed
    monkeypatch.setattr(
        embeddings, "embed", lambda name, texts, **k: count.extend(texts) or real(name, texts, **k)
    )
    routes, short = stack(passages=2), "Dogs and cats are welcome in every bedroom."
    assert len(text) > 800_000
    server.says("unanswerable")
    for i in (0, 1050, 2099):
        routes.answer(f"What is the code of locker {i}?", context=[text, short])
        assert f"Locker {i} has the code {7 * i + 1000}." in prompt_of(server.requests[-1])
    routes.answer("Can I bring my pet?", context=[text, short])  # a short text beside it is found by meaning
    assert short in prompt_of(server.requests[-1]) and len(count) < 50


def test_large_reads_go_to_a_child_process_whose_crash_costs_one_file(server, read, monkeypatch, caplog):
    write(
        {"a.md": "Cats purr.", "b.md": "Bees hum.", "c.pdf": pdf("Dogs bark."), "d.pdf": b"%PDF-1.4 no more"}
    )
    monkeypatch.setattr(files, "APART", 1)
    monkeypatch.setattr(progress, "EVERY_S", 0)
    real = worker._Child.ask

    def crashing(child, *job):
        if b"Bees hum." in job:
            child.process.kill()
            child.process.wait()
        return real(child, *job)

    monkeypatch.setattr(worker._Child, "ask", crashing)
    caplog.set_level(logging.INFO, "mstack")
    routes = stack(docs="docs", **HOSTED)
    assert (cited(routes, "Cats purr."), cited(routes, "Dogs bark."), read) == (["a.md"], ["c.pdf"], [])
    assert "Reading documents: 3 of 4" in caplog.messages
    crashed, damaged = warned(caplog)
    assert "b.md made its reader crash" in crashed and damaged.count("d.pdf") == 1
    monkeypatch.setattr(files, "APART", 10**9)
    assert cited(stack(docs="docs", **HOSTED), "Bees hum.") == read == ["b.md"]  # a crash is not stored


@pytest.fixture
def mixed():
    """A folder with one good file, and one of each kind that cannot be used."""
    docs = write(
        {"good.md": "Cats purr.", "blank.pdf": pdf(""), "empty.txt": "", "bad.json": "{", "logo.xyz": "x"}
    )
    with (docs / "huge.txt").open("wb") as file:
        file.truncate(folders.FILE_LIMIT + 1)
    (docs / "gone.md").symlink_to("nowhere")
    (docs / "linked").symlink_to(docs.absolute(), target_is_directory=True)
    os.mkfifo(docs / "pipe.txt")
    return {"bad.json", "blank.pdf", "empty.txt", "gone.md", "huge.txt", "linked", "logo.xyz", "pipe.txt"}


def test_a_folders_bad_files_warn_once_and_a_named_one_raises(server, mixed, caplog):
    routes = stack(docs="docs", **HOSTED)
    assert cited(routes, "Cats purr.") == ["good.md"]
    lines = warned(caplog)
    assert sorted(Path(line.split()[1]).name for line in lines) == sorted(mixed)
    write({"more.md": "Bees hum.", "worse.json": "["})
    assert cited(routes, "Bees hum.") == ["more.md"]
    assert ["worse.json is not valid JSON" in line for line in warned(caplog)] == [True]
    for name, cause in [
        ("bad.json", "not valid JSON"),
        ("huge.txt", "over the limit"),
        ("gone.md", "not exist"),
    ]:
        with pytest.raises(mstack.InputError, match=f"{name}.*{cause}"):
            routes.check("Cats purr.", context=[Path("docs/good.md"), Path("docs", name)])
    again = from_log(routes.log, routes.check("Cats purr.", context=Path("docs")).id)
    assert content_hash(again.sources) == content_hash(gather(Path("docs")))
    result, _ = asyncio.run(
        mstack.runtime.threads.hand_over(routes.engine.decide(again, *routes.config.route()))
    )
    assert result.action == "emit"


def test_many_bad_files_give_few_warnings(server, caplog):
    write({"a.md": "Cats purr."} | {f"{i}.{suffix}": "{" for i in range(30) for suffix in ("json", "xyz")})
    assert cited(stack(docs="docs", **HOSTED), "Cats purr.") == ["a.md"]
    lines = warned(caplog)
    assert len(lines) == 12 and lines[0].endswith("30 .xyz.") and "20 more" in lines[-1]


def test_a_served_route_outlives_a_bad_file_and_says_when_none_is_left(server):
    docs = write({"a.md": "Cats purr.", "blank.pdf": pdf("")})
    served = Served(stack(docs="docs", **HOSTED))
    web = httpx2.Client(base_url=served.url, timeout=30)

    def statuses():
        return web.post("/v1/check", json={"response": "Cats purr."}).status_code, web.get(
            "/ready"
        ).status_code

    try:
        assert statuses() == (200, 200)
        (docs / "a.md").unlink()
        assert statuses() == (500, 503)
        assert "'test' cannot read its documents" in web.get("/ready").text
        assert "blank.pdf" not in web.get("/ready").text
        with pytest.raises(mstack.ConfigError, match=r"no readable document.*blank\.pdf"):
            served.stack.check("Cats purr.")
        write({"b.md": "Cats purr."})
        assert statuses() == (200, 200)
    finally:
        served.close()


def test_mstack_docs_shows_what_was_read_and_why_the_rest_was_not(cli, mixed, monkeypatch):
    write(
        {
            "fares.csv": "plan,price\nTeam,$40\n",
            "two.pdf": pdf("One.", "Two."),
            "\x1b[2Jodd.md": "A \x1b[2J b.",
        }
    )
    Path("mstack.yaml").write_text("routes: {shop: {docs: docs}, bare: {}}")
    shown = cli("docs", "docs")
    assert shown.status == 0 and shown.out.endswith("4 read whole, 0 partly, 8 skipped.\n")
    assert "skipped  bad.json: It is not valid JSON" in shown.out and "read     two.pdf: 2 pages" in shown.out
    found = json.loads(cli("docs", "--route", "shop", "--json", "--text").out)
    rows = {row["id"]: row for row in found["files"]}
    assert {id for id, row in rows.items() if row["status"] == "skipped" and row["why"]} == mixed
    assert rows["fares.csv"]["text"] == mstack.extract("docs/fares.csv") and rows["fares.csv"]["rows"] == 1
    text = cli("docs", "docs", "--text").out
    assert rows["fares.csv"]["passages"][0]["text"] in text and "\x1b" not in text
    for arguments, cause in [
        (["docs/bad.json"], "JSON"),
        (["nowhere"], "not exist"),
        (["--route", "bare"], "no docs"),
    ]:
        failed = cli("docs", *arguments)
        assert failed.status == 2 and cause in failed.err


def test_a_failure_is_remembered_until_mstack_docs_tries_again(server, cli, read):
    write({"a.md": "Cats purr.", "bad.json": "{"})
    for _ in range(2):
        assert cited(stack(docs="docs", **HOSTED), "Cats purr.") == ["a.md"]
    assert cli("docs", "docs").status == 0 and read == ["a.md", "bad.json", "bad.json"]


def test_a_page_that_is_not_read_is_named_once(server, cli, caplog, monkeypatch):
    real, unread = reading.read, [Unread(Place(page=2), "it is a scan")]  # whether OCR is installed or not
    monkeypatch.setattr(reading, "read", lambda path: replace(real(path), unread=unread))
    routes = stack(docs=str(write({"a.md": "Cats purr."}) / "a.md"), **HOSTED)
    assert cited(routes, "Cats purr.") == cited(routes, "Cats purr.") == ["a.md"]
    (line,) = warned(caplog)
    assert line.endswith("a.md: page 2: it is a scan")
    assert cli("docs", "docs").out.startswith(
        "partly   a.md: 1 statement, 10 characters\n         not read: page 2"
    )


def test_a_citation_says_where_to_look(server, cli):
    write({"guide.pdf": pdf("Welcome.", "Cats purr."), "shop.md": "# Shop\n\n## Bees\n\nBees hum."})
    Path("mstack.yaml").write_text(json.dumps({"routes": {"test": {"docs": "docs", **HOSTED}}}))
    routes = mstack.Stack.from_config()
    for claim, place in [("Cats purr.", "page 2"), ("Bees hum.", "under Shop, Bees")]:
        result = routes.check(claim)
        (one,) = result.claims[0].citations
        assert (one.place, one.extraction) == (place, EXTRACTION)
        assert one == mstack.Citation.of(one.doc_id, mstack.extract(f"docs/{one.doc_id}"), one.start, one.end)
        assert json.loads(cli("check", claim, "--json").out)["claims"][0]["citations"][0]["place"] == place
        for text in (result.explain(), cli("check", claim).out, cli("audit", "show", result.id).out):
            assert f"{one.doc_id}:{one.start}-{one.end}, {place}" in text
    (plain,) = routes.check("Cats purr.", context="Cats purr.").claims[0].citations
    assert (plain.place, plain.extraction, plain.location) == ("", None, "0:0-10")
    routes.audit.erase([result.id])
    erased = cli("audit", "show", result.id)
    assert erased.status == 0 and "Bees" not in erased.out + json.dumps(routes.audit.show(result.id))


def test_a_released_homes_citations_verify_without_their_documents(home, cli):
    restored(STORED, home)
    rows = json.loads((home / "expected.json").read_text("utf-8"))["requests"]
    found = [
        (row["result"]["id"], one) for row in rows for c in row["result"]["claims"] for one in c["citations"]
    ]
    kept = [(id, mstack.Citation(**one)) for id, one in found if "text" in one]
    assert kept
    for id, one in kept:
        assert one.verify() and not replace(one, text=one.text.swapcase()).verify()
        assert not replace(one, end=one.end + 1).verify()
        assert f"{one.location} sha256 {one.sha256} {one.text}" in cli("audit", "show", id).out
