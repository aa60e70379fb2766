"""Clinical: a cited answer, and then three answers checked for their doses. This is no medical device."""

from pathlib import Path

import mstack

HERE = Path(__file__).parent
FORMULARY = HERE / "formulary.md"

stack = mstack.Stack.from_config(HERE.parent / "configs" / "clinical.yaml")

result = stack.answer("What is the maximum dose of Velorin?", context=FORMULARY)
print(f"{result.action}: {result.text}")
for citation in (citation for claim in result.claims for citation in claim.citations):
    print(f"  [{citation.doc_id}] {citation.text}")

for answer in [
    "The adult dose of Velorin is 0.25 mg twice a day.",  # the same amount, in another unit
    "The adult dose of Velorin is 250 mg twice a day.",
    "Children take 5 mcg/kg per dose.",
]:
    result = stack.check(answer, context=FORMULARY)
    print(f"{result.action}: {answer}\n  {result.reason}")
