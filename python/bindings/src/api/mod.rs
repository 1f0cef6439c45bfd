//! The functions and methods, with PyTorch's signatures, a file for each family.

mod conversion;
mod creation;
mod elementwise;
mod extension;
mod forms;
mod indexing;
mod layers;
mod linalg;
mod reduction;
mod runtime;
mod searching;
mod shape;

use crate::registry::Function;

pub fn functions() -> Vec<Function> {
    let mut list = Vec::new();
    for declare in [
        conversion::declare,
        creation::declare,
        elementwise::declare,
        extension::declare,
        indexing::declare,
        layers::declare,
        linalg::declare,
        crate::profiling::declare,
        reduction::declare,
        runtime::declare,
        searching::declare,
        shape::declare,
    ] {
        declare(&mut list);
    }
    list
}
