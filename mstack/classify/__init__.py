"""Prediction sets for any classifier: emit a single label, and otherwise hand back the set.

The set holds the right label for at least 1 - alpha of inputs, on average over inputs and
calibrations. That is no cap on the errors of the single labels that are emitted.
"""

from mstack.classify.classifier import Prediction, SetClassifier, calibrate, load
from mstack.classify.llm import LLM

__all__ = ["LLM", "Prediction", "SetClassifier", "calibrate", "load"]
