"""examples/decoder: a language model generates tokens in a C++ program with no Python."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
EXAMPLE = Path(__file__).parents[2] / "examples" / "decoder"

pytestmark = pytest.mark.usefixtures("one_instruction_set")


def tiny_llama():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=96,
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.3,
        eos_token_id=None,
    )
    return transformers.LlamaForCausalLM(config).eval()


def generator_of(model, folder, monkeypatch):
    """Saves the model, and returns a function that runs the program."""
    out, program = folder / "out", folder / "generate"
    arguments = [str(out), "--model", str(model), "--weights", "float32", "--room", "64"]
    monkeypatch.setattr(sys, "argv", ["save.py", *arguments])
    runpy.run_path(str(EXAMPLE / "save.py"), run_name="__main__")
    flags = ["-Wall", "-Wextra", "-Werror", "-I", out, out / "liblm.a", "-ldl", "-lpthread"]
    subprocess.run(["c++", EXAMPLE / "generate.cpp", *flags, "-o", program], check=True)

    def generate(prompt, *settings):
        command, text = [program, out, *map(str, settings)], " ".join(map(str, prompt))
        done = subprocess.run(command, input=text, env={}, text=True, capture_output=True)
        return done.stderr or [int(token) for token in done.stdout.split()]

    return generate


def greedy(model, prompt, count):
    tokens = model.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)
    return tokens[0, len(prompt) :].tolist()


def test_a_cpp_program_generates_eagers_tokens(tmp_path, monkeypatch):
    model, prompt = tiny_llama(), [5, 80, 17, 3, 44]
    model.save_pretrained(tmp_path / "llama")
    generate = generator_of(tmp_path / "llama", tmp_path, monkeypatch)
    wanted = greedy(model, prompt, 20)
    assert generate(prompt, 20) == wanted and len(set(wanted)) > 5
    assert generate(prompt[:1], 20) == greedy(model, prompt[:1], 20)
    assert generate(prompt, 20, 1, 1e-6) == wanted
    assert wanted != generate(prompt, 20, 1, 0.9, 7) == generate(prompt, 20, 1, 0.9, 7)
    assert generate(prompt, 20, 1, 0.9, 7) != generate(prompt, 20, 1, 0.9, 8)
    assert "is out of range" in generate(prompt, 61)
    assert "tokens, which are integers" in generate(["Hello"], 1)


def test_four_bits_keep_each_weight_within_a_step():
    wide = tiny_llama().lm_head
    narrow = runpy.run_path(str(EXAMPLE / "save.py"))["Linear4"](wide)
    errors = (narrow(torch.eye(64)).T - wide.weight).abs() / narrow.scales[:, 0].abs()
    assert errors.max() <= 1.001 and errors.mean() < 0.3


def test_the_published_model_generates_eagers_tokens(request, tmp_path, monkeypatch):
    if not request.config.getoption("--published"):
        pytest.skip("downloads 270 MB and takes minutes: needs --published")
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    prompt = transformers.AutoTokenizer.from_pretrained(name).encode("A roof is made of")
    wanted = greedy(
        transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32"), prompt, 30
    )
    assert generator_of(name, tmp_path, monkeypatch)(prompt, len(wanted)) == wanted
