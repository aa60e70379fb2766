"""Where work runs: threads, the clock of a request, and loaded models."""
