import copy

import pytest
import torch
import transformers
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from mstack.config.sections import Checkers
from mstack.runtime import speedups
from mstack.runtime.hub import folder
from mstack.runtime.speedups import first_token_only, quickened
from scripts.training import train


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
    with torch.inference_mode(), first_token_only(model):
        brief = model(**inputs, output_hidden_states=True)
    assert torch.allclose(brief.logits, before.logits, atol=1e-3) and brief.hidden_states[-1].shape[1] == 1


@pytest.mark.parametrize("tokens", [3, 64, 65, 150])
def test_quickened_attention_is_debertas_own_across_its_blocks_and_with_padding(tokens):
    sizes = {"vocab_size": 96, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    positions = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 32}
    config = transformers.DebertaV2Config(
        **sizes, **positions, share_att_key=True, intermediate_size=32, initializer_range=0.3
    )
    torch.manual_seed(tokens)
    plain, ids = transformers.DebertaV2Model(config).eval(), torch.randint(3, 96, (2, tokens))
    mask = torch.arange(tokens) < torch.tensor([[tokens], [tokens // 2]])
    quick = quickened(copy.deepcopy(plain))
    with torch.inference_mode():
        found, wanted = (model(ids, mask.long()).last_hidden_state[mask] for model in (quick, plain))
    assert "forward" in vars(quick.encoder.layer[0].attention.self) and torch.allclose(
        found, wanted, atol=1e-4
    )


def tiny(kind, dtype):
    torch.manual_seed(0)
    sizes = {"vocab_size": 96, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    if kind == "t5":
        sizes |= {
            "d_kv": 16,
            "d_ff": 128,
            "num_decoder_layers": 2,
            "feed_forward_proj": "gated-gelu",
            "decoder_start_token_id": 0,
        }
    else:
        sizes |= {"intermediate_size": 128, "num_key_value_heads": 2, "head_dim": 16, "pad_token_id": 0}
        sizes |= {"sliding_window": 8} if kind in ("mistral", "gemma3_text") else {}
    loader = transformers.AutoModelForSeq2SeqLM if kind == "t5" else transformers.AutoModelForCausalLM
    return loader.from_config(transformers.AutoConfig.for_model(kind, **sizes), dtype=dtype).eval()


@pytest.mark.parametrize("kind", ["t5", "llama", "mistral", "qwen2", "qwen3", "gemma3_text", "phi"])
@pytest.mark.parametrize(
    ("dtype", "int8", "error"),
    [(torch.float32, False, 1e-4), (torch.bfloat16, False, 0.05), (torch.float32, True, 0.05)],
)
def test_a_quickened_generator_gives_the_same_logits_at_each_step(kind, dtype, int8, error):
    plain = tiny(kind, dtype)
    quick, prompts = quickened(copy.deepcopy(plain), int8), torch.randint(3, 96, (3, 12))
    settings = {
        "max_new_tokens": 4,
        "min_new_tokens": 4,
        "output_logits": True,
        "return_dict_in_generate": True,
    }
    made = quick.generate(prompts, **settings)
    with torch.inference_mode():
        whole = made.sequences[:, :-1]
        wanted = (plain(prompts, decoder_input_ids=whole) if kind == "t5" else plain(whole)).logits[:, -4:]
    assert (torch.stack(made.logits, 1) - wanted).abs().mean() < error * wanted.abs().mean()


def test_the_activation_that_is_replaced_is_still_found_by_its_name():
    model = quickened(tiny("t5", torch.float32))
    assert model.encoder.block[0].layer[-1].DenseReluDense.act.forward.func is torch.nn.functional.gelu


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="only x86 uses these operators")
@pytest.mark.parametrize(
    ("int8", "operator"), [(False, "mkldnn::_linear_pointwise"), (True, "onednn::qlinear_pointwise")]
)
def test_linear_layers_run_on_pytorchs_private_operators(int8, operator):
    model = quickened(tiny("llama", torch.float32), int8)
    with torch.inference_mode(), torch.profiler.profile() as profile:
        model(torch.randint(3, 96, (1, 4)))
    called = {event.name for event in profile.events()}
    assert operator in called and "aten::linear" not in called
    assert {"avx512_vnni", "avx_vnni"} <= torch.cpu.get_capabilities().keys()


@pytest.mark.parametrize("tokens", [2, 64, 150])
def test_training_and_serving_compute_the_same_attention(tokens):
    torch.manual_seed(0)
    states, distances = torch.randn(3, 1, 6, tokens, 64), torch.randn(2, 1, 6, 2 * tokens - 1, 64) * 0.1
    inputs = *states, *distances, torch.ones(1, 1, tokens, tokens), 0.07
    assert torch.allclose(train.attention(*inputs), speedups._attention(*inputs), atol=1e-5)
