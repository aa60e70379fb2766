import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from benchmarks import measures
from mstack.learn import logistic


def test_the_benchmarks_measures_match_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    for _ in range(30):
        confidence = rng.integers(6, size=60) / 5
        wrong = (rng.random(60) > confidence).astype(float)
        assert measures.auroc(wrong, confidence) == pytest.approx(roc_auc_score(wrong, -confidence))
        assert measures.auc_pr(wrong, confidence) == pytest.approx(
            average_precision_score(wrong, -confidence)
        )
        assert measures.f1(wrong, confidence < 0.5) == pytest.approx(f1_score(wrong, confidence < 0.5))


def test_calibration_error():
    assert measures.ece(np.array([0, 1, 1, 1]), np.array([1, 1, 0.25, 0.25])) == (1 + 0.5) / 4


def test_ridge_logistic_regression_matches_scikit_learn():
    rng = np.random.default_rng(0)
    x, share = rng.normal(size=(200, 3)), rng.random(200)
    y = x @ [1, -2, 0] + rng.logistic(size=200) > 0.5
    theirs = LogisticRegression(C=1 / (2 * 3), tol=1e-8).fit(x, y, share)
    bias, weights = logistic.fit(x, y, 3, share)
    assert [bias, *weights] == pytest.approx([*theirs.intercept_, *theirs.coef_[0]], abs=1e-3)
