//! A back end that computes nothing. Each of its arrays is one element, and remembers how it would be computed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Array, Backend, Fused, Map, Memory, Operand, RandomStream, Runs};
use crate::base::{DType, Device, Error, ErrorKind, Result, Scalar, bail, ensure, with_element};
use crate::pointwise::{Class, Expr, Formula};

pub struct Tracer;

/// How one value comes about.
struct Value {
    /// A value is made later than its inputs.
    id: u64,
    dtype: DType,
    origin: Origin,
}

enum Origin {
    Argument,
    Number(Scalar),
    Computed(Formula, Class, Vec<Arc<Value>>),
}

impl Value {
    fn new(dtype: DType, origin: Origin) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { id: NEXT_ID.fetch_add(1, Relaxed), dtype, origin })
    }

    fn inputs(&self) -> &[Arc<Self>] {
        if let Origin::Computed(.., inputs) = &self.origin { inputs } else { &[] }
    }

    fn take_inputs(&mut self) -> Vec<Arc<Self>> {
        if let Origin::Computed(.., inputs) = &mut self.origin { std::mem::take(inputs) } else { Vec::new() }
    }

    /// Whether it is worked out in integer arithmetic on something wider than truth values.
    fn needs_integers(&self) -> bool {
        let is_wide = |input: &Arc<Self>| input.dtype != DType::Bool && !matches!(input.origin, Origin::Number(_));
        let is_integer_work = |formula: &Formula, class: &Class| !class.is_float() && !formula.is_identity();
        matches!(&self.origin, Origin::Computed(formula, class, inputs)
            if is_integer_work(formula, class) && inputs.iter().any(is_wide))
    }
}

impl Drop for Value {
    /// A loop, since recursion would overflow the stack on a long chain.
    fn drop(&mut self) {
        let mut released = self.take_inputs();
        while let Some(input) = released.pop() {
            released.extend(Arc::into_inner(input).map_or_else(Vec::new, |mut input| input.take_inputs()));
        }
    }
}

type Cell = Mutex<Option<Arc<Value>>>;

fn cell(array: &Array) -> Result<&Cell> {
    match &array.buffer.memory {
        Memory::Device(handle) if array.numel() == 1 && handle.is::<Cell>() => Ok(handle.downcast_ref().unwrap()),
        _ => Err(Tracer.lacks("a tensor with dimensions")),
    }
}

fn value_of(array: &Array) -> Result<Arc<Value>> {
    let value = cell(array)?.lock().clone().unwrap_or_else(|| Value::new(array.dtype, Origin::Number(0.into())));
    if value.dtype == array.dtype { Ok(value) } else { Err(Tracer.lacks("a view in another dtype")) }
}

fn store(out: &Array, origin: Origin) -> Result<()> {
    let mut cell = cell(out)?.lock();
    let is_argument = cell.as_ref().is_some_and(|value| matches!(value.origin, Origin::Argument));
    ensure!(!is_argument, Runtime, "an elementwise function cannot write to its arguments: return a new value");
    *cell = Some(Value::new(out.dtype, origin));
    Ok(())
}

impl Fused for Tracer {
    fn rearrange(&self, _: &Array, _: &[Runs], _: &Array) -> Result<bool> {
        Err(self.lacks("the order of elements"))
    }
}

impl Backend for Tracer {
    fn lacks(&self, what: &str) -> Error {
        let message = format!("an elementwise function sees one element of each argument, so it cannot use {what}");
        Error::new(ErrorKind::Runtime, message + ": work that out beforehand, and pass it as an argument")
    }

    fn allocate(&self, _: usize, _: DType) -> Result<Memory> {
        Ok(Memory::Device(Box::new(Cell::default())))
    }

    fn upload(&self, bytes: &[u8], out: &Array) -> Result<()> {
        cell(out)?;
        // SAFETY: the bytes are one element, as `cell` checked, and any bytes are valid for a type that is not `bool`.
        let number = with_element!(if out.dtype == DType::Bool { DType::U8 } else { out.dtype }, T => unsafe {
            bytes.as_ptr().cast::<T>().read_unaligned().into()
        });
        store(out, Origin::Number(number))
    }

    fn download(&self, _: &Array, _: &mut [u8]) -> Result<()> {
        bail!(
            Runtime,
            "an elementwise function cannot branch on a value or turn it into a number, since it is traced once for \
             all values: use where(condition, a, b), and tensor functions in the place of those of `math`"
        )
    }

    fn map(&self, map: Map, out: &Array) -> Result<()> {
        let input = |operand: &Operand| match *operand {
            Operand::Array(array) => value_of(array),
            Operand::Scalar(number) => Ok(Value::new(number.dtype(), Origin::Number(number))),
            Operand::Position => Err(self.lacks("positions")),
        };
        let inputs = map.inputs.iter().map(input).collect::<Result<_>>()?;
        store(out, Origin::Computed(map.formula.clone(), map.class, inputs))
    }

    fn random(&self, _: RandomStream, _: &Array) -> Result<()> {
        Err(self.lacks("random numbers"))
    }
}

/// A stand-in for an argument.
pub fn argument(dtype: DType) -> Result<Array> {
    let array = Array::empty(&[], dtype, Device::TRACED)?;
    store(&array, Origin::Argument).map(|()| array)
}

/// The steps that lead to a result, each after its inputs.
pub struct Recording(Vec<Arc<Value>>);

impl Recording {
    pub fn of(result: &Array) -> Result<Self> {
        let (mut found, mut unvisited) = (FxHashMap::default(), vec![value_of(result)?]);
        while let Some(value) = unvisited.pop() {
            if found.insert(value.id, value.clone()).is_none() {
                unvisited.extend_from_slice(value.inputs());
            }
        }
        let mut values: Vec<_> = found.into_values().collect();
        values.sort_unstable_by_key(|value| value.id);
        Ok(Self(values))
    }

    pub fn operations(&self) -> usize {
        self.0.iter().filter(|value| !value.inputs().is_empty()).count()
    }

    /// One type in which all the steps can be computed.
    pub fn class(&self) -> Class {
        let has = |class| {
            self.0.iter().any(|value| match value.origin {
                Origin::Number(_) => false,
                Origin::Computed(_, own, _) if own == class => true,
                _ => Class::of(value.dtype) == class,
            })
        };
        match (has(Class::F32), has(Class::I64)) {
            _ if has(Class::F64) => Class::F64,
            (true, _) if self.0.iter().any(|value| value.needs_integers()) => Class::F64,
            (true, _) => Class::F32,
            (false, true) => Class::I64,
            (false, false) => Class::I32,
        }
    }

    /// All the steps as one formula of the arguments.
    pub fn formula(&self, arguments: &[&Array]) -> Result<Formula> {
        let ids: Vec<u64> = arguments.iter().map(|array| Ok(value_of(array)?.id)).collect::<Result<_>>()?;
        let class = self.class();
        Formula::try_new("elementwise", ids.len(), |arguments| {
            let mut known: FxHashMap<u64, Expr> = ids.iter().copied().zip(arguments.iter().copied()).collect();
            let last = &self.0[self.0.len() - 1];
            for value in &self.0 {
                let expr = match &value.origin {
                    Origin::Argument if known.contains_key(&value.id) => continue,
                    Origin::Argument => return Err(Tracer.lacks("an argument of another such function")),
                    Origin::Number(Scalar::Int(number)) if number.unsigned_abs() > 1 << 53 => {
                        return Err(Tracer.lacks("an integer constant beyond 2**53"));
                    }
                    Origin::Number(number) => arguments[0].constant(number.to()),
                    Origin::Computed(formula, own, inputs) => {
                        let exprs: Vec<_> = inputs.iter().map(|input| known[&input.id]).collect();
                        let expr = formula.inline(&exprs, class.is_float() && !own.is_float(), value.dtype)?;
                        let is_cast = formula.is_identity() && inputs[0].dtype != value.dtype;
                        // Floating-point arithmetic keeps all the bits that the class has, until the result is stored.
                        let is_kept = value.dtype.is_float() && (!is_cast || value.id == last.id);
                        if is_kept { expr } else { expr.converted(*own, value.dtype, class) }
                    }
                };
                known.insert(value.id, expr);
            }
            Ok(known[&last.id])
        })
    }
}
