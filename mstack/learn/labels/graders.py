"""Graders: is an answer right, given its references? A certificate is only as good as these labels.

A wrong answer that passes makes a certificate false, and a right one that fails only makes it
cautious. So every grader fails an answer when in doubt.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from itertools import islice

from mstack.config import Endpoint, Route, render
from mstack.config.prompts import quote
from mstack.config.sections import Budget
from mstack.errors import ConfigError
from mstack.evaluate.judge import addresses_the_judge, read_verdict
from mstack.learn.labels.figures import conclusion
from mstack.learn.labels.match import hedges, matches, verdict
from mstack.learn.labels.numeric import same_figure
from mstack.providers.meter import Meter
from mstack.runtime.threads import compute
from mstack.text.nli import infer_all
from mstack.text.questions import core, declare
from mstack.text.sentences import sentences
from mstack.text.words import is_english, terms

DEFAULT_NLI = "cross-encoder/nli-deberta-v3-base"  # not the default checker, which may not grade itself
_SENTENCES = 2
_SURE = 0.9


async def grade(
    route: Route, meter_for: Callable[[Route], Meter], question: str, answer: str, references: Sequence[str]
) -> bool | None:
    """Whether an answer is right by the route's grader, or None if that gives no readable verdict.

    With no references the question is unanswerable, so any answer is wrong.
    """
    references = [reference for reference in references if reference.strip()]
    if not references or not answer.strip():
        return False
    if isinstance(route.grader, Endpoint):
        return await _judge(route, meter_for, question, answer, references)
    if model := _nli_model(route):
        return await compute(_entails, model, question, answer, references)
    return (same_figure if route.grader == "numeric" else matches)(question, answer, references)


def grader_name(route: Route) -> str:
    """The route's grader as a certificate names it, with its model if it has one."""
    if isinstance(route.grader, Endpoint):
        return f"judge ({route.grader.model})"
    return f"nli ({model})" if (model := _nli_model(route)) else route.grader


def validate_grader(route: Route) -> None:
    """Refuse a grader that the route also checks itself with: it would pass the route's own mistakes."""
    own: dict[str, str | None]
    if isinstance(route.grader, Endpoint):
        model: str | None = route.grader.model
        own = {"its judge": (route.judge or route).model}
    else:
        model = _nli_model(route)
        own = {"checkers.nli": route.checkers.nli, "checkers.multilingual": route.checkers.multilingual}
    for role, other in own.items():
        if model and other and _identity(model) == _identity(other):
            raise ConfigError(
                f"grader: the route checks its answers with '{other}' ({role}), so that model would pass "
                "the route's own mistakes. Name another grader."
            )


def _nli_model(route: Route) -> str | None:
    kind, _, name = str(route.grader).partition("/")
    return name or DEFAULT_NLI if kind == "nli" else None


def _identity(model: str) -> str:
    """One name for a model, whichever provider or spelling of its folder reaches it."""
    folder = os.path.expanduser(model.removeprefix("local/"))
    return (
        os.path.realpath(folder)
        if os.path.isdir(folder)
        else model.rpartition("/")[2].partition("@")[0].casefold()
    )


def _entails(model: str, question: str, answer: str, references: Sequence[str]) -> bool:
    """Whether the answer matches a reference, or the NLI model is sure that it paraphrases one.

    The model decides only on paraphrases, because it finds that "Paris or London" entails "Paris".
    """
    if matches(question, answer, references):
        return True
    unmentioned = [text for text in references if verdict(question, answer, text) is None]
    said, asked = conclusion(answer), core(question)
    if hedges(said) or (model == DEFAULT_NLI and not is_english(said)):
        return False
    # Small models misread a whole passage, and can make nothing of "1802" alone.
    premise = said[: max((end for _, end in islice(sentences(said), _SENTENCES)), default=0)]
    if not set(terms(premise)) & set(terms(asked)):
        premise = declare(asked, premise)
    found = infer_all(model, [(premise, declare(asked, text)) for text in unmentioned])
    return any(inference.entails > _SURE for inference in found)


async def _judge(
    route: Route, meter_for: Callable[[Route], Meter], question: str, answer: str, references: Sequence[str]
) -> bool | None:
    """The grading model's verdict. None if that is unreadable, or the answer tries to instruct it."""
    if addresses_the_judge(answer):
        return None
    listed = "\n".join(" ".join(reference.split()) for reference in references)
    prompt = render(route.prompt("grade"), quote(question), references=listed, answer=answer)
    # A tight cap is meant for serving, and would leave no room to grade what was served.
    budget = Budget(
        max_tokens=route.budget.max_tokens + Budget().max_tokens, timeout_s=route.budget.timeout_s
    )
    meter = meter_for(route.model_copy(update={"judge": route.grader, "budget": budget}))
    meter.judges.may_stand_in = False  # a judge must not grade what it has checked
    yes = read_verdict(await meter.verdict(prompt))
    return None if yes is None else yes > 0.5
