//! The different elements or slices of a tensor.

use super::indexing::Index;
use crate::base::{DType, Dims, Result, Shape, ensure};
use crate::tensor::Tensor;

/// Runs of equal items, which are a tensor's elements or its slices along one dimension.
pub struct Distinct {
    /// The items along the first dimension, in the order in which they were compared.
    items: Tensor,
    /// Where each came from, if they were sorted.
    order: Option<Tensor>,
    /// Whether each begins a run.
    is_first: Tensor,
    firsts: Tensor,
    dim: Option<usize>,
    shape: Dims,
}

/// Whether each slice along the first dimension differs from the one before: as a whole, or element by element.
fn differs_from_previous(items: &Tensor, as_whole: bool) -> Result<Tensor> {
    let count = items.shape()[0];
    let mut changes = items.get(&[(1..).into()])?.ne(&items.get(&[(..-1).into()])?)?;
    if as_whole && changes.rank() > 1 {
        changes = changes.flatten(1, -1)?.any(&[1], false)?;
    }
    Tensor::cat(&[&changes.new_full(&[&[count.min(1)], &changes.shape()[1..]].concat(), true)?, &changes], 0)
}

/// The values put back where `order` took them from, along the first dimension.
fn unsorted(values: &Tensor, order: &Tensor) -> Result<Tensor> {
    values.zeros_as(values.shape())?.scattered(None, 0, order, values)
}

/// The permutation that sorts the rows. Each round ranks every column, and merges the columns in pairs.
fn lexicographic_order(mut rows: Tensor) -> Result<Tensor> {
    let every_second = |start| [(..).into(), Index::Range { start, end: isize::MAX, step: 2 }];
    while let &[count, width @ (2..)] = rows.shape() {
        let (ordered, order) = rows.sort(0, false)?;
        let ranks = unsorted(&differs_from_previous(&ordered, false)?.cumsum(0)?, &order)?;
        rows = ranks.get(&every_second(0))?.mul(count as i64 + 1)?;
        rows.narrow(1, 0, width / 2)?.add_(&ranks.get(&every_second(1))?)?;
    }
    rows.select(1, 0)?.argsort(0, false)
}

impl Tensor {
    /// The runs of equal elements, or of equal slices along `dim`. If `sorted`, all that are equal form one run.
    pub fn distinct(&self, dim: Option<isize>, sorted: bool) -> Result<Distinct> {
        let dim = dim.map(|dim| self.real_dim("unique", dim)).transpose()?;
        let mut items = match dim {
            Some(dim) => {
                self.permute_to([dim].into_iter().chain((0..self.rank()).filter(|&it| it != dim)).collect())?
            }
            None => self.reshape_to(&[self.numel()])?,
        };
        let (count, mut order) = (items.shape()[0], None);
        ensure!(
            count == 0 || self.numel() > 0,
            Runtime,
            "unique: the slices of shape {} are empty",
            Shape(self.shape())
        );
        if sorted && count > 0 {
            let rows = items.detach().reshape_to(&[count, self.numel() / count])?;
            items = items.index_select(0, order.insert(lexicographic_order(rows)?))?;
        }
        let is_first = differs_from_previous(&items.detach(), true)?;
        let (firsts, shape) = (is_first.true_positions()?, Dims::from_slice(self.shape()));
        Ok(Distinct { items, order, is_first, firsts, dim, shape })
    }
}

impl Distinct {
    /// One item from each run.
    pub fn values(&self) -> Result<Tensor> {
        let values = self.items.index_select(0, &self.firsts)?;
        let Some(dim @ 1..) = self.dim else { return Ok(values) };
        values.permute_to((1..=dim).chain([0]).chain(dim + 1..values.rank()).collect())?.contiguous()
    }

    /// The number of the run that each item belongs to.
    pub fn inverse(&self) -> Result<Tensor> {
        let runs = self.is_first.cumsum(0)?.sub(1)?;
        let runs = if let Some(order) = &self.order { unsorted(&runs, order)? } else { runs };
        if self.dim.is_none() { runs.reshape_to(&self.shape) } else { Ok(runs) }
    }

    /// The length of each run.
    pub fn counts(&self) -> Result<Tensor> {
        let end = Tensor::full(&[1], self.is_first.numel() as i64, DType::I64, self.firsts.device())?;
        Tensor::cat(&[&self.firsts, &end], 0)?.get(&[(1..).into()])?.sub(&self.firsts)
    }
}
