"""Ways to make any classifier say when it is unsure.

`calibrate` gives prediction sets, which hold the right label for at least 1 - alpha of inputs. That is
no cap on the errors of the single labels that are emitted. A `Controller` spends more passes on harder
inputs, and can be certified for such a cap. A `FeatureBank` and an `Interpreter` read time series.
"""

from mstack.classify.bank import FeatureBank
from mstack.classify.classifier import Prediction, SetClassifier, calibrate, load
from mstack.classify.controller import Controller, Decision
from mstack.classify.interpreter import Interpreter, Reading, Update
from mstack.classify.llm import LLM
from mstack.classify.rules import Rule

__all__ = [
    "LLM",
    "Controller",
    "Decision",
    "FeatureBank",
    "Interpreter",
    "Prediction",
    "Reading",
    "Rule",
    "SetClassifier",
    "Update",
    "calibrate",
    "load",
]
