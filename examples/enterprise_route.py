"""Enterprise: answers from a folder, with the sources that disagree.

python examples/enterprise_route.py [FOLDER QUESTION]
"""

import sys
from pathlib import Path

import mstack

HERE = Path(__file__).parent
folder, question = sys.argv[1:] or (
    HERE / "handbook",
    "How many days of annual leave do full-time employees get?",
)

stack = mstack.Stack.from_config(HERE.parent / "configs" / "enterprise.yaml")
result = stack.answer(question, context=Path(folder))
print(result.text)
for citation in (citation for claim in result.claims for citation in claim.citations):
    print(f"  [{citation.doc_id}] {citation.text}")
for conflict in result.conflicts:
    print(f"  But [{conflict.opposing.doc_id}] says: {conflict.opposing.text}")
