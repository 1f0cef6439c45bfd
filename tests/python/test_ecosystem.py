"""Libraries written for PyTorch, unedited, under the launcher."""

import importlib.util

import pytest

from support import run_python, unavailable

EINOPS = """
import einops, numpy as np, torch
from einops.layers.torch import EinMix

x = torch.arange(24.0, device=DEVICE).view(2, 3, 4).requires_grad_()
for operation in (
    lambda x: einops.rearrange(x, "a b (c d) -> (d a) c b", d=2),
    lambda x: einops.repeat(x, "a b c -> a n b c", n=2),
    lambda x: einops.einsum(x, x, "a b c, a d c -> b d"),
    lambda x: einops.pack([x, x[..., 0]], "a *")[0],
    *(lambda x, how=how: einops.reduce(x, "a b c -> b", how) for how in ("sum", "mean", "max", "min", "prod")),
):
    np.testing.assert_allclose(operation(x).tolist(), operation(x.detach().cpu().numpy()), rtol=1e-5)
layer = EinMix("a b c -> a b d", weight_shape="c d", c=4, d=5).to(DEVICE)
layer(x).sum().backward()
torch.testing.assert_close(x.grad[0, 0], layer.weight.sum(1))
"""

SAFETENSORS = """
import safetensors, safetensors.torch as st, torch

dtypes = torch.bool, torch.uint8, torch.float32, torch.bfloat16, torch.int64
tensors = {str(dtype): torch.arange(3, device=DEVICE).to(dtype) for dtype in dtypes}
tensors |= {"empty": torch.ones(0, 2, device=DEVICE), "scalar": torch.ones((), device=DEVICE)}
st.save_file(tensors, "theirs.safetensors")
torch.save(tensors, "ours.safetensors")
for path in "theirs.safetensors", "ours.safetensors":
    torch.testing.assert_close(st.load_file(path, device=DEVICE), tensors)
    torch.testing.assert_close(torch.load(path, map_location=DEVICE), tensors)
    with safetensors.safe_open(path, "pt") as file:
        assert file.get_slice("torch.float32")[1:].tolist() == [1, 2]
torch.testing.assert_close(st.load(st.save(tensors)), tensors, check_device=False)

header = b'{"a":{"dtype":"I64","shape":[1],"data_offsets":[0,8]}}   '  # The element lies at an odd place.
with open("odd.safetensors", "wb") as file:
    file.write(len(header).to_bytes(8, "little") + header + (7).to_bytes(8, "little"))
assert st.load_file("odd.safetensors")["a"].item() == torch.load("odd.safetensors")["a"].item() == 7

first, second = (torch.nn.Sequential(*[torch.nn.Linear(2, 2)] * 2).to(DEVICE) for _ in range(2))
st.save_model(first, "tied.safetensors")
st.load_model(second, "tied.safetensors")
torch.testing.assert_close(second.state_dict(), first.state_dict())
"""

VIT = """
import torch
from vit_pytorch import ViT

torch.manual_seed(0)
model = ViT(image_size=8, patch_size=4, num_classes=4, dim=16, depth=1, heads=2, dim_head=8, mlp_dim=16).to(DEVICE)
images, labels = torch.randn(4, 3, 8, 8, device=DEVICE), torch.arange(4, device=DEVICE)
optimizer, losses = torch.optim.Adam(model.parameters(), lr=0.01), []
for _ in range(15):
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
assert losses[-1] < losses[0] / 3, losses
"""

PROGRAMS = {"einops": EINOPS, "safetensors": SAFETENSORS, "vit_pytorch": VIT}


@pytest.mark.parametrize("package", PROGRAMS)
def test_a_library_works(package, device, tmp_path):
    if importlib.util.find_spec(package) is None:
        unavailable(f"needs `pip install --no-deps {package}`")
    (tmp_path / "program.py").write_text(f"DEVICE = {'cpu' if device == 'cpu' else 'cuda'!r}\n{PROGRAMS[package]}")
    run_python("-m", "rushlight", "program.py", cwd=tmp_path)
