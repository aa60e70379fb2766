"""Train the word checker's adapters and head, on one thread.

    python -m scripts.training.train DATA FOLDER    # under a second for each page

A run saves its state in FOLDER, and the same command resumes it. Each save also writes
FOLDER/word_checker.safetensors, which belongs in mstack/prior. Then run scripts.record_prior and
scripts.fit_prior, as the claim head reads this model's output.
"""

import argparse
import random
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

import torch
from safetensors.torch import load_file, save_file
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import linear
from transformers import AutoModel, AutoTokenizer

from mstack.evaluate.local.word_checker import ENCODER, LAYERS, claim_logits, word_logits
from mstack.evaluate.local.words import Flags, encoded
from mstack.runtime import hub
from mstack.runtime.speedups import quicken_attention
from mstack.text.documents.index import Index
from scripts.training.examples import SHARES, Label, labelled_pages, sets

RANK, HIDDEN = 16, 128
# Queries and keys are left alone, as DeBERTa also projects its position vectors with them.
ADAPTED = ("value_proj", "dense")
RATE, PAGES_A_STEP, WARM_UP, COOL_DOWN = 7e-4, 4, 200, 0.6  # the last is a share of the run
SAVE_EVERY = 100


def adapted(encoder):
    """Give the frozen encoder low-rank adapters (Hu et al., 2021), and return all weights to be trained."""
    width, flags = encoder.config.hidden_size, len(Flags._fields)
    weights = {
        "flags": torch.zeros(width, flags),
        "hidden": torch.randn(HIDDEN, width * len(LAYERS)) * 0.01,
        "hidden.flags": torch.randn(HIDDEN, flags) * 0.3,
        "hidden.bias": torch.zeros(HIDDEN),
        "out": torch.randn(2, HIDDEN) * 0.05,
        "out.bias": torch.tensor([-4.0, -2.0]),
    }
    for name, layer in encoder.named_modules():
        if name.endswith(ADAPTED):
            down = weights[f"{name}.down"] = torch.randn(RANK, layer.in_features) * layer.in_features**-0.5
            up = weights[f"{name}.up"] = torch.zeros(layer.out_features, RANK)
            layer.register_forward_hook(lambda _, x, y, a=down, b=up: y + linear(linear(x[0], a), b))
    return {name: one.requires_grad_() for name, one in weights.items()}


def attention(q, k, v, queries, keys, mask, scale: float):
    """DeBERTa's attention on one page, in steps whose gradients are quick. A page has no padding to mask."""
    n = q.shape[2]

    def by_token(states, distances):
        products = (states @ distances.mT).flatten(-2)[..., n - 1 : -1]
        return products.unflatten(-1, (n, 2 * n - 2))[..., :n]

    return ((q * scale) @ k.mT + by_token(q, keys) + by_token(k, queries).mT).softmax(-1) @ v


def loss_of(words, label: Label):
    """One claim's loss: on the claim as a whole and, where they are known, on its words."""
    wrong, nothing = claim_logits(words)
    loss = cross_entropy(wrong, torch.tensor(float(label.is_wrong)))
    if label.words is not None:
        # Or a long invented sentence would outweigh twenty wrong figures.
        marked = torch.tensor(label.words).float()
        weight = torch.where(marked > 0, 1 / marked.sum().clamp(min=1), 1.0)
        loss = loss + 0.5 * cross_entropy(words[:, 0], marked, weight, reduction="sum")
    if label.states_nothing is not None:
        loss = loss + 0.3 * cross_entropy(nothing, torch.tensor(float(label.states_nothing)))
    return loss


def next_page(rows, drawn: Counter, index: Index, seed: int):
    """Draw a set by its share, its next row, and one of that row's pages. Errors are rare, and favoured."""
    while True:
        chance = random.Random(f"{seed} {drawn.total()}")
        name = chance.choices(list(SHARES), list(SHARES.values()))[0]
        epoch, place = divmod(drawn[name], len(rows[name]))
        drawn[name] += 1
        row = random.Random(f"{seed} {epoch}").sample(rows[name], len(rows[name]))[place]
        if found := labelled_pages(row, index, chance):
            worth = [len(labels) + 6 * any(one.is_wrong for one in labels) for _, labels in found]
            return name, *chance.choices(found, worth)[0]


def train(data: Path, folder: Path, planned: int, start: Path | None, seed: int, index: Index) -> None:
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(hub.folder(ENCODER))
    encoder = AutoModel.from_pretrained(hub.folder(ENCODER)).eval().requires_grad_(False)
    quicken_attention(encoder.encoder, attention)
    in_bfloat16 = hub.placement(ENCODER)[1] == torch.bfloat16  # where the processor is faster in it
    weights, rows = adapted(encoder), sets(data, "train")
    optimizer = torch.optim.AdamW(weights.values(), RATE, betas=(0.9, 0.99), weight_decay=0.01)
    done, drawn, seconds, losses = 0, Counter(), 0.0, defaultdict(list)
    for name, one in load_file(start).items() if start else ():
        weights[name].data.copy_(one)
    if (saved := folder / "state.pt").exists():
        state = torch.load(saved)
        done, drawn, seconds = state["done"], Counter(state["drawn"]), state["seconds"]
        optimizer.load_state_dict(state["optimizer"])
        for name, one in weights.items():
            one.data.copy_(state["weights"][name])
    while done < planned:
        name, page, labels = next_page(rows, drawn, index, seed)
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16):
            logits = [one.float() for one in word_logits(encoder, weights, encoded(page, tokenizer))]
        if not (own := [loss_of(*pair) for pair in zip(logits, labels, strict=True) if len(pair[0])]):
            continue
        (sum(own) / len(own) ** 0.5).backward()
        losses[name] += [one.item() for one in own]
        done += 1
        if done % PAGES_A_STEP == 0:
            optimizer.param_groups[0]["lr"] = RATE * min(1, done / WARM_UP, (1 - done / planned) / COOL_DOWN)
            torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        if done % SAVE_EVERY == 0 or done == planned:
            state = {"done": done, "drawn": dict(drawn), "seconds": seconds + time.process_time()}
            torch.save(state | {"weights": weights, "optimizer": optimizer.state_dict()}, folder / "new.pt")
            (folder / "new.pt").replace(saved)
            shipped = {name: one.detach().half() for name, one in weights.items()}
            save_file(shipped, folder / "word_checker.safetensors", {"version": "1"})
            means = ", ".join(f"{name} {fmean(own):.2f}" for name, own in sorted(losses.items()))
            print(f"{done} pages, {state['seconds'] / 60:.0f} minutes. Loss: {means}", flush=True)
            losses.clear()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds replies/")
    parser.add_argument("folder", type=Path, help="where the run keeps its state")
    parser.add_argument("--pages", type=int, default=6400, help="how many pages the whole run reads")
    parser.add_argument("--start", type=Path, help="weights to train further, such as the shipped ones")
    parser.add_argument("--seed", type=int, default=0, help="another seed draws other rows")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        train(args.data, args.folder, args.pages, args.start, args.seed, Index(Path(scratch)))
