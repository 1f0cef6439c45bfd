"""`rushlight.vision` gives torchvision's pixels and signatures."""

import inspect
import operator

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torchvision.transforms import v2

import rushlight as rl
from rushlight import vision

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 3, 13, 18), np.uint8)
PIXELS[:, :, 0, :3] = [0, 255, 90]

# Each runs on Pillow images and on tensors.
ANY_IMAGE = [
    "F.resize(x, 7), F.resize(x, [20, 9], M.BICUBIC), T.Resize([12], max_size=14)(x), F.resize(x, 9, antialias=False)",
    "F.resize(x, 30, M.NEAREST), F.resize(x, [5, 7], M.NEAREST_EXACT), F.resize(x, 6, 2)",
    "F.pad(x, 2), T.Pad([1, 3], 1)(x), F.pad(x, [1, -2, 3, 0])",
    "[F.pad(x, [1, 2, 3, 4], padding_mode=m) for m in ('edge', 'reflect', 'symmetric')]",
    "F.crop(x, 1, 2, 3, 4), F.crop(x, -2, 15, 20, 6), F.resized_crop(x, 1, 2, 8, 9, [4, 4])",
    "[T.CenterCrop(size)(x) for size in (4, 6, 7, (16, 5), (14, 23))]",
    "T.FiveCrop(5)(x) + T.TenCrop((4, 6))(x) + T.TenCrop(3, True)(x)",
    "T.RandomHorizontalFlip(1)(x), T.RandomVerticalFlip(1)(x), T.RandomVerticalFlip(0)(x)",
    "F.rotate(x, 31), F.rotate(x, -71, M.BILINEAR, True), F.rotate(F.crop(x, 0, 0, 6, 8), 90, expand=True)",
    "F.rotate(x, 21, center=[3, 4], fill=1), T.RandomRotation((17, 17), M.BILINEAR)(x)",
    "F.affine(x, 21, [2, -1], 1.3, [9, -14], M.BILINEAR, 1), F.affine(x, -9, [0, 3], 0.83, 5, center=[2, 9])",
    "[T.RandomAffine((11, 11), scale=(0.9, 0.9), shear=(7, 7, 3, 3))(x)]",
    "T.Grayscale()(x), T.Grayscale(3)(x), T.RandomGrayscale(1)(x), T.RandomInvert(1)(x), F.solarize(x, 0.4)",
    "[f(x, k) for f in (F.adjust_brightness, F.adjust_contrast, F.adjust_saturation) for k in (0, 0.6, 1.7)]",
    "F.adjust_hue(x, 0.2), F.adjust_hue(x, -0.45), F.adjust_gamma(x, 0.6, 0.9), T.ColorJitter(hue=(0.1, 0.1))(x)",
    "F.gaussian_blur(x, 3), F.gaussian_blur(x, [5, 3], [0.7, 2.0]), T.GaussianBlur(3, 1.0)(x)",
    "T.RandomAutocontrast(1)(F.adjust_contrast(x, 0.5)), F.adjust_sharpness(x, 0.2), T.RandomAdjustSharpness(3, 1)(x)",
    "[F.perspective(x, [[0, 0], [17, 0], [17, 12], [0, 12]], [[2, 1], [15, 3], [16, 11], [1, 9]], M.BILINEAR, 1)]",
    "T.RandomCrop((15, 20), 1)(x), T.RandomResizedCrop(4, (2, 2), (2, 3))(x), T.RandomApply([F.hflip], 1)(x)",
]
TENSORS = [
    "[F.pad(x, [-1, 2, 3, -4], padding_mode=m) for m in ('edge', 'symmetric')]",
    "T.Normalize([0.1, 0.2, 0.3], [2, 3, 4])(x), F.normalize(x[0], 0.5, (0.5,)), F.erase(x, 1, 2, 3, 4, 0.5)",
    "[F.convert_image_dtype(F.convert_image_dtype(x, a), b) for a in (lib.uint8, lib.int16) "
    "for b in (lib.uint8, lib.int32, lib.float32)]",
    "F.to_pil_image(x[0]), F.to_pil_image(x[0, 0], 'F'), T.ToPILImage('HSV')(x[0]), F.to_pil_image(x[0, :2])",
    "[f(F.to_pil_image(x[0]).convert(m)) for f in (F.to_tensor, F.pil_to_tensor) for m in '1 L I F P RGBA'.split()]",
    "F.to_tensor(PIXELS[0, 0]), F.to_tensor(PIXELS[0].T / 2), F.to_pil_image(PIXELS[0].T)",
    "grid(x), grid(x[0]), grid(x[0, 0]), grid(list(x.flatten(0, 1)[:, None]), 4, 1, pad_value=0.5), grid(x, 1, 0)",
    "grid(x * 3, normalize=True), grid(x, 8, 2, True, (0.2, 0.6)), grid(x.cumsum(0), normalize=True, scale_each=True)",
]
INPUTS = {
    "rgb": lambda lib, device: Image.fromarray(PIXELS[0].transpose(1, 2, 0)),
    "gray": lambda lib, device: Image.fromarray(PIXELS[0, 0]),
    "bytes": lambda lib, device: lib.tensor(PIXELS[0], device=device),
    "floats": lambda lib, device: lib.tensor(PIXELS / np.float32(255), device=device),
}


def compare(case, kind, device):
    results = []
    for lib, package, where in (rl, vision, device), (torch, torchvision, "cpu"):
        T = package.transforms
        names = {"T": T, "F": T.functional, "M": T.InterpolationMode, "grid": package.utils.make_grid, "lib": lib}
        results.append(eval(case, names | {"PIXELS": PIXELS, "x": INPUTS[kind](lib, where)}))
    for ours, theirs in zip(*results, strict=True):
        if isinstance(theirs, Image.Image):
            assert ours.mode == theirs.mode
        else:
            ours = ours.cpu().numpy()
        ours, theirs = np.array(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        # Bytes that were computed in floats can land on either side of a rounding step.
        rounded = ours.dtype == np.uint8 and any(
            word in case for word in ("resize", "BILINEAR", "djust", "Gray", "blur")
        )
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol=0, atol=1 if rounded else 2e-5)


@pytest.mark.parametrize("kind", ["rgb", "gray"])
@pytest.mark.parametrize("case", ANY_IMAGE)
def test_pillow_images(case, kind):
    compare(case, kind, "cpu")


@pytest.mark.parametrize("kind", ["bytes", "floats"])
@pytest.mark.parametrize("case", ANY_IMAGE)
def test_tensor_images(case, kind, device):
    compare(case, kind, device)


@pytest.mark.parametrize("case", TENSORS)
def test_conversions_and_grids(case, device):
    compare(case, "floats", device)


@pytest.mark.parametrize("kind", ["rgb", "bytes"])
@pytest.mark.parametrize("policy", ["RandAugment", "TrivialAugmentWide"])
def test_every_change_of_a_policy(policy, kind, device):
    ours, theirs = (getattr(package.transforms, policy)() for package in (vision, torchvision))
    images = [INPUTS[kind](*place) for place in ((rl, device), (torch, "cpu"))]
    # Equalising needs more than 255 pixels.
    images = [p.transforms.functional.pad(x, 9, 70) for p, x in zip((vision, torchvision), images, strict=True)]
    space = theirs._augmentation_space(*(31, (31, 36))[: 2 if policy == "RandAugment" else 1])
    for number, (name, (magnitudes, signed)) in enumerate(space.items()):
        amount = magnitudes[13].item() * (-1 if signed else 1) if magnitudes.ndim else 0
        expected = torchvision.transforms.autoaugment._apply_op(images[1], name, amount, theirs.interpolation, None)
        found = ours._change(images[0], number, 13, -1)
        found = found.cpu() if kind == "bytes" else found
        np.testing.assert_allclose(np.array(found, float), np.asarray(expected) * 1.0, atol=1, err_msg=name)


def test_newer_transforms_and_image_files(tmp_path):
    picture = INPUTS["rgb"](None, None)
    picture.save(path := tmp_path / "picture.png")
    results = []
    for lib, package, T in (rl, vision, vision.transforms.v2), (torch, torchvision, v2):
        steps = T.Compose([T.ToImage(), T.ToDtype(lib.float32, scale=True), T.Normalize([0.5], [2]), T.ToPureTensor()])
        images = [package.io.decode_image(path), package.io.read_image(path, package.io.ImageReadMode.RGB_ALPHA)]
        images.append(package.models.ResNet50_Weights.DEFAULT.transforms()(picture))
        results.append([*images, T.ToDtype(lib.int32)(images[0]), *map(steps, (picture, PIXELS[0].T, images[0]))])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "source",
    [
        "resnet18(num_classes=3)",
        "ResNet(resnet.Bottleneck, [1, 2, 1, 1], 3, True, 2, 16, [True, False, False])",
    ],
)
def test_models(source):
    ours, theirs = (eval(source, dict(vars(package.models))).eval() for package in (vision, torchvision))
    assert repr(ours) == repr(theirs)
    for found, expected in zip(ours.parameters(), theirs.parameters(), strict=True):
        if found.numel() > 3:
            assert found.abs().mean().item() == pytest.approx(expected.abs().mean().item(), rel=0.2)
    ours.load_state_dict({name: rl.tensor(value.numpy()) for name, value in theirs.state_dict().items()})
    batch = PIXELS / np.float32(255)
    np.testing.assert_allclose(ours(rl.tensor(batch)).detach(), theirs(torch.tensor(batch)).detach(), atol=1e-4)


@pytest.mark.parametrize("name", [name for name in vars(vision.models) if name.endswith("_Weights")])
def test_same_published_weights(name):
    for version, ours in getattr(vision.models, name).__members__.items():
        theirs = getattr(torchvision.models, name)[version]
        assert (ours.url, ours.transforms().resize_size) == (theirs.url, theirs.transforms().resize_size)


def parameters(package, name):
    found = operator.attrgetter(name)(package)
    listed = inspect.signature(found).parameters.values()
    return [(p.name, getattr(p.default, "__name__", str(p.default)).rpartition(".")[2]) for p in listed]


NAMES = [
    f"{module}.{name}"
    for module in ("datasets", "transforms", "transforms.functional", "utils")
    for name in operator.attrgetter(module)(vision).__all__
    if name not in ("utils", "functional")
]


@pytest.mark.parametrize("name", NAMES)
def test_same_signature(name):
    assert parameters(vision, name) == parameters(torchvision, name)


@pytest.mark.parametrize("name", ["MNIST", "FashionMNIST", "KMNIST", "CIFAR10", "CIFAR100"])
def test_same_sources_and_digests(name):
    for fact in "mirrors", "resources", "classes", "url", "tgz_md5", "base_folder", "train_list", "test_list", "meta":
        ours, theirs = (getattr(getattr(package.datasets, name), fact, None) for package in (vision, torchvision))
        assert ours == theirs
