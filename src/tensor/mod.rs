//! The tensor: an array, its place among the views of a buffer, and its history.

mod host;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::autograd::History;
use crate::backend::{Array, Buffer, Memory};
use crate::base::{DType, Device, Layout, Result, Shape, wrap_dim};

/// A strided array of numbers on some device. Cloning a tensor gives another handle to the same one.
#[derive(Clone)]
pub struct Tensor(Arc<Inner>);

struct Inner {
    array: Array,
    version: Version,
    /// The tensor that this is a view of. It is never itself a view, unless it is a leaf.
    base: Option<Tensor>,
    history: History,
}

/// Which counter notes a tensor's in-place writes: its buffer's, unless it came from [`Tensor::data`].
#[derive(Clone, Default)]
pub(crate) struct Version(Option<Arc<AtomicU64>>);

impl Version {
    pub(crate) fn counter<'a>(&'a self, array: &'a Array) -> &'a AtomicU64 {
        self.0.as_deref().unwrap_or(&array.buffer.version)
    }
}

impl From<Array> for Tensor {
    #[inline]
    fn from(array: Array) -> Self {
        Self::from_parts(array, Version::default(), None, History::default())
    }
}

impl Tensor {
    #[inline]
    pub(crate) fn from_parts(array: Array, version: Version, base: Option<Self>, history: History) -> Self {
        Self(Arc::new(Inner { array, version, base, history }))
    }

    /// The elements, as back ends see them.
    #[inline]
    pub fn array(&self) -> &Array {
        &self.0.array
    }

    /// Where the elements lie in their buffer.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.0.array.layout
    }

    /// The size of each dimension.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.layout().shape
    }

    /// The number of dimensions.
    #[inline]
    pub fn rank(&self) -> usize {
        self.layout().rank()
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.layout().numel()
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.array.dtype
    }

    /// Where the elements live.
    #[inline]
    pub fn device(&self) -> Device {
        self.0.array.device()
    }

    /// A dimension counted from the front. Negative ones count from the back.
    #[inline]
    pub fn wrap_dim(&self, dim: isize) -> Result<usize> {
        if self.rank() == 0 && self.device() == Device::TRACED {
            return Err(self.device().backend()?.lacks("an operation along a dimension"));
        }
        wrap_dim(dim, self.rank())
    }

    /// The tensor that this is a view of.
    pub fn base(&self) -> Option<&Self> {
        self.0.base.as_ref()
    }

    /// Whether both are handles to one tensor.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// How many in-place writes this tensor and its views have seen.
    pub fn version(&self) -> u64 {
        self.0.version.counter(self.array()).load(Relaxed)
    }

    pub(crate) fn bump_version(&self) {
        self.0.version.counter(self.array()).fetch_add(1, Relaxed);
    }

    pub(crate) fn version_handle(&self) -> &Version {
        &self.0.version
    }

    #[inline]
    pub(crate) fn history(&self) -> &History {
        &self.0.history
    }

    /// The same elements with no history. Autograd still notices writes through the result.
    pub fn detach(&self) -> Self {
        Self::from_parts(self.array().clone(), self.0.version.clone(), None, History::default())
    }

    /// The same elements with no history. Autograd does not notice writes through the result.
    pub fn data(&self) -> Self {
        Self::from_parts(self.array().clone(), Version(Some(Arc::default())), None, History::default())
    }

    /// A tensor of this shape and dtype that has no memory, and that every operation refuses.
    pub fn disposed(&self) -> Self {
        let buffer = Buffer::new(Device::DISPOSED, self.array().buffer.len, Memory::Device(Box::new(())));
        Array { buffer, layout: self.layout().clone(), dtype: self.dtype() }.into()
    }

    /// Whether this is the only handle to the tensor.
    pub fn is_unique(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    /// Whether nothing else can reach these elements, which fill their buffer in order.
    pub(crate) fn owns_its_buffer(&self) -> bool {
        let buffer = &self.array().buffer;
        self.is_unique()
            && self.base().is_none_or(Self::is_unique)
            && Arc::strong_count(buffer) == 1 + usize::from(self.base().is_some())
            && buffer.len == self.numel() * self.dtype().size()
            && self.layout().is_contiguous()
            && !buffer.is_borrowed()
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({}, {}, {})", Shape(self.shape()), self.dtype(), self.device())
    }
}
