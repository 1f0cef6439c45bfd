use std::fmt;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use half::{bf16, f16};

use super::{Result, Scalar, ensure};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum DType {
    Bool,
    U8,
    U16,
    U32,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
}

/// A family of dtypes. Mixing two families gives the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Category {
    Bool,
    Int,
    Float,
}

impl DType {
    /// Every dtype, in the order of declaration.
    pub const ALL: [Self; 12] = {
        use DType::*;
        [Bool, U8, U16, U32, I8, I16, I32, I64, F16, BF16, F32, F64]
    };

    /// The name in PyTorch and NumPy, such as `float32`.
    pub fn name(self) -> &'static str {
        [
            "bool", "uint8", "uint16", "uint32", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32",
            "float64",
        ][self as usize]
    }

    /// Bytes in one element.
    #[inline]
    pub fn size(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }

    /// The family that this dtype belongs to.
    #[inline]
    pub fn category(self) -> Category {
        match self {
            Self::Bool => Category::Bool,
            Self::F16 | Self::BF16 | Self::F32 | Self::F64 => Category::Float,
            _ => Category::Int,
        }
    }

    /// Whether this is a floating-point dtype.
    #[inline]
    pub fn is_float(self) -> bool {
        self.category() == Category::Float
    }

    /// Whether this is one of the two 16-bit floating-point dtypes.
    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// Whether negative numbers exist.
    pub fn is_signed(self) -> bool {
        !matches!(self, Self::Bool | Self::U8 | Self::U16 | Self::U32)
    }

    /// The least and the greatest value: the infinities, if there are any.
    pub fn limits(self) -> [Scalar; 2] {
        let most = i64::MAX >> (64 - 8 * self.size() - usize::from(!self.is_signed()));
        match self.category() {
            Category::Bool => [false, true].map(Scalar::Bool),
            Category::Int => [if self.is_signed() { !most } else { 0 }, most].map(Scalar::Int),
            Category::Float => [f64::NEG_INFINITY, f64::INFINITY].map(Scalar::Float),
        }
    }

    /// The dtype that intermediate results are kept in: `float32` for the 16-bit floats.
    pub fn widened(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }

    /// This dtype if it is floating-point, or else the default one.
    pub fn or_default_float(self) -> Self {
        if self.is_float() { self } else { default_dtype() }
    }

    /// The smallest dtype that both convert to.
    #[inline]
    pub fn promote(self, other: Self) -> Self {
        if self == other {
            return self;
        }
        let rank = |dtype: Self| (dtype.category(), dtype.size(), !dtype.is_signed());
        let (low, high) = if rank(self) < rank(other) { (self, other) } else { (other, self) };
        match high {
            Self::F16 | Self::BF16 if low.is_half() => Self::F32,
            Self::U8 if low.is_signed() => Self::I16,
            Self::U16 if low.is_signed() => Self::I32,
            Self::U32 if low.is_signed() => Self::I64,
            _ => high,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

static DEFAULT_DTYPE: AtomicU8 = AtomicU8::new(DType::F32 as u8);

/// The dtype given to floating-point numbers that have none.
pub fn default_dtype() -> DType {
    DType::ALL[usize::from(DEFAULT_DTYPE.load(Relaxed))]
}

/// Changes [`default_dtype`] for the whole process.
pub fn set_default_dtype(dtype: DType) -> Result<()> {
    ensure!(dtype.is_float(), Type, "set_default_dtype: {dtype} is not a floating-point dtype");
    DEFAULT_DTYPE.store(dtype as u8, Relaxed);
    Ok(())
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that a tensor can hold.
pub trait Element: sealed::Sealed + Copy + Default + PartialOrd + Into<Scalar> + Send + Sync + 'static {
    /// The matching dtype.
    const DTYPE: DType;

    /// Converts an integer, wrapping if it does not fit.
    fn from_i64(value: i64) -> Self;

    /// Converts a floating-point number. Integers round toward zero.
    fn from_f64(value: f64) -> Self;

    /// Converts to another element type.
    #[inline(always)]
    fn cast<T: Element>(self) -> T {
        self.into().to()
    }
}

macro_rules! elements {
    ($($type:ty, $dtype:ident, $kind:ident, |$int:ident| $from_int:expr, |$float:ident| $from_float:expr;)*) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline(always)]
            fn from_i64($int: i64) -> Self {
                $from_int
            }

            #[inline(always)]
            fn from_f64($float: f64) -> Self {
                $from_float
            }
        }

        impl From<$type> for Scalar {
            #[inline(always)]
            fn from(value: $type) -> Self {
                Self::$kind(value.into())
            }
        }
    )*};
}

/// Rounds to nearest, ties to even, with no branch so that loops over it vectorize.
#[inline(always)]
fn to_bf16(value: f32) -> bf16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + ((bits >> 16) & 1));
    bf16::from_bits(if value.is_nan() { 0x7fc0 } else { (rounded >> 16) as u16 })
}

elements! {
    bool, Bool, Bool, |n| n != 0, |x| x != 0.0;
    u8, U8, Int, |n| n as u8, |x| x as i64 as u8;
    u16, U16, Int, |n| n as u16, |x| x as i64 as u16;
    u32, U32, Int, |n| n as u32, |x| x as i64 as u32;
    i8, I8, Int, |n| n as i8, |x| x as i64 as i8;
    i16, I16, Int, |n| n as i16, |x| x as i64 as i16;
    i32, I32, Int, |n| n as i32, |x| x as i32;
    i64, I64, Int, |n| n, |x| x as i64;
    f16, F16, Float, |n| f16::from_f32(n as f32), |x| f16::from_f32(x as f32);
    bf16, BF16, Float, |n| to_bf16(n as f32), |x| to_bf16(x as f32);
    f32, F32, Float, |n| n as f32, |x| x as f32;
    f64, F64, Float, |n| n as f64, |x| x;
}

/// Evaluates the body with `$T` standing for the dtype's Rust type.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::base::with_element!(@match $dtype, $T, $body, Bool bool, U8 u8, U16 u16, U32 u32, I8 i8, I16 i16,
            I32 i32, I64 i64, F16 half::f16, BF16 half::bf16, F32 f32, F64 f64)
    };
    (@match $dtype:expr, $T:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $dtype {
            $($crate::base::DType::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}

pub(crate) use with_element;
