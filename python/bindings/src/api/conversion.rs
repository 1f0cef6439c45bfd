//! A tensor's description, its copies, and its conversions to other dtypes, devices and Python's values.

use pyo3::prelude::*;
use rushlight::backend::Memory;
use rushlight::{DType, Device, Layout, Scalar, Tensor};

use crate::argument::{Either, MemoryFormat, Object, Operand};
use crate::error::{Fallible, fail, require};
use crate::output::{Become, Same, Size};
use crate::registry::{FUNCTION, Function, METHOD, QUICK, VIEW, define};
use crate::tensor::PyTensor;
use crate::{nested, numpy_exchange};

impl MemoryFormat {
    /// The dense layout that this format gives a copy of a tensor laid out as `like`.
    pub fn layout(self, like: &Layout) -> Fallible<Layout> {
        Ok(match self {
            Self::Contiguous => Layout::contiguous(&like.shape),
            Self::Preserve => like.compacted(),
            Self::ChannelsLast(rank) => {
                require!(
                    like.rank() == rank,
                    Runtime,
                    "this channels_last format needs a tensor of rank {rank}, not {}",
                    like.rank()
                );
                Layout::ordered(&like.shape, [0].into_iter().chain(2..rank).chain([1]))
            }
        })
    }

    fn describes(self, layout: &Layout) -> bool {
        match self {
            Self::ChannelsLast(rank) => {
                layout.rank() == rank
                    && layout.permuted(&[0].into_iter().chain(2..rank).chain([1]).collect::<Vec<_>>()).is_contiguous()
            }
            _ => layout.is_contiguous(),
        }
    }
}

fn convert(input: Tensor, device: Device, dtype: DType, copy: bool, format: Option<MemoryFormat>) -> Fallible<Tensor> {
    let format = format.unwrap_or(MemoryFormat::Preserve);
    let is_ready = (device, dtype) == (input.device(), input.dtype())
        && (format == MemoryFormat::Preserve || format.describes(input.layout()));
    Ok(if is_ready && !copy { input } else { input.copy_with(format.layout(input.layout())?, device, dtype)? })
}

/// An argument of `to`, whose meaning depends on its type.
type Target = Either<Either<DType, Tensor>, Either<Device, bool>>;

macro_rules! casts {
    ($list:ident; $($name:ident $dtype:ident),*) => {
        define! { $list; $(
            /// This tensor in the dtype of the same name.
            [METHOD] fn $name(input: Tensor, memory_format: Option<MemoryFormat> = None) -> Tensor {
                let device = input.device();
                convert(input, device, DType::$dtype, false, memory_format)?
            }
        )* }
    };
}

macro_rules! moves_to_gpu {
    ($list:ident; $($name:ident),*) => {
        define! { $list; $(
            /// This tensor on the GPU.
            [METHOD] fn $name(input: Tensor, device: Option<Device> = None, non_blocking: bool = False, memory_format: Option<MemoryFormat> = None) -> Tensor {
                require!(device != Some(Device::Cpu), Runtime, "invalid device: expected the GPU, not the CPU");
                let (dtype, _) = (input.dtype(), non_blocking);
                convert(input, Device::Gpu, dtype, false, memory_format)?
            }
        )* }
    };
}

pub fn declare(list: &mut Vec<Function>) {
    casts!(list; bool Bool, byte U8, char I8, short I16, int I32, long I64, half F16, bfloat16 BF16, float F32, double F64);
    moves_to_gpu!(list; cuda, gpu);
    define! { list;
        /// The shape, or the size of one dimension.
        [METHOD | QUICK] fn size(input: Tensor, dim: Option<isize> = None) -> Either<usize, Size> {
            match dim {
                Some(_) if input.rank() == 0 => fail!(Index, "a dimension was specified, but the tensor has no dimensions"),
                Some(dim) => Either::First(input.shape()[input.wrap_dim(dim)?]),
                None => Either::Second(Size(input.shape().into())),
            }
        }
        /// The strides, or that of one dimension, in elements.
        [METHOD | QUICK] fn stride(input: Tensor, dim: Option<isize> = None) -> Either<usize, Vec<usize>> {
            match dim {
                Some(_) if input.rank() == 0 => fail!(Index, "a dimension was specified, but the tensor has no dimensions"),
                Some(dim) => Either::First(input.layout().strides[input.wrap_dim(dim)?]),
                None => Either::Second(input.layout().strides.to_vec()),
            }
        }
        /// The number of dimensions.
        [METHOD | QUICK] fn dim(input: Tensor) -> usize { input.rank() }
        /// The number of elements.
        [VIEW] fn numel(input: Tensor) -> usize { input.numel() }
        /// The place of the first element in its storage.
        [METHOD | QUICK] fn storage_offset(input: Tensor) -> usize { input.layout().offset }
        /// The bytes in one element.
        [METHOD | QUICK] fn element_size(input: Tensor) -> usize { input.dtype().size() }
        /// Whether the dtype is floating-point.
        [VIEW] fn is_floating_point(input: Tensor) -> bool { input.dtype().is_float() }
        /// Whether the object is a tensor.
        [FUNCTION] fn is_tensor(obj: Object) -> bool { Python::attach(|py| obj.bind(py).is_instance_of::<PyTensor>()) }
        /// Whether the elements lie in memory in that order, by default row-major, with no gaps.
        [METHOD | QUICK] fn is_contiguous(input: Tensor; memory_format: Option<MemoryFormat> = None) -> bool {
            memory_format.unwrap_or(MemoryFormat::Contiguous).describes(input.layout())
        }
        /// The address of the first element. On the GPU it only tells storages and offsets apart.
        [METHOD | QUICK] fn data_ptr(input: Tensor) -> usize {
            let (buffer, offset) = (&input.array().buffer, input.layout().offset * input.dtype().size());
            match &buffer.memory {
                Memory::Host(memory) => memory.as_ptr().addr() + offset,
                Memory::Device(_) => (std::sync::Arc::as_ptr(buffer).addr() << 28).wrapping_add(offset),
            }
        }
        /// The only element, as a number.
        [METHOD] fn item(input: Tensor) -> Scalar { input.item()? }
        /// The elements as nested lists.
        [METHOD | QUICK] fn tolist(input: Tensor) -> Object { Python::attach(|py| nested::to_lists(py, &input))? }
        /// A NumPy array that shares this tensor's memory. `force` first detaches it and brings it to the CPU.
        [METHOD | QUICK] fn numpy(input: Tensor; force: bool = False) -> Object {
            let input = if force { input.detach().to_device(Device::Cpu)? } else { input };
            let is_tracked = input.requires_grad() && rushlight::autograd::is_grad_enabled();
            require!(!is_tracked, Runtime, "Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead.");
            Python::attach(|py| numpy_exchange::to_array(py, &input))?
        }
        /// This tensor on a device, in a dtype, or as another tensor is. It is copied only if it has to be.
        [METHOD] fn to(
            input: Tensor, first: Option<Target> = None, second: Option<Target> = None, third: Option<bool> = None, fourth: Option<bool> = None;
            device: Option<Device> = None, dtype: Option<DType> = None, non_blocking: bool = False, copy: bool = False, memory_format: Option<MemoryFormat> = None
        ) -> Tensor {
            let (mut device, mut dtype, mut flags) = (device, dtype, smallvec::SmallVec::<[bool; 4]>::new());
            for target in [first, second].into_iter().flatten() {
                match target {
                    Either::First(_) if dtype.is_some() => fail!(Type, "to() got more than one dtype"),
                    Either::First(Either::Second(_)) | Either::Second(Either::First(_)) if device.is_some() => fail!(Type, "to() got more than one device"),
                    Either::First(Either::First(given)) => dtype = Some(given),
                    Either::First(Either::Second(other)) => (device, dtype) = (Some(other.device()), Some(other.dtype())),
                    Either::Second(Either::First(given)) => device = Some(given),
                    Either::Second(Either::Second(flag)) => flags.push(flag),
                }
            }
            flags.extend(third.into_iter().chain(fourth));
            // The flags are `non_blocking` and `copy`. Transfers are ordered with all other work, so the first changes nothing.
            let (device, dtype, _) = (device.unwrap_or(input.device()), dtype.unwrap_or(input.dtype()), non_blocking);
            convert(input, device, dtype, copy || flags.get(1) == Some(&true), memory_format)?
        }
        /// This tensor on the CPU.
        [METHOD] fn cpu(input: Tensor, memory_format: Option<MemoryFormat> = None) -> Tensor {
            let dtype = input.dtype();
            convert(input, Device::Cpu, dtype, false, memory_format)?
        }
        /// This tensor in the dtype and on the device of another.
        [METHOD] fn type_as(input: Tensor, other: Tensor) -> Tensor { input.to(other.device(), other.dtype())? }
        /// This tensor if its elements lie in that order, by default row-major, or else a copy whose elements do.
        [METHOD] fn contiguous(input: Tensor, memory_format: Option<MemoryFormat> = None) -> Tensor {
            let (device, dtype) = (input.device(), input.dtype());
            convert(input, device, dtype, false, memory_format.or(Some(MemoryFormat::Contiguous)))?
        }
        /// A copy, through which gradients flow.
        [FUNCTION | METHOD] fn clone(input: Tensor; memory_format: Option<MemoryFormat> = None) -> Tensor {
            let (device, dtype) = (input.device(), input.dtype());
            convert(input, device, dtype, true, memory_format)?
        }
        /// Overwrites the elements with those of `src`, which broadcasts and may have any dtype and device.
        [METHOD] fn copy_(input: Tensor, src: Operand, non_blocking: bool = False) -> Same {
            let _ = non_blocking;
            match src {
                Operand::Tensor(source) => input.copy_(&source)?.into(),
                Operand::Scalar(value) => input.fill_(value)?.into(),
            }
        }
        /// Sets every element.
        [FUNCTION | METHOD] fn fill_(input: Tensor, value: Operand) -> Same { input.fill_(value.arg())?.into() }
        /// Sets every element to zero.
        [FUNCTION | METHOD] fn zero_(input: Tensor) -> Same { input.fill_(0)?.into() }
        /// The whole storage as bytes.
        [METHOD | QUICK] fn _storage(input: Tensor) -> Tensor { input.storage() }
        /// Makes this object stand for `other`. A leaf keeps its gradient and hooks.
        [METHOD | QUICK] fn _become(input: Tensor, other: Tensor) -> Become {
            let stays_leaf = input.requires_grad() && input.is_leaf() && !other.requires_grad();
            Become(if stays_leaf { input.with_data(&other)? } else { other })
        }
        /// Moves the storage, for all of its views, into an array of bytes.
        [METHOD | QUICK] fn _move_to_host_buffer(input: Tensor, array: Object) -> () {
            Python::attach(|py| numpy_exchange::move_into(&input, array.bind(py)))?
        }
    }
}
