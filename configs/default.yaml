# M-Stack's settings. A commented line shows a default, or an example where it says so.
# Paths are relative to this file.
version: 1

# Every route inherits these.
defaults:
  # local/<hub id or folder>, openai/<name> or litellm/<name>.
  # The built-in model needs no key, and is weak: it copies short answers out of your documents.
  # model: local/google/flan-t5-base

  # How many samples to have after each round. An easy question stops at the first.
  samples: [1, 3, 5]

  # Emit at this confidence or above. It is an estimate, and promises nothing.
  min_confidence: 0.5

  # Hard caps on all the calls of one request together.
  budget:
    max_tokens: 10000000    # room for any prompt that a model accepts; lower it to limit what one request may cost
    timeout_s: 120

  abstain_message: I can't give a reliable answer to that.

  # The model's own "I don't see that" reaches the user in its words. With replace, the message above does.
  on_decline: pass

  # With a hosted model, false leaves all checking to the judge, and loads no local model.
  # local_checks: true

# One route for each domain. Choose one with --route NAME, or route="NAME".
routes:
  default: {}

  # An example:
  # support:
  #   model: openai/YOUR_MODEL
  #   base_url: http://localhost:8000/v1   # for any OpenAI-compatible server
  #   api_key_env: OPENAI_API_KEY          # the variable that holds the key, never the key
  #   price: {input: 0.40, output: 1.60}   # dollars for a million tokens
  #   judge: openai/YOUR_JUDGE             # by default the route's own model
  #   docs: ./help-centre
  #   prompts: {answer: ./answer.txt}      # your own template, with $sources and $question
  #   risk: {alpha: 0.05, delta: 0.1}      # a promise only after mstack calibrate
  #   budget: {mean_tokens: 1500, max_tokens: 6000, timeout_s: 30}
  #   abstain_message: I couldn't confirm that. A colleague will follow up.
