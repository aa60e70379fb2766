# Search over a large folder: cited answers, with any sources that disagree shown beside them.
# Paths are relative to this file. docs/presets.md has the measured risk, coverage, cost and speed.
version: 1

routes:
  enterprise:
    # Up to 50,000 files. The first question indexes them, and later only changed files are read.
    # Everyone who may ask can learn what any of them says. Until this is set, pass --docs or context=.
    # docs: ./documents
    # model: openai/YOUR_MODEL

    passages: 5
    citation_gate: 1.0
    show_conflicts: true
    ask_back: true         # an abstention says what is missing
    on_decline: pass       # the model's own "I don't see that" reaches the user
    abstain_message: I couldn't find that in the documents.

    # A target, and no promise until `mstack calibrate` has passed it on your own traffic.
    risk: {alpha: 0.1, delta: 0.1}
