"""A valid call, as source, of each public function, class and method in the subpackages.

The names come from walking the package, and each argument from the name of its parameter. So a new name needs a line
here only if it has a new kind of parameter, and `ValueError` says so.
"""

import contextlib
import dataclasses
import enum
import functools
import importlib
import inspect
import itertools
import pkgutil
import re
import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

import rushlight as rl
from operator_table import find
from rushlight.vision.transforms import InterpolationMode

NOT_CALLED = [
    # They may open a connection or start processes.
    r"^(hub|distributed|multiprocessing|utils\.(model_zoo|tensorboard))\b|download|DistributedDataParallel",
    # They need files of their own, which their tests spoil.
    r"^serialization\b|CIFAR|from_file",
    # A machine may have no GPU, and they only call `to`.
    r"^\.(cuda|gpu)$",
    # Not every GPU has float64, and the other dtypes' classes are the same code.
    r"^gpu\.DoubleTensor",
    # Large models, which are made by the same code as `resnet18`.
    r"^vision\.models\.(?!resnet18$|ResNet\b)",
    # Bases and interfaces, which do nothing by themselves. `call_back` reaches those of autograd.
    r"^backends\.([A-Z]|register)|\.(Constraint|Distribution|Transform|Function|FunctionCtx|Proxy|RNNCellBase)\b",
    r"\.(Optimizer|LRScheduler|Dataset|IterableDataset|Sampler|VisionDataset|InMemory)\b|_extra_state",
    # The package makes these calls itself.
    r"DeviceProperties|from_rows|storage\.[a-z]|only_given|jit\.Final",
    # It would turn off the checks of every later call.
    r"set_default_validate_args",
]
OWN_WORK = r"\.(forward|step|log_prob|sample|expand)$|^optim.*\.load_state_dict"
OPERATORS = ["__call__", "__getitem__", "__setitem__", "__delitem__", "__add__", "__mul__", "__len__"]

# For the names that match a pattern, the values to try for each parameter, in order. Later lines come first. A name
# with `!` is passed even if it has a default. `x` is the object whose method is called.
BATCHES = "r(2, 4, 4, 4) | r(2, 4, 4) | r(2, 4, 4, 4, 4) | r(4, 4) | r(4) | i(4, 4)"
USUAL = {
    "": {
        "input input1 input2 inputs log_input x x1 x2 y tensor data embeddings original": BATCHES,
        "value mat probs logits concentration outputs": "r(4)",
        "in_channels out_channels num_features in_features in1_features in2_features out_features num_channels": "4",
        "num_embeddings embedding_dim input_size hidden_size embed_dim d_model! normalized_shape": "4",
        "kernel_size output_size groups num_groups num_heads nhead! num_layers size padding sz norm_type": "2",
        "upscale_factor downscale_factor step_size T_max T_0 seed epoch count wait warmup active bits": "2",
        "dim index idx key dim_feedforward! num_encoder_layers! num_decoder_layers! top left i j": "1",
        "threshold val sparsity max_norm clip_value gamma base_lr max_lr swa_lr metrics p": "0.5",
        "module model parametrization": "layer()",
        "modules functions": "[layer(), layer()]",
        "params parameters tensors": "parameters()",
        "hook fn function wrapped": "(lambda *args, **kwargs: None)",
        "state_dict": "x.state_dict()",
        "optimizer": "optimizer()",
        "device device_type": "'cpu'",
        "dtype dst_type": "lib.float64",
        "name msg prefix path dir_name": "'name'",
        "shape sample_shape batch_shape": "(2, 4)",
        "enabled drop_last": "True",
        "generator": "lib.Generator()",
    },
    r"^nn\.": {
        "target": "r(4, 4) | r(4) | i(4) | i(4, 4)",
        "var anchor positive negative": "r(4, 4)",
        "query key value src tgt memory": "r(3, 2, 4)",
        "hx": "r(1, 4, 4) | r(4, 4) | (r(1, 4, 4), r(1, 4, 4)) | (r(4, 4), r(4, 4))",
        "attn_mask mask src_mask tgt_mask memory_mask": "r(3, 3)",
        "key_padding_mask src_key_padding_mask tgt_key_padding_mask memory_key_padding_mask": "r(2, 3) > 0.8",
        "weight pos_weight": "r(4)",
        "_weight": "r(4, 4)",
        "indices": "i(2, 4, 4) | i(2, 4, 4, 4) | i(2, 4, 4, 4, 4)",
        "encoder_layer": "lib.nn.TransformerEncoderLayer(4, 2, 4)",
        "decoder_layer": "lib.nn.TransformerDecoderLayer(4, 2, 4)",
        "param": "lib.nn.Parameter(r(4))",
        "unflattened_size": "(2, 2)",
        "nonlinearity": "'relu'",
        "tensor_name": "'weight'",
        "backends": "[lib.nn.attention.SDPBackend.MATH]",
        "vec": "r(20)",
        "total_norm": "r()",
        "conv": "lib.nn.Conv2d(4, 4, 2).eval()",
        "bn": "lib.nn.BatchNorm2d(4).eval()",
    },
    r"Pad\dd|Threshold": {"value": "0.5"},
    r"nn\.Fold": {"output_size": "(3, 3)"},
    r"nn\.Upsampl": {"size!": "3"},
    r"nn\.(RNNBase|LSTM|GRU)$": {"mode": "'LSTM'", "args!": "4, 4"},
    r"CTCLoss": {"log_probs": "r(4, 2, 4).log()", "targets": "i(2, 2) + 1", "input_lengths target_lengths": "[2, 2]"},
    r"DataParallel|AveragedModel": {"inputs! args!": "r(4, 4)"},
    r"_submodule": {"target": "'0'"},
    r"get_parameter$": {"target": "'0.weight'"},
    r"get_buffer": {"target": "'1.running_mean'"},
    r"\.to$": {"args!": "lib.float64"},
    r"nn\.Sequential$": {"args!": "layer(), lib.nn.BatchNorm1d(4)"},
    r"nn\.(Sequential|Module(List|Dict))": {"modules!": "[layer(), layer()] | {'a': layer()}", "value": "layer()"},
    r"nn\.Parameter(List|Dict)": {"values!": "[r(4), r(4)]", "parameters!": "{'a': r(4)}", "param": "r(4)"},
    r"nn\.(Sequential|\w+List|\w+Dict)\.": {"key": "1 | 'a'", "other": "x | 2"},
    r"nn\.(Parameter|Buffer)$": {"data!": "r(4, 4)"},
    r"nn\.init": {"tensor": "r(4, 4) | r(4, 4, 3)"},
    r"nn\.state|consume_prefix": {"state_dict": "layer().state_dict()"},
    r"remove_weight_norm": {"module": "lib.nn.utils.weight_norm(layer())"},
    r"remove_spectral_norm": {"module": "lib.nn.utils.spectral_norm(layer())"},
    r"remove_parametrizations": {"module": "lib.nn.utils.parametrizations.weight_norm(layer())"},
    r"ParametrizationList": {"modules": "[Doubled()]", "original": "lib.nn.Parameter(r(4))", "value": "r(4)"},
    r"utils\.rnn": {
        "input padded_sequences": "r(3, 2, 4)",
        "lengths": "[3, 2] | lib.tensor([3, 2])",
        "data": "r(5, 4)",
        "batch_sizes!": "lib.tensor([2, 2, 1])",
        "permutation": "lib.tensor([1, 2, 0])",
        "sequences": "[r(3, 4), r(2, 4)]",
        "sequence packed_sequences": "lib.nn.utils.rnn.pack_sequence([r(3, 4), r(2, 4)])",
    },
    r"^func": {"parameter_and_buffer_dicts": "{'weight': r(4, 4)}", "args!": "(r(4, 4),)"},
    r"^optim": {
        "params": "parameters()[:1]",
        "param_group": "{'params': parameters()[:1], 'lr': 0.5}",
        "closure": "(lambda: r())",
        "lr_lambda": "(lambda epoch: 0.5)",
        "milestones": "[2]",
        "total_steps!": "9",
        "schedulers": "[lib.optim.lr_scheduler.StepLR(shared, 2), lib.optim.lr_scheduler.StepLR(shared, 3)]",
        "loader": "[r(4, 4)]",
        "state_dict": "used(x).state_dict()",
        "momentum": "0.5",
    },
    r"SequentialLR$": {"optimizer": "shared"},
    r"scale_fn": {"x": "2"},
    r"update_bn": {"model": "lib.nn.BatchNorm1d(4)"},
    r"GradScaler": {"new_factor": "2.0 | 0.5", "new_interval": "2", "device!": "'cpu'"},
    r"GradScaler\.(step|unscale_)": {"optimizer": "(x.scale(r()), optimizer())[1]"},
    r"GradScaler\.update": {"new_scale!": "(x.scale(r()), 2.0)[1]"},
    r"^distributions": {
        "loc scale rate df concentration0 concentration1 low x y input probs! values!": "r(4)",
        "high": "r(4) + 1",
        "value": "x.sample() | r(4)",
        "total_count upper_bound": "3",
        "lower_bound reinterpreted_batch_ndims": "1",
        "base_distribution component_distribution p q": "lib.distributions.Normal(r(4), r(4))",
        "mixture_distribution": "lib.distributions.Categorical(r(4))",
        "parts transforms": "[lib.distributions.ExpTransform(), lib.distributions.AffineTransform(1, 2)]",
        "type_p type_q": "type('Own', (lib.distributions.Distribution,), {})",
        "base_constraint": "lib.distributions.constraints.real",
    },
    r"MultivariateNormal$": {"covariance_matrix!": "lib.eye(4)"},
    r"\.icdf|sum_rightmost": {"count": "1", "value": "r(4)"},
    r"^autograd": {
        "func": "(lambda a: (a * a).sum())",
        "inputs": "r(4).double().detach().requires_grad_()",
        "tensors": "r(4).sum()",
        "v!": "r().double() | r(4).double()",
        "mode": "True",
    },
    r"autograd\.grad$": {"outputs": "leaf * 2", "inputs": "leaf", "grad_outputs!": "r(4)"},
    r"^call_back": {"input saved output gradient hooked layer_output": "r(4)", "dirty constant": "()"},
    r"^storage": {"source!": "16", "value offset": "1", "size stride": "(1,)"},
    r"^jit": {"the_type": "int", "the_value": "1"},
    r"^(gpu|accelerator)": {
        "device": "0",
        "stream": "lib.cuda.Stream()",
        "end_event": "x.record() or x",
        "enable_timing!": "True",
        "threads!": "1",
        "new_state": "lib.cuda.get_rng_state()",
        "new_states": "lib.cuda.get_rng_state_all()",
        "source": "'@compute @workgroup_size(1) fn main() {}'",
    },
    r"^utils\.checkpoint": {"function": "layer()", "args! input": "r(4, 4)", "segments": "2"},
    r"^utils\.hooks": {"hooks_dict": "layer()._forward_hooks"},
    r"^utils\.data": {
        "dataset data_source other args!": "lib.utils.data.TensorDataset(r(4, 4), i(4))",
        "datasets": "[lib.utils.data.TensorDataset(r(4, 4))] * 2",
        "tensors!": "r(4, 4), i(4)",
        "sampler indices weights": "[3, 1, 2]",
        "batch_sampler": "[[3, 1], [2]]",
        "lengths": "[3, 1]",
        "batch data": "[(r(4), 1, {'a': 0.5}), (r(4), 2, {'a': 0.5})]",
        "batch_size num_samples num_replicas!": "2",
        "rank!": "1",
    },
    r"ChainDataset": {"datasets": "[]", "other": "x"},
    r"from_dlpack": {"ext_tensor": "i(4)"},
    r"^vision": {
        "img image tensor": "r(3, 6, 6) | picture() | pixels()",
        "pic": "picture() | pixels()",
        "size output_size height width h w kernel_size": "3",
        "degrees": "30 | [-30, 30]",
        "angle shear brightness_factor contrast_factor saturation_factor sharpness_factor hue_factor v": "0.5",
        "sigma_min sigma_max distortion_scale scale": "0.5",
        "brightness! contrast! saturation! hue!": "(0.25, 0.5)",
        "mean std fill": "[0.5, 0.5, 0.5] | 0.5",
        "center sigma": "[1, 2]",
        "max_size": "5",
        "padding": "2 | [1, 2] | [1, 2, 1, 2]",
        "padding_mode": "'edge' | 'reflect' | 'symmetric'",
        "interpolation": " | ".join(
            f"lib.vision.transforms.InterpolationMode.{each.name}" for each in InterpolationMode
        ),
        "translate img_size": "[1, 1]",
        "startpoints endpoints": "[[0, 0], [5, 0], [5, 5], [0, 5]]",
        "transforms": "[lib.vision.transforms.CenterCrop(4)]",
        "lambd loader": "(lambda img: img)",
        "root directory": "'folder' | '.'",
        "path fpath": "'folder/a/1.png'",
        "extensions!": "('.png',)",
        "class_to_idx": "{'a': 0}",
        "fp": "'out.png'",
        "inputs targets": "r(4, 4)",
        "block": "lib.vision.models.resnet.BasicBlock",
        "layers": "[1, 1, 1, 1]",
    },
    r"(Random(?!Choice|Order|Apply|Rot|Aff|Crop|Resi)\w+|RandomApply)$": {"p!": "1.0"},
    r"get_params": {"scale ratio scale_ranges shears": "[0.5, 1.0]", "output_size": "(3, 3)"},
    r"RandomAffine$": {"translate scale shear": "(0.5, 1.0)"},
    r"Random(Erasing|ResizedCrop)$": {"scale": "(0.25, 0.5)"},
    r"RandomChoice": {"args!": "pixels()"},
    r"CutMix|MixUp": {"num_classes!": "4", "batch!": "r(2, 3, 6, 6), i(2)"},
    r"FakeData": {"image_size!": "(3, 6, 6)"},
    r"make_grid|save_image": {"tensor": "r(3, 3, 4, 4)"},
    r"decode_image": {"input": "'folder/a/1.png'"},
    r"[sS]tochastic": {"mode": "'row'"},
    r"ResNet": {"x": "r(2, 3, 4, 4)"},
}


def scope(lib):
    """The names that the calls use."""

    def r(*shape):
        return lib.tensor(np.random.default_rng(0).uniform(0.1, 0.9, shape), dtype=lib.float32, requires_grad=True) + 0

    def i(*shape):
        return lib.arange(int(np.prod(shape))).view(shape) % 3

    def layer():
        return lib.nn.Linear(4, 4)

    class Doubled(lib.nn.Module):
        def forward(self, x):
            return x * 2

        def right_inverse(self, x):
            return x / 2

    def parameters():
        found = [lib.nn.Parameter(r(4, 4)), lib.nn.Parameter(r(4))]
        for parameter in found:
            parameter.grad = parameter.detach() - 0.3
        return found

    def optimizer():
        made = lib.optim.SGD(parameters(), 0.1, 0.5)
        made.step()
        return made

    def used(value):
        use(value, lib)
        return value

    def call_back(input, saved, dirty, constant, output, gradient, hooked, layer_output):
        """Hands each argument to the library from inside a function or a hook of the user's."""

        class Own(lib.autograd.Function):
            @staticmethod
            def forward(ctx, input):
                ctx.save_for_backward(saved)
                ctx.mark_dirty(*dirty)
                ctx.mark_non_differentiable(*constant)
                return output

            @staticmethod
            def backward(ctx, *grads):
                return gradient if ctx.saved_tensors else None

        module = lib.nn.Tanh()
        module.register_forward_hook(lambda module, args, result: layer_output)
        module.register_full_backward_hook(lambda module, grads, _: (hooked,))
        input.register_hook(lambda grad: hooked)
        return Own.apply(input), module(input)

    def pixels():
        return lib.arange(108, dtype=lib.uint8).view(3, 6, 6)

    return locals() | {"picture": picture}


def picture():
    return Image.fromarray(np.arange(108, dtype=np.uint8).reshape(6, 6, 3))


def write_files():
    """What the calls read, in the current folder."""
    Path("folder/a").mkdir(parents=True)
    for number in range(2):
        picture().save(f"folder/a/{number}.png")
    for name, part in itertools.product(["MNIST", "KMNIST", "FashionMNIST"], ["train", "t10k"]):
        (raw := Path(name, "raw")).mkdir(parents=True, exist_ok=True)
        (raw / f"{part}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 2, 28, 28) + bytes(2 * 28 * 28))
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 2) + bytes(2))


def is_called(name):
    return not any(re.search(pattern, name) for pattern in NOT_CALLED)


def public_names():
    """The first name of each function and class of the subpackages."""
    found = {}
    for module in sorted(each.name for each in pkgutil.walk_packages(rl.__path__, "rushlight.")):
        path = module.removeprefix("rushlight.")
        if (
            "._" in module
            or path in ("cuda", "linalg", "special", "nn.functional", "random", "testing")
            or not is_called(path)
        ):
            continue
        home = importlib.import_module(module)
        for name in getattr(home, "__all__", None) or dir(home):
            value = getattr(home, name)
            is_own = hasattr(home, "__all__") or str(getattr(value, "__module__", "")).startswith(module)
            is_plain = isinstance(value, type) and issubclass(value, enum.Enum | Exception | str)
            if name[0] != "_" and callable(value) and is_own and not is_plain:
                found.setdefault(value, f"{path}.{name}")
    return [*filter(is_called, found.values()), "call_back"]


@dataclasses.dataclass(frozen=True)
class Step:
    """One call: the source of each argument, by the name of its parameter."""

    name: str
    parameters: dict
    given: dict

    def but(self, changes):
        return dataclasses.replace(self, given=self.given | changes)

    def arguments(self):
        positional = [name for name, each in self.parameters.items() if each.kind != each.KEYWORD_ONLY]
        leading = list(itertools.takewhile(self.given.__contains__, positional))
        named = [f"{name}={source}" for name, source in self.given.items() if name not in leading]
        return ", ".join([*map(self.given.get, leading), *named])


def source_of(steps):
    """A call of a function, or of a class and then one of its methods."""
    first, *rest = steps
    start = f"{'lib.' * ('.' in first.name)}{first.name}({first.arguments()})"
    if not rest:
        return start
    return f"(x := {start}).{rest[0].name.rpartition('.')[2]}({rest[0].arguments()})".replace(").forward(", ")(")


@functools.cache
def usual_values(name):
    tables = [table for pattern, table in USUAL.items() if re.search(pattern, name)]
    return {key: values.split(" | ") for table in tables for keys, values in table.items() for key in keys.split()}


def use(value, lib, depth=0):
    """Do with a result what a script would do next, which is when a bad setting takes effect."""
    if isinstance(value, lib.Tensor):
        if not isinstance(value, lib.nn.UninitializedParameter) and 0 < value.numel() < 10_000:
            value.tolist()
            if value.requires_grad:
                value.sum().backward(retain_graph=True)
    elif isinstance(value, lib.optim.Optimizer):
        for _ in range(2):
            value.step(lambda: lib.ones(()))
    elif isinstance(value, lib.optim.lr_scheduler.LRScheduler):
        for _ in range(4):
            value.step(*[1.0] * isinstance(value, lib.optim.lr_scheduler.ReduceLROnPlateau))
            value.optimizer.step()
    elif isinstance(value, lib.distributions.Distribution):
        for name in "mean", "stddev", "mode":
            with contextlib.suppress(NotImplementedError):
                getattr(value, name)
    elif isinstance(value, contextlib.AbstractContextManager):
        with value:
            lib.ones(2, 2) @ lib.ones(2, 2)
    elif isinstance(value, Iterable) and depth < 2:
        for item in itertools.islice(value, 3):
            use(item, lib, depth + 1)


def fresh(source, names):
    """`names`, with new objects for those that two arguments of one call have in common."""
    makers = {"leaf": lambda: names["r"](4), "shared": names["optimizer"]}
    return names | {name: make() for name, make in makers.items() if name in source}


def run(source, names):
    """Make the call, and use what it gives or changes."""
    names, lib = fresh(source, names), names["lib"]
    try:
        result = eval(source, names)
        use(result, lib)
        if isinstance(names.get("x"), lib.optim.Optimizer | lib.optim.lr_scheduler.LRScheduler):
            use(names["x"], lib)
        return result
    finally:
        if source.endswith((".start()", ".step()")) and hasattr(names.get("x"), "stop"):  # a profiler
            with contextlib.suppress(RuntimeError):
                names["x"].stop()


def candidates(name, function):
    usual, parameters = usual_values(name), dict(inspect.signature(function).parameters)
    choices = {}
    for key, each in parameters.items():
        if f"{key}!" in usual:
            choices[key] = usual[f"{key}!"]
        elif each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            if key not in usual:
                raise ValueError(f"{name}: add a value for {key!r} to USUAL")
            choices[key] = usual[key]
    return [
        Step(name, parameters, dict(zip(choices, row, strict=True))) for row in itertools.product(*choices.values())
    ]


def first_valid(before, name, function, names):
    """The steps of a call that succeeds, or None if the method is one that this class does not offer."""
    errors = {}
    for step in candidates(name, function):
        try:
            run(source := source_of([*before, step]), names)
            return [*before, step]
        except Exception as error:
            errors[source] = error
    if before and all(isinstance(error, NotImplementedError) for error in errors.values()):
        return None
    raise ValueError(f"{name}: add values that suit it to USUAL, since these fail: {errors}")


def methods_of(cls):
    """The methods that a script may call, by name, apart from those of built-in bases."""
    for key in dir(cls):
        function = getattr(getattr(cls, key, None), "__func__", getattr(cls, key, None))
        is_public = key[0] != "_" or (key in OPERATORS and (key != "__call__" or not hasattr(cls, "forward")))
        is_own = inspect.isfunction(function) and function is not getattr(rl.Tensor, key, None)
        if is_public and is_own and is_called(f".{key}"):
            yield key, function


def usual_calls(chosen, names):
    """The steps of each call. An inherited method is called on one class only, unless it does the class's work."""
    seen = set()
    for name in sorted(chosen, key=lambda name: name != "nn.Sequential"):  # it suits each method of `Module`
        value = names.get(name) or find(name)
        yield (steps := first_valid([], name, value, names))
        if not isinstance(value, type):
            continue
        instance = eval(source := source_of(steps), fresh(source, names))
        for key, function in methods_of(value):
            if function not in seen or re.search(OWN_WORK, f"{name}.{key}"):
                seen.add(function)
                if found := first_valid(steps, f"{name}.{key}", getattr(instance, key), names):
                    yield found
