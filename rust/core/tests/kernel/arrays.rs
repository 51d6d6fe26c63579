//! Random arrays: any layout, and values that crowd round the tolerance.

use half::{bf16, f16};
use proptest::prelude::*;
use proptest::test_runner::TestRng;
use tensorclose_core::{Dims, Dtype, Layout, Tolerance, View};

use crate::reference::{Options, Value, read};

pub struct Array {
    pub layout: Layout,
    buffer: Vec<u8>,
    /// Where the span of the layout starts in the buffer.
    start: usize,
}

pub fn below(rng: &mut TestRng, bound: usize) -> usize {
    rng.next_u64() as usize % bound
}

pub fn pick<T: Copy>(rng: &mut TestRng, choices: &[T]) -> T {
    choices[below(rng, choices.len())]
}

impl Array {
    pub fn new(layout: Layout, start: usize) -> Self {
        Self { buffer: vec![0; start + layout.span().len()], layout, start }
    }

    /// Permuted, padded, stepped, reversed, broadcast, unaligned or byte-swapped, as luck has it.
    pub fn with_random_layout(rng: &mut TestRng, dtype: Dtype, shape: &[usize]) -> Self {
        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        if below(rng, 2) == 0 {
            (0..order.len()).for_each(|i| order.swap(i, below(rng, i + 1)));
        }
        let mut strides = Dims::from_elem(0, shape.len());
        let mut stride = dtype.size();
        for dimension in order {
            match below(rng, 24) {
                0 | 1 => continue,
                2 => stride *= 2,
                3 => stride += 1,
                4 => stride += 3 * dtype.size(),
                _ => {}
            }
            strides[dimension] = stride as isize * if below(rng, 10) == 0 { -1 } else { 1 };
            stride *= shape[dimension];
        }
        let layout =
            Layout::new(dtype, shape.into(), strides).unwrap().swapped(below(rng, 12) == 0);
        Self::new(layout, pick(rng, &[0, 0, 0, 1, 4, 7]))
    }

    pub fn view(&self) -> View<'_> {
        View::new(&self.layout, &self.buffer[self.start..]).unwrap()
    }

    fn place(&self, mut index: usize) -> std::ops::Range<usize> {
        let mut offset = self.start as isize - self.layout.span().start;
        for (&len, &stride) in self.layout.shape().iter().zip(self.layout.strides()).rev() {
            offset += (index % len) as isize * stride;
            index /= len;
        }
        offset as usize..offset as usize + self.layout.dtype().size()
    }

    fn in_stored_order(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        if self.layout.is_swapped() {
            bytes.chunks_mut(self.layout.dtype().part().size()).for_each(<[u8]>::reverse);
        }
        bytes
    }

    /// The bytes of an element, in this machine's order.
    pub fn bytes(&self, index: usize) -> Vec<u8> {
        self.in_stored_order(self.buffer[self.place(index)].to_vec())
    }

    pub fn get(&self, index: usize) -> Value {
        read(self.layout.dtype(), &self.bytes(index))
    }

    /// Whether an element is finite, and its square too.
    pub fn is_moderate(&self, index: usize) -> bool {
        match self.get(index) {
            Value::Integer(_) => true,
            Value::Parts(real, imaginary) => real.hypot(imaginary) < 1e100,
        }
    }

    pub fn set(&mut self, index: usize, bytes: Vec<u8>) {
        let (place, bytes) = (self.place(index), self.in_stored_order(bytes));
        self.buffer[place].copy_from_slice(&bytes);
    }
}

/// The bytes of about this number, moved by some steps in the last place.
pub fn encode(dtype: Dtype, [real, imaginary]: [f64; 2], steps: i128) -> Vec<u8> {
    let bits: i128 = match dtype {
        _ if dtype.is_complex() => {
            return [real, imaginary].map(|part| encode(dtype.part(), [part, 0.0], steps)).concat();
        }
        Dtype::Mini(format) => {
            let distance = |byte: &u8| (f64::from(format.value(*byte)) - real).abs().to_bits();
            (0..=u8::MAX).min_by_key(distance).unwrap().into()
        }
        Dtype::F16 => f16::from_f64(real).to_bits().into(),
        Dtype::BF16 => bf16::from_f64(real).to_bits().into(),
        Dtype::F32 => (real as f32).to_bits().into(),
        Dtype::F64 => real.to_bits().into(),
        _ => real as i128,
    };
    bits.wrapping_add(steps).to_le_bytes()[..dtype.size()].to_vec()
}

pub fn random_number(rng: &mut TestRng) -> f64 {
    let uniform = rng.next_u64() as i64 as f64 / 2_f64.powi(63);
    match below(rng, 16) {
        0 => pick(
            rng,
            &[0.0, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 65504.0, 3.4e38, 1e308],
        ),
        1 => uniform * pick(rng, &[1e-7, 1e-39, 1e-44, 1e-310, 1e-322]),
        2..6 => uniform * 2_f64.powi(below(rng, 100) as i32 - 34),
        _ => uniform * 100.0,
    }
}

pub fn random_options(rng: &mut TestRng) -> Options {
    let limits = [
        0.0,
        0.0,
        1e-60,
        1e-42,
        1e-7,
        1.3e-6,
        1e-5,
        1e-3,
        0.016,
        0.3,
        1.0,
        7.0,
        1e10,
        f64::INFINITY,
    ];
    Options {
        rtol: pick(rng, &limits),
        atol: pick(rng, &limits),
        equal_nan: below(rng, 2) == 0,
        integers_in_double: below(rng, 4) == 0,
        rounds_atol: below(rng, 3) != 0,
    }
}

pub fn tolerance(options: Options) -> Tolerance {
    let tolerance = Tolerance::new(options.rtol, options.atol, options.equal_nan).unwrap();
    tolerance.integers_in_double(options.integers_in_double).rounds_atol(options.rounds_atol)
}

/// Sets one element of both arrays, at about `share` of the tolerance from each other.
pub fn set_pair(
    rng: &mut TestRng,
    arrays: [&mut Array; 2],
    index: usize,
    options: Options,
    share: f64,
) {
    let [actual, expected] = arrays;
    let complex = expected.layout.dtype().is_complex();
    let e = [random_number(rng), if complex { random_number(rng) } else { 0.0 }];
    let distance = share * (options.atol + options.rtol * e[0].hypot(e[1]));
    let turns = if complex { below(rng, 64) } else { 32 * below(rng, 2) };
    let (sine, cosine) = (turns as f64 * std::f64::consts::PI / 32.0).sin_cos();
    let a = if share == 0.0 { e } else { [e[0] + distance * cosine, e[1] + distance * sine] };
    let steps = if share == 0.0 { 0 } else { below(rng, 5) as i128 - 2 };
    actual.set(index, encode(actual.layout.dtype(), a, steps));
    expected.set(index, encode(expected.layout.dtype(), e, 0));
}
