//! Copies, conversions between dtypes and devices, and plain in-place writes.

use super::Arg;
use super::elementwise::ensure_scalar;
use crate::autograd::tracks;
use crate::backend::{Array, Memory};
use crate::base::{DType, Device, Layout, Result, Shape, broadcast_shapes, ensure};
use crate::tensor::Tensor;

/// The bytes of a contiguous array on the host.
fn host_bytes(array: &Array) -> *mut [u8] {
    let Memory::Host(memory) = &array.buffer.memory else { unreachable!("one side of a transfer is the host") };
    let size = array.dtype.size();
    std::ptr::slice_from_raw_parts_mut(memory.as_ptr().wrapping_add(array.layout.offset * size), array.numel() * size)
}

/// The array on `device`, in `dtype` unless it was there already. The host converts, since it has every dtype.
fn transfer(source: &Array, device: Device, dtype: DType) -> Result<Array> {
    if source.device() == device {
        return Ok(source.clone());
    }
    if ![source.device(), device].contains(&Device::Cpu) {
        return transfer(&transfer(source, Device::Cpu, dtype)?, device, dtype);
    }
    let source = if device == Device::Cpu { source.contiguous()? } else { source.cast(dtype)?.contiguous()? };
    let out = Array::empty(source.shape(), source.dtype, device)?;
    if out.numel() == 0 {
        return Ok(out);
    }
    // SAFETY: both arrays are contiguous, and nothing else can reach `out` yet.
    unsafe {
        match device {
            Device::Cpu => source.backend()?.download(&source, &mut *host_bytes(&out))?,
            _ => out.backend()?.upload(&*host_bytes(&source), &out)?,
        }
    }
    Ok(out)
}

impl Tensor {
    /// A copy with a dense layout of this shape.
    pub fn copy_with(&self, layout: Layout, device: Device, dtype: DType) -> Result<Self> {
        let fits = &layout.shape[..] == self.shape() && layout.offset == 0 && layout.is_dense();
        ensure!(fits, Runtime, "a copy of {self:?} needs a dense layout of that shape");
        let mut out = transfer(self.array(), device, dtype)?;
        if device == self.device() || out.dtype != dtype || out.layout != layout {
            let source = std::mem::replace(&mut out, Array::empty_with(layout, dtype, device)?);
            out.assign(&source)?;
        }
        let name = if (device, dtype) == (self.device(), self.dtype()) { "clone" } else { "to_copy" };
        Self::from(out).record_linear(name, self, |grad, _| Ok(grad.clone()))
    }

    /// A copy whose dimensions lie in memory as this tensor's do.
    pub fn copy(&self) -> Result<Self> {
        self.copy_with(self.layout().compacted(), self.device(), self.dtype())
    }

    /// A copy in row-major order.
    pub fn contiguous_copy(&self) -> Result<Self> {
        self.copy_with(Layout::contiguous(self.shape()), self.device(), self.dtype())
    }

    /// This tensor if it is in row-major order, or else a copy that is.
    pub fn contiguous(&self) -> Result<Self> {
        if self.layout().is_contiguous() { Ok(self.clone()) } else { self.contiguous_copy() }
    }

    /// This tensor if it has the device and the dtype, or else a copy that has.
    pub fn to(&self, device: Device, dtype: DType) -> Result<Self> {
        let is_same = (device, dtype) == (self.device(), self.dtype());
        if is_same { Ok(self.clone()) } else { self.copy_with(self.layout().compacted(), device, dtype) }
    }

    /// [`Tensor::to`] on the same device.
    pub fn to_dtype(&self, dtype: DType) -> Result<Self> {
        self.to(self.device(), dtype)
    }

    /// [`Tensor::to`] in the same dtype.
    pub fn to_device(&self, device: Device) -> Result<Self> {
        self.to(device, self.dtype())
    }

    /// Refuses a destination in which several elements are one place in memory.
    pub(super) fn check_distinct_elements(&self) -> Result<()> {
        ensure!(
            !self.layout().may_overlap_itself(),
            Runtime,
            "unsupported operation: more than one element of the written-to tensor refers to a single memory location: clone() it first"
        );
        Ok(())
    }

    /// Whether an elementwise write to this tensor might change `input` before it is read. A sure case is refused.
    pub(super) fn clobbers(&self, input: &Self) -> Result<bool> {
        let (ours, theirs) = (self.array(), input.array());
        if !ours.may_overlap(theirs) || ours.is_same_view(theirs) {
            return Ok(false);
        }
        ensure!(
            !(ours.layout.is_dense() && theirs.layout.is_dense()),
            Runtime,
            "unsupported operation: some elements of the input tensor and the written-to tensor refer to a single memory location: clone() the input first"
        );
        Ok(true)
    }

    /// Overwrites the elements with those of `source`, which broadcasts and may have any dtype and device.
    pub fn copy_(&self, source: &Self) -> Result<()> {
        let fits = &broadcast_shapes("copy_", self.shape(), source.shape())?[..] == self.shape();
        ensure!(
            fits,
            Runtime,
            "copy_: a tensor of shape {} does not fit in {}",
            Shape(source.shape()),
            Shape(self.shape())
        );
        self.check_writable([source])?;
        self.check_distinct_elements()?;
        let values = match self.clobbers(source)? {
            true => source.array().copy_as(source.dtype())?,
            false => transfer(source.array(), self.device(), self.dtype())?,
        };
        if !values.is_same_view(self.array()) {
            self.array().assign(&values)?;
        }
        self.record_overwrite("copy", Some(source))
    }

    /// Sets every element to a number, or to a tensor with no dimensions.
    pub fn fill_<'a>(&self, value: impl Into<Arg<'a>>) -> Result<()> {
        let value = match value.into() {
            Arg::Scalar(value) => value,
            Arg::Tensor(value) => {
                ensure_scalar(value)?;
                let must_stay = value.device() != Device::Cpu || tracks([value]);
                if must_stay {
                    return self.copy_(&value.copy()?);
                }
                value.item()?.rounded_to(self.dtype())
            }
        };
        value.check_fits(self.dtype())?;
        self.check_writable([None; 0])?;
        let mut distinct = self.layout().clone();
        distinct
            .shape
            .iter_mut()
            .zip(&distinct.strides)
            .filter(|(_, stride)| **stride == 0)
            .for_each(|(size, _)| *size = 1.min(*size));
        self.array().with_layout(distinct).fill(value)?;
        self.record_overwrite("fill", None)
    }

    /// The old values get a gradient of zero, and not none, so that the graph behind them still runs.
    fn record_overwrite(&self, name: &'static str, source: Option<&Self>) -> Result<()> {
        self.record_write(name, [Some(self), source], [None; 0], |step| {
            let grad = step.grad();
            Ok([step.when(0, || grad.zeros_as(grad.shape()))?, Some(grad.clone())])
        })
    }
}
