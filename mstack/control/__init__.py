"""M3: what next? Episode in, move out, with no model call, so that any decision can be replayed."""
