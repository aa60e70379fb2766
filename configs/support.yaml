# Customer support: each claim cites your help centre, and what cannot be cited goes to a person.
# Paths are relative to this file. docs/presets.md has the measured risk, coverage and cost.
version: 1

routes:
  support:
    # Your articles: a file, a folder or a list. Until this is set, pass --docs or context=.
    # docs: ./help-centre
    # model: openai/YOUR_MODEL

    citation_gate: 1.0
    min_confidence: 0.6

    on_decline: pass       # the model's own "I don't see that" reaches the user

    # Withheld questions wait for your team in: mstack review --queue
    abstain_message: I couldn't confirm that in our help centre, so I've passed it to a colleague.
    on_discrepancy: challenge   # when a customer believes what the articles deny

    # A target, and no promise until `mstack calibrate` has passed it on your own traffic.
    risk: {alpha: 0.05, delta: 0.1}
    budget: {timeout_s: 60}
