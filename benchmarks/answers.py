"""How often `mstack.answer` is right with a citation, and how often it abstains when it should.

python -m benchmarks.answers documents
python -m benchmarks.answers squad2 --data DATA
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import mstack
from benchmarks import questions
from mstack.bench import labels
from mstack.learn.measures import share


def rate(hits: list[bool]) -> str:
    if not hits:
        return "none"
    interval = share(sum(hits), len(hits))
    spread = f"95% interval {interval.low:.0%} to {interval.high:.0%}"
    return f"{sum(hits)}/{len(hits)} = {sum(hits) / len(hits):.0%} ({spread})"


def cited_rightly(result: mstack.Result, question: questions.Question) -> bool:
    """Emitted, right, and with a citation that holds the answer. One for a bare yes or no need only exist."""
    cited = " ".join(citation.text for claim in result.claims for citation in claim.citations)
    holds = any(labels.holds(cited, answer) for answer in (result.text, *question.references))
    polar = bool(cited) and result.text.strip(".").lower() in ("yes", "no")
    return result.action == "emit" and labels.is_right(result.text, question.references) and (holds or polar)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=["documents", "squad2"])
    parser.add_argument("--data", type=Path, help="the folder that holds squad2/dev-v2.0.json")
    parser.add_argument("--split", choices=["report", "fit"], default="report")
    parser.add_argument("--n", type=int, default=100, help="SQuAD questions, half of them unanswerable")
    parser.add_argument("--every", type=int, default=1, help="take only every nth question, for a slow model")
    parser.add_argument("--model")
    parser.add_argument(
        "--no-reader", action="store_true", help="leave out the reader, which was trained on SQuAD"
    )
    parser.add_argument(
        "--first-sample", action="store_true", help="measure the model alone: one sample, always emitted"
    )
    parser.add_argument("--errors", action="store_true", help="print each miss")
    args = parser.parse_args()
    if args.task == "squad2" and not args.data:
        parser.error("squad2 needs --data")

    route = {"seed": 0, "checkers": {"reader": None} if args.no_reader else {}}
    if args.first_sample:
        route |= {"samples": [1], "min_confidence": 0, "sure_confidence": 0}
    with tempfile.TemporaryDirectory() as scratch:
        stack = mstack.Stack({"defaults": route}, home=scratch)
        if args.task == "documents":
            asked = questions.documents(args.split, Path(scratch))
        else:
            asked = questions.squad(args.split, args.data, args.n)
        pairs = [
            (stack.answer(q.query, context=q.context, model=args.model), q) for q in asked[:: args.every]
        ]

    emitted = [(r, q) for r, q in pairs if r.action == "emit"]
    print(f"{args.task}, {args.split} split, {pairs[0][0].model}")
    print(
        "answerable, right:           ",
        rate(
            [r.action == "emit" and labels.is_right(r.text, q.references) for r, q in pairs if q.references]
        ),
    )
    print("answerable, right and cited: ", rate([cited_rightly(r, q) for r, q in pairs if q.references]))
    print(
        "unanswerable, abstained:     ", rate([r.action == "abstain" for r, q in pairs if not q.references])
    )
    print(
        "emitted answers that are wrong:",
        rate([not labels.is_right(r.text, q.references) for r, q in emitted]),
    )
    print(f"mean tokens {statistics.mean(r.usage.total_tokens for r, _ in pairs):.0f}", end=", ")
    print(f"median seconds {statistics.median(r.usage.seconds for r, _ in pairs):.1f}")
    for r, q in pairs if args.errors else ():
        if not (cited_rightly(r, q) if q.references else r.action == "abstain"):
            print(f"{q.query} {q.references} -> {r.action}: {r.draft or r.text!r}. {r.reason}")


if __name__ == "__main__":
    main()
