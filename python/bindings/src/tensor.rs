//! The class `Tensor`: its attributes and operators. Its named methods come from the registry.

// PyO3 gives its operator slots the span of the `class!` macro below, which makes this lint see inside them.
#![allow(unsafe_op_in_unsafe_fn)]

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::{PyDict, PyFloat, PyInt, PyTuple, PyType};
use pyo3::{PyTraverseError, PyTypeInfo, PyVisit, intern};
use rushlight::autograd::GradHandle;
use rushlight::backend::profiler::Span;
use rushlight::pointwise::Op;
use rushlight::{Device, Scalar, Tensor};

use crate::argument::{Argument, Ints, Operand};
use crate::autograd::{Callback, PyNode};
use crate::error::{Fallible, fail, guarded, require, type_name};
use crate::output::{self, Context};
use crate::profiling::{profiled, report};
use crate::registry::run_sized;
use crate::types::{PyDType, PyDevice};
use crate::{nested, numpy_exchange, subscript};

struct State {
    /// Replaced by `x.data = ..`, and by methods such as `squeeze_`.
    tensor: Tensor,
    /// The object last seen as `grad`, so that `x.grad is x.grad`.
    grad_object: Option<Py<PyTensor>>,
    /// Where this object is a gradient, so that `x.grad.data = ..` reaches it.
    gradient_of: Option<GradHandle>,
}

/// A strided array of numbers on the CPU or the GPU, whose operations can be differentiated.
#[pyclass(name = "Tensor", module = "rushlight", subclass, frozen, dict, weakref, sequence)]
pub struct PyTensor {
    state: Mutex<State>,
    /// Whether results take this object's class. Those of a `Parameter` do not.
    spreads_class: bool,
    /// Python 3.11 may collect garbage between allocating this object, as zeros, and PyO3's filling it in.
    is_filled_in: bool,
}

/// Until an object spreads its class, results need not look for one.
static SOME_CLASS_SPREADS: AtomicBool = AtomicBool::new(false);

impl From<Tensor> for PyTensor {
    #[inline]
    fn from(tensor: Tensor) -> Self {
        let state = Mutex::new(State { tensor, grad_object: None, gradient_of: None });
        Self { state, spreads_class: false, is_filled_in: true }
    }
}

type Object<'py> = Bound<'py, PyAny>;

impl PyTensor {
    #[inline]
    pub fn of(object: &Object) -> Option<Tensor> {
        object.cast::<Self>().ok().map(|object| object.get().tensor())
    }

    #[inline]
    pub fn tensor(&self) -> Tensor {
        self.state.lock().tensor.clone()
    }

    pub fn replace(&self, tensor: Tensor) {
        let mut state = self.state.lock();
        let old = std::mem::replace(&mut state.tensor, tensor);
        state.gradient_of.iter().for_each(|handle| handle.exchange(&old, Some(&state.tensor)));
        // Dropping a tensor may run Python code, which must not meet the lock.
        drop(state);
    }

    /// An object of a subclass, made without its own `__new__` and `__init__`.
    pub fn instance_of<'py>(class: &Object<'py>, tensor: Tensor) -> Fallible<Object<'py>> {
        let object = class.py().get_type::<Self>().call_method1(intern!(class.py(), "__new__"), (class,))?;
        object.cast::<Self>().map_err(PyErr::from)?.get().replace(tensor);
        Ok(object)
    }

    /// The object for a call's result: its first argument if that is the same tensor, or else a new one.
    #[inline]
    pub fn result<'py>(context: &Context<'_, 'py>, tensor: Tensor) -> Fallible<Object<'py>> {
        let mut arguments = context.arguments.iter().flatten();
        if !tensor.is_unique()
            && let Some(first) =
                arguments.clone().next().filter(|first| Self::of(first).is_some_and(|first| first.is(&tensor)))
        {
            return Ok((*first).to_owned());
        }
        if SOME_CLASS_SPREADS.load(Relaxed)
            && let Some(class) = arguments.find_map(|argument| Self::spreading_class(argument))
        {
            return Self::instance_of(&class, tensor);
        }
        Ok(Self::from(tensor).into_object(context.py)?)
    }

    /// `Bound::new`, less the empty `__dict__` that `object.__new__` makes, which is a tenth of a small operation.
    #[inline]
    fn into_object(self, py: Python) -> PyResult<Object> {
        static OFFSET: AtomicUsize = AtomicUsize::new(0);
        let offset = OFFSET.load(Relaxed);
        if offset == 0 {
            let object = Bound::new(py, self)?;
            OFFSET.store(std::ptr::from_ref(object.get()).addr() - object.as_ptr().addr(), Relaxed);
            return Ok(object.into_any());
        }
        // SAFETY: the object comes zeroed. Beside the value, which lies where it did in the first object, one of a frozen
        // and `Send` class holds only its `__dict__` and its weak references, and both of those start as null.
        unsafe {
            let object =
                Bound::from_owned_ptr_or_err(py, pyo3::ffi::PyType_GenericAlloc(Self::type_object_raw(py), 0))?;
            object.as_ptr().byte_add(offset).cast::<Self>().write(self);
            Ok(object)
        }
    }

    fn spreading_class<'py>(object: &Object<'py>) -> Option<Object<'py>> {
        let of_one = |object: &Object<'py>| {
            object.cast::<Self>().is_ok_and(|tensor| tensor.get().spreads_class).then(|| object.get_type().into_any())
        };
        let is_list = object.is_instance_of::<PyTuple>() || object.is_instance_of::<pyo3::types::PyList>();
        if is_list { object.try_iter().ok()?.flatten().find_map(|item| of_one(&item)) } else { of_one(object) }
    }

    /// Runs an operator of this object alone.
    #[inline]
    fn unary<'py>(
        name: &str,
        this: &Bound<'py, Self>,
        work: impl FnOnce(&Tensor) -> rushlight::Result<Tensor> + Send,
    ) -> Fallible<Object<'py>> {
        let (py, tensor) = (this.py(), this.get().tensor());
        let context = &Context { py, arguments: &[Some(this.as_any().as_borrowed())] };
        profiled(name, context, || {
            Self::result(context, guarded(|| Ok(run_sized(py, tensor.numel(), || work(&tensor))?))?)
        })
    }

    /// Runs an operator of two objects, or returns `NotImplemented` if one is no tensor, number, array or list.
    /// Without `op` it is `@`.
    #[inline]
    fn binary<'py>(
        op: Option<Op>,
        left: &Object<'py>,
        right: &Object<'py>,
        work: impl FnOnce(&Operand, &Operand) -> Fallible<Tensor> + Send,
    ) -> Fallible<Object<'py>> {
        let (py, name) = (left.py(), op.map_or("matmul", |op| op.row().name));
        let (Some(a), Some(b)) = (operand(op, [left, right], 0)?, operand(op, [left, right], 1)?) else {
            return Ok(py.NotImplemented().into_bound(py));
        };
        let context = &Context { py, arguments: &[Some(left.as_borrowed()), Some(right.as_borrowed())] };
        let elements = a.elements().saturating_add(b.elements());
        profiled(name, context, || Self::result(context, guarded(|| run_sized(py, elements, || work(&a, &b)))?))
    }

    fn apply<'py>(op: Op, left: &Object<'py>, right: &Object<'py>) -> Fallible<Object<'py>> {
        Self::binary(Some(op), left, right, |a, b| Ok(op.apply(&[a.arg(), b.arg()])?))
    }

    fn multiply<'py>(left: &Object<'py>, right: &Object<'py>) -> Fallible<Object<'py>> {
        Self::binary(None, left, right, |a, b| match (a, b) {
            (Operand::Tensor(a), Operand::Tensor(b)) => Ok(a.matmul(b)?),
            _ => fail!(Type, "unsupported operand for @: both sides must be tensors"),
        })
    }

    fn update(this: &Bound<Self>, op: Op, other: &Object) -> Fallible<()> {
        let (tensor, py, name) = (this.get().tensor(), other.py(), op.row().name);
        let Some(value) = operand(Some(op), [this, other], 1)? else {
            fail!(Type, "unsupported operand type for {name}: {}", type_name(other))
        };
        let span = Span::begin();
        guarded(|| Ok(run_sized(py, tensor.numel(), || op.apply_in_place(&[(&tensor).into(), value.arg()]))?))?;
        if let Some(span) = span {
            let arguments = &[Some(this.as_any().as_borrowed()), Some(other.as_borrowed())];
            report(span, &format!("{name}_"), &Context { py, arguments }, this);
        }
        Ok(())
    }

    fn only_element(&self) -> Fallible<Scalar> {
        let tensor = self.tensor();
        require!(tensor.numel() == 1, Value, "only one element tensors can be converted to Python scalars");
        Ok(tensor.item()?)
    }

    fn remember_grad(&self, object: Option<&Bound<Self>>) {
        if let Some(object) = object {
            let handle = self.tensor().grad_handle();
            object.get().state.lock().gradient_of = Some(handle);
        }
        let old = std::mem::replace(&mut self.state.lock().grad_object, object.map(|object| object.clone().unbind()));
        drop(old);
    }
}

/// What one side of an operator stands for.
#[inline]
fn operand(op: Option<Op>, sides: [&Object; 2], side: usize) -> Fallible<Option<Operand>> {
    match Operand::extract(sides[side])? {
        Some(operand) => Ok(Some(operand)),
        None => Ok(tensor_from(op, sides, side)?.map(Operand::Tensor)),
    }
}

/// An array, or nested lists where PyTorch gives them no other meaning.
#[cold]
fn tensor_from(op: Option<Op>, sides: [&Object; 2], side: usize) -> Fallible<Option<Tensor>> {
    let (object, other) = (sides[side], sides[1 - side]);
    let means_more = match op {
        // `list += tensor` comes here before it tries to extend the list.
        Some(Op::Add) => side == 0 && object.is_exact_instance_of::<pyo3::types::PyList>(),
        Some(Op::Mul) => PyTensor::of(other).is_some_and(|count| count.numel() == 1 && !count.dtype().is_float()),
        Some(Op::Eq | Op::Ne) => true,
        _ => false,
    };
    match numpy_exchange::read(object)? {
        None if !means_more => Ok(nested::operand_beside(other, object)?.and_then(|tensor| PyTensor::of(&tensor))),
        array => Ok(array),
    }
}

/// `Tensor(2, 3)` takes sizes, and `Tensor(data)` takes values in the default dtype.
fn construct(args: &Bound<PyTuple>) -> Fallible<Tensor> {
    let (dtype, Ok(first)) = (rushlight::default_dtype(), args.get_item(0)) else {
        return Ok(Tensor::empty(&[0], rushlight::default_dtype(), Device::Cpu)?);
    };
    let is_size = first.get_type().name()? == "Size";
    if let (1, Some(tensor)) = (args.len(), PyTensor::of(&first)) {
        return Ok(tensor.broadcast_to(tensor.shape())?);
    }
    if args.len() > 1 || is_size || crate::argument::number(&first)?.is_some() {
        let Some(sizes) = Ints::extract(if is_size { &first } else { args })? else {
            fail!(Type, "Tensor() takes sizes, or one sequence of values")
        };
        return Ok(Tensor::zeros(&sizes.sizes()?, dtype, Device::Cpu)?);
    }
    match numpy_exchange::read(&first)? {
        Some(array) => Ok(array.to_dtype(dtype)?),
        None => nested::to_tensor(&first, Some(dtype)),
    }
}

macro_rules! class {
    ({ $($items:tt)* } $($op:ident $forward:ident $reflected:ident $in_place:ident,)*) => {
        #[pymethods]
        impl PyTensor {
            $($items)*
            $(
                fn $forward<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> Fallible<Object<'py>> {
                    Self::apply(Op::$op, this, other)
                }

                fn $reflected<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> Fallible<Object<'py>> {
                    Self::apply(Op::$op, other, this)
                }

                fn $in_place(this: &Bound<Self>, other: &Object) -> Fallible<()> {
                    Self::update(this, Op::$op, other)
                }
            )*
        }
    };
}

class! {
    {
        #[new]
        #[classmethod]
        #[pyo3(signature = (*args, **options))]
        fn new(class: &Bound<PyType>, args: &Bound<PyTuple>, options: Option<&Bound<PyDict>>) -> Fallible<Self> {
            let (mut tensor, is_subclass) = (construct(args)?, !class.is(class.py().get_type::<Self>()));
            for (name, value) in options.into_iter().flatten() {
                match Device::extract(&value) {
                    Ok(Some(device)) if name.eq("device")? => tensor = tensor.to_device(device)?,
                    // The others are for a subclass's `__init__`.
                    _ if is_subclass => {}
                    _ => fail!(Type, "Tensor() got an unexpected keyword argument '{name}': use tensor(data, ...)"),
                }
            }
            let is_plain = |base: Object| base.getattr("__name__").is_ok_and(|name| ["Parameter", "Buffer"].contains(&name.to_string().as_str()));
            let spreads_class = is_subclass && !class.mro().into_iter().any(is_plain);
            SOME_CLASS_SPREADS.fetch_or(spreads_class, Relaxed);
            Ok(Self { spreads_class, ..tensor.into() })
        }

        /// A leaf of class `cls` that shares the elements of `data`.
        #[staticmethod]
        #[pyo3(signature = (cls, data, require_grad=false))]
        fn _make_subclass<'py>(cls: &Object<'py>, data: &Self, require_grad: bool) -> Fallible<Object<'py>> {
            let tensor = data.tensor().detach();
            tensor.set_requires_grad(require_grad)?;
            Self::instance_of(cls, tensor)
        }

        /// A view of this tensor as an object of class `cls`.
        fn as_subclass<'py>(&self, cls: &Object<'py>) -> Fallible<Object<'py>> {
            let tensor = self.tensor();
            Self::instance_of(cls, tensor.broadcast_to(tensor.shape())?)
        }

        /// The size of each dimension.
        #[getter]
        fn shape<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            output::size(py, self.tensor().shape())
        }

        /// The number of dimensions.
        #[getter]
        fn ndim(&self) -> usize {
            self.state.lock().tensor.rank()
        }

        /// The type of the elements.
        #[getter]
        fn dtype<'py>(&self, py: Python<'py>) -> Object<'py> {
            PyDType::object(py, self.state.lock().tensor.dtype())
        }

        /// Where the elements live.
        #[getter]
        fn device<'py>(&self, py: Python<'py>) -> Object<'py> {
            // Making the object may let other threads run, so the lock must be gone by then.
            PyDevice::object(py, self.tensor().device())
        }

        /// Whether the elements are on the GPU.
        #[getter]
        fn is_cuda(&self) -> bool {
            self.state.lock().tensor.device() == Device::Gpu
        }

        /// Whether the elements are on the host.
        #[getter]
        fn is_cpu(&self) -> bool {
            self.state.lock().tensor.device() == Device::Cpu
        }

        /// Whether `dispose` has been called.
        #[getter]
        fn is_disposed(&self) -> bool {
            self.state.lock().tensor.device() == Device::DISPOSED
        }

        /// Lets go of the elements, the gradient and the history now. Views keep what they share. Further use is an error.
        fn dispose(&self) {
            self.remember_grad(None);
            let owner = self.state.lock().gradient_of.take();
            let old = self.tensor();
            owner.iter().for_each(|owner| owner.exchange(&old, None));
            self.replace(old.disposed());
        }

        /// Whether gradients flow to this tensor.
        #[getter]
        fn get_requires_grad(&self) -> bool {
            self.state.lock().tensor.requires_grad()
        }

        #[setter]
        fn set_requires_grad(&self, required: bool) -> Fallible<()> {
            let tensor = self.tensor();
            require!(tensor.is_leaf(), Runtime, "you can only change requires_grad flags of leaf variables: use detach() on a computed tensor");
            Ok(tensor.set_requires_grad(required)?)
        }

        /// The gradient that backward passes have accumulated, or None.
        #[getter]
        fn get_grad<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, Self>>> {
            let Some(grad) = self.tensor().grad() else { return Ok(None) };
            let known = self.state.lock().grad_object.as_ref().map(|object| object.bind(py).clone());
            if let Some(known) = known.filter(|known| known.get().tensor().is(&grad)) {
                return Ok(Some(known));
            }
            let object = Bound::new(py, Self::from(grad))?;
            self.remember_grad(Some(&object));
            Ok(Some(object))
        }

        #[setter]
        fn set_grad(&self, grad: Option<&Bound<Self>>) -> Fallible<()> {
            self.tensor().set_grad(grad.map(|grad| grad.get().tensor()))?;
            self.remember_grad(grad);
            Ok(())
        }

        #[deleter]
        fn delete_grad(&self) -> PyResult<()> {
            Ok(self.set_grad(None)?)
        }

        /// The same elements, out of autograd's sight.
        #[getter]
        fn get_data<'py>(this: &Bound<'py, Self>) -> Fallible<Object<'py>> {
            Self::result(&Context { py: this.py(), arguments: &[Some(this.as_any().as_borrowed())] }, this.get().tensor().data())
        }

        #[setter]
        fn set_data(&self, data: &Self) -> Fallible<()> {
            let (tensor, data) = (self.tensor(), data.tensor());
            // `x.data += y` assigns the same elements back, which must not part a view from its base.
            if !tensor.array().is_same_view(data.array()) {
                self.replace(tensor.with_data(&data)?);
            }
            Ok(())
        }

        /// The recorded operation that made this tensor, or None.
        #[getter]
        fn grad_fn(&self) -> Option<PyNode> {
            self.tensor().grad_fn().map(PyNode)
        }

        /// Whether no recorded operation made this tensor.
        #[getter]
        fn is_leaf(&self) -> bool {
            self.tensor().is_leaf()
        }

        /// Whether `retain_grad` has taken effect.
        #[getter]
        fn retains_grad(&self) -> bool {
            self.tensor().retains_grad()
        }

        #[getter(_version)]
        fn version(&self) -> u64 {
            self.tensor().version()
        }

        #[getter(_base)]
        fn base(&self) -> Option<Self> {
            self.tensor().base().cloned().map(Self::from)
        }

        /// A view with the dimensions reversed.
        #[getter(T)]
        fn reversed<'py>(this: &Bound<'py, Self>) -> Fallible<Object<'py>> {
            Self::unary("permute", this, |tensor| tensor.permute(&(0..tensor.rank() as isize).rev().collect::<Vec<_>>()))
        }

        /// A view with the last two dimensions exchanged.
        #[getter(mT)]
        fn transposed<'py>(this: &Bound<'py, Self>) -> Fallible<Object<'py>> {
            Self::unary("transpose", this, |tensor| if tensor.rank() == 0 { tensor.permute(&[]) } else { tensor.matrix_transpose() })
        }

        fn __getitem__<'py>(this: &Bound<'py, Self>, key: &Object<'py>) -> Fallible<Object<'py>> {
            let (py, tensor, subscript) = (this.py(), this.get().tensor(), subscript::parse(key)?);
            let elements = |index: &rushlight::Index| if let rushlight::Index::Tensor(index) = index { index.numel() } else { 0 };
            let (elements, context) = (subscript.iter().map(elements).max().unwrap_or(0), &Context { py, arguments: &[Some(this.as_any().as_borrowed())] });
            profiled("index", context, || Self::result(context, guarded(|| Ok(run_sized(py, elements, || tensor.get(&subscript))?))?))
        }

        fn __setitem__(this: &Bound<Self>, key: &Object, value: &Object) -> Fallible<()> {
            let (py, tensor, subscript) = (this.py(), this.get().tensor(), subscript::parse(key)?);
            let Some(value) = Operand::extract(value)? else { fail!(Type, "can't assign a {} to a tensor: make it a tensor first", type_name(value)) };
            profiled("index_put_", &Context { py, arguments: &[Some(this.as_any().as_borrowed())] }, || {
                guarded(|| Ok(run_sized(py, value.elements(), || tensor.set(&subscript, value.arg()))?))?;
                Ok(py.None().into_bound(py))
            })
            .map(drop)
        }

        fn __len__(&self) -> Fallible<usize> {
            match self.state.lock().tensor.shape().first() {
                Some(&len) => Ok(len),
                None => fail!(Type, "len() of a 0-d tensor"),
            }
        }

        fn __iter__<'py>(this: &Bound<'py, Self>) -> Fallible<Object<'py>> {
            require!(this.get().ndim() > 0, Type, "iteration over a 0-d tensor");
            Ok(this.call_method0(intern!(this.py(), "unbind"))?.try_iter()?.into_any())
        }

        fn __bool__(&self) -> Fallible<bool> {
            Ok(self.tensor().is_nonzero()?)
        }

        fn __float__(&self) -> Fallible<f64> {
            Ok(self.only_element()?.to())
        }

        fn __int__<'py>(&self, py: Python<'py>) -> Fallible<Object<'py>> {
            Ok(match self.only_element()? {
                Scalar::Float(value) => py.get_type::<PyInt>().call1((PyFloat::new(py, value),))?,
                whole => PyInt::new(py, whole.to::<i64>()).into_any(),
            })
        }

        fn __index__(&self) -> Fallible<i64> {
            let tensor = self.tensor();
            require!(tensor.numel() == 1 && !tensor.dtype().is_float(), Type, "only integer tensors of a single element can be converted to an index");
            Ok(tensor.item()?.to())
        }

        fn __hash__(this: &Bound<Self>) -> usize {
            this.as_ptr().addr()
        }

        fn __richcmp__<'py>(this: &Bound<'py, Self>, other: &Object<'py>, comparison: CompareOp) -> Fallible<Object<'py>> {
            Self::apply([Op::Lt, Op::Le, Op::Eq, Op::Ne, Op::Gt, Op::Ge][comparison as usize], this, other)
        }

        fn __neg__<'py>(this: &Bound<'py, Self>) -> Fallible<Object<'py>> {
            Self::unary("neg", this, Tensor::neg)
        }

        fn __pos__(this: Bound<Self>) -> Fallible<Bound<Self>> {
            require!(this.get().tensor().dtype() != rushlight::DType::Bool, Runtime, "+: a bool tensor has no sign: convert it to a number type first");
            Ok(this)
        }

        fn __abs__<'py>(this: &Bound<'py, Self>) -> Fallible<Object<'py>> {
            Self::unary("abs", this, Tensor::abs)
        }

        fn __invert__<'py>(this: &Bound<'py, Self>) -> Fallible<Object<'py>> {
            require!(!this.get().tensor().dtype().is_float(), Type, "~ (operator.invert) is only implemented on integer and Boolean-type tensors");
            Self::unary("bitwise_not", this, Tensor::bitwise_not)
        }

        fn __matmul__<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> Fallible<Object<'py>> {
            Self::multiply(this, other)
        }

        fn __rmatmul__<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> Fallible<Object<'py>> {
            Self::multiply(other, this)
        }

        fn __pow__<'py>(this: &Bound<'py, Self>, other: &Object<'py>, modulus: Option<&Object>) -> Fallible<Object<'py>> {
            require!(modulus.is_none(), Type, "pow() of a tensor takes no modulus");
            Self::apply(Op::Pow, this, other)
        }

        fn __rpow__<'py>(this: &Bound<'py, Self>, other: &Object<'py>, modulus: Option<&Object>) -> Fallible<Object<'py>> {
            require!(modulus.is_none(), Type, "pow() of a tensor takes no modulus");
            Self::apply(Op::Pow, other, this)
        }

        fn __ipow__(this: &Bound<Self>, other: &Object, _modulus: Option<&Object>) -> Fallible<()> {
            Self::update(this, Op::Pow, other)
        }

        fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
            let Some(state) = self.is_filled_in.then(|| self.state.try_lock()).flatten() else { return Ok(()) };
            let mut outcome = visit.call(&state.grad_object);
            state.tensor.visit_owned_callbacks(&mut |callback| {
                if outcome.is_ok() {
                    outcome = visit.call(Callback::function_of(callback));
                }
            });
            outcome
        }

        fn __clear__(&self) {
            self.remember_grad(None);
            self.replace(self.tensor().detach());
        }
    }
    Add __add__ __radd__ __iadd__,
    Sub __sub__ __rsub__ __isub__,
    Mul __mul__ __rmul__ __imul__,
    Div __truediv__ __rtruediv__ __itruediv__,
    FloorDivide __floordiv__ __rfloordiv__ __ifloordiv__,
    Remainder __mod__ __rmod__ __imod__,
    BitwiseAnd __and__ __rand__ __iand__,
    BitwiseOr __or__ __ror__ __ior__,
    BitwiseXor __xor__ __rxor__ __ixor__,
    ShiftLeft __lshift__ __rlshift__ __ilshift__,
    ShiftRight __rshift__ __rrshift__ __irshift__,
}
