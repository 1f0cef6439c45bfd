//! Products, distances, and what `linalg` is built on.

use rushlight::{Shape, Tensor};

use crate::error::{fail, require};
use crate::registry::{FUNCTION, Function, KERNEL, OPERATOR, OUT, define};

pub fn declare(list: &mut Vec<Function>) {
    define! { list;
        /// The matrix product. Leading dimensions broadcast, and vectors count as a row or a column.
        [OPERATOR] fn matmul(input: Tensor, other: Tensor) -> Tensor { input.matmul(&other)? }
        /// The product of two matrices.
        [OPERATOR] fn mm(input: Tensor, mat2: Tensor) -> Tensor {
            require!(input.rank() == 2 && mat2.rank() == 2, Runtime, "mm: expected two matrices, not {} and {}", Shape(input.shape()), Shape(mat2.shape()));
            input.matmul(&mat2)?
        }
        /// The products of two equally long batches of matrices.
        [OPERATOR] fn bmm(input: Tensor, mat2: Tensor) -> Tensor {
            let fits = input.rank() == 3 && mat2.rank() == 3 && input.shape()[0] == mat2.shape()[0];
            require!(fits, Runtime, "bmm: expected two 3D tensors of one batch size, not {} and {}", Shape(input.shape()), Shape(mat2.shape()));
            input.matmul(&mat2)?
        }
        /// The product of a matrix and a vector.
        [OPERATOR] fn mv(input: Tensor, vec: Tensor) -> Tensor {
            require!(input.rank() == 2 && vec.rank() == 1, Runtime, "mv: expected a matrix and a vector, not {} and {}", Shape(input.shape()), Shape(vec.shape()));
            input.matmul(&vec)?
        }
        /// The dot product of two vectors.
        [OPERATOR] fn dot(input: Tensor, tensor: Tensor) -> Tensor {
            require!(input.rank() == 1 && tensor.rank() == 1, Runtime, "dot: expected two vectors, not {} and {}", Shape(input.shape()), Shape(tensor.shape()));
            input.matmul(&tensor)?
        }
        /// The `p`-norm distance from each row of `x1` to each row of `x2`.
        [FUNCTION | OUT] fn cdist(x1: Tensor, x2: Tensor, p: f64 = 2.0, compute_mode: String = "use_mm_for_euclid_dist_if_necessary") -> Tensor {
            let by_product = match compute_mode.as_str() {
                "use_mm_for_euclid_dist_if_necessary" => None,
                "use_mm_for_euclid_dist" => Some(true),
                "donot_use_mm_for_euclid_dist" => Some(false),
                other => fail!(Value, "cdist: compute_mode must be use_mm_for_euclid_dist_if_necessary, use_mm_for_euclid_dist or donot_use_mm_for_euclid_dist, found '{other}'"),
            };
            x1.cdist(&x2, p, by_product)?
        }
        /// The lower triangular L with `L @ L.mT == input`.
        [KERNEL] fn cholesky(input: Tensor) -> Tensor { input.cholesky()? }
        /// The X with `a @ X == b`, or with `X @ a == b` if not `left`.
        [KERNEL] fn solve(a: Tensor, b: Tensor, left: bool) -> Tensor { a.solve(&b, left)? }
        /// `solve` that reads one triangle of `a`, and takes its diagonal for ones if `unit`.
        [KERNEL] fn solve_triangular(a: Tensor, b: Tensor, left: bool, upper: bool, unit: bool) -> Tensor { a.solve_triangular(&b, left, upper, unit)? }
        /// The inverse of each matrix.
        [KERNEL] fn inverse(input: Tensor) -> Tensor { input.inverse()? }
        /// Numbers whose product is the determinant, for the operation `name`. No gradient flows through them.
        [KERNEL] fn pivots(input: Tensor, name: String) -> Tensor { input.pivots(&name)? }
        /// The singular values, in descending order. No gradient flows through them.
        [KERNEL] fn singular_values(input: Tensor) -> Tensor { input.singular_values()? }
    }
}
