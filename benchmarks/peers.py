"""The peers, with the NLI model that M-Stack uses. They need an environment of their own.

    scripts/setup-peers
    .peers/bin/python -m benchmarks.peers --data DATA uqlm selfcheck

That records their scores on the reporting rows, as does `benchmarks.evidence --peers .peers/bin/python`.
`benchmarks.speed` times them.
"""

import argparse
import functools
import json
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks import responses
from benchmarks.timing import peak_gb, profiled

NLI = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
RECORDINGS = Path(__file__).parent / "recordings"
SCORERS = ["entailment", "noncontradiction", "exact_match", "semantic_negentropy"]
UQLM_LABELS = ["contradiction", "neutral", "entailment"]


def with_labels(folder: str, labels: list[str]) -> str:
    """A copy of the model whose outputs are in the order that a peer assumes."""
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model = AutoModelForSequenceClassification.from_pretrained(NLI, dtype=torch.float32)
    order = [model.config.label2id[label] for label in labels]
    for parameter in model.classifier.parameters():
        parameter.data = parameter.data[order]
    model.config.id2label = dict(enumerate(labels))
    model.config.label2id = {label: i for i, label in enumerate(labels)}
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(NLI).save_pretrained(folder)
    return folder


def _uqlm(model: str) -> Any:
    from uqlm import BlackBoxUQ

    return BlackBoxUQ(scorers=SCORERS, nli_model_name=model, use_best=False, device="cpu")


def _uqlm_scores(peer: Any, rows: list[dict]) -> dict:
    first, others = [row["samples"][0] for row in rows], [row["samples"][1:5] for row in rows]
    return peer.score(first, others, show_progress_bars=False).data


def _selfcheck(folder: str) -> Any:
    from selfcheckgpt import modeling_selfcheck
    from transformers import AutoTokenizer

    modeling_selfcheck.DebertaV2Tokenizer = AutoTokenizer  # the slow one needs a file that not every copy has
    return modeling_selfcheck.SelfCheckNLI(with_labels(folder, ["entailment", "contradiction"]))


def _sentences(passage: responses.Response) -> list[str]:
    return [passage.text[a:b] for a, b in passage.parts]


def _precisions() -> list[str]:
    """The peers' own, and the one that M-Stack takes where the processor has it."""
    import torch

    features = torch.cpu.get_capabilities()
    return ["float32", "bfloat16"] if features.get("avx512_bf16") or features.get("amx_bf16") else ["float32"]


def _cast(model: Any, precision: str) -> Any:
    import torch

    return model.to(getattr(torch, precision))


def trivia_rows(split: str, data: Path) -> list[dict]:
    rows = responses.rows(data / "triviaqa" / "samples.jsonl", split)
    return [row for row in rows if row["samples"][0].strip()]


def uqlm(data: Path, folder: str) -> tuple[dict, float]:
    """Each question's confidence by each scorer."""
    rows, peer = trivia_rows("report", data), _uqlm(with_labels(folder, UQLM_LABELS))
    started = time.monotonic()
    found = _uqlm_scores(peer, rows)
    scores = {
        name: {row["id"]: float(p) for row, p in zip(rows, found[name], strict=True)} for name in SCORERS
    }
    return scores, (time.monotonic() - started) / len(rows)


def selfcheck(data: Path, folder: str) -> tuple[dict, float]:
    """Each sentence's probability of being wrong.

    The library passes the sentence as the premise. The reverse suits an ordinary NLI model, so both are run.
    """
    peer = _selfcheck(folder)
    _cast(peer.model, _precisions()[-1])
    passages, started = responses.wikibio("report", data), time.monotonic()
    published, reverse = {}, {}
    for passage in passages:
        sentences, samples = _sentences(passage), list(passage.samples)
        published[passage.id] = peer.predict(sentences, samples).round(5).tolist()
        reverse[passage.id] = [round(peer.predict(samples, [one]).mean(), 5) for one in sentences]
    scores = {"as published": published, "sample as premise": reverse}
    return scores, (time.monotonic() - started) / len(passages) / 2


def time_uqlm(data: Path, split: str, n: int) -> dict:
    """It gets all the questions in one call, which lets it batch across them."""
    *rows, spare = trivia_rows(split, data)[: n + 1]
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        with_labels(folder, UQLM_LABELS)
        for precision in _precisions():
            peer = _uqlm(folder)  # a new one, as it remembers pairs
            model = _cast(peer.scorer_objects["consistency"].nli.model, precision)
            _uqlm_scores(peer, [spare | {"samples": list("abcde")}])
            found[precision] = profiled(functools.partial(_uqlm_scores, peer, rows), n, [model])
    return found


def time_selfcheck(data: Path, split: str, n: int) -> dict:
    passages, found = responses.wikibio(split, data)[:n], {}
    with tempfile.TemporaryDirectory() as folder:
        peer = _selfcheck(folder)
        for precision in _precisions():
            model = _cast(peer.model, precision)
            peer.predict(["It is warm."], ["It is cold."])
            found[precision] = profiled(
                lambda: [peer.predict(_sentences(one), list(one.samples)) for one in passages], n, [model]
            )
    return found


PEERS = {"uqlm": (uqlm, "uqlm"), "selfcheck": (selfcheck, "selfcheckgpt")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peers", nargs="+", choices=list(PEERS))
    parser.add_argument("--data", type=Path, required=True)
    args = parser.parse_args()
    for name in args.peers:
        run, package = PEERS[name]
        with tempfile.TemporaryDirectory() as scratch:
            scores, seconds = run(args.data, scratch)
        about = {"version": version(package), "model": NLI, "seconds": seconds, "peak_gb": peak_gb()}
        (RECORDINGS / f"{name}.json").write_text(json.dumps({**about, "scores": scores}) + "\n")
