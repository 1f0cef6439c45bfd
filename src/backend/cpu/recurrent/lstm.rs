//! An LSTM layer.

use super::super::gemm::{Matrix, Start};
use super::super::memory::Ptr;
use super::super::simd::{Float, Lanes, Simd, for_vectors, prefetch_run, with_simd};
use super::{Layer, block};
use crate::backend::{Array, Lstm};
use crate::pointwise::real::{Real, sigmoid, tanh};

pub fn lstm<T: Float>(lstm: Lstm, input_gates: &Array, first_hidden: &Array, out: &Array) {
    let (layer, [input_gates, first_hidden, out]) =
        (Layer::<T>::new(lstm.weight, lstm.cells, lstm.reverse), [input_gates, first_hidden, out].map(Array::ptr));
    let [first_cell, cells, all_gates] = [lstm.first_cell, lstm.cells, lstm.gates].map(Array::ptr);
    let (panels, units) = (layer.pack(true), layer.units);
    // SAFETY: each task writes its own block of this step, and reads only that and earlier steps.
    layer.for_turns(layer.steps, &|turn, rows, columns| unsafe {
        let (previous, gates) = (layer.before(first_hidden, out, turn), layer.at(all_gates, turn, 4));
        let states = [layer.before(first_cell, cells, turn), layer.at(cells, turn, 1), layer.at(out, turn, 1)];
        let inputs = layer.at(input_gates, turn, 4);
        for gate in 0..4 {
            let [result, input] =
                [gates, inputs].map(|all| block(all, &rows, gate * units + columns.start, columns.len()));
            (0..input.rows).for_each(|row| prefetch_run(input.at(row, 0), input.columns));
            panels.multiply(block(previous, &rows, 0, units), gate, columns.start, result, Start::Zero);
        }
        with_simd!(simd => for row in rows {
            let place = |matrix: Matrix<T>| Ptr(matrix.at(row, columns.start));
            activate(simd, [inputs, gates].map(place), units, states.map(place), columns.len());
        })
    });
}

/// Adds the input's share to `len` units of the gates, activates them, and sets the cell and hidden states.
///
/// # Safety
/// All must hold that many elements, the gates at each of four places `units` apart.
#[inline(always)]
unsafe fn activate<S: Simd, T: Float>(
    simd: S,
    [inputs, gates]: [Ptr<T>; 2],
    units: usize,
    [old_cell, cell, hidden]: [Ptr<T>; 3],
    len: usize,
) {
    // Short loops let the processor overlap several vectors, where one long chain of steps would leave it waiting.
    macro_rules! gate {
        ($number:literal, $activation:ident) => {
            // SAFETY: loads and stores stop at `len`.
            for_vectors!(Lanes::<S, T>::LEN, len, |at, left| unsafe {
                let (gate, input) = (gates.at($number * units + at), inputs.at($number * units + at));
                $activation(Lanes::load(simd, gate, left) + Lanes::load(simd, input, left)).store(gate, left);
            })
        };
    }
    gate!(0, sigmoid);
    gate!(1, sigmoid);
    gate!(2, tanh);
    gate!(3, sigmoid);
    // SAFETY: as above.
    for_vectors!(Lanes::<S, T>::LEN, len, |at, left| unsafe {
        macro_rules! read {
            ($number:literal) => {
                Lanes::load(simd, gates.at($number * units + at), left)
            };
        }
        let state = read!(0).mul_add(read!(2), read!(1) * Lanes::load(simd, old_cell.at(at), left));
        state.store(cell.at(at), left);
        (read!(3) * tanh(state)).store(hidden.at(at), left);
    });
}

pub fn lstm_grad<T: Float>(lstm: Lstm, grad: &Array, outs: [&Array; 3]) {
    let (layer, grad, [gate_grads, hidden_grad, cell_grad]) =
        (Layer::<T>::new(lstm.weight, lstm.cells, lstm.reverse), grad.ptr(), outs.map(Array::ptr));
    let [first_cell, cells, all_gates] = [lstm.first_cell, lstm.cells, lstm.gates].map(Array::ptr);
    let (panels, units, carried) =
        (layer.pack(false), layer.units, [hidden_grad, cell_grad].map(|grad| layer.state(grad, 1)));
    // A round carries the gradient back through the weights of one turn, and then through the gates of the turn before.
    // SAFETY: each task writes its own block, and reads only that and the gradients of the last round's gates.
    layer.for_turns(layer.steps + 1, &|done, rows, columns| unsafe {
        let round = layer.steps - done;
        layer.carry_back(round, gate_grads, &panels, (&rows, &columns), carried[0], Start::Zero);
        let Some(turn) = round.checked_sub(1) else { return };
        let gates = [layer.at(all_gates, turn, 4), layer.at(gate_grads, turn, 4)];
        let cells = [layer.before(first_cell, cells, turn), layer.at(cells, turn, 1)];
        let grads = [layer.at(grad, turn, 1), carried[0], carried[1]];
        with_simd!(simd => for row in rows {
            let place = |matrix: Matrix<T>| Ptr(matrix.at(row, columns.start));
            activate_grad(simd, gates.map(place), units, cells.map(place), grads.map(place), columns.len());
        })
    });
}

/// Sets the gradients of `len` units of the gates, and moves that of the cell state back by a step.
///
/// # Safety
/// As for [`activate`].
#[inline(always)]
unsafe fn activate_grad<S: Simd, T: Float>(
    simd: S,
    [gates, gate_grads]: [Ptr<T>; 2],
    units: usize,
    [old_cell, cell]: [Ptr<T>; 2],
    [out_grad, hidden_grad, cell_grad]: [Ptr<T>; 3],
    len: usize,
) {
    // SAFETY: loads and stores stop at `len`.
    for_vectors!(Lanes::<S, T>::LEN, len, |at, left| unsafe {
        macro_rules! read {
            ($($row:expr),*) => { ($(Lanes::load(simd, $row.at(at), left)),*) };
        }
        let (input, forget, new, output) =
            read!(gates, gates.offset(units), gates.offset(2 * units), gates.offset(3 * units));
        let (old_cell, cell, from_out, from_hidden, from_cell) =
            read!(old_cell, cell, out_grad, hidden_grad, cell_grad);
        let (hidden, squashed, one) = (from_out + from_hidden, tanh(cell), cell.constant(1.0));
        let state = (hidden * output).mul_add(one - squashed * squashed, from_cell);
        (state * new * input * (one - input)).store(gate_grads.at(at), left);
        (state * old_cell * forget * (one - forget)).store(gate_grads.at(units + at), left);
        (state * input * (one - new * new)).store(gate_grads.at(2 * units + at), left);
        (hidden * squashed * output * (one - output)).store(gate_grads.at(3 * units + at), left);
        (state * forget).store(cell_grad.at(at), left);
    });
}
