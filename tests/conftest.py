import pytest

import rushlight as rl
from rushlight._core import runtime
from support import unavailable

NO_GPU = "no GPU adapter: install lavapipe (apt install mesa-vulkan-drivers) to run the GPU tests in software"


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "gpu" else "cpu"


@pytest.fixture
def gpu():
    if not runtime.gpu_adapters():
        unavailable(NO_GPU)
    return "gpu"


@pytest.fixture
def seeded():
    rl.manual_seed(0)
