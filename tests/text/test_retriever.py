"""Other libraries' documents as context, and a route's own retriever."""

import asyncio
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore

import mstack
from mstack.config import Route
from mstack.evaluate import plugins
from mstack.learn import identity
from mstack.learn.labels.item_sources import sources_for
from mstack.request import from_log
from mstack.runtime.threads import wait
from tests.conftest import stack
from tests.doors import Served, eventually, result_of
from tests.server import prompt_of

HOSTED = {"local_checks": False, "judge": {"model": "openai/judge"}}
REFUNDS, GIFTS = "Refunds are paid within 14 days.", "Gift cards never expire."


def where(result):
    return [(one.doc_id, one.place) for claim in result.claims for one in claim.citations]


@pytest.fixture
def own(monkeypatch):
    """The module `own`, whose `search` a test sets."""
    monkeypatch.setitem(sys.modules, "own", module := types.ModuleType("own"))
    plugins.load.cache_clear()
    return module


@pytest.mark.parametrize(
    ("metadata", "id", "place"),
    [
        ({"source": "terms.pdf", "page": 2, "page_label": "iii", "total_pages": 9}, "terms.pdf", "page iii"),
        ({"source": "terms.pdf", "page": 0, "total_pages": 9}, "terms.pdf", "page 1"),
        ({"source": "terms.pdf", "page": 3.0}, "terms.pdf", "page 3"),
        ({"source": Path("terms.docx"), "page_number": 4}, "terms.docx", "page 4"),
        ({"source": None}, "its-own", ""),
    ],
)
def test_a_langchain_document_is_cited_by_its_source_and_page(server, metadata, id, place):
    document = Document(f"Welcome. {REFUNDS}", id="its-own", metadata=metadata)
    for context in (document, [GIFTS, document], [(document, 0.9)]):
        result = stack(**HOSTED).check(REFUNDS, context=context)
        assert where(result) == [(id, place)] and result.claims[0].citations[0].start == 9


def test_chunks_of_one_file_keep_apart_and_repeats_count_once(server):
    chunks = [
        Document(text, metadata={"source": "a.pdf", "page": n}) for n, text in [(1, REFUNDS), (5, GIFTS)]
    ]
    routes = stack(**HOSTED)
    found = routes.check(f"{REFUNDS} {GIFTS}", context=[chunks[0], *chunks, Document("Hello.")])
    assert where(found) == [("a.pdf", "page 1"), ("a.pdf#2", "page 5")]
    for page in (7, 8):  # the same text is not taken for the same place
        found = routes.check(GIFTS, context=[{"id": "b", "text": GIFTS, "page": page}])
        assert where(found) == [("b", f"page {page}")]


def test_llamaindex_documents_nodes_and_scored_nodes(server):
    from llama_index.core import schema
    from llama_index.core.node_parser import SentenceSplitter

    metadata = {"file_name": "terms.pdf", "file_path": "/srv/terms.pdf", "page_label": "7"}
    document = schema.Document(text=REFUNDS, metadata=metadata)
    splitter = SentenceSplitter(tokenizer=str.split, chunking_tokenizer_fn=str.splitlines)
    (node,) = splitter.get_nodes_from_documents([document])
    for context in (document, [node], [schema.NodeWithScore(node=node, score=0.5)]):
        result = stack(**HOSTED).check(REFUNDS, context=context)
        assert where(result) == [("terms.pdf", "page 7")] and result.claims[0].citations[0].start == 0
    assert "/srv" not in prompt_of(server.requests[-1])
    bare = splitter.get_nodes_from_documents([schema.Document(text=REFUNDS, id_="terms")])
    assert where(stack(**HOSTED).check(REFUNDS, context=bare)) == [("terms", "")]


@pytest.mark.parametrize("form", ["sync", "async", "generator", "async generator"])
def test_a_vector_store_serves_a_route_and_all_that_it_finds_is_shown(server, own, form):
    texts = [*(f"Shelf {i} is blue." for i in range(7)), REFUNDS]
    store = InMemoryVectorStore(DeterministicFakeEmbedding(size=8))
    store.add_documents(
        [Document(t, metadata={"source": f"{i}.pdf", "page": 2}) for i, t in enumerate(texts)]
    )
    found = store.as_retriever(search_kwargs={"k": 8})

    async def yielding(question):
        for document in await found.ainvoke(question):
            yield document

    forms = {"sync": found.invoke, "async": found.ainvoke, "async generator": yielding}
    own.search = forms.get(form, lambda question: iter(found.invoke(question)))
    server.says(REFUNDS)
    result = stack(retriever="own:search", passages=2, **HOSTED).answer("When do I get my money back?")
    assert (result.action, where(result)) == ("emit", [("7.pdf", "page 2")])
    assert all(text in prompt_of(server.requests[0]) for text in texts)


def test_a_retriever_adds_to_docs_and_tool_results_and_context_replaces_it(server, own):
    Path("terms.md").write_text(GIFTS)
    asked = []
    own.search = lambda question: asked.append(question) or [{"id": "terms.md", "text": REFUNDS}]
    routes = stack(retriever="own:search", docs="terms.md", **HOSTED)
    assert where(routes.check(f"{GIFTS} {REFUNDS}", query="Rules?")) == [("terms.md", ""), ("terms.md#2", "")]
    assert routes.check(REFUNDS, context=GIFTS).action == "abstain" and asked == ["Rules?"]
    call = {"id": "1", "type": "function", "function": {"name": "order", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "And my order?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Order 5 has shipped."},
    ]
    server.says(f"Order 5 has shipped. {REFUNDS}")
    served = Served(routes)
    try:
        result = result_of(served.client().chat.completions.create(model="test", messages=messages))
    finally:
        served.close()
    assert [claim["citations"][0]["doc_id"] for claim in result["claims"]] == ["tool:2", "terms.md#2"]


def test_a_retriever_that_finds_nothing_supports_nothing(server, own):
    own.search = lambda question: []
    assert stack(retriever="own:search", **HOSTED).check(REFUNDS).action == "abstain"


def test_its_passages_are_logged_for_labelling_and_used_again_until_the_retriever_is_edited(server):
    Path("db.txt").write_text(REFUNDS)
    code = "def search(question):\n    return [{'id': 'terms', 'text': open('db.txt').read(), 'page': 3}]\n"
    Path("first.py").write_text(code)
    Path("edited.py").write_text(code + "# edited\n")
    Path("terms.md").write_text(GIFTS)
    routes = stack(retriever="first.py:search", docs="terms.md", **HOSTED)
    id, (name, route) = routes.check(REFUNDS).id, routes.config.route()
    Path("db.txt").write_text("Shelves are blue.")

    def again(route):
        return wait(routes.engine.decide(from_log(routes.log, id), name, route))[0]

    assert where(again(route)) == [("terms", "page 3")] and routes.check(REFUNDS).action == "abstain"
    assert again(stack(retriever="edited.py:search", **HOSTED).config.route()[1]).action == "abstain"
    shown, _ = sources_for(routes.log, routes.log.get(id), route, REFUNDS)
    assert {one.text for one in shown} == {REFUNDS, GIFTS}
    key = routes.log.get(id)["request"]["context"]
    routes.audit.erase(older_than_days=0)
    private = stack(retriever="first.py:search", store_text=False, **HOSTED)
    assert (
        not routes.log.kept([key]) and "context" not in private.log.get(private.check(REFUNDS).id)["request"]
    )


def test_it_is_in_the_manifest_only_when_set():
    for name in ("a", "b"):
        Path(f"{name}.py").write_text(f"def search(question):\n    return ['{name}']\n")
    bare, a, b = (
        identity.manifest(
            Route(model="openai/m", retriever=name and f"{Path(name).absolute()}:search", **HOSTED)
        )
        for name in (None, "a.py", "b.py")
    )
    assert identity.changed(bare, a) == identity.changed(a, b) == list(a.keys() - bare.keys()) != []


async def exits_in_a_task(question):
    async def leave():
        sys.exit(3)

    await asyncio.create_task(leave())


@pytest.mark.parametrize(
    ("search", "error", "message"),
    [
        (exits_in_a_task, mstack.ProviderError, "own:search failed: SystemExit"),
        (lambda question: 1 / 0, mstack.ProviderError, "own:search failed: ZeroDivisionError"),
        (lambda question: sys.exit(3), mstack.ProviderError, "own:search failed: SystemExit"),
        (lambda: [], mstack.ProviderError, "own:search failed: TypeError"),
        (lambda question: None, mstack.ConfigError, "must return a list, and not a NoneType"),
        (lambda question: [Path("terms.md")], mstack.ConfigError, "Path is no string"),
        (lambda question: ["\ud800"], mstack.ConfigError, "not valid Unicode"),
        ("text", mstack.ConfigError, "is not a function"),
    ],
)
def test_a_retriever_that_fails_is_named_and_nothing_is_spent(server, own, search, error, message):
    own.search = search
    with pytest.raises(error, match=message):
        stack(retriever="own:search", **HOSTED).answer("When?")
    assert not server.requests


def test_a_retriever_that_hangs_meets_the_time_cap_and_holds_up_no_other_request(server, own):
    began, go_on = [], threading.Event()
    own.search = lambda question: began.append(question) or go_on.wait(60)
    own.asleep = lambda question: asyncio.sleep(60)
    for name in ("own:search", "own:asleep"):
        with pytest.raises(mstack.OutOfTime, match="retriever"):
            stack(retriever=name, budget={"timeout_s": 0.7}, **HOSTED).answer("When?")
    routes = stack(retriever="own:search", **HOSTED)
    with ThreadPoolExecutor(40) as pool:  # more than asyncio's pool of threads
        waiting = [pool.submit(routes.check, REFUNDS) for _ in range(40)]
        eventually(lambda: len(began) == 41)
        assert routes.check(REFUNDS, context=REFUNDS).action == "emit"
        assert not any(one.done() for one in waiting)
        go_on.set()
