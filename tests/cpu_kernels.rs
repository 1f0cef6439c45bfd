//! The CPU's kernels on sizes that end in partial vectors. Each agrees with itself on strided `float32` and contiguous
//! `float64` inputs, and with its plain definition. It is small enough for a memory checker or an emulator.

use rushlight::autograd::{Pass, grad};
use rushlight::backend::{Combine, Rank};
use rushlight::ops::{BatchNorm, Padding};
use rushlight::{DType, Device, Generator, Index, Result, Tensor};

/// A function of a `[6, width]` matrix.
type Case = (&'static str, fn(&Tensor, usize) -> Result<Tensor>);

fn indices(high: usize, shape: &[usize]) -> Result<Tensor> {
    Generator::new(1).integers(0, high as i64, shape, DType::I64, Device::Cpu)
}

/// Cycles through the elements until they fill a shape.
fn filling(x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let count: usize = shape.iter().product();
    let sizes: Vec<_> = shape.iter().map(|&size| size as isize).collect();
    x.flatten(0, -1)?.repeat(&[count.div_ceil(x.numel())])?.narrow(0, 0, count)?.reshape(&sizes)? * 0.25
}

const CASES: &[Case] = &[
    ("arithmetic", |x, _| (x * x.select(0, 1))? / (x.abs() + x.select(1, 0)?.unsqueeze(1)?.exp()?)),
    ("functions", |x, _| x.gelu()? + x.sin()?.tanh()? + x.abs()?.log1p()?.pow(&x.sigmoid()?)?),
    ("casts", |x, _| x.gt(0.0)?.choose(x, &x.mul(8.0)?.to_dtype(DType::I16)?.to_dtype(DType::F16)?)),
    ("reductions", |x, _| x.sum(&[0], true)? + x.amax(&[1], true)? + x.var(&[], 1.0, false)?),
    ("scans", |x, _| x.cumsum(1)? + x.running_extreme(Combine::Max, 0)?.0),
    ("order", |x, _| x.sort(1, true)?.0 + x.topk(1, 1, false)?.0 + x.extreme_along(Combine::Min, 0, true)?.0),
    ("gather", |x, width| x.gather(1, &indices(width, &[6, 9])?)?.index_select(0, &indices(6, &[20])?)),
    ("flip", |x, _| x.repeat(&[4, 1])?.flip(&[1])?.triangle(false, 2)),
    ("pad", |x, _| x.roll(&[2, -1], &[0, 1])?.pad(&[1, 1, 5, -1], Padding::Symmetric)),
    ("transpose", |x, _| x.repeat(&[4, 1])?.matrix_transpose()?.contiguous()),
    ("rank", |x, _| x.of_rank(Rank::Median, 1, true)?.0 + x.repeat(&[1, 3])?.cumsum(1)?.topk(1, 1, true)?.0),
    ("search", |x, _| {
        x.sort(1, false)?
            .0
            .search_sorted(x, true)?
            .flatten(0, 1)?
            .bincount(None, 0)?
            .gt(5)?
            .nonzero()?
            .sum(&[], false)?
            * x
    }),
    ("resample", |x, width| {
        let along = |x: &Tensor, dim, len| x.resample(dim, &indices(len, &[3, 5])?, &x.new_full(&[3, 5], 0.5)?);
        along(&along(x, 0, 6)?, 1, width)
    }),
    ("linear algebra", |x, width| {
        let identity = x.new_full(&[width, width], 1)?.triangle(true, 0)?.triangle(false, 0)?;
        let definite = (x.matrix_transpose()?.matmul(x)? + identity * 9.0)?;
        definite.cholesky()?.flip(&[0])?.solve(x, false)? * x.detach().singular_values()?.mean(&[], false)
    }),
    ("mask", |x, _| x.get(&[Index::Tensor(x.gt(0.0)?)])),
    ("product", |x, _| x.matmul(&x.matrix_transpose()?)?.matmul(x)),
    ("softmax", |x, _| x.softmax(1)? + x.log_softmax(1)?),
    ("cross entropy", |x, width| x.cross_entropy(&indices(width, &[6])?, 0, false)),
    ("norms", |x, width| x.layer_norm(&[width], Some(&x.select(0, 0)?), None, 0.1)?.rms_norm(&[width], None, 0.1)),
    ("batch norm", |x, width| {
        let norm = BatchNorm { weight: None, bias: None, running: None, training: true, momentum: 0.1, epsilon: 0.1 };
        filling(x, &[2, 5, width + 8])?.batch_norm(norm)
    }),
    ("attention", |x, width| {
        let heads = filling(x, &[1, 2, width, 7])?;
        heads.attention(&heads.cos()?, &heads, None, true, None)
    }),
    ("lstm", |x, width| {
        let (state, weight) = (filling(x, &[7, width])?, filling(x, &[4 * width, width])?);
        Ok(filling(x, &[2, 7, 4 * width])?.lstm(&state, &state, &weight, false)?.0)
    }),
    ("gru", |x, width| {
        let (state, weight) = (filling(x, &[7, width])?, filling(x, &[3 * width, width])?);
        filling(x, &[2, 7, 3 * width])?.gru(&state, &weight, Some(&filling(x, &[3 * width])?), true)
    }),
];

/// The result and a gradient. A recorded pass takes the plain definition of a fused operation.
fn outcome(case: &Case, x: Tensor, create_graph: bool) -> Result<Vec<f64>> {
    let x = x.detach().requiring_grad()?;
    let out = case.1(&x, x.shape()[1])?;
    let grads = grad(&[(&out.sin()?.sum(&[], false)?, None)], &[&x], Pass { retain_graph: false, create_graph })?;
    Ok([out.to_vec()?, grads[0].as_ref().unwrap().to_vec()?].concat())
}

#[test]
fn kernels_agree_across_dtypes_strides_and_definitions() -> Result<()> {
    for (case, width) in CASES.iter().flat_map(|case| [1, 7, 17, 35].map(|width| (case, width))) {
        let wide = Generator::new(0).normal(0.0, 1.0, &[6, width, 2], DType::F32, Device::Cpu)?;
        let strided = wide.select(2, 1)?;
        let expected = outcome(case, strided.to_dtype(DType::F64)?, true)?;
        let limit = 1e-4 * expected.iter().fold(1.0, |most, value| value.abs().max(most));
        for x in [strided.contiguous()?, strided] {
            let found = outcome(case, x, false)?;
            let agrees = found.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() <= limit);
            assert!(
                agrees && found.len() == expected.len(),
                "{} of width {width}: {found:?}, not {expected:?}",
                case.0
            );
        }
    }
    Ok(())
}
