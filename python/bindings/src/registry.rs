//! Turns one declaration into a Python function and a method of `Tensor`.
//!
//! All share one argument parser, so `axis=`, `out=`, sizes given one by one and the wording of a `TypeError` are
//! written once. A `#[pyfunction]` and a `#[pymethods]` entry for each would say everything twice.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::OnceLock;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use rushlight::Shape;
use rushlight::backend::profiler::Span;

use crate::argument::Argument;
use crate::error::{Fallible, fail, guarded, require, type_name};
use crate::profiling::{self, holds_tensors};
use crate::tensor::PyTensor;
use crate::{nested, output};

/// Where a function is offered, and what the parser does for it.
pub type Flags = u16;

/// A top-level function.
pub const FUNCTION: Flags = 1;
/// A method of `Tensor`.
pub const METHOD: Flags = 2;
pub const KERNEL: Flags = 4;
pub const RUNTIME: Flags = 8;
/// Keeps the interpreter's lock however large its tensors are, because it does not touch their elements.
pub const QUICK: Flags = 16;
/// The function also takes `out=`.
pub const OUT: Flags = 32;
/// That `out=` must have the result's own dtype.
pub const SAME_DTYPE: Flags = 64;
/// Elementwise in its first two operands, of which the second may be nested lists. It also takes `strict=`.
pub const BINARY: Flags = 128;
/// Its first keyword-only parameter may instead come second, as in the old `add_(alpha, other)`.
pub const OLD_FACTOR: Flags = 256;
pub const OPERATOR: Flags = FUNCTION | METHOD | OUT;
pub const VIEW: Flags = FUNCTION | METHOD | QUICK;

const NAMESPACES: [(Flags, &str); 4] =
    [(FUNCTION, "function"), (METHOD, "method"), (KERNEL, "kernels"), (RUNTIME, "runtime")];
const MOST_PARAMETERS: usize = 12;
/// Calls on at least this many elements let other Python threads run.
const LARGE: usize = 1 << 15;

#[derive(Clone)]
pub struct Parameter {
    pub name: &'static str,
    pub hint: String,
    /// As Python spells it.
    pub default: Option<&'static str>,
    /// Whether, as the last positional parameter, it collects all further arguments.
    pub variadic: bool,
}

impl Parameter {
    pub fn of<T: Argument>(name: &'static str, default: Option<&'static str>) -> Self {
        Self { name: name.trim_start_matches("r#"), hint: T::hint(), default, variadic: T::VARIADIC }
    }
}

pub type Body = Box<dyn for<'py> Fn(&Call<'_, 'py>) -> Fallible<Bound<'py, PyAny>> + Send + Sync>;

pub struct Function {
    pub name: String,
    pub summary: &'static str,
    pub flags: Flags,
    pub parameters: Vec<Parameter>,
    /// How many parameters may be given by position.
    pub positional: usize,
    pub returns: String,
    pub body: Body,
}

/// Declares functions: `[FLAGS] fn name(a: T, b: U = default; keyword_only: V = default) -> R { body }`.
///
/// Defaults are Python expressions. The body may use `?`, and runs without the interpreter's lock on large tensors.
macro_rules! define {
    ($list:ident; $(#[doc = $summary:literal] [$flags:expr] fn $name:ident($($parameter:ident: $type:ty $(= $default:expr)?),*
        $(; $($keyword:ident: $keyword_type:ty = $keyword_default:expr),*)?) -> $returns:ty $body:block)*) => {$(
        $list.push($crate::registry::Function {
            name: stringify!($name).trim_start_matches("r#").into(),
            summary: $summary,
            flags: $flags,
            parameters: vec![
                $($crate::registry::Parameter::of::<$type>(stringify!($parameter), None $(.or(Some(stringify!($default))))?),)*
                $($($crate::registry::Parameter::of::<$keyword_type>(stringify!($keyword), Some(stringify!($keyword_default))),)*)?
            ],
            positional: <[&str]>::len(&[$(stringify!($parameter)),*]),
            returns: <$returns as $crate::output::Output>::hint(),
            body: Box::new(|call| {
                #[allow(unused_mut, unused_variables)]
                let mut reader = call.reader();
                $(let $parameter: $type = reader.next()?;)*
                $($(let $keyword: $keyword_type = reader.next()?;)*)?
                #[allow(clippy::needless_question_mark, clippy::unit_arg)]
                call.finish::<$returns>(reader.elements, move || Ok($body))
            }),
        });
    )*};
}

pub(crate) use define;

/// The arguments of one call, in the order of the parameters.
pub struct Call<'a, 'py> {
    pub py: Python<'py>,
    function: &'a Function,
    arguments: &'a [Option<Borrowed<'a, 'py, PyAny>>],
}

pub struct Reader<'a, 'py> {
    call: &'a Call<'a, 'py>,
    position: usize,
    /// The number of elements in the tensors read so far.
    pub elements: usize,
}

impl Reader<'_, '_> {
    #[inline]
    pub fn next<T: Argument>(&mut self) -> Fallible<T> {
        let object = self.call.arguments[self.position].expect("the parser fills every place");
        self.position += 1;
        let value = T::extract(&object)?.ok_or_else(|| self.wrong_type(&object))?;
        self.elements = self.elements.saturating_add(value.elements());
        Ok(value)
    }

    #[cold]
    fn wrong_type(&self, object: &Bound<PyAny>) -> rushlight::Error {
        let (function, found) = (self.call.function, type_name(object));
        let Parameter { name, hint, .. } = &function.parameters[self.position - 1];
        rushlight::Error::new(
            rushlight::ErrorKind::Type,
            format!("{}(): argument '{name}' must be {hint}, not {found}", function.name),
        )
    }
}

/// Runs `work`, letting other Python threads run meanwhile if it is large.
#[inline]
pub fn run_sized<T: Send>(py: Python, elements: usize, work: impl FnOnce() -> T + Send) -> T {
    if elements < LARGE { work() } else { crate::interpreter::detach(py, work) }
}

impl<'a, 'py> Call<'a, 'py> {
    #[inline]
    pub fn reader(&'a self) -> Reader<'a, 'py> {
        Reader { call: self, position: 0, elements: 0 }
    }

    /// Runs the work and converts its result.
    #[inline]
    pub fn finish<R: output::Output + Send>(
        &self,
        elements: usize,
        work: impl FnOnce() -> Fallible<R> + Send,
    ) -> Fallible<Bound<'py, PyAny>> {
        let elements = if self.function.flags & QUICK == 0 { elements } else { 0 };
        run_sized(self.py, elements, work)?.into_python(&output::Context { py: self.py, arguments: self.arguments })
    }
}

/// A function as one namespace offers it.
struct Entry {
    function: &'static Function,
    namespace: Flags,
    defaults: Vec<Option<Py<PyAny>>>,
}

static ENTRIES: OnceLock<Vec<Entry>> = OnceLock::new();

impl Entry {
    fn takes_out(&self) -> bool {
        self.namespace == FUNCTION && self.function.flags & OUT != 0
    }

    fn is_binary(&self) -> bool {
        self.function.flags & BINARY != 0
    }

    /// Whether a call with one positional argument too many has its factor second.
    #[cold]
    fn has_old_factor(&self, second: Option<Borrowed<PyAny>>) -> bool {
        self.function.flags & OLD_FACTOR != 0
            && second.is_some_and(|second| PyTensor::of(&second).is_none_or(|tensor| tensor.rank() == 0))
    }

    fn signature(&self, annotated: bool) -> String {
        let Function { parameters, positional, returns, .. } = self.function;
        let out = Parameter { name: "out", hint: "Any".into(), default: Some("None"), variadic: false };
        let (mut parts, mut keyword_only) = (Vec::new(), false);
        let strict = Parameter::of::<bool>("strict", Some("False"));
        let shared = self.is_binary().then_some(&strict).into_iter().chain(self.takes_out().then_some(&out));
        for (index, parameter) in parameters.iter().chain(shared).enumerate() {
            let Parameter { name, hint, default, variadic } = parameter;
            if index >= *positional && !std::mem::replace(&mut keyword_only, true) {
                parts.push("*".to_string());
            }
            let collects = *variadic && index + 1 == *positional;
            keyword_only |= collects;
            parts.push(match (annotated, default.filter(|_| !collects)) {
                _ if index == 0 && self.namespace == METHOD => if annotated { "self" } else { "$self" }.into(),
                (true, _) if collects => format!("*{name}: {hint}"),
                (false, _) if collects => format!("*{name}"),
                (true, Some(default)) => format!("{name}: {hint} = {default}"),
                (true, None) => format!("{name}: {hint}"),
                (false, Some(default)) => format!("{name}={default}"),
                (false, None) => name.to_string(),
            });
        }
        format!("({}){}", parts.join(", "), if annotated { format!(" -> {returns}") } else { String::new() })
    }

    fn place_of(&self, keyword: &str) -> Option<usize> {
        let find = |wanted: &str| self.function.parameters.iter().position(|parameter| parameter.name == wanted);
        find(keyword).or_else(|| {
            find(match keyword {
                "axis" | "dims" => "dim",
                "keepdims" => "keepdim",
                "x" | "a" | "x1" | "self" => "input",
                "x2" => "other",
                "shape" => "size",
                "from" => "a",
                "to" => "b",
                _ => return None,
            })
        })
    }

    /// The places of `dtype` and `device`, with those of `out`, unless that would turn floats into integers.
    #[cold]
    fn implied_by_out<'py>(
        &self,
        out: &Bound<'py, PyAny>,
        input: Option<Borrowed<PyAny>>,
    ) -> PyResult<Vec<(usize, Bound<'py, PyAny>)>> {
        let category = |object: &Bound<PyAny>| PyTensor::of(object).map(|tensor| tensor.dtype().category());
        if category(out).is_none() || input.and_then(|input| category(&input)) > category(out) {
            return Ok(Vec::new());
        }
        let implied = |name| self.place_of(name).map(|place| Ok((place, out.getattr(name)?)));
        ["dtype", "device"].into_iter().filter_map(implied).collect()
    }

    /// `values` holds the positional arguments, then one for each of `keywords`.
    fn call<'a, 'py>(
        &'a self,
        py: Python<'py>,
        receiver: Option<Borrowed<'a, 'py, PyAny>>,
        values: impl ExactSizeIterator<Item = Borrowed<'a, 'py, PyAny>> + Clone,
        keywords: Option<Borrowed<'a, 'py, PyTuple>>,
    ) -> Fallible<Bound<'py, PyAny>> {
        let (function, name) = (self.function, &self.function.name);
        let (first, by_position) =
            (usize::from(receiver.is_some()), values.len() - keywords.map_or(0, |keywords| keywords.len()));
        let (collected, listed, implied);
        let mut arguments = [None; MOST_PARAMETERS];
        arguments[0] = receiver;
        arguments[first..function.positional]
            .iter_mut()
            .zip(values.clone().take(by_position))
            .for_each(|(place, value)| *place = Some(value));
        if first + by_position == function.positional + 1 && self.has_old_factor(arguments[1]) {
            arguments[function.positional] = values.clone().nth(by_position - 1);
            arguments[1..=function.positional].rotate_left(1);
        } else if first + by_position > function.positional {
            let collects = function.positional > first && function.parameters[function.positional - 1].variadic;
            require!(
                collects,
                Type,
                "{name}() takes {} positional arguments, not {by_position}: {name}{}",
                function.positional - first,
                self.signature(true)
            );
            collected =
                PyTuple::new(py, values.clone().take(by_position).skip(function.positional - 1 - first))?.into_any();
            arguments[function.positional - 1] = Some(collected.as_borrowed());
        }
        let (mut out, mut is_strict) = (None, false);
        for (keyword, value) in
            keywords.iter().flat_map(|keywords| keywords.iter_borrowed()).zip(values.skip(by_position))
        {
            let keyword = keyword.cast::<PyString>().map_err(PyErr::from)?;
            let keyword = keyword.to_str()?;
            match self.place_of(keyword) {
                Some(place) if arguments[place].is_none() => arguments[place] = Some(value),
                Some(_) => fail!(Type, "{name}() got multiple values for argument '{keyword}'"),
                None if keyword == "strict" && self.is_binary() => is_strict = value.is_truthy()?,
                None if keyword == "out" && self.takes_out() => out = Some(value).filter(|value| !value.is_none()),
                None => fail!(
                    Type,
                    "{name}() got an unexpected keyword argument '{keyword}': {name}{}",
                    self.signature(true)
                ),
            }
        }
        if let Some(out) = out {
            implied = self.implied_by_out(&out, arguments[0])?;
            for (place, value) in &implied {
                arguments[*place] = arguments[*place].filter(|given| !given.is_none()).or(Some(value.as_borrowed()));
            }
        }
        for (place, default) in self.defaults.iter().enumerate() {
            if arguments[place].is_none() {
                let Some(default) = default else {
                    fail!(Type, "{name}() missing required argument '{}'", function.parameters[place].name)
                };
                arguments[place] = Some(default.bind_borrowed(py));
            }
        }
        if let ([Some(first), Some(second), ..], true) = (arguments, self.is_binary()) {
            listed = nested::operand_beside(&first, &second)?;
            let second = *arguments[1].insert(listed.as_ref().map_or(second, Bound::as_borrowed));
            if is_strict {
                require_equal_shapes(name, &first, &second)?;
            }
        }
        let result = self.run(py, &arguments[..self.defaults.len()])?;
        out.map_or(Ok(()), |out| output::write_out(name, &result, &out, function.flags & SAME_DTYPE != 0))?;
        Ok(out.map_or(result, |out| out.to_owned()))
    }

    /// Runs the body, and tells the profiler of a call that makes tensors or works on their elements.
    #[inline]
    fn run<'py>(&self, py: Python<'py>, arguments: &[Option<Borrowed<'_, 'py, PyAny>>]) -> Fallible<Bound<'py, PyAny>> {
        let (function, span) = (self.function, Span::begin());
        let result = (function.body)(&Call { py, function, arguments })?;
        if let Some(span) = span.filter(|_| self.namespace != RUNTIME)
            && (holds_tensors(&result)
                || (function.flags & QUICK == 0 && arguments.iter().flatten().any(|it| holds_tensors(it))))
        {
            profiling::report(span, &function.name, &output::Context { py, arguments }, &result);
        }
        Ok(result)
    }
}

/// What `strict=True` asks of two tensors.
#[cold]
fn require_equal_shapes(name: &str, first: &Bound<PyAny>, second: &Bound<PyAny>) -> Fallible<()> {
    if let (Some(a), Some(b)) = (PyTensor::of(first), PyTensor::of(second)) {
        let (a, b) = (Shape(a.shape()), Shape(b.shape()));
        require!(a.0 == b.0, Runtime, "{name}: with strict=True the shapes must be equal, not {a} and {b}");
    }
    Ok(())
}

/// # Safety
/// The arguments must be those of a `METH_FASTCALL | METH_KEYWORDS` call.
#[inline(never)]
unsafe fn enter(
    index: usize,
    receiver: *mut ffi::PyObject,
    values: *const *mut ffi::PyObject,
    count: ffi::Py_ssize_t,
    keywords: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    // SAFETY: the interpreter is calling, so it runs and this thread is attached. It lends valid objects for the call:
    // `count` positional values, then one for each name in `keywords`, which is null or a tuple.
    unsafe {
        Python::attach_unchecked(|py| {
            let entry = &ENTRIES.get().expect("entries are made before functions")[index];
            let keywords = Borrowed::from_ptr_or_opt(py, keywords).map(|keywords| keywords.cast_unchecked::<PyTuple>());
            let values = (0..count as usize + keywords.map_or(0, |keywords| keywords.len()))
                .map(|at| Borrowed::from_ptr(py, *values.add(at)));
            let receiver = (entry.namespace == METHOD).then(|| Borrowed::from_ptr(py, receiver));
            guarded(|| entry.call(py, receiver, values, keywords)).map(Bound::into_ptr).unwrap_or_else(|failure| {
                PyErr::from(failure).restore(py);
                std::ptr::null_mut()
            })
        })
    }
}

/// A method's C function is told nothing of which method it is, so each entry has one of its own.
unsafe extern "C" fn trampoline<const HIGH: usize, const LOW: usize>(
    receiver: *mut ffi::PyObject,
    values: *const *mut ffi::PyObject,
    count: ffi::Py_ssize_t,
    keywords: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    // SAFETY: only the interpreter calls this, with the convention that `install` declares.
    unsafe { enter(32 * HIGH + LOW, receiver, values, count, keywords) }
}

macro_rules! trampolines {
    ($($digit:literal)*) => { trampolines!(@rows [$($digit)*] $($digit)*) };
    (@rows $digits:tt $($high:literal)*) => { [$(trampolines!(@row $high $digits)),*] };
    (@row $high:literal [$($low:literal)*]) => { [$(trampoline::<$high, $low>),*] };
}

static TRAMPOLINES: [[ffi::PyCFunctionFastWithKeywords; 32]; 32] =
    trampolines!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);

/// The namespace, name and annotated signature of every entry.
pub fn signatures() -> Vec<(&'static str, String, String)> {
    let describe = |entry: &Entry| {
        let namespace = NAMESPACES.iter().find(|(flag, _)| *flag == entry.namespace).map_or("", |(_, name)| *name);
        (namespace, entry.function.name.clone(), entry.signature(true))
    };
    ENTRIES.get().into_iter().flatten().map(describe).collect()
}

fn entries(py: Python, functions: &'static [Function]) -> PyResult<Vec<Entry>> {
    let (mut entries, mut values) = (Vec::new(), HashMap::<&str, Py<PyAny>>::new());
    for function in functions {
        for text in function.parameters.iter().filter_map(|parameter| parameter.default) {
            if !values.contains_key(text) {
                values.insert(text, py.eval(&CString::new(text)?, None, None)?.unbind());
            }
        }
        for (namespace, _) in NAMESPACES.into_iter().filter(|(flag, _)| function.flags & flag != 0) {
            let defaults =
                function.parameters.iter().map(|parameter| parameter.default.map(|text| values[text].clone_ref(py)));
            entries.push(Entry { function, namespace, defaults: defaults.collect() });
        }
    }
    Ok(entries)
}

/// Adds the functions to the module, to its `kernels` and `runtime`, and to `Tensor`.
pub fn install(module: &Bound<PyModule>, functions: Vec<Function>) -> PyResult<()> {
    let (py, class) = (module.py(), module.py().get_type::<PyTensor>());
    let made = entries(py, functions.leak())?;
    assert!(made.len() <= TRAMPOLINES.as_flattened().len(), "each entry needs a trampoline");
    let (kernels, runtime) =
        (PyModule::new(py, "rushlight._core.kernels")?, PyModule::new(py, "rushlight._core.runtime")?);
    for (entry, &trampoline) in ENTRIES.get_or_init(|| made).iter().zip(TRAMPOLINES.as_flattened()) {
        let name = entry.function.name.as_str();
        let note = if name.ends_with('_') { " Changes the tensor in place, and returns it." } else { "" };
        let doc = format!("{name}{}\n--\n\n{}{note}", entry.signature(false), entry.function.summary.trim());
        let definition = Box::leak(Box::new(ffi::PyMethodDef {
            ml_name: CString::new(name)?.into_raw(),
            ml_meth: ffi::PyMethodDefPointer { PyCFunctionFastWithKeywords: trampoline },
            ml_flags: ffi::METH_FASTCALL | ffi::METH_KEYWORDS,
            ml_doc: CString::new(doc)?.into_raw(),
        }));
        let home = match entry.namespace {
            KERNEL => &kernels,
            RUNTIME => &runtime,
            _ => module,
        };
        // SAFETY: the definition and its strings live for ever, and both calls return a new reference or an error.
        unsafe {
            if entry.namespace == METHOD {
                class.setattr(
                    name,
                    Bound::from_owned_ptr_or_err(py, ffi::PyDescr_NewMethod(class.as_type_ptr(), definition))?,
                )?;
            } else {
                let function = ffi::PyCFunction_NewEx(definition, home.as_ptr(), home.name()?.as_ptr());
                home.add(name, Bound::from_owned_ptr_or_err(py, function)?)?;
            }
        }
    }
    for (name, namespace) in [("kernels", kernels), ("runtime", runtime)] {
        py.import("sys")?.getattr("modules")?.set_item(namespace.name()?, &namespace)?;
        module.setattr(name, namespace)?;
    }
    Ok(())
}
