# Answers in Python: check them, and have the failing part written again.
# docs/presets.md has the measured risk, coverage and cost.
version: 1

defaults:
  # It needs no key, and is seldom right. Replace it, or set MSTACK_MODEL.
  model: local/HuggingFaceTB/SmolLM2-360M-Instruct

routes:
  code:
    verifiers:
      - python            # it compiles, and is no empty stub
      - python_imports    # its modules exist, and so do the standard library's names
      # The next line RUNS the model's code as you, with limits that are no security boundary. It tries the
      # question's examples and your tests, and compares samples by what they return. Without it, only the
      # judge can stop code that compiles and gives wrong results.
      # - python_tests
    signals:
      tested: {use: tested, weight: 2}   # passing your tests raises confidence; set by judgement, not fitted

    samples: [1, 3]
    sure_confidence: 0.95
    full_review: never     # it is for prose
    on_decline: pass       # the model's own "I don't see that" reaches the user
    abstain_message: I couldn't write code that passes the checks.

    # A target, and no promise until `mstack calibrate` has passed it on your own traffic.
    risk: {alpha: 0.1, delta: 0.1}
