"""`mstack serve`: the routes as an OpenAI-compatible API. It needs the `serve` extra."""
