"""Recurrent layers, and the cells that take one step of them."""

from __future__ import annotations

import numbers
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import rushlight as rl
from rushlight._core import Tensor, kernels
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import _add_parameter, _changed, _depth
from rushlight.nn.utils.rnn import PackedSequence, _require_flags

# The hidden state, and for an LSTM the cell state too.
State = tuple[Tensor, ...]
# A step takes the input's share of the gates, the hidden state's share and the state. It returns the next state.
Step = Callable[[Tensor, Tensor, State], State]


def _tanh_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    return ((from_input + from_hidden).tanh(),)


def _relu_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    return ((from_input + from_hidden).relu(),)


def _lstm_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    gates = from_input + from_hidden
    return kernels.lstm_cell(gates.to(state[1].dtype), state[1])


def _gru_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    return (kernels.gru_cell(from_input, from_hidden, state[0]),)


# The number of gates, and the step.
_MODES: dict[str, tuple[int, Step]] = {
    "RNN_TANH": (1, _tanh_step),
    "RNN_RELU": (1, _relu_step),
    "LSTM": (4, _lstm_step),
    "GRU": (3, _gru_step),
}


def _elman_mode(nonlinearity: str, error: type[Exception]) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise error(f"nonlinearity must be 'tanh' or 'relu', found {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


def _initial_state(name: str, input: Tensor, hx: Any, shapes: list[tuple[int, ...]]) -> State:
    """`hx` as a tuple of tensors with these shapes, or zeros."""
    if hx is None:
        return tuple(rl.zeros(shape, dtype=input.dtype, device=input.device) for shape in shapes)
    state = (hx,) if len(shapes) == 1 else tuple(hx)
    found = [tuple(part.shape) if isinstance(part, Tensor) else type(part).__name__ for part in state]
    if found != shapes:
        raise RuntimeError(f"{name}: expected a hidden state shaped {shapes}, found {found}")
    return state


def _check_input(layer: RNNBase | RNNCellBase, input: Tensor, ranks: tuple[int, ...]) -> None:
    name, shape = type(layer).__name__, tuple(input.shape)
    if input.ndim not in ranks:
        raise ValueError(f"{name}: expected {' or '.join(map(str, ranks))} dimensions, found shape {shape}")
    if shape[-1] != layer.input_size:
        raise RuntimeError(f"{name}: expected {layer.input_size} features, found shape {shape}")


class _Recurrent(Module):
    input_size: int
    hidden_size: int
    bias: bool

    def reset_parameters(self) -> None:
        """Draw fresh initial weights."""
        init._by_fan_in_(self.hidden_size, *self.parameters())


class RNNBase(_Recurrent):
    """A stack of recurrent layers. It maps an input and a first state to every output and the last state."""

    mode: str
    num_layers: int
    batch_first: bool
    dropout: float
    bidirectional: bool
    proj_size: int

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        _require_flags(name, bias=bias, batch_first=batch_first)
        if mode not in _MODES:
            raise ValueError(f"{name}: mode must be one of {list(_MODES)}, found {mode!r}")
        if isinstance(dropout, bool) or not isinstance(dropout, numbers.Real) or not 0 <= dropout <= 1:
            raise ValueError(f"{name}: dropout must be between 0 and 1, found {dropout!r}")
        if min(input_size, hidden_size, num_layers) <= 0:
            raise ValueError(
                f"{name}: sizes and num_layers must be positive: {input_size}, {hidden_size}, {num_layers}"
            )
        if not 0 <= proj_size < hidden_size or (proj_size and mode != "LSTM"):
            raise ValueError(f"{name}: proj_size is for an LSTM, and below its hidden_size: found {proj_size}")
        if dropout and num_layers == 1:
            warnings.warn(f"{name}: dropout acts between layers, so it does nothing with num_layers=1", stacklevel=3)
        self.mode, self.input_size, self.hidden_size, self.proj_size = mode, input_size, hidden_size, proj_size
        self.num_layers, self.bias, self.batch_first = num_layers, bias, batch_first
        self.dropout, self.bidirectional = float(dropout), bidirectional
        # The names of the weights of each layer and direction.
        self._all_weights: list[list[str]] = []
        gates, width = _MODES[mode][0] * hidden_size, proj_size or hidden_size
        directions = ("", "_reverse") if bidirectional else ("",)
        for layer in _depth(num_layers):
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (gates, width * len(directions) if layer else input_size),
                "weight_hh": (gates, width),
                **({"bias_ih": (gates,), "bias_hh": (gates,)} if bias else {}),
                **({"weight_hr": (proj_size, hidden_size)} if proj_size else {}),
            }
            for direction in directions:
                self._all_weights.append([f"{role}_l{layer}{direction}" for role in shapes])
                for weight, shape in zip(self._all_weights[-1], shapes.values(), strict=True):
                    _add_parameter(self, weight, shape, device, dtype)
        self.reset_parameters()

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The weights of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights_names(self) -> list[str]:
        return [name for names in self._all_weights for name in names]

    def flatten_parameters(self) -> None:
        """Accepted for compatibility. The weights are used where they lie."""

    def _sweep(
        self, rows: Tensor, sizes: list[int], state: State, weights: list[Tensor], reverse: bool
    ) -> tuple[Tensor, State]:
        """Run one layer in one direction. `rows` holds `sizes[t]` rows for each time `t`, and `sizes` never grows."""
        step = _MODES[self.mode][1]
        input_bias, hidden_bias = weights[2:4] if self.bias else (None, None)
        if input_bias is not None and hidden_bias is not None and self.mode != "GRU":
            input_bias, hidden_bias = input_bias + hidden_bias, None
        gates = kernels.linear(rows, weights[0], input_bias)
        # The kernels take a whole run of steps that have the same number of rows. Other layers go step by step.
        whole_runs = self.mode in ("LSTM", "GRU") and not self.proj_size
        runs = list(Counter(sizes).items()) if whole_runs else [(size, 1) for size in sizes]
        parts = gates.split([size * steps for size, steps in runs]) if len(runs) > 1 else (gates,)
        chunks = list(zip(runs, parts, strict=True))
        first, outputs, finished = state, [], []
        active = sizes[0]
        if reverse and sizes[-1] < active:
            active = sizes[-1]
            state = tuple(part[:active] for part in state)
        for (size, steps), chunk in reversed(chunks) if reverse else chunks:
            if size < active:
                finished.append(tuple(part[size:] for part in state))
                state = tuple(part[:size] for part in state)
            elif size > active:
                state = tuple(rl.cat([part, start[active:size]]) for part, start in zip(state, first, strict=True))
            active = size
            if whole_runs:
                run = chunk.unflatten(0, (steps, size))
                if self.mode == "LSTM":
                    hidden, *cell = kernels.lstm(run, state[0], state[1], weights[1], reverse)
                else:
                    hidden, cell = kernels.gru(run, state[0], weights[1], hidden_bias, reverse), []
                state = hidden[0 if reverse else -1], *cell
                outputs.append(hidden.flatten(0, 1))
                continue
            state = step(chunk, kernels.linear(state[0], weights[1], hidden_bias), state)
            if self.proj_size:
                state = kernels.linear(state[0], weights[-1]), state[1]
            outputs.append(state[0])
        if finished:
            state = tuple(rl.cat(parts) for parts in zip(state, *reversed(finished), strict=True))
        return outputs[0] if whole_runs and len(runs) == 1 else rl.cat(outputs[::-1] if reverse else outputs), state

    def _run(self, rows: Tensor, sizes: list[int], state: State) -> tuple[Tensor, State]:
        """Run every layer. Each part of the state has one slice for each layer and direction."""
        if not sizes:
            raise RuntimeError(f"{type(self).__name__}: the sequence is empty: give it at least one step")
        weights = self.all_weights
        if rows.dtype != (dtype := weights[0][0].dtype) and not rl.is_autocast_enabled(rows.device.type):
            raise ValueError(f"{type(self).__name__}: the input is {rows.dtype}, but the weights are {dtype}: cast one")
        starts = zip(zip(*(part.unbind() for part in state), strict=True), weights, strict=True)
        ends = []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                rows = F.dropout(rows, self.dropout, self.training)
            sweeps = [
                self._sweep(rows, sizes, *next(starts), reverse) for reverse in (False, True)[: 1 + self.bidirectional]
            ]
            rows = rl.cat([output for output, _ in sweeps], 1) if self.bidirectional else sweeps[0][0]
            ends += [end for _, end in sweeps]
        return rows, tuple(rl.stack(parts) for parts in zip(*ends, strict=True))

    def _first_state(self, input: Tensor, hx: Any, *batch: int) -> State:
        widths = (self.proj_size or self.hidden_size, self.hidden_size)[: 2 if self.mode == "LSTM" else 1]
        shapes = [(len(self._all_weights), *batch, width) for width in widths]
        return _initial_state(type(self).__name__, input, hx, shapes)

    def _run_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, State]:
        _check_input(self, input.data, (2,))
        sizes = input.batch_sizes.tolist()
        state = self._first_state(input.data, hx, sizes[0])
        if input.sorted_indices is not None:
            state = tuple(part.index_select(1, input.sorted_indices) for part in state)
        rows, state = self._run(input.data, sizes, state)
        if input.unsorted_indices is not None:
            state = tuple(part.index_select(1, input.unsorted_indices) for part in state)
        return input._replace(data=rows), state

    def _run_padded(self, input: Tensor, hx: Any) -> tuple[Tensor, State]:
        _check_input(self, input, (2, 3))
        if input.ndim == 2:
            state = tuple(part.unsqueeze(1) for part in self._first_state(input, hx))
            rows, state = self._run(input, [1] * len(input), state)
            return rows, tuple(part.squeeze(1) for part in state)
        if self.batch_first:
            input = input.transpose(0, 1)
        length, batch, _ = input.shape
        rows, state = self._run(input.flatten(0, 1), [batch] * length, self._first_state(input, hx, batch))
        output = rows.view(length, batch, rows.size(1))
        return output.transpose(0, 1) if self.batch_first else output, state

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        output, state = (
            self._run_packed(input, hx) if isinstance(input, PackedSequence) else self._run_padded(input, hx)
        )
        return output, state if self.mode == "LSTM" else state[0]

    def extra_repr(self) -> str:
        options = _changed(
            self, proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
        )
        return f"{self.input_size}, {self.hidden_size}{options}"


class RNN(RNNBase):
    """Elman's recurrent network, with tanh or ReLU."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(_elman_mode(nonlinearity, ValueError), input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Long short-term memory, with the arguments that follow `mode` in `RNNBase`. Its state is a pair (h, c)."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRU(RNNBase):
    """Gated recurrent units, with the arguments that follow `mode` in `RNNBase`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class RNNCellBase(_Recurrent):
    """The weights for one step of a recurrent layer with `num_chunks` gates."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool, num_chunks: int, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        gates = num_chunks * hidden_size
        _add_parameter(self, "weight_ih", (gates, input_size), device, dtype)
        _add_parameter(self, "weight_hh", (gates, hidden_size), device, dtype)
        _add_parameter(self, "bias_ih", (gates,), device, dtype, bias)
        _add_parameter(self, "bias_hh", (gates,), device, dtype, bias)
        self.reset_parameters()

    def _advance(self, mode: str, input: Tensor, hx: Any) -> State:
        _check_input(self, input, (1, 2))
        shapes = [(*input.shape[:-1], self.hidden_size)] * (2 if mode == "LSTM" else 1)
        state = _initial_state(type(self).__name__, input, hx, shapes)
        if unbatched := input.ndim == 1:
            input, state = input.unsqueeze(0), tuple(part.unsqueeze(0) for part in state)
        from_input = kernels.linear(input, self.weight_ih, self.bias_ih)
        state = _MODES[mode][1](from_input, kernels.linear(state[0], self.weight_hh, self.bias_hh), state)
        return tuple(part.squeeze(0) for part in state) if unbatched else state

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}{_changed(self, bias=True)}"


class RNNCell(RNNCellBase):
    """One step of an `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._advance(_elman_mode(self.nonlinearity, RuntimeError), input, hx)[0]

    def extra_repr(self) -> str:
        return super().extra_repr() + _changed(self, nonlinearity="tanh")


class LSTMCell(RNNCellBase):
    """One step of an `LSTM`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: State | None = None) -> State:
        return self._advance("LSTM", input, hx)


class GRUCell(RNNCellBase):
    """One step of a `GRU`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._advance("GRU", input, hx)[0]
