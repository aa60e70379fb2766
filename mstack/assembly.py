"""The one place where the features that take part in requests are joined to the core."""

from __future__ import annotations

from mstack.conversation.replies import Replies
from mstack.health.hook import Monitoring
from mstack.learn.engine import LearningEngine
from mstack.loop.handoff import Handoff
from mstack.loop.hooks import Hook


class StackEngine(LearningEngine):
    """The engine behind every public call."""

    def features(self) -> list[Hook]:
        return [Monitoring(self), Replies(), Handoff()]
