//! What users add themselves: elementwise functions, shaders and back ends.

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rushlight::backend::gpu::{Role, Shader};
use rushlight::{Arg, DType, Device, Elementwise, Tensor};
use smallvec::SmallVec;

use crate::argument::{Argument, Ints, Object, Operand, arguments};
use crate::backend::PyBackend;
use crate::error::{Fallible, fail, require, type_name};
use crate::output::Plain;
use crate::registry::{Function, KERNEL, RUNTIME, define};
use crate::tensor::PyTensor;

/// The traces of one function, each with the dtypes that it serves.
#[pyclass(frozen, module = "rushlight._core")]
#[derive(Default)]
struct Traces(Mutex<Vec<(SmallVec<[DType; 6]>, Elementwise)>>);

#[pyclass(frozen, module = "rushlight._core")]
struct Compiled(Shader);

arguments! {
    Py<Traces>, "Any", |object| object.extract().ok();
    Py<Compiled>, "Any", |object| object.extract().ok();
}

fn call_on(function: &Object, tensors: &[Tensor]) -> Fallible<Tensor> {
    crate::interpreter::attach(|py| {
        let result = function.bind(py).call1(PyTuple::new(py, tensors.iter().cloned().map(PyTensor::from))?)?;
        let Some(result) = PyTensor::of(&result) else {
            fail!(Type, "an elementwise function must return one tensor, not a {}", type_name(&result))
        };
        Ok(result)
    })
}

impl Traces {
    fn apply(&self, function: &Object, args: &[Arg]) -> Fallible<Tensor> {
        require!(
            args.iter().any(|arg| arg.tensor().is_some()),
            Type,
            "an elementwise function needs at least one tensor"
        );
        let dtypes = Elementwise::dtypes_for(args);
        let known = self.0.lock().iter().find(|(served, _)| *served == dtypes).map(|(_, traced)| traced.clone());
        if let Some(traced) = known {
            return Ok(traced.evaluate(args)?);
        }
        let traced = Elementwise::trace(&dtypes, |tensors| Ok(call_on(function, tensors)?))?;
        self.0.lock().push((dtypes, traced.clone()));
        Ok(traced.evaluate(args)?)
    }
}

/// A shader, the threads in its workgroup, and the name of each parameter with whether it is written.
type Description = (Compiled, [u32; 3], Vec<(String, bool)>);

pub fn declare(list: &mut Vec<Function>) {
    define! { list;
        /// An empty store of traces for `kernels.elementwise`.
        [RUNTIME] fn new_traces() -> Plain<Traces> { Plain(Traces::default()) }
        /// Applies `function` as one pass over memory, tracing it first if `traces` has none for these dtypes.
        [KERNEL] fn elementwise(arguments: Vec<Operand>, function: Object, traces: Py<Traces>) -> Tensor {
            traces.get().apply(&function, &Operand::args(&arguments))?
        }
        /// A shader, the threads in its workgroup, and the name of each parameter with whether it is written.
        [RUNTIME] fn compile_shader(source: String, entry_point: Option<String>) -> Plain<Description> {
            let shader = Shader::compile(&source, entry_point.as_deref())?;
            let parameters = shader.parameters().iter().map(|it| (it.name.clone(), matches!(it.role, Role::Array { written: true, .. })));
            let (size, parameters) = (shader.workgroup_size(), parameters.collect());
            Plain((Compiled(shader), size, parameters))
        }
        /// Runs a shader on a grid of workgroups.
        [KERNEL] fn launch_shader(arguments: Vec<Operand>, shader: Py<Compiled>, workgroups: Ints) -> () {
            let Ok(workgroups) = workgroups.sizes()?[..].try_into() else { fail!(Value, "a grid of workgroups has three axes") };
            shader.get().0.launch(&Operand::args(&arguments), workgroups)?
        }
        /// Adds a device that the methods of `backend` serve.
        [RUNTIME] fn register_backend(name: String, backend: Object) -> Device { rushlight::backend::register(&name, PyBackend(backend))? }
    }
}
