//! Recurrent layers over a whole sequence.
//!
//! The weights are packed once. Each thread takes its own sequences from end to end if there are enough. If not, it
//! takes the same block of units at each step, whose weights stay in its cache.

mod gru;
mod lstm;

use std::ops::Range;

pub use gru::{gru, gru_grad};
pub use lstm::{lstm, lstm_grad};

use super::gemm::{self, Matrix, Start};
use super::matmul::PRODUCTS_PER_UNIT;
use super::memory::{Ptr, Scratch};
use super::simd::Float;
use super::threads;
use crate::backend::Array;

/// The most sequences in one task.
const BLOCK_ROWS: usize = 48;
/// A thread reads this many bytes of weights from the shared cache in the time that one sequence takes to use them.
const WEIGHT_BYTES_PER_ROW: usize = 128 << 10;

#[derive(Clone, Copy)]
struct Layer<T> {
    steps: usize,
    batch: usize,
    units: usize,
    reverse: bool,
    /// Units in a block.
    width: usize,
    weight: Matrix<T>,
    gates: usize,
}

impl<T: Float> Layer<T> {
    fn new(weight: &Array, states: &Array, reverse: bool) -> Self {
        let &[steps, batch, units] = states.shape() else { unreachable!("operations pass sequences") };
        let (weight, width) = (Matrix::new(weight.ptr(), weight.shape()[0], units, units), gemm::panel_width::<T>());
        Self { steps, batch, units, reverse, width, weight, gates: weight.rows / units }
    }

    /// The part of a `[steps, batch, parts * units]` array that belongs to the step taken in this turn.
    fn at(&self, sequence: Ptr<T>, turn: usize, parts: usize) -> Matrix<T> {
        let step = if self.reverse { self.steps - 1 - turn } else { turn };
        self.state(sequence.offset(step * self.batch * parts * self.units), parts)
    }

    fn state(&self, start: Ptr<T>, parts: usize) -> Matrix<T> {
        Matrix::new(start, self.batch, parts * self.units, parts * self.units)
    }

    /// The state that a turn starts from.
    fn before(&self, first: Ptr<T>, sequence: Ptr<T>, turn: usize) -> Matrix<T> {
        turn.checked_sub(1).map_or(self.state(first, 1), |turn| self.at(sequence, turn, 1))
    }

    /// Calls `task(turn, rows, units)` for each block of a state in each turn, once earlier turns have set those rows.
    fn for_turns(&self, turns: usize, task: &(dyn Fn(usize, Range<usize>, Range<usize>) + Sync)) {
        let least_rows = (self.weight.rows * self.units * size_of::<T>()).div_ceil(WEIGHT_BYTES_PER_ROW).max(4);
        if self.batch < least_rows * threads::num_threads() {
            return (0..turns).for_each(|turn| self.for_blocks(self.batch, &|rows, units| task(turn, rows, units)));
        }
        let parts = self.batch.div_ceil(BLOCK_ROWS.max(least_rows)).next_multiple_of(threads::num_threads());
        threads::for_each(parts, &|part| {
            (0..turns).for_each(|turn| task(turn, threads::part(self.batch, parts, part), 0..self.units));
        });
    }

    /// Calls `task` with the rows and the units of each block of a state. A block is as many panels wide as it can be.
    fn for_blocks(&self, rows: usize, task: &(dyn Fn(Range<usize>, Range<usize>) + Sync)) {
        let (down, panels) = (rows.div_ceil(BLOCK_ROWS), self.units.div_ceil(self.width));
        let cost = rows.max(6) * self.units * (self.gates * self.units / PRODUCTS_PER_UNIT + 32);
        let across = (cost / threads::GRAIN).clamp(1, panels.min(threads::num_threads()));
        threads::for_each(down * across, &|block| {
            let own = threads::part(panels, across, block / down);
            task(threads::part(rows, down, block % down), own.start * self.width..self.units.min(own.end * self.width));
        });
    }

    /// Packs each gate's square of weights, transposed or not, into a panel for each block of units.
    fn pack(&self, transposed: bool) -> Panels<T> {
        let Self { units, width, gates, .. } = *self;
        let panels = Panels { memory: Scratch::new(gates * units * units.next_multiple_of(width)), units, width };
        self.for_blocks(1, &|_, columns| {
            for (first, gate) in columns.step_by(width).flat_map(|first| (0..gates).map(move |gate| (first, gate))) {
                let square = self.weight.take_rows(gate * units, units);
                let part = if transposed { square.transposed() } else { square }.take_columns(first, width);
                // SAFETY: the part lies inside the weights, and each task has its own panels.
                unsafe { gemm::pack_panels(part, panels.get(gate, first)) };
            }
        });
        panels
    }

    /// Takes the gradients of a turn's gates back through the weights, into one block of `carried`.
    ///
    /// # Safety
    /// The block must belong to the caller, and that turn's gradients must be set. Past the last turn there are none.
    unsafe fn carry_back(
        &self,
        turn: usize,
        gate_grads: Ptr<T>,
        panels: &Panels<T>,
        (rows, columns): (&Range<usize>, &Range<usize>),
        carried: Matrix<T>,
        start: Start<T>,
    ) {
        let result = block(carried, rows, columns.start, columns.len());
        // SAFETY: passed on to the caller.
        unsafe {
            if turn == self.steps {
                return (0..result.rows).for_each(|row| result.at(row, 0).write_bytes(0, result.columns));
            }
            for gate in 0..self.gates {
                let left = block(self.at(gate_grads, turn, self.gates), rows, gate * self.units, self.units);
                panels.multiply(left, gate, columns.start, result, if gate == 0 { start } else { Start::Existing });
            }
        }
    }
}

struct Panels<T> {
    memory: Scratch<T>,
    units: usize,
    width: usize,
}

impl<T: Float> Panels<T> {
    /// The panel that starts at the unit `first`.
    fn get(&self, gate: usize, first: usize) -> Matrix<T> {
        let start = self.memory.ptr().offset((gate * self.units.next_multiple_of(self.width) + first) * self.units);
        Matrix::new(start, self.units, self.width.min(self.units - first), self.width)
    }

    /// `result = start + left @ weights`, for one gate's weights from the unit `first` on.
    ///
    /// # Safety
    /// As for [`gemm::multiply`].
    unsafe fn multiply(&self, left: Matrix<T>, gate: usize, first: usize, result: Matrix<T>, start: Start<T>) {
        for at in (0..result.columns).step_by(self.width) {
            let (right, result) = (self.get(gate, first + at), result.take_columns(at, self.width));
            // SAFETY: passed on to the caller. Panels are padded to whole vectors.
            unsafe { gemm::multiply_in_place(left, right, result, start.moved_to(0, at)) };
        }
    }
}

fn block<T>(matrix: Matrix<T>, rows: &Range<usize>, first: usize, columns: usize) -> Matrix<T> {
    matrix.take_rows(rows.start, rows.len()).take_columns(first, columns)
}
