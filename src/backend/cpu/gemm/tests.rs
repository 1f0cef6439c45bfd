//! Each path of the matrix product against its definition.

use super::super::matmul::multiply_pairs;
use super::super::testing::{assert_close, random, unset, values};
use super::super::{Cpu, set_num_threads};
use crate::backend::{Array, Backend};
use crate::base::DType;

/// The batch, and then `m`, `k` and `n`.
const SIZES: &[[usize; 4]] = &[
    [1, 1, 1, 1],
    [700, 3, 5, 2],
    [9, 13, 16, 15],
    [3, 7, 33, 65],
    [1, 1, 2500, 203],
    [1, 2, 300, 320],
    [1, 19, 700, 144],
    [2, 50, 90, 400],
    [1, 301, 530, 1],
    [1, 20, 2100, 33],
    [1, 131, 600, 290],
    [1, 140, 1030, 150],
];

/// `[1, batch, rows, columns]`, stored by rows or by columns.
fn matrices(batch: usize, [rows, columns]: [usize; 2], transposed: bool, dtype: DType, seed: u64) -> Array {
    if !transposed {
        return random(&[1, batch, rows, columns], dtype, seed);
    }
    let array = random(&[1, batch, columns, rows], dtype, seed);
    array.with_layout(array.layout.transposed(2, 3))
}

#[test]
fn products_match_the_definition_on_any_number_of_threads() {
    for (&[batch, m, k, n], form) in SIZES.iter().flat_map(|sizes| (0..8).map(move |form| (sizes, form))) {
        let dtype = if form < 4 { DType::F32 } else { DType::F64 };
        let (a, b) = (matrices(batch, [m, k], form & 1 > 0, dtype, 2), matrices(batch, [k, n], form & 2 > 0, dtype, 4));
        let bias = random(&[n], dtype, 6);
        let [left, right, shift] = [&a, &b, &bias].map(values);
        let element = |at: usize| {
            let (row, first) = (&left[at / n * k..][..k], at / (m * n) * k * n + at % n);
            shift[at % n] + row.iter().zip(right[first..].iter().step_by(n)).map(|(x, y)| x * y).sum::<f64>()
        };
        let [alone, shared] = [1, 5].map(|threads| {
            set_num_threads(threads).unwrap();
            let out = unset(&[1, batch, m, n], dtype);
            Cpu.matmul(&a, &b, Some(&bias), &out).unwrap();
            out
        });
        let what = format!("{batch} products of {m} by {k} by {n} in form {form}");
        assert_close(&alone, &(0..batch * m * n).map(element).collect::<Vec<_>>(), &what);
        assert!(values(&alone) == values(&shared), "{what} depend on the threads");
    }
}

#[test]
fn pairs_of_bfloat16_give_the_product_of_their_values() {
    for (&[batch, m, k, n], form) in SIZES.iter().flat_map(|sizes| (0..4).map(move |form| (sizes, form))) {
        let narrowed = |array: Array| {
            let narrow = Array::empty_with(array.layout.compacted(), DType::BF16, array.device()).unwrap();
            narrow.assign(&array).map(|()| narrow).unwrap()
        };
        let a = narrowed(matrices(batch, [m, k.next_multiple_of(2)], form & 1 > 0, DType::F32, 2));
        let b = narrowed(matrices(batch, [k.next_multiple_of(2), n], form & 2 > 0, DType::F32, 4));
        let [found, expected] = [(); 2].map(|()| unset(&[1, batch, m, n], DType::F32));
        multiply_pairs(&a, &b, None, &found).unwrap();
        Cpu.matmul(&a.cast(DType::F32).unwrap(), &b.cast(DType::F32).unwrap(), None, &expected).unwrap();
        assert_close(&found, &values(&expected), &format!("{batch} products of {m} by {k} by {n} in form {form}"));
    }
}
