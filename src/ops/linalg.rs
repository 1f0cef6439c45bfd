//! Linear systems and factorisations of batches of matrices. They run on the host, whatever the device.

use super::promotion::{args, same_kind};
use crate::autograd::tracks;
use crate::backend::Array;
use crate::backend::cpu::linalg::{self, Failure, System, Triangle};
use crate::base::{DType, Device, Dims, Result, Shape, bail, broadcast_shapes, ensure};
use crate::pointwise::formula;
use crate::tensor::Tensor;

/// How a system is solved.
#[derive(Clone, Copy)]
enum Method {
    Substitution(Triangle),
    /// With the factors and swaps of its matrix, or of the transpose.
    Elimination {
        transposed: bool,
    },
}

/// A matrix's `L` and `U` in one, and its row swaps as `[.., 1, n]`.
type Factors<'a> = [&'a Tensor; 2];

impl Tensor {
    /// These matrices on the host, if kernels can take them.
    fn on_host(&self, name: &str, square: bool) -> Result<Self> {
        let (shape, dtype) = (Shape(self.shape()), self.dtype());
        ensure!(self.rank() >= 2, Runtime, "{name}: needs a tensor of at least 2 dimensions, found shape {shape}");
        let (_, [rows, columns]) = self.batch_and_matrix();
        ensure!(!square || rows == columns, Runtime, "{name}: needs square matrices, found shape {shape}");
        let is_wide = matches!(dtype, DType::F32 | DType::F64);
        ensure!(is_wide, Runtime, "{name}: needs float32 or float64, found {dtype}: convert it with .float()");
        self.to_device(Device::Cpu)
    }

    fn untracked(&self, name: &str) -> Result<Self> {
        ensure!(!tracks([self]), NotImplemented, "{name}: this has no gradient: detach the tensor first");
        Ok(self.detach())
    }

    fn batch_and_matrix(&self) -> (&[usize], [usize; 2]) {
        let (batch, &matrix) = self.shape().split_last_chunk().expect("callers check the rank");
        (batch, matrix)
    }

    /// Names one of these matrices in an error.
    fn describe(&self, matrix: usize) -> String {
        if self.rank() == 2 { "the matrix".into() } else { format!("matrix {matrix} of the batch") }
    }

    /// The lower triangular `L` for which `L @ Lᵀ` is this matrix, of which only that triangle is read.
    pub fn cholesky(&self) -> Result<Self> {
        let input = self.on_host("linalg.cholesky", true)?;
        let work = input.detach().matrix_transpose()?.contiguous_copy()?;
        if work.numel() > 0
            && let Err(Failure { matrix, row }) = linalg::cholesky(work.array())
        {
            let (matrix, order) = (self.describe(matrix), row + 1);
            bail!(
                LinAlg,
                "linalg.cholesky: {matrix} is not positive-definite, as its leading minor of order {order} shows"
            );
        }
        let lower = Self::from(work.triangle(true, 0)?.matrix_transpose()?.array().clone());
        let out = lower.record("linalg_cholesky_ex", [&input], [&lower], |step| {
            let upper = step.get(0).matrix_transpose()?;
            let inner = upper.matmul(step.grad())?.triangle(false, 0)?;
            let mean = formula!("cholesky", |a, b| (a + b) * 0.5);
            let symmetric = mean.apply(args![&inner, &inner.triangle(false, -1)?.matrix_transpose()?])?;
            let divide = |b: &Self| upper.solved(b, Method::Substitution(Triangle { upper: true, unit: false }), None);
            Ok([divide(&divide(&symmetric)?.matrix_transpose()?)?])
        })?;
        out.to_device(self.device())
    }

    fn factorised(&self) -> Result<[Self; 2]> {
        let (factors, (batch, [size, _])) = (self.array().copy_as(self.dtype())?, self.batch_and_matrix());
        let swaps = Array::empty(&[batch, &[1, size]].concat(), DType::I64, Device::Cpu)?;
        if factors.numel() > 0 {
            linalg::lu(&factors, &swaps);
        }
        Ok([factors.into(), swaps.into()])
    }

    /// The pivots of Gaussian elimination, signed so that their product is the determinant.
    ///
    /// They have no gradient, so this tensor must not need one. Errors go by the caller's `name`.
    pub fn pivots(&self, name: &str) -> Result<Self> {
        let [factors, swaps] = self.untracked(name)?.on_host(name, true)?.factorised()?;
        let stays =
            swaps.squeeze(Some(&[-2]))?.eq(&Self::indices_along(&[self.batch_and_matrix().1[0]], 0, Device::Cpu)?)?;
        let signed = formula!("pivots", |pivot, stays| stays.choose(pivot, -pivot));
        signed.apply(args![&factors.diagonal(0, -2, -1)?, &stays])?.to_device(self.device())
    }

    /// The `X` with `self @ X == b`, or with `X @ self == b` unless `left`. Leading dimensions broadcast.
    pub fn solve(&self, b: &Self, left: bool) -> Result<Self> {
        self.solve_as("linalg.solve", b, left, None)
    }

    /// [`Tensor::solve`] that reads one triangle, and takes its diagonal for ones if `unit`.
    pub fn solve_triangular(&self, b: &Self, left: bool, upper: bool, unit: bool) -> Result<Self> {
        self.solve_as("linalg.solve_triangular", b, left, Some(Triangle { upper: upper == left, unit }))
    }

    /// The inverse of each matrix.
    pub fn inverse(&self) -> Result<Self> {
        let input = self.on_host("linalg.inv", true)?;
        let size = input.batch_and_matrix().1[0];
        let identity = input.new_full(&[size, size], 0)?;
        identity.diagonal(0, 0, 1)?.fill_(1)?;
        input.solve_as("linalg.inv", &identity, true, None)?.to_device(self.device())
    }

    fn solve_as(&self, name: &str, b: &Self, left: bool, triangle: Option<Triangle>) -> Result<Self> {
        same_kind(name, [self, b])?;
        let turned = |tensor: Self| if left { Ok(tensor) } else { tensor.matrix_transpose() };
        let (a, targets) = (turned(self.on_host(name, true)?)?, turned(b.on_host(name, false)?)?);
        ensure!(
            a.batch_and_matrix().1[0] == targets.batch_and_matrix().1[0],
            Runtime,
            "{name}: no X fits {} for the shapes {} and {}",
            if left { "A @ X = B" } else { "X @ A = B" },
            Shape(self.shape()),
            Shape(b.shape())
        );
        let x = if let Some(triangle) = triangle {
            a.solved(&targets, Method::Substitution(triangle), None)?
        } else {
            let [factors, swaps] = a.factorised()?;
            let pivots = factors.diagonal(0, -2, -1)?;
            if !pivots.all(&[], false)?.is_nonzero()? {
                let first = pivots.eq(0)?.true_positions()?.select(0, 0)?.item()?.to::<i64>() as usize;
                let matrix = self.describe(first / a.batch_and_matrix().1[0]);
                bail!(LinAlg, "{name}: {matrix} is singular: use pinv or lstsq");
            }
            a.solved(&targets, Method::Elimination { transposed: false }, Some([&factors, &swaps]))?
        };
        turned(x)?.to_device(self.device())
    }

    /// `inverse(self) @ b` on the host. Elimination needs the factors.
    fn solved(&self, b: &Self, method: Method, factors: Option<Factors>) -> Result<Self> {
        let batch = broadcast_shapes("linalg.solve", self.batch_and_matrix().0, b.batch_and_matrix().0)?;
        let batched = |tensor: &Self| batch.iter().copied().chain(tensor.batch_and_matrix().1).collect::<Dims>();
        let x = Self::from(b.array().new_empty(&batched(b))?);
        if x.numel() > 0 {
            x.array().assign(b.array())?;
            let matrix = factors.map_or(self, |[factors, _]| factors).array();
            let has_lines = matrix.strides().iter().rev().take(2).any(|&stride| stride == 1);
            let matrix = if has_lines { matrix.clone() } else { matrix.contiguous()? };
            let swaps = factors.map(|[_, swaps]| swaps.array().broadcast_to(&batched(swaps)));
            let system = match method {
                Method::Substitution(triangle) => System::Triangular(triangle),
                Method::Elimination { transposed } => {
                    System::Factorised { swaps: swaps.as_ref().expect("there are factors"), transposed }
                }
            };
            linalg::solve(&matrix.broadcast_to(&batched(self)), system, x.array());
        }
        let saved = [Some(self), Some(&x), factors.map(|[it, _]| it), factors.map(|[_, it]| it)];
        x.record("linalg_solve", [self, b], saved, move |step| {
            let factors = step.saved[2].as_ref().map(|factors| [factors, step.get(3)]);
            let turned = match method {
                Method::Substitution(triangle) => Method::Substitution(Triangle { upper: !triangle.upper, ..triangle }),
                Method::Elimination { transposed } => Method::Elimination { transposed: !transposed },
            };
            let for_b = step.get(0).matrix_transpose()?.solved(step.grad(), turned, factors)?;
            let for_matrix = || {
                let whole = for_b.neg()?.matmul(&step.get(1).matrix_transpose()?)?;
                let Method::Substitution(Triangle { upper, unit }) = method else { return Ok(whole) };
                whole.triangle(upper, if upper { unit.into() } else { -i64::from(unit) })
            };
            Ok([step.when(0, for_matrix)?, Some(for_b)])
        })
    }

    /// The singular values of each matrix, in descending order. They have no gradient, so this tensor must not need one.
    pub fn singular_values(&self) -> Result<Self> {
        let input = self.untracked("linalg.svdvals")?.on_host("linalg.svdvals", false)?;
        let (batch, [rows, columns]) = self.batch_and_matrix();
        let out = Array::empty(&[batch, &[rows.min(columns)]].concat(), DType::F64, Device::Cpu)?;
        let wide = if rows > columns { input.matrix_transpose()? } else { input };
        if out.numel() > 0
            && let Err(Failure { matrix, .. }) = linalg::singular_values(wide.array(), &out)?
        {
            bail!(LinAlg, "linalg.svdvals: {} holds NaN or infinity", self.describe(matrix));
        }
        Self::from(out).to(self.device(), self.dtype())
    }
}
