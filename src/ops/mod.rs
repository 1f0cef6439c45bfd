//! Operations on tensors. Each validates, calls a back end or composes others, and states its gradient beside itself.

mod attention;
mod batch_norm;
mod convolution;
mod copy;
mod creation;
mod custom;
mod distance;
mod distinct;
mod elementwise;
mod fused;
mod gather;
mod indexing;
mod join;
mod linalg;
mod matmul;
mod norm;
mod operators;
mod optimizer;
mod order;
mod pooling;
mod promotion;
mod random;
mod rearrange;
mod recurrent;
mod reduction;
mod resample;
mod scan;
mod scatter_reduce;
mod search;
#[cfg(feature = "gpu")]
mod shader;
mod softmax;
pub(crate) mod strided;
mod view;

pub use batch_norm::BatchNorm;
pub use convolution::Convolution;
pub use custom::Elementwise;
pub use distinct::Distinct;
pub use indexing::Index;
pub use optimizer::{adam_step, clip_grad_norm, clip_with_norm, sgd_step, total_norm};
pub use pooling::Pooling;
pub use promotion::{Arg, result_type};
pub use random::Generator;
pub use rearrange::Padding;
pub use scatter_reduce::Merge;
