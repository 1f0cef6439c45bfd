"""The table of `nn.functional`: checked on its own by test_functional.py, and against PyTorch in tests/parity."""

import itertools

import numpy as np

from operator_table import Input, constant, given, ints, mask, op, positive, real, unit


def f(name, /, *args, **kwargs):
    return op(f"nn.functional.{name}", *args, **kwargs)


def on_a_copy(function, input, *args, **kwargs):
    """Run an in-place function, and check that it wrote into its argument."""
    target = input.clone()
    assert function(target, *args, **kwargs) is target
    return target


def with_arguments(function, *args, **kwargs):
    """The output, and the arguments that the call may have updated."""
    return function(*args, **kwargs), [arg for arg in args[1:3] if not arg.requires_grad]


def after_log_softmax(function, scores, *args, **kwargs):
    return function(scores.log_softmax(-1), *args, **kwargs)


def signs(*shape):
    return constant(Input(lambda rng: rng.choice([-1.0, 1.0], shape)))


WIDE = real(3, 4, low=-7, high=7)
IMAGE = real(2, 4, 5, 6)
SPATIAL = {1: real(2, 4, 7), 2: IMAGE, 3: real(2, 4, 3, 5, 4)}
BYTES = Input(lambda rng: rng.integers(0, 256, (8, 3, 4, 4), dtype=np.uint8))
LABELS = given([2, 0, 1, 1])
STATISTICS = constant(real(4)), constant(positive(4))
WITH_IN_PLACE = {
    "relu": (), "relu6": (), "silu": (), "mish": (), "hardswish": (), "hardsigmoid": (), "selu": (), "elu": (0.7,),
    "celu": (0.7,), "leaky_relu": (0.2,), "hardtanh": (-2.0, 3.0), "threshold": (1.0, -4.0), "rrelu": (0.1, 0.4),
}  # fmt: skip

ACTIVATIONS = [
    *(f(name, WIDE, *args) for name, args in WITH_IN_PLACE.items()),
    *(f(name, WIDE, *args, inplace=True).through(on_a_copy) for name, args in WITH_IN_PLACE.items()),
    *(
        f(f"{name}_", WIDE, *WITH_IN_PLACE[name]).through(on_a_copy)
        for name in ["relu", "selu", "elu", "celu", "leaky_relu", "hardtanh", "threshold", "rrelu"]
    ),
    *(f(name, WIDE) for name in ["gelu", "sigmoid", "logsigmoid", "tanh", "tanhshrink", "softsign", "glu"]),
    *(f(name, WIDE, 2.0) for name in ["hardshrink", "softshrink"]),
    *(f(name, WIDE, 0) for name in ["softmax", "softmin", "log_softmax"]),
    f("gelu", WIDE, approximate="tanh"),
    f("softplus", WIDE, beta=2, threshold=6),
    f("prelu", IMAGE, real(4)),
    f("prelu", real(3), real(1)),
    f("gelu", WIDE, approximate="fast").raises(RuntimeError),
    f("glu", WIDE, 0).raises(RuntimeError),
    f("prelu", IMAGE, real(3)).raises(RuntimeError),
    f("hardtanh", WIDE, 1, -1).raises(ValueError),
    f("hardtanh", BYTES).raises(RuntimeError),
    f("celu", WIDE, 0).raises(RuntimeError),
    f("softshrink", WIDE, -1).raises(RuntimeError),
    f("rrelu", WIDE, 0.5, 0.1).raises(RuntimeError),
]

LAYERS = [
    f("linear", real(2, 3, 4), weight=real(5, 4), bias=real(5)).equals(lambda x, weight, bias: x @ weight.T + bias),
    f("linear", real(3, 4), real(4)),
    f("bilinear", real(2, 3), real(2, 4), real(5, 3, 4)).equals(lambda a, b, w: np.einsum("ni,nj,oij->no", a, b, w)),
    *(f(f"conv{n}d", x, real(6, 2, *[2] * n), real(6), 2, 1, groups=2) for n, x in SPATIAL.items()),
    *(f(f"conv_transpose{n}d", x, real(4, 3, *[2] * n), real(6), 2, 1, 1, 2, 2) for n, x in SPATIAL.items()),
    f("conv2d", real(4, 5, 6), real(3, 4, 2, 3), padding="same", dilation=(1, 2)),
    f("conv2d", IMAGE, real(4, 1, 3, 3), padding="valid", groups=4),
    f("conv_transpose1d", real(4, 5), real(4, 2, 3)),
    f("unfold", IMAGE, (2, 3), dilation=(2, 1), padding=1, stride=(1, 2)),
    f("fold", real(2, 12, 15), (5, 6), (2, 3), dilation=(2, 1), padding=1, stride=(1, 2)),
    f("fold", real(4, 4), 3, 2),
    f("one_hot", LABELS).equals(lambda labels: np.eye(3, dtype=np.int64)[labels]),
    f("embedding", ints(2, 4), real(5, 3)).equals(lambda indices, table: table[indices]),
    # These three options make the gradient differ from the derivative on purpose.
    *(
        f("embedding", ints(2, 4), real(5, 3), **option).but(skip=("first_derivative", "second_derivative"))
        for option in [{"padding_idx": -2}, {"scale_grad_by_freq": True}, {"max_norm": 1.5}]
    ),
    *(
        f("embedding_bag", ints(7), real(5, 3), given([0, 2, 2, 6]), mode=mode, padding_idx=3)
        for mode in ["sum", "mean", "max"]
    ),
    f("embedding_bag", ints(2, 4), real(5, 3), mode="sum", per_sample_weights=real(2, 4)),
    f("embedding_bag", ints(7), real(5, 3), given([0, 2, 7]), include_last_offset=True),
    f("linear", real(3, 4), real(5, 3)).raises(RuntimeError),
    f("bilinear", real(2, 3), real(3, 4), real(5, 3, 4)).raises(RuntimeError),
    f("conv2d", real(5, 6), real(3, 4, 2, 2)).raises(RuntimeError),
    f("conv2d", IMAGE, real(3, 4, 2, 2), stride=(1, 1, 1)).raises(RuntimeError),
    f("conv2d", IMAGE, real(3, 4, 2, 2), stride=2, padding="same").raises(RuntimeError),
    f("unfold", IMAGE, 6).raises(RuntimeError),
    f("fold", real(4, 5), 3, 2).raises(RuntimeError),
    f("one_hot", real(3)).raises(RuntimeError),
    f("embedding", given([5]), real(5, 3)).raises(IndexError),
    f("embedding", given([-1]), real(5, 3)).raises(IndexError),
    f("embedding", LABELS, real(5, 3), padding_idx=5).raises(AssertionError),
    f("embedding_bag", LABELS, real(5, 3)).raises(ValueError),
]

POOLS = [
    *(f(f"max_pool{n}d", x, 3, 2, 1, ceil_mode=True, return_indices=True) for n, x in SPATIAL.items()),
    *(f(f"avg_pool{n}d", x, 3, 2, 1, ceil_mode=True, count_include_pad=False) for n, x in SPATIAL.items()),
    *(f(f"lp_pool{n}d", x, 2, 2, ceil_mode=True) for n, x in SPATIAL.items()),
    *(f(f"adaptive_avg_pool{n}d", x, size) for n, x in SPATIAL.items() for size in (1, 3)),
    *(f(f"adaptive_max_pool{n}d", x, size, True) for n, x in SPATIAL.items() for size in (1, 3)),
    *(
        f(f"max_unpool{n}d", real(1, 1, *[1] * (n - 1), 2), given(np.reshape([1, 2], (1, *[1] * n, 2))), 2)
        for n in SPATIAL
    ),
    f("max_pool2d", real(4, 5, 6), (2, 2), (1, 2), dilation=2),
    f("avg_pool2d", IMAGE, 2, divisor_override=3),
    f("avg_pool2d", IMAGE, 3, 2, 1, ceil_mode=True),
    f("lp_pool2d", IMAGE, float("inf"), 2),
    f("adaptive_avg_pool2d", IMAGE, (None, 3)),
    f("adaptive_avg_pool1d", real(2, 23), 3),
    f("max_pool2d", IMAGE, 2, padding=2).raises(RuntimeError),
    f("max_pool2d", IMAGE, 2, padding=2, dilation=3).raises(RuntimeError),
    f("max_pool2d", real(2, 0, 4, 4), 2).raises(RuntimeError),
    f("avg_pool2d", IMAGE, 2, divisor_override=0).raises(RuntimeError),
    f("avg_pool2d", IMAGE, 2, divisor_override=1.5).raises(TypeError),
    f("adaptive_avg_pool1d", real(2, 23), 0.25).raises(TypeError),
    f("adaptive_avg_pool2d", real(3, 3), (2, 2)).raises(ValueError),
    f("adaptive_max_pool2d", IMAGE, (2, -1)).raises(RuntimeError),
    f("max_unpool1d", real(1, 2), given([[1, 2]]), 2, output_size=[9]).raises(ValueError),
]

NORMS = [
    f("layer_norm", IMAGE, (5, 6), real(5, 6), real(5, 6)),
    f("rms_norm", IMAGE, [6], real(6)),
    f("group_norm", IMAGE, 2, real(4), real(4)),
    f("group_norm", real(3, 6), 2, real(6)),
    *(
        f(name, IMAGE, *STATISTICS, real(4), real(4), training)
        for name in ["batch_norm", "instance_norm"]
        for training in (False, True)
    ),
    *(
        f(name, constant(IMAGE), *STATISTICS, None, None, True, 0.3).through(with_arguments)
        for name in ["batch_norm", "instance_norm"]
    ),
    f("local_response_norm", IMAGE, 2, alpha=0.5),
    f("normalize", real(3, 4)).equals(lambda x: x / np.linalg.norm(x, axis=1, keepdims=True)),
    f("normalize", real(3, 4), p=1, dim=0),
    f("layer_norm", IMAGE, (5,)).raises(RuntimeError),
    f("group_norm", IMAGE, 3).raises(RuntimeError),
    f("group_norm", IMAGE, 2, real(3)).raises(RuntimeError),
    f("batch_norm", real(1, 4), None, None, training=True).raises(ValueError),
    f("batch_norm", IMAGE, None, None).raises(RuntimeError),
    f("instance_norm", real(2, 4, 1)).raises(ValueError),
    f("local_response_norm", real(2, 4), 2).raises(ValueError),
]

RESAMPLING = [
    f("pad", IMAGE, (1, -2, 0, 2), value=3.0),
    *(
        f("pad", IMAGE, (1, 3, 2, 0), mode).equals(
            lambda x, *_, as_=as_: np.pad(x, [(0, 0), (0, 0), (2, 0), (1, 3)], as_)
        )
        for mode, as_ in [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
    ),
    *(f("pad", SPATIAL[1], (-2, 3), mode) for mode in ["reflect", "replicate", "circular"]),
    f("pixel_shuffle", IMAGE, 2),
    f("pixel_unshuffle", real(2, 4, 6), 2),
    f("channel_shuffle", IMAGE, 2),
    f("interpolate", IMAGE, scale_factor=2).equals(lambda x, **_: x.repeat(2, 2).repeat(2, 3)),
    *(f("interpolate", IMAGE, (7, 4), mode=mode) for mode in ["nearest", "nearest-exact", "area"]),
    *(
        f("interpolate", SPATIAL[n], scale_factor=1.7, mode=mode, align_corners=aligned)
        for mode, n in [("linear", 1), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3)]
        for aligned in (False, True)
    ),
    *(f("interpolate", IMAGE, (2, 9), mode=mode, antialias=True) for mode in ["bilinear", "bicubic"]),
    f("interpolate", IMAGE, scale_factor=0.7, mode="bilinear", recompute_scale_factor=True),
    *(
        f("interpolate", BYTES, size, mode=mode, antialias=antialias)
        for size, mode, antialias in itertools.product([(3, 3), (7, 9)], ["bilinear", "bicubic"], [False, True])
    ),
    *(f(name, IMAGE, (7, 4)) for name in ["upsample", "upsample_nearest", "upsample_bilinear"]),
    *(
        f("grid_sample", IMAGE, real(2, 3, 2, 2), *options)
        for options in itertools.product(["bilinear", "nearest", "bicubic"], ["zeros", "border", "reflection"], [False])
    ),
    f("grid_sample", SPATIAL[3], real(2, 2, 1, 3, 3), padding_mode="reflection", align_corners=True),
    f("affine_grid", real(2, 2, 3), (2, 1, 3, 4), align_corners=False),
    f("affine_grid", real(2, 3, 4), (2, 1, 3, 2, 4), align_corners=True),
    f("pad", IMAGE, (1, 2, 3)).raises(RuntimeError),
    f("pad", IMAGE, (6, 0, 0, 0), "reflect").raises(RuntimeError),
    f("pad", IMAGE, (1, 1), "replicate").raises(NotImplementedError),
    f("pad", IMAGE, (1, 1, 1, 1), "circular", 2.0).raises(RuntimeError),
    f("pixel_shuffle", IMAGE, 3).raises(RuntimeError),
    f("pixel_unshuffle", IMAGE, 2).raises(RuntimeError),
    f("interpolate", IMAGE).raises(ValueError),
    f("interpolate", IMAGE, (2, 2, 2)).raises(ValueError),
    f("interpolate", IMAGE, 2, mode="linear").raises(NotImplementedError),
    f("interpolate", IMAGE, 2, antialias=True).raises(ValueError),
    f("interpolate", IMAGE, scale_factor=0.01).raises(RuntimeError),
    f("grid_sample", IMAGE, real(2, 3, 2, 3), align_corners=True).raises(RuntimeError),
    f("grid_sample", IMAGE, real(2, 3, 2, 2), "cubic").raises(ValueError),
    f("affine_grid", real(2, 3, 3), (2, 1, 3, 4), align_corners=False).raises(ValueError),
]


def multi_head(*, query=(3, 2, 4), source=(5, 2, 4), extra=(None, None, False), **options):
    weights = real(12, 4, low=-1, high=1), real(12), *extra, 0.0, real(4, 4), real(4)
    return f("multi_head_attention_forward", real(*query), real(*source), real(*source), 4, 2, *weights, **options)


def present(function, *args, **kwargs):
    return [output for output in function(*args, **kwargs) if output is not None]


HEADS = real(2, 4, 3, 5), real(2, 4, 6, 5), real(2, 4, 6, 2)
FUTURE = given(np.triu(np.ones((3, 3), bool), 1))
PADDING = given([[False] * 5, [False] * 3 + [True] * 2])
SEPARATE = {f"{name}_proj_weight": real(4, 4) for name in "qkv"}

ATTENTION = [
    f("scaled_dot_product_attention", *HEADS),
    f("scaled_dot_product_attention", *HEADS, is_causal=True, scale=0.3),
    f("scaled_dot_product_attention", *HEADS, mask(3, 6)),
    f("scaled_dot_product_attention", *HEADS, real(4, 3, 6)),
    f("scaled_dot_product_attention", HEADS[0], real(2, 2, 6, 5), real(2, 2, 6, 2), enable_gqa=True),
    # Too rare a dropout to happen, which still takes the unfused path. One query is masked out entirely.
    f("scaled_dot_product_attention", *HEADS, given(np.tri(3, 6, -1, bool)), dropout_p=1e-12),
    f("scaled_dot_product_attention", *HEADS, dropout_p=1e-12, is_causal=True),
    multi_head(),
    multi_head().through(lambda g, query, key, value, *rest: g(query, query, query, *rest)),
    multi_head(query=(3, 4), source=(5, 4), key_padding_mask=mask(5), average_attn_weights=False),
    multi_head(extra=(real(1, 1, 4), real(1, 1, 4), True), key_padding_mask=PADDING, attn_mask=mask(4, 3, 5)),
    multi_head(attn_mask=real(3, 5), key_padding_mask=real(2, 5), need_weights=False).through(present),
    multi_head(source=(3, 2, 4), attn_mask=FUTURE, is_causal=True, need_weights=False).through(present),
    multi_head(use_separate_proj_weight=True, **SEPARATE),
    multi_head(static_k=real(4, 6, 2), static_v=real(4, 6, 2)),
    f("scaled_dot_product_attention", HEADS[0], real(2, 3, 6, 5), real(2, 3, 6, 2), enable_gqa=True).raises(
        RuntimeError
    ),
    multi_head(is_causal=True).raises(RuntimeError),
    multi_head(attn_mask=mask(5, 3)).raises(RuntimeError),
    multi_head(attn_mask=ints(3, 5)).raises(AssertionError),
    multi_head(key_padding_mask=mask(5, 2)).raises(AssertionError),
    multi_head(query=(3, 2, 6)).raises(AssertionError),
]

PAIR, TRIPLE, SCORES = (real(4, 3), real(4, 3)), (real(4, 3), real(4, 3), real(4, 3)), real(4, 3)
ARGUMENTS_OF_LOSSES = {
    "mse_loss": PAIR,
    "l1_loss": PAIR,
    "smooth_l1_loss": PAIR,
    "huber_loss": PAIR,
    "kl_div": (SCORES, unit(4, 3)),
    "poisson_nll_loss": (SCORES, positive(4, 3)),
    "gaussian_nll_loss": (*PAIR, positive(4)),
    "nll_loss": (SCORES, LABELS),
    "cross_entropy": (SCORES, LABELS),
    "binary_cross_entropy": (unit(4, 3), unit(4, 3)),
    "binary_cross_entropy_with_logits": (SCORES, unit(4, 3)),
    "soft_margin_loss": (SCORES, signs(4, 3)),
    "multilabel_soft_margin_loss": (SCORES, unit(4, 3)),
    "multi_margin_loss": (SCORES, LABELS),
    "multilabel_margin_loss": (real(2, 4), given([[3, 0, -1, 1], [1, 1, 2, -1]])),
    "margin_ranking_loss": (*PAIR, signs(4, 3)),
    "hinge_embedding_loss": (SCORES, signs(4, 3)),
    "cosine_embedding_loss": (*PAIR, signs(4)),
    "triplet_margin_loss": TRIPLE,
    "triplet_margin_with_distance_loss": TRIPLE,
}
CLASS_WEIGHTS = constant(positive(3))

LOSSES = [
    *(f(name, *args, reduction=how) for name, args in ARGUMENTS_OF_LOSSES.items() for how in ["none", "mean"]),
    *(f(name, *args, reduction="median").raises(ValueError) for name, args in ARGUMENTS_OF_LOSSES.items()),
    *(f(name, *PAIR, weight=positive(4, 3)) for name in ["mse_loss", "l1_loss", "huber_loss"]),
    f("mse_loss", *PAIR, reduction="sum").equals(lambda a, b, **_: ((a - b) ** 2).sum()),
    f("mse_loss", *PAIR, size_average=False),
    f("l1_loss", *PAIR, reduce=False),
    f("smooth_l1_loss", *PAIR, beta=0),
    *(f("huber_loss", *PAIR, delta=delta) for delta in [0.6, 1.2, float("inf")]),
    f("kl_div", *PAIR, reduction="batchmean", log_target=True),
    f("poisson_nll_loss", positive(4, 3), positive(4, 3), log_input=False, full=True),
    f("gaussian_nll_loss", *PAIR, 0.7, full=True),
    f("nll_loss", real(2, 3, 4), ints(2, 4, high=3), CLASS_WEIGHTS, ignore_index=1),
    f("nll_loss", SCORES, LABELS, ignore_index=1),
    f("nll_loss", SCORES, LABELS, reduction="sum"),
    f("cross_entropy", SCORES, LABELS, ignore_index=0, label_smoothing=0.2),
    f("cross_entropy", SCORES, unit(4, 3)),
    f("cross_entropy", real(3), given(1)),
    f("cross_entropy", real(2, 3, 4), ints(2, 4, high=3), ignore_index=1, reduction="sum"),
    f("cross_entropy", SCORES, LABELS, CLASS_WEIGHTS, ignore_index=0, label_smoothing=0.2),
    f("cross_entropy", SCORES, unit(4, 3), CLASS_WEIGHTS, label_smoothing=0.2),
    f("binary_cross_entropy", unit(4, 3), unit(4, 3), CLASS_WEIGHTS),
    f("binary_cross_entropy_with_logits", SCORES, unit(4, 3), CLASS_WEIGHTS, pos_weight=CLASS_WEIGHTS),
    f("multi_margin_loss", SCORES, LABELS, 2, 0.5, CLASS_WEIGHTS),
    f("triplet_margin_loss", *TRIPLE, margin=2.0, p=3, swap=True),
    f("pairwise_distance", real(4, 3), real(3), p=1.5, keepdim=True),
    f("pdist", real(4, 3)),
    f("cosine_similarity", real(4, 1, 3), real(2, 3), dim=-1),
    *(
        f("ctc_loss", real(6, 3, 4), targets, (6, 5, 2), (3, 0, 2), **options).through(after_log_softmax)
        for targets, options in [
            (given([[1, 1, 2], [0, 0, 0], [3, 2, 0]]), {}),
            (given([0, 0, 2, 2, 2]), {"blank": 1, "reduction": "none", "zero_infinity": True}),
        ]
    ),
    f("ctc_loss", real(6, 4), given([1, 2]), given(6), given(2), reduction="none").through(after_log_softmax),
    f("cross_entropy", SCORES, given([0, 1, 3, 0])).raises(IndexError),
    f("cross_entropy", SCORES, given([0, 1])).raises(ValueError),
    f("cross_entropy", SCORES, real(4)).raises(RuntimeError),
    f("cross_entropy", SCORES, ints(4, 1)).raises(RuntimeError),
    f("cross_entropy", SCORES, LABELS, label_smoothing=2.0).raises(RuntimeError),
    f("nll_loss", SCORES, given([0, 1, -1, 0])).raises(IndexError),
    f("nll_loss", SCORES, LABELS, constant(positive(4))).raises(RuntimeError),
    f("binary_cross_entropy", unit(4, 1), unit(4)).raises(ValueError),
    f("binary_cross_entropy_with_logits", real(4, 1), unit(4)).raises(ValueError),
    f("gaussian_nll_loss", *PAIR, real(4, 3)).raises(ValueError),
    *(f("huber_loss", *PAIR, delta=delta).raises(RuntimeError) for delta in [0, float("nan")]),
    f("cosine_similarity", *PAIR, eps=-1.0).raises(RuntimeError),
    f("ctc_loss", real(6, 1, 4), given([[1]]), (7,), (1,)).raises(RuntimeError),
]

ROWS = [*ACTIVATIONS, *LAYERS, *POOLS, *NORMS, *RESAMPLING, *ATTENTION, *LOSSES]

# Their draws are not PyTorch's, but a seed fixes them on every device.
DROPOUTS = {
    "dropout": 2,
    "dropout1d": 1,
    "dropout2d": 2,
    "dropout3d": 3,
    "alpha_dropout": 2,
    "feature_alpha_dropout": 2,
}
RANDOM_ROWS = [
    *(f(name, SPATIAL[n], 0.3, True) for name, n in DROPOUTS.items()),
    *(f(name, SPATIAL[n], 0.3, True, True).through(on_a_copy) for name, n in DROPOUTS.items()),
    *(f(name, SPATIAL[n], 1.5).raises(ValueError) for name, n in DROPOUTS.items()),
    f("rrelu", WIDE, training=True),
    f("gumbel_softmax", WIDE, tau=2),
    f("scaled_dot_product_attention", *HEADS, dropout_p=0.3),
]
