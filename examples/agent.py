"""An agent's checks before it acts: verify a plan, then try what-ifs. It runs on the local models."""

from pathlib import Path

import mstack

rules = Path(__file__).with_name("refunds.yaml")
receive = {"name": "receive_return", "arguments": {"order": "A1"}}
refund = {"name": "refund", "arguments": {"order": "A1", "amount": 40}}
goal = {"path": "orders.A1.status", "equals": "refunded"}

print(mstack.verify_plan([refund], rules=rules))
print(mstack.verify_plan([receive, refund], rules=rules, goal=goal))

with mstack.Simulator(rules=rules) as shop:
    short = shop.what_if(state=shop.state | {"cash": 25})
    print("With 25 in cash:", short.run([receive, refund]))

    # Other documents, and then a stricter route. Neither request is in the real log.
    question, policy = "How soon are refunds paid?", "Refunds are paid within 30 days."
    result = shop.answer(question, context=policy)
    print("Under a new policy:", result.action, result.text)
    with shop.what_if(min_confidence=1, samples=[1]) as strict:
        print("On a stricter route:", strict.answer(question, context=policy).action)
