//! Tensors and NumPy arrays that share memory.

use std::sync::Arc;

use numpy::npyffi::{NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, get_type_object, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use rushlight::backend::{Array, Buffer, HostMemory, Memory};
use rushlight::{DType, Device, Layout, Scalar, Tensor};

use crate::error::{Fallible, fail, require, type_name};

fn dtype_of(descriptor: &Bound<PyArrayDescr>) -> Fallible<DType> {
    Ok(match (descriptor.kind(), descriptor.itemsize()) {
        (b'b', 1) => DType::Bool,
        (b'u', 1) => DType::U8,
        (b'u', 2) => DType::U16,
        (b'u', 4) => DType::U32,
        (b'i', 1) => DType::I8,
        (b'i', 2) => DType::I16,
        (b'i', 4) => DType::I32,
        (b'i', 8) => DType::I64,
        (b'f', 2) => DType::F16,
        (b'f', 4) => DType::F32,
        (b'f', 8) => DType::F64,
        _ => fail!(
            Type,
            "can't convert a NumPy array of {descriptor}: use astype() to make it bool, an integer or a float"
        ),
    })
}

/// The value and dtype of one of NumPy's real scalars.
pub fn scalar(object: &Bound<PyAny>) -> Fallible<Option<(Scalar, DType)>> {
    static GENERIC: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    if !object.get_type().is_subclass(GENERIC.import(object.py(), "numpy", "generic")?)? {
        return Ok(None);
    }
    let descriptor = object.getattr(intern!(object.py(), "dtype"))?.cast_into::<PyArrayDescr>().map_err(PyErr::from)?;
    Ok(match descriptor.kind() {
        b'b' => Some((Scalar::Bool(object.is_truthy()?), DType::Bool)),
        b'i' | b'u' => Some((Scalar::Int(object.extract()?), dtype_of(&descriptor).unwrap_or(DType::I64))),
        b'f' => Some((Scalar::Float(object.extract()?), dtype_of(&descriptor)?)),
        _ => None,
    })
}

fn is_shareable(array: &Bound<PyUntypedArray>) -> bool {
    let size = array.dtype().itemsize().max(1) as isize;
    let steps_forward = array
        .shape()
        .iter()
        .zip(array.strides())
        .all(|(&len, &stride)| len <= 1 || (stride >= 0 && stride % size == 0));
    (array.is_empty() || steps_forward) && array.is_aligned() && array.dtype().is_native_byteorder() != Some(false)
}

fn start_of(array: &Bound<PyUntypedArray>) -> *mut u8 {
    // SAFETY: the object is an array.
    unsafe { (*numpy::npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast() }
}

fn is_writable(array: &Bound<PyUntypedArray>) -> bool {
    // SAFETY: the object is an array.
    unsafe { (*numpy::npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).flags & NPY_ARRAY_WRITEABLE != 0 }
}

/// A tensor over an array's memory, which keeps the array alive.
pub fn share(object: &Bound<PyAny>) -> Fallible<Tensor> {
    let Ok(array) = object.cast::<PyUntypedArray>() else {
        fail!(Type, "expected np.ndarray (got {})", type_name(object))
    };
    let dtype = dtype_of(&array.dtype())?;
    require!(
        is_shareable(array),
        Value,
        "the NumPy array has a negative stride, or is misaligned or of foreign byte order: use array.copy() or torch.tensor()"
    );
    let strides = array.strides().iter().map(|&stride| stride.max(0) as usize / dtype.size()).collect();
    let layout = Layout { shape: array.shape().into(), strides, offset: 0 };
    layout.check_size()?;
    // SAFETY: the array is aligned, its elements span these bytes, and NumPy refuses to resize one that is referred to.
    let memory = unsafe { HostMemory::borrowed(start_of(array), Box::new(object.clone().unbind())) };
    let memory = if is_writable(array) { memory } else { memory.read_only() };
    Ok(Array { buffer: Buffer::new(Device::Cpu, layout.span() * dtype.size(), Memory::Host(memory)), layout, dtype }
        .into())
}

/// The elements of an array, shared if they can be. `None` if the object is no array.
pub fn read(object: &Bound<PyAny>) -> Fallible<Option<Tensor>> {
    let Ok(array) = object.cast::<PyUntypedArray>() else { return Ok(None) };
    if is_shareable(array) {
        return share(object).map(Some);
    }
    share(&array.call_method1("astype", (array.dtype().call_method1("newbyteorder", ("=",))?, "C"))?).map(Some)
}

/// Keeps a tensor's memory alive for an array.
#[pyclass(frozen, module = "rushlight._core")]
struct SharedMemory {
    _buffer: Arc<Buffer>,
}

fn host_memory(tensor: &Tensor) -> Fallible<&HostMemory> {
    match &tensor.array().buffer.memory {
        Memory::Host(memory) => Ok(memory),
        Memory::Device(_) => fail!(
            Type,
            "can't convert a {} tensor to NumPy: use Tensor.cpu() to copy it to host memory first",
            tensor.device()
        ),
    }
}

/// An array over a tensor's memory, which keeps that memory alive.
pub fn to_array(py: Python, tensor: &Tensor) -> Fallible<Py<PyAny>> {
    require!(tensor.dtype() != DType::BF16, Type, "NumPy has no bfloat16: use Tensor.float() first");
    let (size, layout) = (tensor.dtype().size(), tensor.layout());
    let memory = host_memory(tensor)?;
    let start = memory.lend().wrapping_add(if tensor.numel() == 0 { 0 } else { layout.offset * size });
    let mut shape: Vec<npy_intp> = layout.shape.iter().map(|&len| len as npy_intp).collect();
    let mut strides: Vec<npy_intp> = layout.strides.iter().map(|&stride| (stride * size) as npy_intp).collect();
    let descriptor = PyArrayDescr::new(py, tensor.dtype().name())?;
    let keeper = Bound::new(py, SharedMemory { _buffer: tensor.array().buffer.clone() })?;
    // SAFETY: the layout lies inside the buffer, which the keeper holds. Each call takes over the reference given to it.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            get_type_object(py, NpyTypes::PyArray_Type),
            descriptor.into_dtype_ptr(),
            shape.len() as i32,
            shape.as_mut_ptr(),
            strides.as_mut_ptr(),
            start.cast(),
            if memory.is_read_only() { 0 } else { NPY_ARRAY_WRITEABLE },
            std::ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), keeper.into_ptr());
        Ok(array.unbind())
    }
}

/// Moves a tensor's whole buffer into an array of bytes.
pub fn move_into(tensor: &Tensor, object: &Bound<PyAny>) -> Fallible<()> {
    let (target, len) = (share(object)?, tensor.array().buffer.len);
    let start = host_memory(&target)?.as_ptr();
    let fits = !host_memory(&target)?.is_read_only()
        && target.layout().is_contiguous()
        && target.array().buffer.len >= len
        && start.addr().is_multiple_of(8);
    require!(fits, Value, "the array must be writable, contiguous and aligned, and hold {len} bytes");
    if crate::interpreter::has_work_elsewhere(object.py()) {
        host_memory(tensor)?.lend();
    }
    // SAFETY: the array has room and is kept alive. So is the old memory, if another thread could be using it.
    unsafe { host_memory(tensor)?.move_to(start, len, Box::new(target)) };
    Ok(())
}
