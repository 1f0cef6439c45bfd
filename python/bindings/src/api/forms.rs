//! An operation and its in-place form, from one declaration.

use rushlight::autograd::is_grad_enabled;
use rushlight::pointwise::Op;
use rushlight::{Arg, Result, Tensor};

use crate::error::{Fallible, require};
use crate::registry::{FUNCTION, Flags, OUT};

/// Out of place, or in place, in which case the result is the tensor that was written.
#[derive(Clone, Copy)]
pub struct Form {
    pub in_place: bool,
}

impl Form {
    /// Applies a row of the table.
    pub fn apply(self, op: Op, args: &[Arg]) -> Fallible<Tensor> {
        match args[0] {
            Arg::Tensor(out) if self.in_place => Ok(op.apply_in_place(args).map(|()| out.clone())?),
            _ => Ok(op.apply(args)?),
        }
    }

    /// Runs the one of two operations that has this form.
    pub fn either(
        self,
        input: &Tensor,
        make: impl FnOnce() -> Result<Tensor>,
        write: impl FnOnce() -> Result<()>,
    ) -> Result<Tensor> {
        if self.in_place { write().map(|()| input.clone()) } else { make() }
    }

    /// The input, for a gradient that reads the values which [`Form::finish`] may overwrite.
    pub fn kept(self, input: &Tensor) -> Result<Tensor> {
        if self.in_place && is_grad_enabled() { input.copy() } else { Ok(input.clone()) }
    }

    /// Finishes an operation that was computed out of place.
    pub fn finish(self, input: &Tensor, result: Tensor) -> Fallible<Tensor> {
        require!(
            !self.in_place || result.dtype().category() <= input.dtype().category(),
            Runtime,
            "result type {} can't be cast to {}",
            result.dtype(),
            input.dtype()
        );
        Ok(if self.in_place { input.copy_(&result).map(|()| input.clone())? } else { result })
    }
}

/// Declares an operation and its in-place form from one body, which tells them apart through `$form`.
macro_rules! both_forms {
    ($list:ident, $form:ident; $(#[doc = $summary:literal] [$flags:expr] fn $name:ident $parameters:tt $body:block)*) => {$(
        define! { $list; #[doc = $summary] [$flags] fn $name $parameters -> Tensor { let $form = super::forms::Form { in_place: false }; $body } }
        define! { $list; #[doc = $summary] [super::forms::in_place_flags($flags)] fn $name $parameters -> Tensor { let $form = super::forms::Form { in_place: true }; $body } }
        $list.last_mut().expect("one was just added").name.push('_');
    )*};
}

pub(super) use both_forms;

pub fn in_place_flags(flags: Flags) -> Flags {
    flags & !(FUNCTION | OUT)
}
