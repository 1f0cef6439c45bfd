//! Indices along one dimension, as a few evenly spaced stretches.

use std::ops::Range;

use smallvec::SmallVec;

/// `len` indices from `start`, each `step` after the last.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Run {
    pub start: usize,
    pub len: usize,
    pub step: isize,
}

impl Run {
    /// The indices of a range, in order.
    pub fn over(range: Range<usize>) -> Self {
        Self { start: range.start, len: range.len(), step: 1 }
    }

    /// The indices of a range, from the last.
    pub fn back_over(range: Range<usize>) -> Self {
        Self { start: range.end.saturating_sub(1), len: range.len(), step: -1 }
    }

    /// The index at one place of the run.
    #[inline(always)]
    pub fn index(self, at: usize) -> usize {
        self.start.wrapping_add_signed(at as isize * self.step)
    }
}

/// Runs, one after another. None is empty.
#[derive(Clone)]
pub struct Runs(SmallVec<[Run; 3]>);

impl Runs {
    /// Those of the runs that are not empty.
    pub fn new(runs: impl IntoIterator<Item = Run>) -> Self {
        Self(runs.into_iter().filter(|run| run.len > 0).collect())
    }

    /// Each index below `size`, in order.
    pub fn whole(size: usize) -> Self {
        Self::new([Run::over(0..size)])
    }

    /// Whether this is [`Runs::whole`].
    pub fn is_whole(&self, size: usize) -> bool {
        matches!(self.0[..], [Run { start: 0, len, step }] if len == size && (step == 1 || len == 1))
    }

    /// The number of indices.
    pub fn count(&self) -> usize {
        self.0.iter().fold(0, |count, run| count.saturating_add(run.len))
    }

    /// Each run, after the number of indices that come before it.
    #[inline(always)]
    pub fn placed(&self) -> impl Iterator<Item = (usize, Run)> {
        self.0.iter().scan(0, |next, &run| Some((std::mem::replace(next, *next + run.len), run)))
    }

    /// Every index.
    #[inline(always)]
    pub fn indices(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|&run| (0..run.len).map(move |at| run.index(at)))
    }

    /// The indices at a range of places.
    pub fn cropped(&self, range: Range<usize>) -> Self {
        Self::new(self.placed().map(|(place, run)| {
            let [first, end] = [range.start, range.end].map(|bound| bound.saturating_sub(place).min(run.len));
            Run { start: run.index(first), len: end - first, ..run }
        }))
    }
}
