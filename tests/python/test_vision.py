"""Image datasets, downloads from a local server, and random transforms. Pixel values are checked in tests/parity."""

import functools
import gzip
import hashlib
import http.server
import io
import pickle
import random
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rushlight as rl
from rushlight.utils.data import DataLoader
from rushlight.vision import datasets, models, utils
from rushlight.vision import transforms as T
from rushlight.vision.transforms import functional as F
from support import ROOT, run_python

LABELS = np.arange(300, dtype=np.uint16) % 10
# Class n has row 2n lit.
DIGITS = np.random.default_rng(0).integers(0, 99, (300, 28, 28)) + 150 * np.eye(28)[2 * LABELS, :, None]
DIGITS, LABELS = DIGITS.astype(np.uint8), LABELS.astype(np.uint8)


def md5(content):
    return hashlib.md5(content).hexdigest()


def idx_files():
    def encoded(array):
        return gzip.compress(bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes(), 1)

    arrays = DIGITS, LABELS, DIGITS[:20], LABELS[:20]
    return {name: encoded(array) for (name, _), array in zip(datasets.MNIST.resources, arrays, strict=True)}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        _, mirror, name = self.path.split("/")
        if mirror == "gone":
            return self.send_error(404)
        content = self.server.files[name]
        self.send_response(302 if mirror == "moved" else 200)
        self.send_header("Location", f"/good/{name}")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write({"cut": content[:-9], "altered": content[::-1]}.get(mirror, content))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def local_mnist(server, *mirrors):
    server.files = idx_files()
    resources = [(name, md5(content)) for name, content in server.files.items()]
    return type(
        "Local", (datasets.MNIST,), {"mirrors": [f"{server.url}/{m}/" for m in mirrors], "resources": resources}
    )


@pytest.fixture
def mnist(server, tmp_path):
    return functools.partial(local_mnist(server, "good"), tmp_path, download=True)


@pytest.fixture
def cifar(server, tmp_path):
    pixels = DIGITS.ravel()[: 6 * 3072].reshape(6, 3072)
    parts = {"a": {"data": pixels[:4], "labels": [0, 1, 1, 0]}, "b": {"data": pixels[4:], "labels": [1, 0]}}
    parts = {name: pickle.dumps(part) for name, part in (parts | {"meta": {"names": ["cat", "dog"]}}).items()}
    with tarfile.open(mode="w:gz", fileobj=(packed := io.BytesIO())) as archive:
        for name, content in parts.items():
            member = tarfile.TarInfo(f"{datasets.CIFAR10.base_folder}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    server.files["cifar"] = packed.getvalue()

    class Local(datasets.CIFAR10):
        url, tgz_md5 = f"{server.url}/good/cifar", md5(packed.getvalue())
        train_list = tuple((name, md5(parts[name])) for name in "ab")
        test_list = train_list[1:]
        meta = {"filename": "meta", "key": "names", "md5": md5(parts["meta"])}  # noqa: RUF012

    return functools.partial(Local, tmp_path, download=True)


def test_a_download_falls_back_through_mirrors_and_happens_once(server, tmp_path, capsys):
    Local = local_mnist(server, "gone", "cut", "altered", "moved")
    train = Local(tmp_path, download=True)
    assert "(100%)" in capsys.readouterr().err
    assert np.array_equal(train[7][0], DIGITS[7])
    assert (train[7][1], len(train), train.targets.dtype) == (7, 300, rl.int64)
    server.requests.clear()
    assert len(Local(tmp_path, train=False, download=True)) == 20
    assert not server.requests


@pytest.mark.parametrize(("mirror", "cause"), [("gone", "404"), ("cut", "closed after"), ("altered", "MD5")])
def test_a_failed_download_says_why_and_leaves_no_file(server, tmp_path, mirror, cause):
    with pytest.raises(RuntimeError, match=cause):
        local_mnist(server, mirror)(tmp_path, download=True)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_published_weights_are_verified_and_fetched_once(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    rl.save((source := rl.nn.Linear(2, 2)).state_dict(), content := io.BytesIO())
    digest = hashlib.sha256(content.getvalue()).hexdigest()[:8]
    server.files[f"tiny-{digest}.pth"] = content.getvalue()
    tiny, weights = models._weights.architecture("Tiny", lambda: rl.nn.Linear(2, 2), digest)
    for mirror, error, cause in ("gone", OSError, "put the file at"), ("altered", RuntimeError, "SHA256"):
        monkeypatch.setattr(models._weights, "_FOLDER", f"{server.url}/{mirror}/")
        with pytest.raises(error, match=cause):
            tiny(weights="DEFAULT")
    monkeypatch.setattr(models._weights, "_FOLDER", f"{server.url}/good/")
    for model in tiny(weights=weights.DEFAULT), tiny(pretrained=True), tiny(weights="IMAGENET1K_V1"):
        assert model.weight.equal(source.weight)
    assert len(server.requests) == 3
    assert [path.name for path in (tmp_path / "hub/checkpoints").iterdir()] == [f"tiny-{digest}.pth"]
    assert not tiny().weight.equal(source.weight)


@pytest.mark.parametrize("mix", [T.v2.MixUp, T.v2.CutMix])
def test_labels_are_mixed_as_their_images_are(mix, device):
    rl.manual_seed(0)
    labels = rl.arange(3, device=device)
    images = rl.eye(3, device=device)[:, :, None, None].expand(3, 3, 9, 7)
    mixed = [mix(num_classes=3)(images, labels) for _ in range(3)]
    for pictures, shares in mixed:
        rl.testing.assert_close(pictures.mean((2, 3)), shares)
    assert any(shares.max() < 1 for _, shares in mixed)


@pytest.mark.parametrize("transform", [T.RandAugment(), T.TrivialAugmentWide(), T.RandomPerspective(p=1)])
def test_drawn_changes_vary_and_keep_the_size(transform):
    rl.manual_seed(0)
    for image in Image.fromarray(DIGITS[0]), rl.tensor(DIGITS[:3] / 255):
        results = [np.asarray(transform(image)) for _ in range(30)]
        assert {(each.shape, each.dtype) for each in results} == {(np.shape(image), np.asarray(image).dtype)}
        assert len({each.tobytes() for each in results}) > 15


def test_mnist_reads_unzipped_files_and_reports_missing_or_damaged_ones(mnist):
    with pytest.raises(RuntimeError, match="download=True"):
        mnist(download=False)
    path = Path(mnist().raw_folder, "train-labels-idx1-ubyte.gz")
    content = path.read_bytes()
    for damaged in content[:-9], b"<html>", gzip.compress(gzip.decompress(content)[:-1]):
        path.write_bytes(damaged)
        with pytest.raises(RuntimeError, match="damaged"):
            mnist()
    path.with_suffix("").write_bytes(gzip.decompress(content))
    assert mnist().targets.tolist() == LABELS.tolist()


@pytest.mark.parametrize("zipped", [False, True])
def test_fuzzed_idx_files_load_or_are_called_damaged(mnist, zipped):
    path, rng = Path(mnist().raw_folder, "t10k-images-idx3-ubyte.gz"), random.Random(0)
    content, pack = gzip.decompress(path.read_bytes()), functools.partial(gzip.compress, compresslevel=0)
    path, pack = (path, pack) if zipped else (path.with_suffix(""), bytes)
    path.write_bytes(pack(content[:4] + b"\xff" * 12))
    with pytest.raises(RuntimeError, match="too short for the shape"):
        mnist(train=False)
    for turn in range(200):
        # Half are damaged inside the compression, and half outside.
        damaged = bytearray(pack(content) if turn % 2 else content)
        damaged[rng.randrange(30)] = rng.randrange(256)
        damaged = damaged[: rng.choice([None, None, rng.randrange(30)])]
        path.write_bytes(damaged if turn % 2 else pack(damaged))
        try:
            assert mnist(train=False).data.shape == (20, 28, 28)
        except RuntimeError as error:
            assert "is damaged" in str(error)


def test_fuzzed_cifar_files_are_never_opened(cifar, tmp_path, monkeypatch):
    dataset, rng = cifar(), random.Random(0)
    monkeypatch.delattr(pickle, "load")
    monkeypatch.delattr(tarfile, "open")
    originals = {
        path: path.read_bytes() for path in (tmp_path / dataset.filename, tmp_path / dataset.base_folder / "b")
    }
    for _ in range(50):
        for path, content in originals.items():
            damaged = bytearray(content)
            damaged[rng.randrange(len(content))] ^= rng.randrange(1, 256)
            path.write_bytes(damaged)
        with pytest.raises(RuntimeError, match="damaged: b"):
            cifar(download=False)


def test_cifar_unpacks_and_opens_only_files_with_the_right_digest(cifar, server, tmp_path):
    train = cifar()
    assert (train.targets, train.class_to_idx) == ([0, 1, 1, 0, 1, 0], {"cat": 0, "dog": 1})
    assert np.array_equal(F.pil_to_tensor(train[1][0]).flatten().numpy(), DIGITS.ravel()[3072:6144])
    (tmp_path / train.filename).unlink()
    assert len(cifar(train=False)) == 2
    assert len(server.requests) == 1
    (tmp_path / train.base_folder / "a").write_bytes(pickle.dumps({}))
    with pytest.raises(RuntimeError, match="damaged: a"):
        cifar(download=False)


@pytest.mark.parametrize("source", ["mnist", "cifar"])
@pytest.mark.parametrize(
    "options",
    [
        {"transform": T.ToTensor()},
        {"transform": T.Compose([T.ToTensor(), T.Normalize([0.3], [0.2])])},
        {"transform": T.Compose([T.ToTensor(), F.hflip])},
        {"transform": T.ToTensor(), "target_transform": float},
    ],
)
def test_whole_batch_reads_equal_sample_by_sample_ones(source, options, request):
    dataset = request.getfixturevalue(source)(train=False, **options)
    for fast, slow in zip(DataLoader(dataset, 8), DataLoader(list(dataset), 8), strict=True):
        rl.testing.assert_close(fast, slow, rtol=0, atol=0)
        assert fast[0].is_contiguous()


def test_image_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="no subfolders"):
        datasets.ImageFolder(tmp_path)
    for name in "dog/b.PNG", "dog/a/z.png", "cat/c.bmp":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (3, 2), 51).save(tmp_path / name)
    (tmp_path / "cat/notes.txt").touch()
    folder = datasets.ImageFolder(tmp_path, T.ToTensor(), str)
    assert [(Path(path).name, target) for path, target in folder.imgs] == [("c.bmp", 0), ("b.PNG", 1), ("z.png", 1)]
    rl.testing.assert_close(folder[2][0], rl.full((3, 2, 3), 0.2))
    assert (folder.classes, folder[2][1]) == (["cat", "dog"], "1")
    only_text = functools.partial(datasets.ImageFolder, tmp_path, is_valid_file=lambda path: path.endswith("txt"))
    assert len(only_text(allow_empty=True)) == 1
    with pytest.raises(FileNotFoundError, match="'dog'"):
        only_text()


def test_fake_data_depends_only_on_the_index():
    state = rl.get_rng_state()
    first, shifted = (list(datasets.FakeData(3, (3, 4, 5), random_offset=offset)) for offset in (0, 1))
    assert first[1:] == shifted[:2]
    assert first[0][0] != first[1][0]
    assert first[0][0].size == (5, 4)
    assert rl.equal(state, rl.get_rng_state())


RANDOM = [
    T.RandomHorizontalFlip(),
    T.RandomCrop(8, 2, padding_mode="reflect"),
    T.RandomCrop((12, 5), pad_if_needed=True),
    T.RandomResizedCrop(6),
    T.RandomRotation(40),
    T.RandomAffine(10, (0.2, 0.2), (0.8, 1.2), 5),
    T.ColorJitter(0.4, 0.4, 0.4, 0.1),
    T.GaussianBlur(3),
    T.RandomErasing(value="random"),
    T.RandomErasing(1, value=(1, 2, 3)),
    T.RandomSolarize(0.5),
    T.RandomApply([T.Grayscale(3)]),
    T.RandomChoice([F.hflip, F.vflip], [1, 2]),
    T.RandomOrder([T.Lambda(F.invert), T.Normalize([1], [2])]),
]


@pytest.mark.parametrize("transform", RANDOM, ids=lambda transform: type(transform).__name__)
def test_random_transforms_vary_and_repeat_with_the_seed(transform, device):
    def draws(transform):
        rl.manual_seed(0)
        return rl.stack([transform(image) for _ in range(8)])

    image = rl.rand(3, 9, 10, device=device)
    original, results = image.clone(), draws(transform)
    assert results.device == image.device
    assert rl.equal(results, draws(pickle.loads(pickle.dumps(transform))))
    assert (results != results[0]).any()
    assert rl.equal(image, original)


def test_random_boxes_cover_their_range():
    rl.manual_seed(0)
    image = rl.empty(3, 100, 120)
    assert {T.RandomCrop.get_params(image, (99, 118))[:2] for _ in range(99)} == set(np.ndindex(2, 3))
    boxes = [T.RandomResizedCrop.get_params(image, (0.1, 0.3), (1, 2)) for _ in range(400)]
    top, left, height, width = np.array(boxes).T
    assert np.quantile(height * width / 12000, [0, 0.5, 1]) == pytest.approx([0.1, 0.2, 0.3], abs=0.015)
    assert np.quantile(np.log2(width / height), [0, 0.5, 1]) == pytest.approx([0, 0.5, 1], abs=0.07)
    assert (top.min(), left.min(), max(top + height), max(left + width)) == (0, 0, 100, 120)


def test_save_image_rounds_and_clips(device, tmp_path):
    utils.save_image(rl.tensor([-1, 0.5, 2], device=device).view(3, 1, 1, 1), tmp_path / "grid.png", padding=0)
    with Image.open(tmp_path / "grid.png") as saved:
        assert np.array(saved).tolist() == [[[level] * 3 for level in (0, 128, 255)]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: F.normalize(Image.new("L", (2, 2)), [0], [1]), TypeError, "ToTensor"),
        (lambda: F.normalize(rl.ones(1, 2, 2), [0], [0]), ValueError, "zero"),
        (lambda: F.resize(np.ones((4, 4)), 2), TypeError, "ndarray"),
        (lambda: F.to_tensor(rl.ones(2, 2)), TypeError, "Tensor"),
        (lambda: F.to_pil_image(rl.ones(8, 8, 3)), ValueError, "channels"),
        (lambda: F.pad(rl.ones(2, 2), [1, 2, 3]), ValueError, "1, 2 or 4"),
        (lambda: T.RandomCrop(3)(rl.ones(2, 2)), ValueError, "does not fit"),
        (lambda: T.RandomRotation(-1), ValueError, "degrees"),
        (lambda: T.ColorJitter(hue=0.6), ValueError, "hue"),
        (lambda: next(iter(DataLoader(datasets.FakeData(1, (1, 2, 2))))), TypeError, "ToTensor"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_cnn_example_learns_and_plots(tmp_path):
    (folder := tmp_path / "fashion-mnist").mkdir()
    for name, content in idx_files().items():
        (folder / name).write_bytes(content)
    assert len(datasets.FashionMNIST(folder)) == 300  # So the example finds the files, and downloads nothing.
    example = ROOT / "examples/fashion_mnist.py"
    done = run_python(example, "--data", folder, "--epochs", 12, "--device", "cpu", cwd=tmp_path)
    assert float(done.stdout.split()[-1]) > 0.9
    with Image.open(tmp_path / "learning_curve.png") as plot:
        assert plot.size == (900, 350)
