"""The examples on published weights and data. The weights come from Hugging Face."""

import sys
import types

import numpy as np
import pytest
import torch
import torchvision
from huggingface_hub import constants, hf_hub_download
from matplotlib import cbook
from PIL import Image

import rushlight as rl
from support import ROOT, unavailable

EXAMPLES = ROOT / "examples"
PORTRAIT = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)


@pytest.fixture(autouse=True)
def timeout_that_sockets_take(monkeypatch):
    """Mirrors set `HF_HUB_ETAG_TIMEOUT` to years, and the hub's client overflows beyond 24 days."""
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", min(constants.HF_HUB_ETAG_TIMEOUT, 3600))


def example(name, lib=rl):
    """The example's module, with its model built on `lib`."""
    source = (EXAMPLES / f"{name}.py").read_text()
    for statement in "import rushlight ", "from rushlight ", "from rushlight.nn ":
        source = source.replace(statement, statement.replace("rushlight", lib.__name__))
    module = types.ModuleType(name)
    exec(source, vars(module))
    return module


def output(name, arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments), "--device", "cpu"])
    example(name).main()
    return capsys.readouterr().out


def weights(model, lib, device):
    loaded = rl.load(hf_hub_download(model, "model.safetensors"))
    return {name: lib.from_numpy(tensor.numpy()).to(device) for name, tensor in loaded.items()}


def assert_logits_agree(found, expected):
    print(f"largest difference: {np.abs(found - expected).max():.1e}")
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)


def test_gpt2_logits_with_and_without_the_cache(device):
    ours, theirs = example("gpt2"), example("gpt2", torch)
    tokens = [[3886, 262, 1657, 286, 257, 2060, 26839, 11, 50256]]
    expected = theirs.GPT2(weights(ours.MODEL, torch, "cpu"))(torch.tensor(tokens), {})
    model, cache = ours.GPT2(weights(ours.MODEL, rl, device)), {}
    logits = rl.cat([model(part, cache) for part in rl.tensor(tokens, device=device).split([7, 1, 1], 1)], 1)
    assert_logits_agree(logits.cpu().numpy(), expected.numpy())


def test_resnet18_logits(device):
    module = example("classify")
    with Image.open(PORTRAIT) as portrait:
        pixels = module.prepare(portrait)[None].numpy()
    logits = []
    for lib, model, where in (rl, module.models.resnet18(), device), (torch, torchvision.models.resnet18(), "cpu"):
        model.to(where).eval().load_state_dict(weights(module.MODEL, lib, "cpu"))
        logits.append(model(lib.tensor(pixels, device=where)).detach().cpu().numpy())
    assert_logits_agree(*logits)


def test_gpt2_continues_a_list(monkeypatch, capsys):
    text = output("gpt2", ["Monday, Tuesday, Wednesday,", "--tokens", 3, "--top-k", 1], monkeypatch, capsys)
    assert text == "Monday, Tuesday, Wednesday, Thursday, Friday\n"


def test_resnet18_names_a_uniform(monkeypatch, capsys):
    assert "military uniform" in output("classify", [PORTRAIT], monkeypatch, capsys)


def test_the_cnn_reaches_91_percent(monkeypatch, capsys, tmp_path):
    folder = example("fashion_mnist").DEBIAN
    if not folder.is_dir():
        unavailable("needs the files: apt install dataset-fashion-mnist")
    text = output("fashion_mnist", ["--data", folder, "--plot", tmp_path / "curve.png"], monkeypatch, capsys)
    assert float(text.split()[-1]) >= 0.91
