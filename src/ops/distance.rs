//! Distances between rows.

use super::promotion::args;
use super::reduction::Reduction;
use crate::autograd::{autocast_dtype, without_autocast};
use crate::base::{Result, Shape, broadcast_shapes, ensure};
use crate::pointwise::formula;
use crate::tensor::Tensor;

/// With more rows than this, Euclidean distances come from a matrix product by default, as in PyTorch.
const FEW_ROWS: usize = 25;
/// How many differences are held at once otherwise.
const DIFFERENCES: usize = 1 << 24;

impl Tensor {
    /// The `order`-norm distance from each row of these matrices to each row of `other`.
    ///
    /// `by_product` says whether Euclidean distances come from a matrix product, which is quicker and less exact.
    pub fn cdist(&self, other: &Self, order: f64, by_product: Option<bool>) -> Result<Self> {
        if autocast_dtype(self.device()).is_some() {
            let [a, b] = [self, other].map(|rows| rows.to_dtype(rows.dtype().widened()));
            return without_autocast(|| a?.cdist(&b?, order, by_product));
        }
        let (ours, theirs) = (Shape(self.shape()), Shape(other.shape()));
        let fits = self.rank().min(other.rank()) >= 2 && self.shape().last() == other.shape().last();
        ensure!(fits, Runtime, "cdist: needs matrices with rows of one length, found {ours} and {theirs}");
        let (a, b) = (self.dtype(), other.dtype());
        ensure!(a.is_float() && b.is_float(), Runtime, "cdist: needs floating-point tensors, found {a} and {b}");
        ensure!(order >= 0.0, Runtime, "cdist: p cannot be negative, found {order}");
        let [(batch, rows), (other_batch, other_rows)] =
            [self, other].map(|tensor| (&tensor.shape()[..tensor.rank() - 2], tensor.shape()[tensor.rank() - 2]));
        let width = self.shape()[self.rank() - 1];
        if width == 0 || (order == 2.0 && by_product.unwrap_or(rows.max(other_rows) > FEW_ROWS)) {
            return self.euclidean_by_product(other);
        }
        let batch = broadcast_shapes("cdist", batch, other_batch)?;
        let for_each_row = batch.iter().fold(other_rows * width, |count, &size| count.saturating_mul(size));
        let (band, other) = ((DIFFERENCES / for_each_row.max(1)).max(1), other.unsqueeze(-3)?);
        let distances = |rows: &Self| rows.unsqueeze(-2)?.sub(&other)?.vector_norm(order, &[-1], false);
        if rows <= band || for_each_row == 0 {
            return distances(self);
        }
        // Asking for the whole result first refuses one that is too large before any work is done.
        self.array().new_empty(&[&batch[..], &[rows, other_rows]].concat())?;
        let sizes: Vec<_> = (0..rows).step_by(band).map(|first| band.min(rows - first)).collect();
        let bands: Vec<_> = self.split(&sizes, -2)?.iter().map(distances).collect::<Result<_>>()?;
        Self::cat(&bands.iter().collect::<Vec<_>>(), -2)
    }

    fn euclidean_by_product(&self, other: &Self) -> Result<Self> {
        let squared_lengths = |rows: &Self| {
            let reduction = Reduction::new(rows.shape(), &[-1], true)?;
            reduction.sum_of("cdist", formula!("cdist", |x| x.square()), args![rows], 1.0, rows.dtype())
        };
        let (ours, theirs) = (squared_lengths(self)?, squared_lengths(other)?.matrix_transpose()?);
        let products = self.matmul(&other.matrix_transpose()?)?;
        let squares =
            formula!("cdist", |a, b, product| a + b - 2.0 * product).apply(args![&ours, &theirs, &products])?;
        // The root has no slope at zero, so those distances take no gradient.
        formula!("cdist", |x| x.le(0.0).choose(0.0, x.le(0.0).choose(1.0, x).sqrt())).apply(args![&squares])
    }
}
