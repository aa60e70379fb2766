"""Support: sort a message into a set of intents, answer from the help centre, or hand it to a person.

The shop and its labelled messages are invented, and model-labelled.
"""

import csv
from pathlib import Path

from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import mstack

HERE = Path(__file__).parent
FOR_PEOPLE = {"fraud"}


def intent_sets(texts, intents):
    """Sets that hold the right intent for 90% of like messages. Half the rows train, and half calibrate."""
    encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    model = make_pipeline(FunctionTransformer(encoder.encode), LogisticRegression(C=100, max_iter=500))
    model.fit(texts[::2], intents[::2])
    return mstack.classify.calibrate(texts[1::2], intents[1::2], model=model, allow_empty=False, seed=0)


def main():
    with (HERE / "intents.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    sets = intent_sets([row["text"] for row in rows], [row["intent"] for row in rows])
    stack = mstack.Stack.from_config(HERE.parent / "configs" / "support.yaml")
    for message in [
        "How much does express delivery cost?",
        "Which courier will bring my parcel?",
        "Somebody is buying things with my stolen card!",
    ]:
        intents = sets.predict_one(message).labels
        print(f"\n{message}\n  intents: {', '.join(intents)}")
        if FOR_PEOPLE.intersection(intents):  # even as one of several, since a miss here is dear
            print("  Handed to a person, with no model call.")
            continue
        result = stack.answer(message, context=HERE / "help-centre")
        print(f"  {result.text}")
        if result.action == "abstain":
            print("  It waits in: mstack review --queue --config configs/support.yaml")
            continue
        for citation in (citation for claim in result.claims for citation in claim.citations):
            print(f"  [{citation.doc_id}] {citation.text}")


if __name__ == "__main__":
    main()
