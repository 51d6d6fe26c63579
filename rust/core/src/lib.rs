//! Compares two strided arrays in one pass, with the arithmetic of `torch.isclose`.
//!
//! # The numerical contract
//!
//! Both sides are first promoted to a common [`Dtype`]. With `a` for actual, `e` for expected and
//! `R` for rounding to nearest even in that dtype, a pair is close when
//!
//! ```text
//! a == e  or  (equal_nan and both are NaN)  or  (err is finite and err <= allowed)
//! err = |R(a - e)|      allowed = R(|R(e * rtol)| + atol)
//! ```
//!
//! - Nothing is fused or computed more precisely: that would change verdicts near the tolerance.
//! - With both tolerances zero, only the first two clauses count.
//! - Integers use the float's arithmetic while the float holds them, and an exact `err` beyond.
//! - A promotion may round, but one that overflows is close to nothing.
//! - In a [`Summary`], close pairs count as 0, NaN is the greatest value, and ties go to the first
//!   index in row-major order. So it depends on neither strides, SIMD level nor thread count.
//!
//! # The way through
//!
//! A [`Comparison`] of two [`View`]s is cut into tiles. Each tile is borrowed or gathered, and
//! screened by a cheap screen. Only a block that the screen cannot clear gets the exact rule.
//!
//! A [`Measurement`] takes the same way, but measures every element: it gives the [`Metrics`] of a
//! report. A [`Fit`] tests a [`Guess`] about why two arrays differ.

#![forbid(unsafe_code)]

mod comparison;
mod criteria;
mod decode;
mod dtype;
mod error;
mod gather;
mod guess;
mod kernel;
mod measure;
mod minifloat;
mod operands;
mod order;
mod pairs;
mod precision;
mod prefetch;
mod rule;
mod scalar;
mod screen;
mod summary;
mod threads;
mod tiling;
mod view;

pub use comparison::Comparison;
pub use criteria::Criteria;
pub use dtype::Dtype;
pub use error::Error;
pub use fearless_simd::Level;
pub use guess::*;
pub use measure::*;
pub use minifloat::Minifloat;
pub use rule::Tolerance;
pub use scalar::{Scalar, value_at};
pub use screen::{PerLeaf, Screening, screen};
pub use summary::{Magnitude, Peak, Summary};
pub use threads::{Execution, Interrupted};
pub use view::{Layout, View};

/// One value for each dimension, on the stack for ordinary ranks.
pub type Dims<T> = smallvec::SmallVec<[T; 6]>;
