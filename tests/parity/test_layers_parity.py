"""Every layer, given PyTorch's weights and inputs, gives PyTorch's outputs, gradients, buffers and text."""

import copy
import inspect
import pickle
import re
import warnings
from operator import attrgetter

import numpy as np
import pytest
import torch

import rushlight
from operator_table import find, flatten

LIBRARIES = (rushlight, torch)
rng = np.random.default_rng(0)


def real(*shape):
    return rng.standard_normal(shape, dtype=np.float32)


def unit(*shape):
    return rng.uniform(0.1, 0.9, shape).astype(np.float32)


def signs(count):
    return np.resize(np.array([1, -1]), count)


def later(size):
    return np.triu(np.ones((size, size), dtype=bool), 1)


def padding(*lengths):
    return np.arange(max(lengths)) >= np.array(lengths)[:, None]


def row(source, *args, **kwargs):
    """`source` builds the layer from the names of `nn`. The rest are its inputs."""
    return pytest.param(source, args, kwargs, id=source)


def spatial(source):
    """One row for each of 1, 2 and 3 dimensions."""
    return [row(source.replace("Nd", f"{dims}d"), real(2, 4, *(6, 5, 7)[:dims])) for dims in (1, 2, 3)]


def packed(lengths, features):
    data = real(max(lengths), len(lengths), features)
    return lambda make, nn: nn.utils.rnn.pack_padded_sequence(make(data), lengths, enforce_sorted=False)


ELEMENTWISE = """Identity(3,x=1) ReLU() ReLU(True) ReLU6() LeakyReLU(0.2) LeakyReLU(inplace=True) Threshold(0.1,2)
ELU(0.5) CELU(0.5) SELU() GELU() GELU('tanh') SiLU() SiLU(True) Mish() GLU(1) Sigmoid() LogSigmoid() Hardsigmoid()
Hardswish() Hardtanh(-0.5,0.2) Hardtanh(min_value=-0.1) Tanh() Tanhshrink() Softsign() Softplus(2,1) Hardshrink(0.3)
Softshrink(0.3) Softmax(1) Softmin(-1) LogSoftmax(0) Softmax2d() PReLU() PReLU(4,0.1) Flatten() Flatten(0,2)
Unflatten(1,(2,2)) Unfold(2,1,1,2) PixelShuffle(2) PixelUnshuffle(2) Upsample(5) Upsample(None,(2,1.5),'bicubic',True)
UpsamplingNearest2d(scale_factor=2) UpsamplingBilinear2d((3,7)) LocalResponseNorm(3,0.1) LayerNorm(6)
LayerNorm([4,6],1e-2) LayerNorm(6,bias=False) LayerNorm(6,elementwise_affine=False) RMSNorm(6) RMSNorm((4,6),0.1,False)
GroupNorm(2,4) GroupNorm(4,4,affine=False) GroupNorm(1,4,bias=False) Linear(6,3) Linear(6,3,False) Dropout(0.0)
Dropout(1.0) Dropout2d(1.0) Dropout3d(0.0) AlphaDropout(0.0) AvgPool2d(3,2,1,True,divisor_override=2)
ZeroPad2d((1,0,2,-1)) Conv2d(4,2,(2,3),padding='same',dilation=(1,2),padding_mode='reflect')
RReLU(0.2,0.2) ChannelShuffle(2) FeatureAlphaDropout(0.0) LazyLinear(3) SyncBatchNorm(4)
Conv2d(4,4,2,padding='valid') Sequential(Linear(6,2),Tanh(),Sequential(Linear(2,2)))"""
SPATIAL = """ConvNd(4,6,3) ConvNd(4,6,2,2,1,2,2,False) ConvNd(4,2,2,padding='same')
ConvNd(4,2,3,padding=1,padding_mode='circular') ConvTransposeNd(4,3,2) ConvTransposeNd(4,6,3,2,1,1,2,False,2)
MaxPoolNd(2) MaxPoolNd(3,2,1,1,True,True) AvgPoolNd(2) AvgPoolNd(3,2,1,True,False) AdaptiveAvgPoolNd(3)
AdaptiveMaxPoolNd(2,True) BatchNormNd(4) BatchNormNd(4,0.1,None,False)
BatchNormNd(4,track_running_stats=False,bias=False) InstanceNormNd(4) InstanceNormNd(4,0.1,0.3,True,True)
ConstantPadNd(1,2.5) ZeroPadNd(1) ReflectionPadNd(2) ReplicationPadNd(2) CircularPadNd(1) LPPoolNd(2,3,2)
LazyConvNd(6,3,groups=2) LazyConvTransposeNd(2,2,bias=False) LazyBatchNormNd(0.1)"""
REGRESSION = """L1Loss() L1Loss(reduce=False) MSELoss() MSELoss(size_average=False) SmoothL1Loss(beta=0.3)
HuberLoss('sum',0.3) BCELoss(arange(3.0)) BCEWithLogitsLoss(arange(3.0),pos_weight=arange(3.0)+1,reduction='none')
KLDivLoss(reduction='batchmean',log_target=True) PoissonNLLLoss(False,True,eps=0.1) CosineSimilarity(0)
PairwiseDistance(1,0.1,True) Bilinear(3,3,2) Bilinear(3,3,2,False)"""
CLASSES = np.array([2, 0, 1, 2])
INDICES = np.array([[1, 4, 1], [0, 2, 4]])

ROWS = [
    *(row(source, 3 * real(2, 4, 4, 6)) for source in ELEMENTWISE.split()),
    *(each for source in SPATIAL.split() for each in spatial(source)),
    *(row(source, unit(4, 3), unit(4, 3)) for source in REGRESSION.split()),
    row("Dropout1d(0.0)", real(2, 3, 4)),
    row("BatchNorm1d(3)", real(5, 3)),
    row("InstanceNorm1d(3,affine=True)", real(3, 5)),
    row("ConvTranspose2d(2,3,3,2,1)", real(1, 2, 3, 3), output_size=(1, 3, 6, 5)),
    row("Fold((4,5),2,1,1,2)", real(2, 8, 9)),
    row("CrossEntropyLoss()", real(4, 3), CLASSES),
    row("CrossEntropyLoss(arange(3.0),ignore_index=1,label_smoothing=0.1)", real(4, 3), CLASSES),
    row("NLLLoss(arange(3.0),ignore_index=1,reduction='sum')", real(4, 3), CLASSES),
    row("GaussianNLLLoss(full=True,eps=0.3)", real(4), real(4), unit(4)),
    row("SoftMarginLoss()", real(4), signs(4)),
    row("MultiLabelSoftMarginLoss(arange(3.0))", real(2, 3), np.eye(2, 3, dtype=np.int64)),
    row("HingeEmbeddingLoss(0.5)", real(4), signs(4)),
    row("CosineEmbeddingLoss(0.1)", real(4, 3), real(4, 3), signs(4)),
    row("MarginRankingLoss(0.5)", real(4), real(4), signs(4)),
    row("TripletMarginLoss(2,1,swap=True)", real(4, 3), real(4, 3), real(4, 3)),
    row("TripletMarginWithDistanceLoss(margin=2,swap=True)", real(4, 3), real(4, 3), real(4, 3)),
    row("MultiMarginLoss(2,0.5,arange(3.0))", real(4, 3), CLASSES),
    row("MultiLabelMarginLoss(reduction='sum')", real(2, 3), np.array([[2, 0, -1], [1, -1, 0]])),
    *(row(f"MaxUnpool{n}d(2)", real(2, 1, *[1] * n), np.arange(2).reshape(2, 1, *[1] * n)) for n in (1, 2, 3)),
    row("CTCLoss(3,'sum',True)", np.log(unit(6, 2, 4)), INDICES % 3, [6, 5], [3, 2]),
    row("Embedding(5,3)", INDICES),
    row("Embedding(5,3,-1,1.0,1.0,True)", INDICES),
    row("Embedding.from_pretrained(arange(10.0).view(5,2),False,1)", INDICES),
    row("EmbeddingBag(5,3,padding_idx=1)", INDICES),
    row("EmbeddingBag(5,3,mode='sum',include_last_offset=True)", INDICES.ravel(), np.array([0, 2, 6]), real(6)),
    row("EmbeddingBag.from_pretrained(arange(10.0).view(5,2),False,mode='max')", INDICES),
    row("RNNCell(3,4)", real(2, 3)),
    row("RNNCell(3,4,False,'relu')", real(3), real(4)),
    row("GRUCell(3,4)", real(2, 3), real(2, 4)),
    row("LSTMCell(3,4)", real(2, 3), (real(2, 4), real(2, 4))),
    row("LSTMCell(3,4,False)", real(3)),
    row("RNN(3,4)", real(5, 3), real(1, 4)),
    row("RNN(3,4,2,'relu',False,True)", real(2, 5, 3)),
    row("GRU(3,4,2,bidirectional=True)", real(5, 2, 3), real(4, 2, 4)),
    row("GRU(3,4,bidirectional=True)", packed([2, 4, 1, 3], 3), real(2, 4, 4)),
    row("LSTM(3,4)", real(5, 3)),
    row("LSTM(3,4,2,batch_first=True)", real(2, 5, 3), (real(2, 2, 4), real(2, 2, 4))),
    row("LSTM(3,4,2,dropout=1.0,bias=False,bidirectional=True)", real(5, 2, 3)),
    row("LSTM(3,4,2,bidirectional=True)", packed([2, 6, 1, 2], 3), (real(4, 4, 4), real(4, 4, 4))),
    row("LSTM(3,4,2,bidirectional=True,proj_size=2)", packed([2, 4, 1], 3), (real(4, 3, 2), real(4, 3, 4))),
    row("MultiheadAttention(4,2)", real(3, 4), real(5, 4), real(5, 4), average_attn_weights=False),
    row("MultiheadAttention(4,2,0,False,batch_first=True)", *[real(2, 3, 4)] * 3, padding(3, 2), False, later(3)),
    row("MultiheadAttention(4,1,0,True,True,True,3,5)", real(3, 2, 4), real(2, 2, 3), real(2, 2, 5)),
    row("TransformerEncoderLayer(4,2,6,0.0)", real(3, 2, 4), later(3), is_causal=True),
    row("TransformerDecoderLayer(4,2,6,0.0,'gelu',0.1,True,True,False)", real(2, 3, 4), real(2, 5, 4), later(3)),
    row("TransformerEncoder(TransformerEncoderLayer(4,2,6,0.0,GELU()),2,Tanh())", real(3, 2, 4), None, padding(2, 3)),
    row("TransformerDecoder(TransformerDecoderLayer(4,2,6,0.0),2)", real(3, 4), real(5, 4), memory_mask=real(3, 5)),
    row("Transformer(4,2,1,2,6,0.0)", real(5, 2, 4), real(3, 2, 4), later(5), later(3), None,
        padding(5, 4), padding(2, 3), padding(3, 5)),
    row("DataParallel(Linear(3,2))", real(4, 3)),
    row("utils.weight_norm(Conv1d(2,3,2))", real(2, 2, 4)),
    row("utils.weight_norm(Linear(2,3),dim=None)", real(2, 2)),
    row("utils.weight_norm(GRU(2,3),'weight_hh_l0',1)", real(4, 2)),
    row("utils.spectral_norm(Linear(4,3),n_power_iterations=2)", real(2, 4)),
    row("utils.spectral_norm(ConvTranspose1d(2,3,2))", real(2, 2, 4)),
    row("utils.parametrizations.weight_norm(Conv1d(2,3,2),dim=2)", real(2, 2, 4)),
    row("utils.parametrizations.spectral_norm(Conv1d(2,3,2))", real(2, 2, 4)),
    row("utils.parametrize.register_parametrization(Linear(3,3),'weight',Softmax(1))", real(2, 3)),
]  # fmt: skip
CONTAINERS = [
    "ModuleList([ReLU(),ReLU(),Linear(1,2),Sequential(Tanh()),Sequential(Tanh())])",
    "ModuleDict({'b':Linear(1,2),'a':ModuleList()})",
    "ParameterList([arange(6.0).view(2,3),1])",
]
# Large enough for the spread of each initial weight to show.
INITIALISED = """Linear(400,300) Bilinear(300,5,300) Conv2d(40,300,3,groups=2) ConvTranspose1d(30,300,3)
Embedding(50,40,3) EmbeddingBag(50,40) LSTM(20,100,proj_size=9) GRUCell(20,100) BatchNorm2d(3) GroupNorm(1,3) RMSNorm(3)
InstanceNorm1d(3,affine=True,track_running_stats=True) PReLU(3) MultiheadAttention(300,2,add_bias_kv=True,kdim=20)
Transformer(300,2,1,1,300)"""
UNBUILDABLE = """Linear(-1,2) Linear(2) Conv2d(3,4,1,groups=2) Conv2d(2,2,1,2,'same') Conv1d(2,2,1,1,'x')
Conv1d(2,2,1,padding_mode='x') ConvTranspose1d(2,2,1,padding_mode='reflect') Dropout(1.5) GroupNorm(2,3) Tanh(1)
Embedding(3,2,3) Hardtanh(1,0) LSTM(2,0) LSTM(2,2,dropout=2) LSTM(2,2,proj_size=2) GRU(2,3,proj_size=1) ReLU(x=1)
RNN(2,2,nonlinearity='x') MultiheadAttention(5,2) TransformerEncoderLayer(4,2,activation='x') Sequential([ReLU()])
ModuleList(ReLU()) ModuleList([ReLU()])[1] ModuleDict({'a.b':ReLU()}) ModuleDict({'keys':ReLU()}) Module().train(1)
Linear(1,1).to(arange(1).dtype) Linear(1,1).get_submodule('weight') Linear(1,1).load_state_dict([])
utils.weight_norm(utils.weight_norm(Linear(1,1))) utils.remove_spectral_norm(Linear(1,1))"""
REFUSED = [
    *(row(source) for source in UNBUILDABLE.split()),
    row("Module()", real(2)),
    row("BatchNorm2d(3)", real(2, 3, 4)),
    row("BatchNorm1d(3)", real(1, 3)),
    row("InstanceNorm1d(3,affine=True)", real(2, 4, 5)),
    row("Softmax2d()", real(2, 3)),
    row("ConvTranspose1d(1,1,2,2)", real(1, 1, 3), [9]),
    row("LSTM(3,4)", real(5, 2, 2)),
    row("LSTM(3,4)", real(3)),
    row("LSTM(3,4)", real(5, 3).astype(np.float64)),
    row("LSTM(3,4)", real(0, 2, 3)),
    row("LSTM(3,4)", real(5, 2, 3), (real(1, 1, 4), real(1, 1, 4))),
    row("GRU(3,4)", real(5, 3), real(1, 1, 4)),
    row("GRUCell(3,4)", real(2, 3), real(1, 4)),
    row("Transformer(4,2,1,1,4)", real(3, 2, 4), real(3, 1, 4)),
]  # fmt: skip


def build(lib, source):
    with warnings.catch_warnings(action="ignore"):
        return eval(source, vars(lib.nn) | {"arange": lib.arange})


def call(lib, layer, args, kwargs, device="cpu"):
    """Returns the layer's outputs, and those of its inputs that take gradients."""
    watched = []

    def make(value):
        if isinstance(value, tuple):
            return tuple(map(make, value))
        if callable(value):
            return value(make, lib.nn)
        if not isinstance(value, np.ndarray):
            return value
        tensor = lib.tensor(value, device=device)
        if tensor.is_floating_point():
            watched.append(tensor.requires_grad_())
        return tensor.clone()

    outputs = flatten(layer(*make(args), **{name: make(value) for name, value in kwargs.items()}))
    return [output for output in outputs if output is not None], watched


def observe(lib, source, weights, args, kwargs, device):
    """All that shows of a layer in two training passes and one evaluation."""
    layer = build(lib, source).to(device)
    layer.load_state_dict({name: lib.tensor(value) for name, value in weights.items()})
    seen = {}
    for turn, training in enumerate((True, True, False)):
        outputs, inputs = call(lib, layer.train(training), args, kwargs, device)
        layer.zero_grad()
        sum((output + index).sin().sum() for index, output in enumerate(outputs) if output.requires_grad).backward()
        found = {f"output {index}": output for index, output in enumerate(outputs)} | layer.state_dict()
        found |= {f"gradient of {name}": x.grad for name, x in [*enumerate(inputs), *layer.named_parameters()]}
        seen |= {f"{name}, pass {turn}": x.detach().cpu().numpy().copy() for name, x in found.items() if x is not None}
    return seen


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("source", "args", "kwargs"), ROWS)
def test_results(source, args, kwargs, device):
    torch.manual_seed(0)
    reference = build(torch, source)
    if "Lazy" in source:
        call(torch, reference, args, kwargs)
    with torch.no_grad():
        for parameter in reference.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.2)
    weights = {name: value.numpy() for name, value in reference.state_dict().items()}
    ours = observe(rushlight, source, weights, args, kwargs, device)
    theirs = observe(torch, source, weights, args, kwargs, "cpu")
    assert list(ours) == list(theirs)
    for name, expected in theirs.items():
        scale = max(1, np.abs(expected).max())
        np.testing.assert_allclose(ours[name], expected, rtol=1e-4, atol=2e-5 * scale, err_msg=name, strict=True)


@pytest.mark.parametrize("source", [*(each.id for each in ROWS), *CONTAINERS])
def test_text_and_attributes(source):
    ours, theirs = (build(lib, source) for lib in LIBRARIES)
    assert repr(ours) == repr(theirs)
    plain = bool | int | float | str | tuple
    settings = {name: x for name, x in vars(theirs).items() if name[0] != "_" and isinstance(x, plain)}
    for name in ("activation_relu_or_gelu", "use_nested_tensor", "name"):
        settings.pop(name, None)
    assert {name: getattr(ours, name) for name in settings} == settings
    if "utils" not in source:
        assert repr(copy.deepcopy(ours)) == repr(pickle.loads(pickle.dumps(ours))) == repr(ours)


@pytest.mark.parametrize("source", INITIALISED.split())
def test_initial_weights(source):
    for lib in LIBRARIES:
        lib.manual_seed(0)
    ours, theirs = (build(lib, source).state_dict() for lib in LIBRARIES)
    for name, expected in theirs.items():
        found, expected = (np.quantile(x.numpy(), [0.05, 0.5, 0.95]) for x in (ours[name], expected))
        np.testing.assert_allclose(found, expected, atol=0.12 * np.ptp(expected), err_msg=name)


@pytest.mark.parametrize(("source", "args", "kwargs"), REFUSED)
def test_errors(source, args, kwargs):
    def attempt(lib):
        layer = build(lib, source)
        return args and call(lib, layer, args, kwargs)

    with pytest.raises(Exception) as expected:
        attempt(torch)
    with pytest.raises(expected.type):
        attempt(rushlight)


def public(namespace):
    owner = (namespace.__module__ if inspect.isclass(namespace) else namespace.__name__).split(".")[:2]
    for name, value in inspect.getmembers(namespace, callable):
        if name[0] != "_" and str(getattr(value, "__module__", "")).split(".")[:2] == owner:
            yield name


def signature(function):
    described = inspect.signature(function).parameters.values()
    return [
        (p.name, p.kind, getattr(p.default, "__name__", p.default)) for p in described if p.name not in ("self", "cls")
    ]


NAMESPACES = "nn nn.Module nn.init nn.utils nn.utils.rnn optim optim.Optimizer optim.lr_scheduler"
NAMES = [f"{space}.{name}" for space in NAMESPACES.split() for name in public(attrgetter(space)(rushlight))]
NAMES += [f"nn.{name}.forward" for name in rushlight.nn.modules.__all__]
NAMES += ["nn.Embedding.from_pretrained", "nn.EmbeddingBag.from_pretrained", "nn.attention.sdpa_kernel"]
NAMES += ["nn.utils.parametrize.register_parametrization", "nn.utils.parametrize.remove_parametrizations"]
# Ours alone, or named where PyTorch takes `*args`.
OWN = r"nn\.(Module\.(gpu|state_dict)|RNN|RNNBase\.forward|Buffer|init\.(?!calculate).*[^_])"


@pytest.mark.parametrize("name", [name for name in NAMES if not re.fullmatch(OWN, name)])
def test_signatures(name):
    assert signature(find(name)) == signature(find(name, torch))


def test_every_layer_has_a_row():
    tested = set(re.findall(r"\w+", " ".join([*(each.id for each in ROWS), *CONTAINERS])))
    assert set(rushlight.nn.modules.__all__) - tested == {"Module", "ParameterDict", "RNNBase", "RNNCellBase"}
