# The rules of a shop's tools, for mstack.verify_plan and mstack.Simulator. See docs/agents.md.
version: 1
state:
  cash: 100
  orders:
    A1: {status: shipped, total: 40}
    B2: {status: returned, total: 75}
tools:
  receive_return:
    takes: {order: string}
    pre:
      - {path: orders.$order.status, equals: shipped}
    effects:
      - {path: orders.$order.status, set: returned}
  refund:
    takes: {order: string, amount: number, note: "string?"}
    pre:
      - {path: orders.$order.status, equals: returned}
      - {arg: amount, above: 0, at_most: {path: orders.$order.total}}
    effects:
      - {path: cash, subtract: {arg: amount}}
      - {path: orders.$order.status, set: refunded}
    post:
      - {path: cash, below: {before: cash}}
always:
  - {path: cash, at_least: 0}
