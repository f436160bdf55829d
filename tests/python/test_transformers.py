"""Models of transformers with Attile's attention, against the same models with `eager`."""

import copy

import huggingface_hub
import pytest
import torch
import transformers

import attile

pytestmark = pytest.mark.devices("cpu")
attile.transformers.register()

SMALL = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "initializer_range": 0.2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
}
CONFIGS = {
    "llama": lambda: transformers.LlamaConfig(**SMALL),
    "gemma2": lambda: transformers.Gemma2Config(
        **SMALL, sliding_window=5, attn_logit_softcapping=1.5, query_pre_attn_scalar=4
    ),
    "gpt-oss": lambda: transformers.GptOssConfig(
        **SMALL, sliding_window=5, num_local_experts=2, num_experts_per_tok=2
    ),
    "llama4": lambda: transformers.Llama4TextConfig(
        **SMALL, attention_chunk_size=4, moe_layers=[], intermediate_size_mlp=32
    ),
}


def with_attile(eager):
    ours = copy.deepcopy(eager)
    ours.set_attn_implementation("attile")
    assert ours.config._attn_implementation == "attile"
    return ours


def tiny(name, device):
    eager = transformers.AutoModelForCausalLM.from_config(
        CONFIGS[name](), attn_implementation="eager"
    )
    return with_attile(eager.to(device.memory)), eager


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=2e-4)


def batch_for(case, device):
    """The model's arguments, and which tokens are real."""
    arguments = {
        "input_ids": torch.randint(1, 50, (2, 12), device=device.memory),
        "use_cache": False,
    }
    real = torch.ones(2, 12, dtype=torch.bool, device=device.memory)
    if case == "packed":
        arguments["position_ids"] = device.ints([[*range(7), *range(5)], [*range(12)]]).long()
    elif case != "plain":
        real[0, slice(3) if case == "left" else slice(8, 12)] = False
        arguments["attention_mask"] = real.long()
    return arguments, real


def assert_same_training(models, arguments, real):
    actual, expected = (model(**arguments).logits[real] for model in models)
    assert_close(actual, expected)
    for logits in (actual, expected):
        logits.square().mean().backward()
    assert_close(*([p.grad for p in model.parameters()] for model in models))


@pytest.mark.parametrize("case", ["plain", "left", "right", "packed"])
@pytest.mark.parametrize("name", CONFIGS)
def test_logits_and_gradients(device, name, case):
    assert_same_training(tiny(name, device), *batch_for(case, device))


@pytest.mark.devices("emulator", "cuda")
@pytest.mark.parametrize("name", ["gemma2", "gpt-oss"])
def test_training_in_bf16_is_as_exact_as_eager(routed, name):
    (ours, eager), (arguments, real) = tiny(name, routed), batch_for("left", routed)

    def results(model, is_rounded):
        with torch.autocast(routed.memory, torch.bfloat16, enabled=is_rounded):
            logits = model(**arguments).logits[real].float()
        gradients = torch.autograd.grad(logits.square().mean(), [*model.parameters()])
        return logits, torch.cat([gradient.flatten() for gradient in gradients])

    runs = results(ours, True), results(eager, True), results(eager, False)
    for actual, theirs, exact in zip(*runs, strict=True):
        assert (actual - exact).norm() <= 1.5 * (theirs - exact).norm()


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("case", ["plain", "left"])
@pytest.mark.parametrize("name", CONFIGS)
def test_generate(device, name, case, cache):
    if device.name == "cuda" and (name, case) != ("gemma2", "left"):
        pytest.skip("one model is enough to compile for")
    if (name, cache) == ("llama4", "static"):
        pytest.skip("transformers cannot make a chunked mask for a static cache")
    arguments, real = batch_for(case, device)
    actual, expected = (
        model.eval().generate(
            arguments["input_ids"],
            attention_mask=real.long(),
            max_new_tokens=4,
            cache_implementation=cache,
            disable_compile=True,
            output_logits=True,
            return_dict_in_generate=True,
        )
        for model in tiny(name, device)
    )
    assert_close(actual.logits, expected.logits)


@torch.no_grad()
def test_sequences_packed_by_their_offsets(device):
    ours, eager = tiny("gemma2", device)
    tokens, offsets = torch.randint(1, 50, (1, 12), device=device.memory), device.ints([0, 8, 12])
    positions = device.ints([[*range(8), *range(4)]]).long()
    packed = ours(tokens, position_ids=positions, cu_seq_lens_q=offsets, cu_seq_lens_k=offsets)
    assert_close(packed.logits, torch.cat([eager(part).logits for part in tokens.split(8, 1)], 1))


@torch.no_grad()
def test_a_mask_of_four_dimensions(device):
    tokens = torch.randint(1, 50, (2, 6), device=device.memory)
    mask = torch.randn(2, 1, 6, 6, device=device.memory)
    assert_close(*(model(tokens, attention_mask=mask).logits for model in tiny("llama", device)))


@torch.no_grad()
def test_position_biases_and_cross_attention(device):
    config = transformers.T5Config(
        vocab_size=50, d_model=32, d_kv=16, d_ff=32, num_layers=1, num_heads=2
    )
    eager, ours = (
        transformers.AutoModel.from_config(copy.copy(config), attn_implementation=name)
        for name in ("eager", "attile")
    )
    ours.load_state_dict(eager.state_dict())
    arguments, _ = batch_for("right", device)
    arguments["decoder_input_ids"] = arguments["input_ids"][:, :7]
    assert_close(
        *(m.to(device.memory).eval()(**arguments).last_hidden_state for m in (ours, eager))
    )


def test_a_compiled_model_is_one_graph(device):
    (ours, eager), (arguments, real) = tiny("llama", device), batch_for("packed", device)
    assert_same_training(
        (torch.compile(ours, backend="aot_eager", fullgraph=True), eager), arguments, real
    )


def test_generate_compiles_its_steps_over_a_static_cache(device):
    arguments, real = batch_for("left", device)
    how = transformers.CompileConfig(fullgraph=True, backend="aot_eager", mode=None)
    how._compile_all_devices = True
    options = {"attention_mask": real.long(), "max_new_tokens": 5}
    ours, eager = (model.eval() for model in tiny("gemma2", device))
    tokens = ours.generate(
        arguments["input_ids"], cache_implementation="static", compile_config=how, **options
    )
    assert hasattr(ours, "_compiled_call")
    assert torch.equal(tokens, eager.generate(arguments["input_ids"], **options))


def test_gradient_checkpointing(device):
    ours, eager = tiny("gpt-oss", device)
    ours.gradient_checkpointing_enable()
    assert_same_training((ours.train(), eager.train()), *batch_for("packed", device))


def test_an_option_that_is_not_supported_is_an_error(device):
    ours, _ = tiny("llama", device)
    with pytest.raises(attile.Error, match="does not support 'output_attentions'"):
        ours(device.ints([[1, 2]]), output_attentions=True)


@pytest.mark.parametrize("family", ["bloom", "doge"])
def test_a_model_that_would_lose_its_mask_is_refused(device, family):
    config = transformers.AutoConfig.for_model(family, **SMALL)
    model = transformers.AutoModel.from_config(config, attn_implementation="attile")
    with pytest.raises(attile.Error, match=f"{family} models have attention of their own"):
        model(device.ints([[1, 2]]))


def pretrained(kind, name, device):
    try:
        huggingface_hub.hf_hub_download(name, "config.json")
    except huggingface_hub.errors.LocalEntryNotFoundError:
        pytest.skip(f"{name} is neither cached nor within reach")
    load = getattr(transformers, f"AutoModelFor{kind}").from_pretrained
    return [load(name, attn_implementation=how).to(device.memory) for how in ("attile", "eager")]


def assert_same_logits(models, **arguments):
    with torch.no_grad():
        actual, expected = (model(**arguments).logits for model in models)
    torch.testing.assert_close(actual, expected, atol=5e-4, rtol=1e-5)


@pytest.mark.exhaustive
def test_pretrained_gpt2(device):
    models = pretrained("CausalLM", "openai-community/gpt2", device)
    prompt = device.ints([[464, 3139, 286, 4881, 318]]).long()
    assert_same_logits(models, input_ids=prompt)
    options = {"max_new_tokens": 12, "do_sample": False, "pad_token_id": 0}
    assert torch.equal(*(model.generate(prompt, **options) for model in models))


@pytest.mark.exhaustive
def test_pretrained_bert(device):
    tokens = device.ints([[101, 3000, 2003, 103, 1012, 102], [101, 7592, 103, 102, 0, 0]]).long()
    models = pretrained("MaskedLM", "google-bert/bert-base-uncased", device)
    assert_same_logits(models, input_ids=tokens, attention_mask=tokens != 0)


@pytest.mark.exhaustive
def test_pretrained_vit(device):
    models = pretrained("ImageClassification", "google/vit-base-patch16-224", device)
    assert_same_logits(models, pixel_values=device.randn(1, 3, 224, 224, dtype=torch.float32))
