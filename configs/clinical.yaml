# Questions about clinical documents: high stakes, a citation for every claim, and exact doses.
# This is not a medical device. It checks that the documents say something, not that it is safe or right
# for a patient, and it makes mistakes. A qualified person must read each answer against its citations.
# Paths are relative to this file. docs/presets.md has the measured risk, coverage and cost.
version: 1

routes:
  clinical:
    # Your formulary or guidelines. With no documents, no claim goes out.
    # docs: ./guidelines
    # model: openai/YOUR_MODEL

    high_stakes: true      # every request takes all the samples, and the judge
    samples: [3]
    citation_gate: 1.0
    verifiers: [doses]     # amount, unit, range, per kg, per day or per dose, frequency, route and limit
    min_confidence: 0.75
    show_conflicts: true
    on_discrepancy: challenge
    on_decline: pass       # the model's own "I don't see that" reaches the user
    abstain_message: The documents don't settle that. Please ask a doctor or a pharmacist.

    # Questions may hold patients' details. With false, the log keeps no text, and there is none to review.
    # store_text: false

    # A target, and no promise until `mstack calibrate` has passed it on your own traffic.
    risk: {alpha: 0.02, delta: 0.05}
