"""Published weights on real input. Needs --published, matplotlib and alsa-utils."""

import wave
from pathlib import Path

import numpy as np
import pytest
from eager import on, torch
from targets import gpu_targets

import tilewright as tw

Dim = torch.export.Dim
SPEECH = Path("/usr/share/sounds/alsa/Front_Center.wav")
SENTENCES = ["The tiles of a roof overlap, so that rain runs off.", "Hello there."]

pytestmark = pytest.mark.parametrize("machine", ["cpu", gpu_targets("sm_90a")[1]])


@pytest.fixture
def transformers(request):
    if not request.config.getoption("--published"):
        pytest.skip("downloads 700 MB and takes minutes: needs --published")
    return pytest.importorskip("transformers")


def assert_matches(library, model, machine, inputs, field, **fixed):
    """Asserts that the library's error against float64 is within 4 times eager's own error."""
    got = library(**on(machine, inputs), **fixed)[field].cpu()
    with torch.no_grad():
        eager = model.float()(**inputs, **fixed)[field]
        wide = {name: x.double() if x.is_floating_point() else x for name, x in inputs.items()}
        exact = model.double()(**wide, **fixed)[field]
    assert (got - exact).norm() <= 4 * (eager - exact).norm()
    return got


def test_resnet_50(transformers, machine):
    name = "microsoft/resnet-50"
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    with pytest.importorskip("matplotlib.cbook").get_sample_data("grace_hopper.jpg") as file:
        photo = np.array(pytest.importorskip("PIL.Image").open(file).resize((224, 224)))
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    inputs = {
        "pixel_values": ((torch.tensor(photo) / 255 - mean) / deviation).permute(2, 0, 1)[None]
    }
    library = tw.build(tw.from_torch(model, inputs), target=machine)
    logits = assert_matches(library, model, machine, inputs, "logits")
    assert model.config.id2label[logits.argmax().item()] == "military uniform"


def test_all_minilm(transformers, machine):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    inputs = dict(tokenizer(SENTENCES, padding=True, return_tensors="pt"))
    sizes = (Dim("batch", min=1, max=8), Dim("tokens", min=1, max=512))
    library = tw.build(tw.from_torch(model, inputs, dict.fromkeys(inputs, sizes)), target=machine)
    for each in (inputs, dict(tokenizer(SENTENCES[1:], return_tensors="pt"))):
        assert_matches(library, model, machine, each, "last_hidden_state")


def test_distilgpt2(transformers, machine):
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prompts = [dict(tokenizer(each, return_tensors="pt")) for each in SENTENCES]
    shapes = dict.fromkeys(prompts[0], (None, Dim("tokens", min=1, max=1024)))
    library = tw.build(tw.from_torch(model, prompts[0], shapes), target=machine)
    for each in prompts:
        assert_matches(library, model, machine, each, "logits")


def test_whisper_encoder(transformers, machine):
    if not SPEECH.exists():
        pytest.skip(f"needs {SPEECH}, from alsa-utils")
    with wave.open(str(SPEECH)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        samples = samples[:: file.getframerate() // 16000] / 32768
    name = "openai/whisper-tiny"
    model = transformers.AutoModel.from_pretrained(name).encoder
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    inputs = {
        "input_features": torch.tensor(extractor(samples, sampling_rate=16000).input_features)
    }
    library = tw.build(tw.from_torch(model, inputs), target=machine)
    assert_matches(library, model, machine, inputs, "last_hidden_state")
