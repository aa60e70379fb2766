# The routes that scripts/metabench records with.
version: 1
defaults:
  seed: 0
  budget: {timeout_s: 600}
routes:
  extractive:
    model: local/google/flan-t5-base
    answer_tokens: 48
  # SmolLM2-360M-Instruct as a Q8_0 file: llama-server -m FILE -np 5 -kvu -c 4096 --port 8099
  chat:
    model: &chat openai/SmolLM2-360M-Instruct-Q8_0
    base_url: &llama http://127.0.0.1:8099/v1
    concurrency: 1
    answer_tokens: 96
    judge: local/google/flan-t5-base
    verdict: steps
  code:
    model: *chat
    base_url: *llama
    concurrency: 1
    answer_tokens: 200
    judge: local/HuggingFaceTB/SmolLM2-360M-Instruct
  recorded:
    judge: local/google/flan-t5-base
