//! Moves cells between images and matrices that have a row for each tap of each channel and a column for each window.

use std::ops::Range;

use super::super::gemm::Matrix;
use super::super::memory::{Ptr, Scratch, opaque};
use super::super::primitives::WIDEST;
use super::super::simd::{Float, Lanes, Simd, for_vectors, with_simd};
use super::super::slide::{Slide, cell_at, index_of, inside, volume};

/// Neighbouring columns whose cells are evenly spaced in the image.
#[derive(Clone, Copy)]
struct Run {
    column: usize,
    cell: usize,
    len: usize,
}

/// Some images of a batch, with only the channels of one group.
#[derive(Clone, Copy)]
pub struct Images<T> {
    pub start: Ptr<T>,
    pub count: usize,
    pub stride: usize,
}

/// The plan for one range of windows, which serves every channel of every image.
pub struct Unfolding {
    pub windows: Range<usize>,
    runs: Vec<Run>,
    /// Where each tap's runs begin, and where the last ones end.
    first_runs: Vec<usize>,
    /// The distance between the cells of a run.
    step: usize,
    plane: usize,
    is_pointwise: bool,
}

/// A matrix of unfolded images, whose rows may be read and written a vector past their ends.
pub struct Columns<T> {
    pub matrix: Matrix<T>,
    _memory: Option<Scratch<T>>,
}

impl<T: Float> Columns<T> {
    fn new(rows: usize, columns: usize) -> Self {
        // An odd number of cache lines keeps the rows from competing for the same sets of the cache.
        let row_stride = (columns.div_ceil(WIDEST) | 1) * WIDEST;
        let memory = Scratch::new(rows * row_stride + WIDEST);
        Self { matrix: Matrix::new(memory.ptr(), rows, columns, row_stride), _memory: Some(memory) }
    }
}

impl Unfolding {
    pub fn new(slide: &Slide, windows: Range<usize>) -> Self {
        let (step, width) = (slide.stride[2], slide.out[2]);
        if slide.is_pointwise() {
            return Self::pointwise(volume(slide.image), windows);
        }
        let (mut runs, mut first_runs) = (Vec::<Run>::new(), vec![0]);
        for tap in (0..slide.taps()).map(|tap| cell_at(tap, slide.size)) {
            let (across, first_run) = (inside(slide.place(2, 0, tap[2]), step, width, slide.image[2]), runs.len());
            let [mut z, mut y, _] = cell_at(windows.start, slide.out);
            for line in (windows.start / width * width..windows.end).step_by(width) {
                let (first, end) = ((line + across.start).max(windows.start), (line + across.end).min(windows.end));
                let cell = [(0, z), (1, y), (2, first - line)].map(|(dim, at)| slide.place(dim, at, tap[dim]) as usize);
                if first < end && cell[0] < slide.image[0] && cell[1] < slide.image[1] {
                    let run =
                        Run { column: first - windows.start, cell: index_of(cell, slide.image), len: end - first };
                    match runs[first_run..].last_mut() {
                        Some(last)
                            if last.column + last.len == run.column && last.cell + last.len * step == run.cell =>
                        {
                            last.len += run.len
                        }
                        _ => runs.push(run),
                    }
                }
                (z, y) = if y + 1 == slide.out[1] { (z + 1, 0) } else { (z, y + 1) };
            }
            first_runs.push(runs.len());
        }
        Self { windows, runs, first_runs, step, plane: volume(slide.image), is_pointwise: false }
    }

    /// The plan that only lines up these cells of each plane.
    pub fn pointwise(plane: usize, windows: Range<usize>) -> Self {
        let runs = vec![Run { column: 0, cell: windows.start, len: windows.len() }];
        Self { windows, runs, first_runs: vec![0, 1], step: 1, plane, is_pointwise: true }
    }

    /// The plan for images that have these steps between their channels and between their cells.
    pub fn with_strides(mut self, channel_stride: usize, cell_stride: usize) -> Self {
        self.runs.iter_mut().for_each(|run| run.cell *= cell_stride);
        Self { step: self.step * cell_stride, plane: channel_stride, ..self }
    }

    /// The rows where they lie, if they already are a matrix. Its rows end where they end.
    pub fn view<T>(&self, images: Images<T>, rows: &Range<usize>) -> Option<Columns<T>> {
        let start = images.start.offset(rows.start * self.plane + self.windows.start * self.step);
        let matrix =
            Matrix { column_stride: self.step, ..Matrix::new(start, rows.len(), self.windows.len(), self.plane) };
        (self.is_pointwise && images.count == 1).then_some(Columns { matrix, _memory: None })
    }

    /// For each of the rows, its place among them, the start of its channel and its runs.
    #[inline(always)]
    fn rows(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, usize, &[Run])> {
        let taps = self.first_runs.len() - 1;
        let (mut channel, mut tap) = (rows.start / taps, rows.start % taps);
        (0..rows.len()).map(move |row| {
            let item = (row, channel * self.plane, &self.runs[self.first_runs[tap]..self.first_runs[tap + 1]]);
            (channel, tap) = if tap + 1 == taps { (channel + 1, 0) } else { (channel, tap + 1) };
            item
        })
    }

    /// These rows of the unfolded images, copied only if they must be.
    ///
    /// # Safety
    /// As for [`Self::unfold`].
    pub unsafe fn read<T: Float>(&self, images: Images<T>, rows: Range<usize>) -> Columns<T> {
        // SAFETY: passed on to the caller.
        self.view(images, &rows).unwrap_or_else(|| unsafe { self.unfold(images, rows) })
    }

    /// A copy of these rows of the unfolded images, padded with zeros to whole vectors.
    ///
    /// # Safety
    /// The images must hold the channels of those rows.
    pub unsafe fn unfold<T: Float>(&self, images: Images<T>, rows: Range<usize>) -> Columns<T> {
        let columns = Columns::new(rows.len(), images.count * self.windows.len());
        let matrix = columns.matrix;
        // SAFETY: runs stay inside their plane, and the matrix has room for a vector past each of them.
        with_simd!(simd => unsafe {
            for (row, channel, runs) in self.rows(rows) {
                let (line, mut filled) = (Ptr(matrix.at(row, 0)), 0);
                for image in 0..images.count {
                    let plane = images.start.offset(image * images.stride + channel);
                    for run in runs {
                        let column = image * self.windows.len() + run.column;
                        clear(simd, line, filled..column);
                        gather(simd, plane.offset(run.cell), self.step, run.len, line.offset(column));
                        filled = column + run.len;
                    }
                }
                clear(simd, line, filled..matrix.columns.next_multiple_of(WIDEST));
            }
        });
        columns
    }

    /// Lets `fill` set these rows of a matrix, and folds them into the images.
    ///
    /// A pointwise plan overwrites its cells. Any other adds to them, since windows overlap.
    ///
    /// # Safety
    /// The images must hold the channels of those rows, which no other thread may touch.
    pub unsafe fn write<T: Float>(&self, images: Images<T>, rows: Range<usize>, fill: &mut dyn FnMut(Matrix<T>)) {
        if let Some(view) = self.view(images, &rows) {
            return fill(view.matrix);
        }
        let columns = Columns::new(rows.len(), images.count * self.windows.len());
        let matrix = columns.matrix;
        fill(matrix);
        // SAFETY: runs stay inside their plane and their row.
        with_simd!(simd => unsafe {
            for (row, channel, runs) in self.rows(rows) {
                for image in 0..images.count {
                    let plane = images.start.offset(image * images.stride + channel);
                    for run in runs {
                        let from = Ptr(matrix.at(row, image * self.windows.len() + run.column));
                        scatter(simd, from, run.len, plane.offset(run.cell), self.step, !self.is_pointwise);
                    }
                }
            }
        });
    }
}

/// # Safety
/// The range, and a vector more, must be writable.
#[inline(always)]
unsafe fn clear<S: Simd, T: Float>(simd: S, line: Ptr<T>, range: Range<usize>) {
    let mut at = range.start;
    while at < range.end {
        // SAFETY: passed on to the caller.
        unsafe { Lanes::of(simd, 0.0).store(opaque(line.at(at)), usize::MAX) };
        at += Lanes::<S, T>::LEN;
    }
}

/// `to[i] = from[i * step]` for `i` below `len`.
///
/// # Safety
/// Those elements must be valid, and a vector more of `to`.
#[inline(always)]
unsafe fn gather<S: Simd, T: Float>(simd: S, from: Ptr<T>, step: usize, len: usize, to: Ptr<T>) {
    let lanes = Lanes::<S, T>::LEN;
    // SAFETY: loads stop at the last element wanted.
    unsafe {
        match step {
            1 => for_vectors!(lanes, len, |at, left| Lanes::load(simd, from.at(at), left).store(to.at(at), lanes)),
            2 => for_vectors!(lanes, len, |at, left| {
                let low = Lanes::load(simd, from.at(2 * at), 2 * left - 1);
                let high = Lanes::load(simd, from.at(2 * at + lanes), (2 * left - 1).saturating_sub(lanes));
                low.deinterleave(high).0.store(to.at(at), lanes);
            }),
            _ => (0..len).for_each(|at| *to.at(at) = *from.at(at * step)),
        }
    }
}

/// `to[i * step] += from[i]` for `i` below `len`. With a step of 1 it may overwrite instead.
///
/// # Safety
/// Those elements must be valid, and no other thread may touch the ones between them.
#[inline(always)]
unsafe fn scatter<S: Simd, T: Float>(simd: S, from: Ptr<T>, len: usize, to: Ptr<T>, step: usize, adds: bool) {
    let lanes = Lanes::<S, T>::LEN;
    // SAFETY: loads and stores stop at the last element wanted.
    unsafe {
        match step {
            1 => for_vectors!(lanes, len, |at, left| {
                let x = Lanes::load(simd, from.at(at), left);
                if adds { x + Lanes::load(simd, to.at(at), left) } else { x }.store(to.at(at), left);
            }),
            2 => for_vectors!(lanes, len, |at, left| {
                let (low, high) = Lanes::load(simd, from.at(at), left).interleave(Lanes::of(simd, 0.0));
                let (place, cells) = (to.offset(2 * at), 2 * left - 1);
                (low + Lanes::load(simd, place.0, cells)).store(place.0, cells);
                if cells > lanes {
                    (high + Lanes::load(simd, place.at(lanes), cells - lanes)).store(place.at(lanes), cells - lanes);
                }
            }),
            _ => (0..len).for_each(|at| *to.at(at * step) += *from.at(at)),
        }
    }
}
