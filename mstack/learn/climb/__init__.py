"""A route's ladder: from its logged requests, through reviewers' labels, to a certificate."""

from mstack.learn.climb.climb import Climb
from mstack.learn.climb.journal import Agreement
from mstack.learn.climb.progress import Progress
from mstack.learn.climb.tasks import SampleRow, Task

__all__ = ["Agreement", "Climb", "Progress", "SampleRow", "Task"]
