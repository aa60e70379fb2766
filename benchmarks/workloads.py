"""What `benchmarks.speed` times in M-Stack's environment. Models are loaded first, and no input repeats."""

import asyncio
import statistics
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import mstack
from benchmarks import questions, responses
from benchmarks.peers import NLI, trivia_rows
from benchmarks.timing import now, peak_gb, profiled, seconds
from mstack.config import render
from mstack.config.prompts import default_prompt
from mstack.providers.base import Call
from mstack.providers.local import Local
from mstack.runtime import hub
from mstack.runtime.clock import Clock
from mstack.runtime.threads import compute, wait
from mstack.text import nli
from tests.server import Server, choice

LATENCY_S = 1.0
NEW_TOKENS = 32


def _checked(checks: Callable[[mstack.Stack], object], items: int) -> dict:
    stack = mstack.Stack()
    stack.check("The mill is old.", samples=["The mill opened long ago."])
    nli._known.clear()
    model = hub.pretrained(NLI, "SequenceClassification")[1]
    found = profiled(lambda: checks(stack), items, [model])
    return found | {"peak_gb": peak_gb(), "precision": str(model.dtype).removeprefix("torch.")}


def _trivia(data: Path, split: str, n: int) -> list[dict]:
    return [
        {"response": row["samples"][0], "query": row["question"], "samples": row["samples"][1:5]}
        for row in trivia_rows(split, data)[:n]
    ]


def scoring(data: Path, split: str, n: int) -> dict:
    asked = _trivia(data, split, n)
    return _checked(lambda stack: [stack.check(**one) for one in asked], n)


def sentences(data: Path, split: str, n: int) -> dict:
    passages = responses.wikibio(split, data)[:n]
    return _checked(lambda stack: [stack.check(one.text, samples=one.samples) for one in passages], n)


def at_once(data: Path, split: str, n: int) -> dict:
    asked = _trivia(data, split, n)

    async def check_all(stack: mstack.Stack) -> None:
        await asyncio.gather(*(stack.acheck(**one) for one in asked))

    return _checked(lambda stack: asyncio.run(check_all(stack)), n)


def _prompts(data: Path, split: str, n: int) -> list[list[dict]]:
    texts = (render(default_prompt("answer"), q.query, [q.context]) for q in questions.squad(split, data, n))
    return [[{"role": "user", "content": text}] for text in texts]


def _drawn(draw: Callable[[list[dict]], object], prompts: list[list[dict]], spent: Counter) -> dict:
    draw([{"role": "user", "content": "Is ice cold? Say yes or no."}])
    spent.clear()
    spent["seconds"] = sum(seconds(draw, one) for one in prompts)
    return {name: value / len(prompts) for name, value in spent.items()} | {"peak_gb": peak_gb()}


def sampling(data: Path, split: str, n: int, name: str) -> dict:
    """Five samples, with their logprobs, for a SQuAD question and its paragraph."""
    local, spent = Local(name), Counter[str]()

    def counted(part: str, function: Callable) -> Callable:
        def timed(*args: object) -> object:
            started, found = now(), function(*args)
            spent[part] += now() - started
            return found

        return timed

    def draw(messages: list[dict]) -> None:
        wait(local.complete(Call(messages, 5, NEW_TOKENS, 0.7), Clock(600)))

    local._read_prompt = counted("reading", local._read_prompt)
    # On the model thread, as in use. Loading it here would start a second set of PyTorch's threads.
    for layer in wait(compute(local._loaded))[1].modules():
        if type(layer).__name__ == "Linear":
            layer.forward = counted("linear", layer.forward)
    return _drawn(draw, _prompts(data, split, n), spent)


def generate(data: Path, split: str, n: int, name: str) -> dict:
    """The same by transformers, with a model as it loads it in float32."""
    import torch
    import transformers as hf

    path = hub.folder(name)
    is_seq2seq = hf.AutoConfig.from_pretrained(path).is_encoder_decoder
    loader = hf.AutoModelForSeq2SeqLM if is_seq2seq else hf.AutoModelForCausalLM
    model, tokenizer = (
        loader.from_pretrained(path, dtype=torch.float32),
        hf.AutoTokenizer.from_pretrained(path),
    )
    settings = {"do_sample": True, "temperature": 0.7, "top_k": 0, "max_new_tokens": NEW_TOKENS}
    torch.manual_seed(0)

    def draw(messages: list[dict]) -> list[str]:
        if tokenizer.chat_template:
            inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        else:
            inputs = tokenizer(messages[0]["content"], return_tensors="pt")
        return tokenizer.batch_decode(model.generate(**inputs, num_return_sequences=5, **settings))

    return _drawn(draw, _prompts(data, split, n), Counter())


def latency(data: Path, split: str, n: int) -> dict:
    """A scripted provider gives the right answer, and is sure of it. The two clients take turns."""
    import openai

    server, found = Server(), {}
    bare = openai.OpenAI(base_url=server.url, api_key="none")

    def ask(client: openai.OpenAI, question: questions.Question, logprob: float | None) -> dict:
        server.says(choice(question.references[0], logprob=logprob))
        server.times.clear()
        started = time.monotonic()
        client.chat.completions.create(model="any", messages=[{"role": "user", "content": question.query}])
        ended, (first, *others) = time.monotonic(), server.times
        after = ended - server.times[-1] - server.delay
        return {"seconds": ended - started, "before": first - started, "after": after, "more": len(others)}

    def compare(route: dict, asked: list[questions.Question], logprob: float | None = -0.02) -> dict:
        wrapped = mstack.Stack({"defaults": route}).wrap(bare)
        server.delay = 0
        ask(wrapped, asked[0], logprob)
        server.delay = LATENCY_S
        rows = [{"bare": ask(bare, q, logprob)["seconds"], **ask(wrapped, q, logprob)} for q in asked[1:]]
        medians = {name: statistics.median(row[name] for row in rows) for name in rows[0]}
        one_call = f"{sum(not row['more'] for row in rows)} of {len(rows)}"
        return medians | {"one_call": one_call, "peak_gb": peak_gb()}

    trivia = questions.triviaqa(split, data, n + 1)
    found["no documents"], found["no logprobs"] = compare({}, trivia), compare({}, trivia[:2], None)
    asked = [q for q in questions.squad(split, data, 200) if q.references]
    with TemporaryDirectory() as folder:
        for i, paragraph in enumerate(dict.fromkeys(q.context for q in asked)):
            Path(folder, f"{i}.txt").write_text(paragraph, "utf-8")
        found["documents"] = compare({"docs": folder}, asked[: n + 1])
    server.close()
    return found
