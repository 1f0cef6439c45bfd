//! Evaluates a formula tile by tile. Operands are read in place where they can be, and converted where they must.

use smallvec::{SmallVec, smallvec};

use super::convert::{self, Patch};
use super::memory::{Ptr, Scratch};
use super::primitives::{Block, Call, Compute, WIDEST};
use crate::backend::{Map, Operand};
use crate::base::{DType, Dims, Layout, coalesce};
use crate::pointwise::{Program, Slot, Vocabulary};

/// The blocks of one tile share this much of the first-level cache.
const CACHE_BYTES: usize = 32 << 10;

/// Whose order in memory a walk follows.
#[derive(Clone, Copy, PartialEq)]
pub enum Lead {
    Output,
    LargestInput,
}

/// A shape cut into tiles of its last two dimensions, with the strides of each input and lastly of the output.
#[derive(Clone)]
pub struct Walk {
    pub sizes: Dims,
    pub strides: SmallVec<[Dims; 4]>,
    tile_rows: usize,
    tile_columns: usize,
}

/// One tile of a walk.
pub struct Tile {
    pub rows: usize,
    pub columns: usize,
    /// The position of its first element.
    corner: Dims,
}

impl Walk {
    pub fn new(map: Map, shape: &[usize], out: &Layout, lead: Lead) -> Self {
        let count: usize = shape.iter().product();
        let flat_stride = |layout: &Layout| match layout.numel() {
            1 => Some(0),
            numel => (numel == count && layout.is_contiguous()).then_some(1),
        };
        let mut strides: SmallVec<[Dims; 4]> = SmallVec::new();
        for input in map.inputs {
            let stride = match input {
                Operand::Array(array) => flat_stride(&array.layout),
                Operand::Scalar(_) => Some(0),
                Operand::Position => Some(1),
            };
            strides.extend(stride.map(|stride| Dims::from_slice(&[0, stride])));
        }
        strides.extend(flat_stride(out).map(|stride| Dims::from_slice(&[0, stride])));
        let (sizes, transposed) = if strides.len() > map.inputs.len() {
            (Dims::from_slice(&[1, count]), false)
        } else {
            Self::arrange(map, shape, out, lead, &mut strides)
        };

        let program = map.formula.program(map.class, Vocabulary::Transcendental);
        let blocks = (program.registers + map.inputs.len()).next_power_of_two();
        let capacity = (CACHE_BYTES / map.class.dtype().size() / blocks).clamp(128, 4096);
        let (rows, columns) = (sizes[sizes.len() - 2], sizes[sizes.len() - 1]);
        let tile_columns = columns.min(if transposed { capacity / rows.min(32) } else { capacity });
        let tile_rows = if rows == 1 { 1 } else { rows.min(capacity / tile_columns) };
        Self { sizes, strides, tile_rows, tile_columns }
    }

    /// Orders and merges the dimensions. Also says whether some input runs down the rows.
    fn arrange(map: Map, shape: &[usize], out: &Layout, lead: Lead, strides: &mut SmallVec<[Dims; 4]>) -> (Dims, bool) {
        strides.clear();
        strides.extend(map.inputs.iter().map(|input| match input {
            Operand::Array(array) => array.layout.broadcast_strides(shape),
            Operand::Scalar(_) => smallvec![0; shape.len()],
            Operand::Position => Layout::contiguous(shape).strides,
        }));
        strides.push(out.broadcast_strides(shape));
        let moving_dims = |input: &usize| strides[*input].iter().filter(|&&stride| stride != 0).count();
        let leader = match lead {
            Lead::Output => Some(map.inputs.len()),
            Lead::LargestInput => (0..map.inputs.len()).rev().max_by_key(moving_dims),
        };
        let mut sizes = coalesce(shape, strides, leader);
        if sizes.len() == 1 {
            sizes.insert(0, 1);
            strides.iter_mut().for_each(|each| each.insert(0, 0));
        }
        let last = sizes.len() - 1;
        let across = strides[..map.inputs.len()].iter().filter(|each| each[last] > 1);
        let unit_dim = across.filter_map(|each| each.iter().position(|&stride| stride == 1)).next();
        if let Some(dim) = unit_dim {
            sizes.swap(dim, last - 1);
            strides.iter_mut().for_each(|each| each.swap(dim, last - 1));
        }
        (sizes, unit_dim.is_some())
    }

    /// The most elements in one tile.
    pub fn tile_len(&self) -> usize {
        self.tile_rows * self.tile_columns
    }

    fn step(&self, dim: usize) -> usize {
        match self.sizes.len() - dim {
            1 => self.tile_columns,
            2 => self.tile_rows,
            _ => 1,
        }
    }

    pub fn tile_count(&self) -> usize {
        let along =
            |(dim, &size): (usize, &usize)| if size <= self.step(dim) { 1 } else { size.div_ceil(self.step(dim)) };
        self.sizes.iter().enumerate().map(along).product()
    }

    /// Visits a range of the tiles, in order. `origin` is added to their positions along one dimension.
    #[inline]
    pub fn for_tiles(&self, range: std::ops::Range<usize>, origin: (usize, usize), mut visit: impl FnMut(&Tile)) {
        let rank = self.sizes.len();
        let mut tile = Tile { rows: 0, columns: 0, corner: smallvec![0; rank] };
        let mut rest = range.start;
        for dim in (0..rank).rev().take_while(|_| range.start > 0) {
            let count = self.sizes[dim].div_ceil(self.step(dim));
            (tile.corner[dim], rest) = (rest % count * self.step(dim), rest / count);
        }
        for _ in range {
            tile.rows = self.tile_rows.min(self.sizes[rank - 2] - tile.corner[rank - 2]);
            tile.columns = self.tile_columns.min(self.sizes[rank - 1] - tile.corner[rank - 1]);
            tile.corner[origin.0] += origin.1;
            visit(&tile);
            tile.corner[origin.0] -= origin.1;
            for dim in (0..rank).rev() {
                tile.corner[dim] += self.step(dim);
                if tile.corner[dim] < self.sizes[dim] {
                    break;
                }
                tile.corner[dim] = 0;
            }
        }
    }

    /// Where a tile lies in an operand.
    #[inline]
    pub fn locate(&self, tile: &Tile, operand: usize) -> (usize, Patch) {
        let strides = &self.strides[operand][..];
        let offset = tile.corner.iter().zip(strides).map(|(position, stride)| position * stride).sum();
        let &[.., row_stride, column_stride] = strides else { unreachable!("a walk has two dimensions") };
        (offset, Patch { rows: tile.rows, columns: tile.columns, row_stride, column_stride })
    }
}

/// Roughly what one element of the formula costs, in the units of `threads::GRAIN`.
pub fn cost(map: Map) -> usize {
    let steps = &map.formula.program(map.class, Vocabulary::Transcendental).steps;
    1 + steps.iter().map(|step| if step.op.row().is_primitive() { 1 } else { 12 }).sum::<usize>() / 3
}

/// The offset and the patch that were read, and the block that holds them.
type Conversion<T> = (usize, Patch, *mut T);

/// One thread's state for evaluating tiles.
pub struct Evaluator<'a, T> {
    map: Map<'a>,
    walk: &'a Walk,
    program: &'a Program,
    arguments: SmallVec<[Block<T>; 4]>,
    /// Where each argument was last converted from and to. A row that broadcasts is the same for many tiles.
    converted: SmallVec<[Option<Conversion<T>>; 4]>,
    /// A block for each register and argument, then a vector for each constant.
    scratch: Scratch<T>,
    block_len: usize,
}

impl<'a, T: Compute> Evaluator<'a, T> {
    #[inline]
    pub fn new(map: Map<'a>, walk: &'a Walk) -> Self {
        let program = map.formula.program(map.class, Vocabulary::Transcendental);
        let block_len = walk.tile_len().next_multiple_of(WIDEST);
        let blocks = program.registers + map.inputs.len() + 1;
        let scratch = Scratch::new(blocks * block_len + program.constants.len() * WIDEST);
        let mut this = Self {
            map,
            walk,
            program,
            arguments: SmallVec::new(),
            converted: smallvec![None; map.inputs.len()],
            scratch,
            block_len,
        };
        for (index, &value) in program.constants.iter().enumerate() {
            // SAFETY: the scratch has a vector for each constant.
            unsafe { this.constant(index).cast::<[T; WIDEST]>().write([T::from_f64(value); WIDEST]) };
        }
        for (index, input) in map.inputs.iter().enumerate() {
            let start = this.block(program.registers + index);
            if let Operand::Scalar(value) = input {
                // SAFETY: a block holds at least one vector.
                unsafe { start.cast::<[T; WIDEST]>().write([value.to(); WIDEST]) };
            }
            this.arguments.push(Block { start, mask: 0 });
        }
        this
    }

    #[inline]
    fn block(&self, index: usize) -> *mut T {
        self.scratch.ptr().at(index * self.block_len)
    }

    #[inline]
    fn constant(&self, index: usize) -> *mut T {
        self.block(self.program.registers + self.map.inputs.len() + 1).wrapping_add(index * WIDEST)
    }

    #[inline]
    fn slot(&self, slot: Slot) -> Block<T> {
        match slot {
            Slot::Argument(index) => self.arguments[index],
            Slot::Constant(index) => Block { start: self.constant(index), mask: 0 },
            Slot::Register(index) => Block { start: self.block(index), mask: usize::MAX },
        }
    }

    /// Brings one argument's part of the tile within reach, converting into `block` if it cannot be read in place.
    #[inline]
    fn fetch(&mut self, index: usize, tile: &Tile, block: *mut T) {
        let (offset, mut patch) = self.walk.locate(tile, index);
        let mut fetched = Block { start: block, mask: usize::MAX };
        match self.map.inputs[index] {
            Operand::Scalar(_) => return,
            // SAFETY: the block holds a tile.
            Operand::Position => unsafe { convert::count(offset, patch, block) },
            Operand::Array(array) => {
                let from = array.bytes().at(offset * array.dtype.size());
                if array.dtype == T::DTYPE && patch.is_contiguous() {
                    fetched.start = from.cast();
                } else {
                    if patch.is_constant() && !self.program.steps.is_empty() {
                        (patch.rows, patch.columns, fetched.mask) = (1, WIDEST, 0);
                    }
                    let wanted = Some((offset, patch, block));
                    if std::mem::replace(&mut self.converted[index], wanted) != wanted {
                        // SAFETY: the walk stays inside the array, and the block holds a tile and at least one vector.
                        unsafe { convert::read(array.dtype, from, patch, block) };
                    }
                }
            }
        }
        self.arguments[index] = fetched;
    }

    /// Computes a tile, and returns where its values lie in row-major order. That may be `target`, if there is one.
    ///
    /// # Safety
    /// The tile must come from this evaluator's walk, and `target` must have room for it.
    #[inline]
    pub unsafe fn evaluate(&mut self, tile: &Tile, target: Option<*mut T>) -> *const T {
        let (program, len) = (self.program, tile.rows * tile.columns);
        let target = target.unwrap_or(self.block(program.registers + self.map.inputs.len()));
        let Some((last, others)) = program.steps.split_last() else {
            if let Slot::Argument(index) = program.result {
                self.fetch(index, tile, target);
            }
            let result = self.slot(program.result);
            if result.mask != 0 {
                return result.start;
            }
            let patch = Patch { rows: 1, columns: len, row_stride: 0, column_stride: 0 };
            // SAFETY: the value is readable, and the target has room.
            unsafe { convert::read(T::DTYPE, result.start.cast(), patch, target) };
            return target;
        };
        for index in 0..self.map.inputs.len() {
            self.fetch(index, tile, self.block(program.registers + index));
        }
        let argument = |index: usize| self.arguments.get(index).map_or(target.cast_const(), |block| block.start);
        let upcoming = [target.cast_const(), argument(0), argument(1)].map(|start| start.wrapping_add(len));
        for (step, out) in others.iter().map(|step| (step, self.block(step.output))).chain([(last, target)]) {
            let mut call = Call { inputs: [Block { start: out, mask: 0 }; 3], out, len, upcoming };
            call.inputs.iter_mut().zip(&step.inputs).for_each(|(block, &slot)| *block = self.slot(slot));
            // SAFETY: each slot was fetched or computed for this tile, and each block holds a tile.
            unsafe { T::run(step.op, &call) };
        }
        target
    }

    /// Computes a tile into the output, which starts at `out`.
    ///
    /// # Safety
    /// The tile must come from this evaluator's walk, which was made for that output.
    #[inline]
    pub unsafe fn assign(&mut self, tile: &Tile, out: Ptr<u8>, dtype: DType) {
        let (offset, patch) = self.walk.locate(tile, self.map.inputs.len());
        let to = out.at(offset * dtype.size());
        // SAFETY: the patch lies inside the output, and the values fill a tile.
        unsafe {
            let values = self.evaluate(tile, (dtype == T::DTYPE && patch.is_contiguous()).then_some(to.cast()));
            if values.cast() != to.cast_const() || dtype != T::DTYPE || !patch.is_contiguous() {
                convert::write(values, dtype, to, patch);
            }
        }
    }
}
