//! A GRU layer. Its notes on a step are the reset, update and new gates, then the hidden state's share of the last.

use super::super::gemm::{Matrix, Start};
use super::super::memory::Ptr;
use super::super::simd::{Float, Lanes, Simd, for_vectors, with_simd};
use super::{Layer, block};
use crate::backend::{Array, Gru};
use crate::pointwise::real::{Real, sigmoid, tanh};

pub fn gru<T: Float>(gru: Gru, input_gates: &Array, bias: Option<&Array>) {
    let (layer, bias) = (Layer::<T>::new(gru.weight, gru.out, gru.reverse), bias.map(Array::ptr::<T>));
    let [input_gates, first_hidden, notes, out] = [input_gates, gru.first_hidden, gru.notes, gru.out].map(Array::ptr);
    let (panels, units) = (layer.pack(true), layer.units);
    // SAFETY: each task writes its own block of this step, and reads only that and earlier steps.
    layer.for_turns(layer.steps, &|turn, rows, columns| unsafe {
        let (inputs, notes) = (layer.at(input_gates, turn, 3), layer.at(notes, turn, 4));
        let states = [layer.before(first_hidden, out, turn), layer.at(out, turn, 1)];
        for (gate, place) in [(0, 0), (1, 1), (2, 3)] {
            let start = bias.map_or(Start::Zero, |bias| Start::ColumnBias(bias.offset(gate * units + columns.start)));
            let result = block(notes, &rows, place * units + columns.start, columns.len());
            panels.multiply(block(states[0], &rows, 0, units), gate, columns.start, result, start);
        }
        with_simd!(simd => for row in rows {
            let place = |matrix: Matrix<T>| Ptr(matrix.at(row, columns.start));
            activate(simd, [inputs, notes].map(place), units, states.map(place), columns.len());
        })
    });
}

/// Adds the input's share to `len` units of the gates, activates them, and sets the hidden state.
///
/// # Safety
/// All must hold that many elements, the first two at each of their places `units` apart.
#[inline(always)]
unsafe fn activate<S: Simd, T: Float>(
    simd: S,
    [inputs, notes]: [Ptr<T>; 2],
    units: usize,
    [old, hidden]: [Ptr<T>; 2],
    len: usize,
) {
    // SAFETY: loads and stores stop at `len`.
    for_vectors!(Lanes::<S, T>::LEN, len, |at, left| unsafe {
        macro_rules! read {
            ($row:expr, $part:literal) => {
                Lanes::load(simd, $row.at($part * units + at), left)
            };
        }
        let (reset, update) =
            (sigmoid(read!(inputs, 0) + read!(notes, 0)), sigmoid(read!(inputs, 1) + read!(notes, 1)));
        let new = tanh(reset.mul_add(read!(notes, 3), read!(inputs, 2)));
        reset.store(notes.at(at), left);
        update.store(notes.at(units + at), left);
        new.store(notes.at(2 * units + at), left);
        update.mul_add(read!(old, 0) - new, new).store(hidden.at(at), left);
    });
}

pub fn gru_grad<T: Float>(gru: Gru, grad: &Array, outs: [&Array; 3]) {
    let layer = Layer::<T>::new(gru.weight, gru.out, gru.reverse);
    let [grad, first_hidden, notes, out] = [grad, gru.first_hidden, gru.notes, gru.out].map(Array::ptr);
    let [input_grads, hidden_grads, state_grad] = outs.map(Array::ptr);
    let (panels, units, carried) = (layer.pack(false), layer.units, layer.state(state_grad, 1));
    // SAFETY: each task writes its own block, and reads only that and the gradients of the last round's gates.
    layer.for_turns(layer.steps + 1, &|done, rows, columns| unsafe {
        let round = layer.steps - done;
        layer.carry_back(round, hidden_grads, &panels, (&rows, &columns), carried, Start::Existing);
        let Some(turn) = round.checked_sub(1) else { return };
        let gates = [layer.at(notes, turn, 4), layer.at(input_grads, turn, 3), layer.at(hidden_grads, turn, 3)];
        let states = [layer.before(first_hidden, out, turn), layer.at(grad, turn, 1), carried];
        with_simd!(simd => for row in rows {
            let place = |matrix: Matrix<T>| Ptr(matrix.at(row, columns.start));
            activate_grad(simd, gates.map(place), units, states.map(place), columns.len());
        })
    });
}

/// Sets the gradients of `len` units of both shares of the gates, and leaves in `carried` what skips the gates.
///
/// # Safety
/// As for [`activate`].
#[inline(always)]
unsafe fn activate_grad<S: Simd, T: Float>(
    simd: S,
    [notes, input_grads, hidden_grads]: [Ptr<T>; 3],
    units: usize,
    [old, out_grad, carried]: [Ptr<T>; 3],
    len: usize,
) {
    // SAFETY: loads and stores stop at `len`.
    for_vectors!(Lanes::<S, T>::LEN, len, |at, left| unsafe {
        macro_rules! read {
            ($row:expr, $part:literal) => {
                Lanes::load(simd, $row.at($part * units + at), left)
            };
        }
        let (reset, update, new) = (read!(notes, 0), read!(notes, 1), read!(notes, 2));
        let (grad, one) = (read!(out_grad, 0) + read!(carried, 0), new.constant(1.0));
        let for_new = grad * (one - update) * (one - new * new);
        let for_reset = for_new * read!(notes, 3) * reset * (one - reset);
        let for_update = grad * (read!(old, 0) - new) * update * (one - update);
        for (grads, for_new) in [(input_grads, for_new), (hidden_grads, for_new * reset)] {
            for_reset.store(grads.at(at), left);
            for_update.store(grads.at(units + at), left);
            for_new.store(grads.at(2 * units + at), left);
        }
        (grad * update).store(carried.at(at), left);
    });
}
