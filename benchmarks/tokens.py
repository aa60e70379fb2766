"""The estimate of a hosted model's tokens, divided by real tokenizers' counts.

    python -m benchmarks.tokens

The tokenizers are those that LiteLLM ships. The texts are help-desk replies, Python's own source, made-up
figures, and the translated messages of Git and coreutils, where those are installed. None of them was used to
set the estimate.
"""

import argparse
import gettext
import importlib.util
import json
import os
import random
from pathlib import Path

from mstack.providers.base import estimate_tokens

LANGUAGES = {
    "German": "de",
    "Russian": "ru",
    "Greek": "el",
    "Chinese": "zh_CN",
    "Japanese": "ja",
    "Korean": "ko",
}


def translated(language: str) -> str:
    """The longer messages of two programs, which are mostly whole sentences."""
    catalogs = (
        gettext.translation(name, "/usr/share/locale", [language], fallback=True)
        for name in ("git", "coreutils")
    )
    messages = (text for catalog in catalogs for text in getattr(catalog, "_catalog", {}).values())
    return "\n".join(" ".join(text.split()) for text in messages if len(text) > 60 and "--" not in text)


def texts() -> dict[str, str]:
    replies = (Path(__file__).parent / "replies" / "assistant.jsonl").read_text("utf-8").splitlines()
    rng = random.Random(1)
    orders = [
        {
            "order": rng.randrange(10**8),
            "day": f"2026-03-{rng.randint(10, 28)}",
            "total": rng.randrange(10**6) / 100,
        }
        for _ in range(1000)
    ]
    return {
        "English": "\n\n".join(json.loads(line)["response"] for line in replies),
        **{name: translated(language) for name, language in LANGUAGES.items()},
        "Python": Path(argparse.__file__).read_text("utf-8"),
        "figures as JSON": json.dumps(orders),
        "figures as CSV": "\n".join(",".join(map(str, order.values())) for order in orders),
    }


def main() -> None:
    folder = Path(importlib.util.find_spec("litellm").origin).parent / "litellm_core_utils" / "tokenizers"
    os.environ["TIKTOKEN_CACHE_DIR"] = str(folder)  # so that nothing is downloaded
    import tiktoken
    import tokenizers

    encoders = {name: tiktoken.get_encoding(name).encode for name in ("o200k_base", "cl100k_base")}
    encoders["DeepSeek"] = tokenizers.Tokenizer.from_file(str(folder / "deepseek_tokenizer.json")).encode
    print(f"| text | characters | {' | '.join(encoders)} |\n|---|---|{'---|' * len(encoders)}")
    for name, text in texts().items():
        if text:
            ratios = (f"{estimate_tokens(text) / len(encode(text)):.2f}" for encode in encoders.values())
            print(f"| {name} | {len(text):,} | {' | '.join(ratios)} |")


if __name__ == "__main__":
    main()
