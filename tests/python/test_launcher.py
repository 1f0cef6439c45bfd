import textwrap

import pytest

from rushlight.version import Version
from support import run_python


@pytest.fixture
def python(tmp_path):
    def run(*arguments, status=0, **files):
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
        done = run_python(*arguments, status=status, cwd=tmp_path)
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize("target", [["train.py"], ["-m", "train"]])
def test_arguments_siblings_and_the_exit_status(python, target):
    train = """
        import sys, torch, sibling
        print(__name__, sys.argv[1:], torch.ones(1), torch.__version__, type(torch.nn.ReLU()).__module__[:9])
        sys.exit(3)
    """
    output = python("-m", "rushlight", *target, "-h", "x", status=3, train=train, sibling="")
    assert output == "__main__ ['-h', 'x'] tensor([1.]) 2.13.0 rushlight\n"


def test_every_way_to_import_gives_the_same_objects(python):
    script = """
        import importlib.metadata, importlib.util, pytest, rushlight
        rushlight.replace_torch()
        import torch.nn.functional as F, torch.backends.cudnn, torchvision.transforms
        from torch.autograd.gradcheck import GradcheckError
        from torch.cuda.amp import autocast
        from torch.utils.data import DataLoader
        from torchvision import datasets

        assert F is rushlight.nn.functional and F.__spec__.name == "rushlight.nn.functional"
        assert (autocast, DataLoader) == (rushlight.gpu.amp.autocast, rushlight.utils.data.DataLoader)
        assert (datasets, torchvision.transforms) == (rushlight.vision.datasets, rushlight.vision.transforms)
        assert callable(torch.autograd.gradcheck) and torch.save is rushlight.save
        assert importlib.metadata.version("torch") == torch.__version__ != rushlight.__version__
        assert importlib.util.find_spec("torch") and not importlib.util.find_spec("torch.onnx")
        for statement in "torch.sparse", "F.nothing", "torch.cuda.graph", "torchvision.ops.nms", "torch.hub.load":
            with pytest.raises(AttributeError, match="compatibility.md"):
                exec(statement)
        for statement in "import torch.onnx", "import torch.jit.mobile", "import torchvision.tv_tensors":
            with pytest.raises(ModuleNotFoundError, match="compatibility.md"):
                exec(statement)
        for statement in "torch.fft.rfft", "import torch.fft", "torch.view_as_complex", "torch.linalg.eig":
            with pytest.raises((AttributeError, ModuleNotFoundError), match="real numbers only"):
                exec(statement)

        import torch._inductor.config as config
        from torch.cuda.amp.grad_scaler import GradScaler
        from torch.jit.annotations import List
        from torchvision.ops.misc import FrozenBatchNorm2d
        from torch.nn.utils.weight_norm import weight_norm
        from torch.optim.adamw import AdamW
        from torch.utils.data._utils.collate import default_collate
        from torch.utils.model_zoo import load_url

        assert (AdamW, weight_norm) == (torch.optim.AdamW, torch.nn.utils.weight_norm)
        assert (GradScaler, default_collate) == (torch.cuda.amp.GradScaler, torch.utils.data.default_collate)
        assert (load_url, torch.conv2d) == (torch.hub.load_state_dict_from_url, F.conv2d)
        assert torchvision.transforms.transforms.RandomCrop is torchvision.transforms.RandomCrop
        assert config is torch._inductor.config
        print("same")
    """
    assert python("notebook.py", notebook=script) == "same\n"


def test_workers_and_subprocesses_get_rushlight_too(python):
    script = """
        import subprocess, sys
        import torchvision
        import torch.multiprocessing as mp
        import torch

        def fill(x):
            x.fill_(len(torch.gpu.__name__))

        if __name__ == "__main__":
            x = torch.zeros(1).share_memory_()
            worker = mp.get_context("spawn").Process(target=fill, args=(x,))
            worker.start()
            worker.join()
            print(x.item(), flush=True)
            subprocess.run([sys.executable, "-c", "import torch.nn; print(torch.nn.__name__)"])
    """
    assert python("-m", "rushlight", "train.py", train=script) == "13.0\nrushlight.nn\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a script"),
        (["nothing.py"], "no file"),
        (["--nothing"], "no option"),
        (["-m", "nothing"], "no module"),
    ],
)
def test_a_bad_command_line_gets_the_usage(python, arguments, message):
    output = python("-m", "rushlight", *arguments, status=2)
    assert message in output
    assert "usage:" in output


def test_it_is_too_late_once_torch_is_imported(python):
    assert "already imported" in python("-c", "import torch, rushlight; rushlight.replace_torch()", status=1, torch="")


def test_versions_compare_by_number():
    version = Version("2.13.0")
    assert all([version > "2.8", version >= (2, 13), version == "2.13", version < "2.13.1+cpu", version != "nightly"])
