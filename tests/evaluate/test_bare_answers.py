"""A judge's doubt counts for more where the reply is only an answer, in no sentence."""

import pytest

from tests import judges
from tests.conftest import stack


@pytest.mark.parametrize(
    ("reply", "p_right", "action"),
    [
        ("14 days", 0.7, "abstain"),
        ("14 days", 0.95, "emit"),
        ("Refunds are paid within 14 days.", 0.7, "emit"),
    ],
)
def test_a_bare_answer_is_withheld_if_the_judge_is_torn(server, reply, p_right, action):
    server.claims = lambda request: judges.verdict(("supported", [1]), p_right=p_right)
    result = stack(local_checks=False, judge="openai/judge").check(
        reply, query="How long does a refund take?", context="Refunds are paid within 14 days."
    )
    assert (result.action, result.signals["judge"]) == (action, p_right)
    assert ("min_confidence" in result.reason) == (action == "abstain")
