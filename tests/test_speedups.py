import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from mstack.config.route import Checkers
from mstack.runtime.hub import folder
from mstack.runtime.speedups import quickened


def test_a_quickened_model_gives_the_same_results_without_projecting_positions_again():
    path = folder(Checkers().nli)
    model = AutoModelForSequenceClassification.from_pretrained(path, dtype=torch.float32).eval()
    premises = ["The mill is old.", "The mill opened in 1802 and ground corn for the town. " * 25]
    inputs = AutoTokenizer.from_pretrained(path)(
        premises, ["It is new."] * 2, padding=True, return_tensors="pt"
    )
    projections = []
    key_proj = model.deberta.encoder.layer[0].attention.self.key_proj
    with torch.inference_mode():
        before = model(**inputs, output_hidden_states=True)
        quickened(model)
        key_proj.register_forward_hook(lambda *call: projections.append(call))
        after = model(**inputs, output_hidden_states=True)
    assert after.logits.flatten().tolist() == pytest.approx(before.logits.flatten().tolist(), abs=1e-3)
    assert (after.hidden_states[-1] - before.hidden_states[-1])[inputs.attention_mask == 1].abs().max() < 1e-3
    assert len(projections) == 1
