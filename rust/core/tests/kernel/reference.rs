//! The numerical contract, one element at a time, sharing no arithmetic with the kernel.

use half::{bf16, f16};
use tensorclose_core::{Dtype, Magnitude, Peak, Summary};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub rtol: f64,
    pub atol: f64,
    pub equal_nan: bool,
    pub integers_in_double: bool,
    pub rounds_atol: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Value {
    Integer(i128),
    Parts(f64, f64),
}

impl Value {
    pub fn is_finite(self) -> bool {
        match self {
            Self::Integer(_) => true,
            Self::Parts(real, imaginary) => real.is_finite() && imaginary.is_finite(),
        }
    }
}

pub fn read(dtype: Dtype, bytes: &[u8]) -> Value {
    let mut padded = [0; 16];
    padded[..bytes.len()].copy_from_slice(bytes);
    let bits = i128::from_le_bytes(padded);
    let real = |value: f64| Value::Parts(value, 0.0);
    match dtype {
        Dtype::Bool => Value::Integer((bits != 0).into()),
        Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => Value::Integer(bits),
        Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => {
            let unused = 128 - 8 * bytes.len();
            Value::Integer(bits << unused >> unused)
        }
        Dtype::Mini(format) => real(format.value(bytes[0]).into()),
        Dtype::F16 => real(f16::from_bits(bits as u16).into()),
        Dtype::BF16 => real(bf16::from_bits(bits as u16).into()),
        Dtype::F32 => real(f32::from_bits(bits as u32).into()),
        Dtype::F64 => real(f64::from_bits(bits as u64)),
        _ => {
            let (first, second) = bytes.split_at(bytes.len() / 2);
            match [first, second].map(|part| read(dtype.part(), part)) {
                [Value::Parts(real, _), Value::Parts(imaginary, _)] => {
                    Value::Parts(real, imaginary)
                }
                _ => unreachable!(),
            }
        }
    }
}

/// A double holds the result of one float32 operation closely enough to round it correctly.
pub fn round(dtype: Dtype, value: f64) -> f64 {
    match dtype {
        Dtype::F16 => f16::from_f32(value as f32).into(),
        Dtype::BF16 => bf16::from_f32(value as f32).into(),
        Dtype::F32 => (value as f32).into(),
        _ => value,
    }
}

/// Rounds a tolerance once: going through float32 errs only where that lands on a tie.
fn round_once(dtype: Dtype, value: f64) -> f64 {
    let single = value as f32;
    let [below, above] =
        [single.next_down(), single.next_up()].map(|near| round(dtype, near.into()));
    let tie = dtype.size() == 2 && below != above && (below + above) / 2.0 == f64::from(single);
    match value - f64::from(single) {
        off if tie && off < 0.0 => below,
        off if tie && off > 0.0 => above,
        _ => round(dtype, value),
    }
}

/// The absolute and relative difference of a mismatch, or None for a close pair.
pub fn mismatch(dtype: Dtype, a: Value, e: Value, options: Options) -> Option<(Magnitude, f64)> {
    let (Value::Integer(x), Value::Integer(y)) = (a, e) else {
        let promoted = float_mismatch(dtype, a, e, options);
        let found = match promoted.is_none() && is_huge_against_float(dtype, a, e) {
            true => {
                let (error, size) = (distance(a, e), distance(e, Value::Integer(0)));
                let size = if let Value::Integer(e) = e { (e as f64).abs() } else { size };
                let close = error <= size * options.rtol + options.atol;
                (!close).then_some((error, error / size))
            }
            false => promoted,
        };
        return found.map(|(absolute, relative)| (Magnitude::Float(absolute), relative));
    };
    let float = if options.integers_in_double { Dtype::F64 } else { Dtype::F32 };
    let convert = |integer| promote(float, Value::Integer(integer)).0;
    let close = match convert(x) as i128 == x && convert(y) as i128 == y {
        true => float_mismatch(float, a, e, options).is_none(),
        false => x.abs_diff(y) <= ((y as f64).abs() * options.rtol + options.atol) as u128,
    };
    let relative = round(float, convert((x - y).abs()) / convert(y).abs());
    (!close).then_some((Magnitude::Integer(x.abs_diff(y)), relative))
}

/// Whether the exact error counts too. In float16 it need not, since the integer overflows.
fn is_huge_against_float(dtype: Dtype, a: Value, e: Value) -> bool {
    let is_huge = |value| matches!(value, Value::Integer(integer) if integer.abs() > 1 << 53);
    (is_huge(a) || is_huge(e)) && a.is_finite() && e.is_finite() && dtype.part() != Dtype::F16
}

/// The length of the difference of two stored values. With an integer, its real part is rounded up.
pub fn distance(one: Value, other: Value) -> f64 {
    let up = |whole: u128| {
        if (whole as f64 as u128) < whole { (whole as f64).next_up() } else { whole as f64 }
    };
    match (one, other) {
        (Value::Integer(x), Value::Integer(y)) => up(x.abs_diff(y)),
        (Value::Parts(a, b), Value::Parts(c, d)) => (a - c).hypot(b - d),
        (Value::Parts(..), Value::Integer(_)) => distance(other, one),
        (Value::Integer(x), Value::Parts(real, imaginary)) => {
            let is_plain = x.abs() <= 1 << 53 || !real.is_finite() || real.abs() > 2_f64.powi(126);
            let is_further = || real.fract() * (x as f64) < 0.0;
            let apart = if is_plain {
                x as f64 - real
            } else {
                up(x.abs_diff(real as i128) + u128::from(is_further()))
            };
            apart.hypot(imaginary)
        }
    }
}

/// The representable values from one finite float to another, in the further part if complex.
pub fn steps(dtype: Dtype, one: &[u8], other: &[u8]) -> u64 {
    let (part, size) = (dtype.part(), dtype.part().size());
    let rank = |bytes: &[u8]| {
        let Value::Parts(value, _) = read(part, bytes) else { unreachable!() };
        let steps_from_zero = match part {
            // The first byte with this magnitude, since a narrow format repeats its values.
            Dtype::Mini(format) => (0..=255)
                .position(|byte| f64::from(format.value(byte)) == value.abs())
                .unwrap() as u64,
            Dtype::F16 => f16::from_f64(value.abs()).to_bits().into(),
            Dtype::BF16 => bf16::from_f32(value.abs() as f32).to_bits().into(),
            Dtype::F32 => (value.abs() as f32).to_bits().into(),
            _ => value.abs().to_bits(),
        };
        steps_from_zero as i64 * value.signum() as i64
    };
    one.chunks(size)
        .zip(other.chunks(size))
        .map(|(one, other)| rank(one).abs_diff(rank(other)))
        .max()
        .unwrap()
}

fn promote(part: Dtype, value: Value) -> (f64, f64) {
    match value {
        Value::Parts(real, imaginary) => (real, imaginary),
        Value::Integer(integer) if part == Dtype::F64 => (integer as f64, 0.0),
        Value::Integer(integer) => match round(part, (integer as f32).into()) {
            overflowed if overflowed.is_infinite() => {
                (f64::from(f32::MAX).copysign(overflowed), 0.0)
            }
            rounded => (rounded, 0.0),
        },
    }
}

fn float_mismatch(dtype: Dtype, a: Value, e: Value, options: Options) -> Option<(f64, f64)> {
    let part = dtype.part();
    let r = |value| round(part, value);
    let length = |x: f64, y: f64| if dtype.is_complex() { r(r(x).hypot(r(y))) } else { r(x).abs() };
    let ((ar, ai), (er, ei)) = (promote(part, a), promote(part, e));
    let both_nan = (ar.is_nan() || ai.is_nan()) && (er.is_nan() || ei.is_nan());
    let same = (ar, ai) == (er, ei) || (options.equal_nan && both_nan);

    let error = length(ar - (er + 0.0 * ei), ai - (ei - 0.0 * er));
    let rtol = match dtype {
        Dtype::F16 | Dtype::BF16 => round(Dtype::F32, options.rtol),
        _ => round_once(part, options.rtol),
    };
    let holds_atol = if options.rounds_atol || part == Dtype::F64 { part } else { Dtype::F32 };
    let allowed = r(length(er * rtol, ei * rtol) + round_once(holds_atol, options.atol));
    let exact = options.rtol == 0.0 && options.atol == 0.0;
    let close = same || (!exact && error.is_finite() && error <= allowed);
    (!close).then(|| (error, r(error / length(er, ei))))
}

/// Takes the pairs in row-major order.
pub fn summarize(
    dtype: Dtype,
    pairs: impl Iterator<Item = (Value, Value)>,
    options: Options,
) -> Summary {
    let exceeds = |value, peak: Peak| match (value, peak.value) {
        (Magnitude::Integer(value), Magnitude::Integer(best)) => value > best,
        (Magnitude::Float(value), Magnitude::Float(best)) => {
            !best.is_nan() && (value.is_nan() || value > best)
        }
        _ => true,
    };
    let mut summary = Summary::default();
    for (index, (a, e)) in pairs.enumerate() {
        let Some((absolute, relative)) = mismatch(dtype, a, e, options) else { continue };
        summary.mismatches += 1;
        summary.first.get_or_insert(index);
        for (peak, value) in
            [(&mut summary.absolute, absolute), (&mut summary.relative, Magnitude::Float(relative))]
        {
            if exceeds(value, *peak) {
                *peak = Peak { value, index };
            }
        }
    }
    summary
}
