"""Seeds for the product's own randomness. Import `seeded` into a test file, and all of its tests repeat."""

import random
import uuid
from types import SimpleNamespace

import pytest


def seed(monkeypatch, number):
    """Seed the ids that set a ladder's order, the draws for a fit, and the choice of requests to record.

    Each has its own stream, and other users of `uuid` are left alone, so that work in the background cannot
    shift the ids. A request gets its id when it is sent, on any thread, so send them one at a time. A child
    process is not seeded, and must not log requests that a ladder will draw.
    """
    for module, start in (("mstack.loop.engine", number), ("mstack.conversation.turns", f"turns {number}")):
        ids = random.Random(start)
        stream = SimpleNamespace(uuid4=lambda ids=ids: uuid.UUID(int=ids.getrandbits(128)))
        monkeypatch.setattr(f"{module}.uuid", stream)
    for module in ("mstack.store.draws", "mstack.learn.engine", "mstack.health.hook"):
        rng = random.Random(f"{module} {number}")
        monkeypatch.setattr(f"{module}.random", SimpleNamespace(SystemRandom=lambda rng=rng: rng))


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    """A fixture that outlives a test must use another seed, or its ids would come again."""
    seed(monkeypatch, 1)
