"""A folder of 10,000 short documents: SQuAD 2.0's paragraphs, and the openings of HotpotQA's."""

import json
from pathlib import Path

from mstack.text.sentences import sentences

SIZE = 10_000
_OPENING = 200  # characters, and then to the end of the sentence


def paragraphs(data: Path) -> dict[str, dict]:
    """SQuAD's, by file name."""
    return {
        f"squad/{article['title']}/{i}.md": {"title": article["title"], **paragraph}
        for article in json.loads((data / "squad2" / "dev-v2.0.json").read_text("utf-8"))["data"]
        for i, paragraph in enumerate(article["paragraphs"])
    }


def page(title: str, text: str) -> str:
    return f"# {title.replace('_', ' ')}\n\n{text}\n"


def written(data: Path, work: Path) -> Path:
    pages = {name: page(one["title"], one["context"]) for name, one in paragraphs(data).items()}
    rows = json.loads((data / "hotpotqa" / "distractor.json").read_text("utf-8"))
    texts = {title: "".join(parts) for row in rows for title, parts in row["context"]}
    for i, (title, text) in enumerate(list(texts.items())[: SIZE - len(pages)]):
        end = next((end for _, end in sentences(text) if end >= _OPENING), len(text))
        pages[f"wiki/{i // 100}/{i}.md"] = page(title, text[:end])
    write(work / "documents", pages)
    return work / "documents"


def write(folder: Path, pages: dict[str, str]) -> None:
    """Files that are already there are left alone, so that their index stays good."""
    for name, text in pages.items():
        path = folder / name
        if not (path.exists() and path.read_text("utf-8") == text):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
