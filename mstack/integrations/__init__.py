"""Ways in for programs that already speak OpenAI's chat API."""
