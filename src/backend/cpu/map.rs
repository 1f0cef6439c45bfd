use std::mem::MaybeUninit;

use super::evaluator::{Evaluator, Lead, Walk, cost};
use super::memory::Ptr;
use super::primitives::{Block, Call, Compute, WIDEST, with_class};
use super::threads;
use crate::backend::{Array, Map, Operand};
use crate::base::DType;
use crate::pointwise::{Class, Formula, Op, Slot, Vocabulary};

/// So few elements are never worth sharing among threads.
const SMALL: usize = 4096;

pub fn map(map: Map, out: &Array) {
    match map.inputs {
        [Operand::Array(input)] if input.dtype == out.dtype && map.formula.is_identity() => copy(input, out),
        _ => with_class!(map.class, T => evaluate_directly::<T>(map, out).unwrap_or_else(|| evaluate::<T>(map, out))),
    }
}

/// Runs a single step on operands that can be read where they lie, which needs no walk and no tiles.
#[inline]
fn evaluate_directly<T: Compute>(map: Map, out: &Array) -> Option<()> {
    let (program, len) = (map.formula.program(map.class, Vocabulary::Transcendental), out.numel());
    let is_plain = |array: &Array| array.dtype == T::DTYPE && array.numel() == len && array.layout.is_contiguous();
    let [step] = &program.steps[..] else { return None };
    (is_plain(out) && (len <= SMALL || step.op.row().is_primitive())).then_some(())?;
    let mut numbers = [const { MaybeUninit::<[T; WIDEST]>::uninit() }; 3];
    let mut call = Call {
        inputs: [Block { start: std::ptr::null(), mask: 0 }; 3],
        out: out.ptr().0,
        len,
        upcoming: [out.ptr::<T>().0.cast_const(); 3],
    };
    for ((block, number), &slot) in call.inputs.iter_mut().zip(&mut numbers).zip(&step.inputs) {
        let operand = match slot {
            Slot::Argument(index) => map.inputs[index],
            Slot::Constant(index) => Operand::Scalar(program.constants[index].into()),
            Slot::Register(_) => return None,
        };
        *block = match operand {
            Operand::Array(array) if is_plain(array) => Block { start: array.ptr().0, mask: usize::MAX },
            Operand::Scalar(value) => Block { start: number.write([value.to(); WIDEST]).as_ptr(), mask: 0 },
            _ => return None,
        };
    }
    if len <= SMALL {
        // SAFETY: each of the step's inputs is a whole vector of one number or `len` elements, as the output is.
        unsafe { T::run(step.op, &call) };
    } else {
        share_out(step.op, &call);
    }
    Some(())
}

/// Runs a call that [`evaluate_directly`] has checked, in stretches of whole cache lines.
#[inline(never)]
fn share_out<T: Compute>(op: Op, call: &Call<T>) {
    let (inputs, out, len) =
        (call.inputs.map(|block| (Ptr(block.start.cast_mut()), block.mask)), Ptr(call.out), call.len);
    let run = |first: usize, end: usize| {
        let inputs = inputs.map(|(start, mask)| Block { start: start.at(first & mask), mask });
        let (out, len) = (out.at(first), end - first);
        // SAFETY: as for the whole call, and each task has its own stretch of the output.
        unsafe { T::run(op, &Call { inputs, out, len, upcoming: [out.cast_const(); 3] }) };
    };
    // NumPy's arrays and views start anywhere, and a vector across two lines costs as much as two.
    let head = out.0.align_offset(64).min(WIDEST);
    run(0, head);
    threads::for_ranges((len - head).div_ceil(SMALL), SMALL, &|chunks| {
        run(head + chunks.start * SMALL, len.min(head + chunks.end * SMALL))
    });
}

#[inline(never)]
fn evaluate<T: Compute>(map: Map, out: &Array) {
    let walk = Walk::new(map, out.shape(), &out.layout, Lead::Output);
    let (tiles, start) = (walk.tile_count(), out.bytes());
    let tile_cost = if tiles > 1 { walk.tile_len() * cost(map) } else { 0 };
    threads::for_ranges(tiles, tile_cost, &|range| {
        let mut evaluator = Evaluator::<T>::new(map, &walk);
        // SAFETY: the walk was made for `out`, whose tiles do not overlap, and each task has its own.
        walk.for_tiles(range, (0, 0), |tile| unsafe { evaluator.assign(tile, start, out.dtype) });
    });
}

/// Copies bits, with no trip through a wider type.
pub fn copy(input: &Array, out: &Array) {
    if input.numel() == out.numel() && input.layout.is_contiguous() && out.layout.is_contiguous() {
        const CHUNK: usize = 4096;
        let (from, to, len) = (input.bytes(), out.bytes(), out.numel() * out.dtype.size());
        return threads::for_ranges(len.div_ceil(CHUNK), CHUNK / 4, &|chunks| {
            let (start, end) = (chunks.start * CHUNK, (chunks.end * CHUNK).min(len));
            // SAFETY: both arrays are `len` contiguous bytes, and each task has its own range.
            unsafe { std::ptr::copy(from.at(start), to.at(start), end - start) };
        });
    }
    let dtype = [DType::U8, DType::I16, DType::I32, DType::I64][out.dtype.size().ilog2() as usize];
    let (input, out) = (Array { dtype, ..input.clone() }, Array { dtype, ..out.clone() });
    let map = Map { formula: Formula::identity(), class: Class::of(dtype), inputs: &[Operand::Array(&input)] };
    with_class!(map.class, T => evaluate::<T>(map, &out));
}
