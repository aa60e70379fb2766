version: 1
defaults:
  budget: {max_tokens: 6000, timeout_s: 60}
  abstain_message: I couldn't confirm that.
routes:
  lockers:
    risk: {alpha: 0.2, delta: 0.1}
  shop:
    beliefs: {refunds: Refunds are paid within 14 days., place: The shop is in Leeds.}
    known_limitations: [legal advice]
    on_discrepancy: challenge
