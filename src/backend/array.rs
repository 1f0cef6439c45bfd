//! Buffers, and typed, strided windows onto them.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::{Backend, HostMemory, Map, Operand, profiler};
use crate::base::{DType, Device, Dims, Layout, Result, Scalar};
use crate::pointwise::{Class, Formula};

/// The bytes of a buffer.
pub enum Memory {
    /// Memory that the host can address.
    Host(HostMemory),
    /// A handle that only the device's back end understands.
    Device(Box<dyn Any + Send + Sync>),
}

/// An allocation, shared by all of its views.
pub struct Buffer {
    /// Where the memory lives.
    pub device: Device,
    /// The size in bytes.
    pub len: usize,
    /// The memory itself.
    pub memory: Memory,
    /// Counts in-place writes, so that autograd notices when a saved value has changed.
    pub(crate) version: AtomicU64,
}

impl Buffer {
    /// A buffer over `len` bytes of `memory`.
    pub fn new(device: Device, len: usize, memory: Memory) -> Arc<Self> {
        let buffer = Arc::new(Self { device, len, memory, version: AtomicU64::new(0) });
        buffer.tell_profiler(1);
        buffer
    }

    #[inline]
    fn tell_profiler(&self, sign: i64) {
        if profiler::is_on() && self.device != Device::DISPOSED && !self.is_borrowed() {
            profiler::count_bytes(self.device, sign * self.len as i64);
        }
    }

    /// Whether another library owns the memory.
    pub fn is_borrowed(&self) -> bool {
        matches!(&self.memory, Memory::Host(memory) if memory.is_borrowed())
    }

    /// Must come before a write. Memory that was borrowed for reading alone is exchanged for a copy.
    #[inline]
    pub(crate) fn make_writable(&self) -> Result<()> {
        match &self.memory {
            // SAFETY: that is the buffer's size.
            Memory::Host(memory) if memory.is_read_only() => unsafe { memory.move_to_copy(self.len) },
            _ => Ok(()),
        }
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        self.tell_profiler(-1);
    }
}

/// A tensor as back ends see it: no autograd, no views, only where the elements are.
#[derive(Clone)]
pub struct Array {
    /// The allocation.
    pub buffer: Arc<Buffer>,
    /// The places of the elements, which all lie inside the buffer.
    pub layout: Layout,
    /// The type of the elements.
    pub dtype: DType,
}

impl Array {
    /// A contiguous array whose elements are not yet set.
    #[inline]
    pub fn empty(shape: &[usize], dtype: DType, device: Device) -> Result<Self> {
        Self::empty_with(Layout::contiguous(shape), dtype, device)
    }

    /// An array with a dense layout, whose elements are not yet set.
    #[inline]
    pub fn empty_with(layout: Layout, dtype: DType, device: Device) -> Result<Self> {
        layout.check_size()?;
        let len = layout.numel() * dtype.size();
        Ok(Self { buffer: Buffer::new(device, len, device.backend()?.allocate(len, dtype)?), layout, dtype })
    }

    /// A contiguous array of the same dtype on the same device, whose elements are not yet set.
    pub fn new_empty(&self, shape: &[usize]) -> Result<Self> {
        Self::empty(shape, self.dtype, self.device())
    }

    /// The size of each dimension.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The step between neighbours along each dimension.
    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.layout.strides
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.layout.numel()
    }

    /// Where the elements live.
    #[inline]
    pub fn device(&self) -> Device {
        self.buffer.device
    }

    /// The back end of the array's device.
    #[inline]
    pub fn backend(&self) -> Result<&'static dyn Backend> {
        self.device().backend()
    }

    /// Another window onto the same buffer. The caller keeps it inside the buffer.
    #[inline]
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        Self { buffer: self.buffer.clone(), layout, dtype: self.dtype }
    }

    /// A range of the slices along one dimension.
    pub(crate) fn narrowed(&self, dim: usize, range: std::ops::Range<usize>) -> Self {
        self.with_layout(self.layout.narrowed(dim, range.start, range.len()))
    }

    /// The array read as `shape`, which it must broadcast to.
    pub(crate) fn broadcast_to(&self, shape: &[usize]) -> Self {
        let strides = self.layout.broadcast_strides(shape);
        self.with_layout(Layout { shape: Dims::from_slice(shape), strides, offset: self.layout.offset })
    }

    /// Whether the two arrays' spans of memory meet. Buffers made from NumPy may alias each other.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let bytes = |array: &Self, base: usize| {
            let start = base + array.layout.offset * array.dtype.size();
            start..start + array.layout.span() * array.dtype.size()
        };
        let (first, second) = match (&self.buffer.memory, &other.buffer.memory) {
            (Memory::Host(a), Memory::Host(b)) => (bytes(self, a.as_ptr().addr()), bytes(other, b.as_ptr().addr())),
            _ if Arc::ptr_eq(&self.buffer, &other.buffer) => (bytes(self, 0), bytes(other, 0)),
            _ => return false,
        };
        first.start.max(second.start) < first.end.min(second.end)
    }

    /// Whether each element of one array is the same element of the other.
    pub fn is_same_view(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.layout, &other.layout);
        Arc::ptr_eq(&self.buffer, &other.buffer)
            && (self.dtype, ours.offset, &ours.shape) == (other.dtype, theirs.offset, &theirs.shape)
            && ours.dims().zip(theirs.dims()).all(|(a, b)| a == b || a.0 == 1)
    }

    /// Writes `formula(inputs)` into this array.
    #[inline]
    pub(crate) fn assign_map(&self, formula: &Formula, class: Class, inputs: &[Operand]) -> Result<()> {
        if self.numel() == 0 { Ok(()) } else { self.backend()?.map(Map { formula, class, inputs }, self) }
    }

    /// Copies, casts and broadcasts an array of the same device into this one.
    pub(crate) fn assign(&self, source: &Self) -> Result<()> {
        self.assign_map(Formula::identity(), Class::of(source.dtype), &[Operand::Array(source)])
    }

    /// Sets every element.
    pub(crate) fn fill(&self, value: impl Into<Scalar>) -> Result<()> {
        let value = Operand::Scalar(value.into().rounded_to(self.dtype));
        self.assign_map(Formula::identity(), Class::of(self.dtype), &[value])
    }

    /// A contiguous copy in `dtype`.
    pub(crate) fn copy_as(&self, dtype: DType) -> Result<Self> {
        let copy = Self::empty(self.shape(), dtype, self.device())?;
        copy.assign(self)?;
        Ok(copy)
    }

    /// This array if it is contiguous, or else a contiguous copy.
    pub(crate) fn contiguous(&self) -> Result<Self> {
        if self.layout.is_contiguous() { Ok(self.clone()) } else { self.copy_as(self.dtype) }
    }

    /// This array if it has the dtype, or else a copy that has.
    pub(crate) fn cast(&self, dtype: DType) -> Result<Self> {
        if self.dtype == dtype { Ok(self.clone()) } else { self.copy_as(dtype) }
    }

    /// The elements under another shape of equal size, copied only if strides cannot express it.
    pub(crate) fn reshape(&self, shape: &[usize]) -> Result<Self> {
        match self.layout.reshaped(shape) {
            Some(layout) => Ok(self.with_layout(layout)),
            None => Ok(Self { layout: Layout::contiguous(shape), ..self.copy_as(self.dtype)? }),
        }
    }
}
