//! Compares strided arrays at about the speed of reading them, with the verdicts of
//! `torch.isclose`.
//!
//! | Question | Entry point | Answer |
//! |---|---|---|
//! | Which leaves certainly meet their [`Criteria`]? | [`screen`] | a `bool` for each |
//! | Where do two arrays miss a [`Tolerance`]? | [`Comparison`] | a [`Summary`] |
//! | How far apart are they? | [`Measurement`] | its [`Metrics`] |
//! | And how far is a third array, by row and column? | [`DeviationPass`] | its [`Deviations`] |
//! | Why do they differ? | [`Fit`] | how well a [`Guess`] explains it |
//!
//! A *leaf* is one pair of arrays, `actual` and `expected`, each given as a [`View`] of bytes.
//!
//! ```
//! use tensorclose_core::{Comparison, Dtype, Execution, Layout, Tolerance, View};
//!
//! let (actual, expected) = ([1.0_f32, 2.0, 3.5], [1.0_f32, 2.001, 3.0]);
//! let layout = Layout::contiguous(Dtype::F32, vec![3].into())?;
//! let comparison = Comparison::new(
//!     View::new(&layout, bytemuck::cast_slice(&actual))?,
//!     View::new(&layout, bytemuck::cast_slice(&expected))?,
//!     Tolerance::new(1e-3, 0.0, false)?,
//! )?;
//! let summary = comparison.summarize(Execution::new(1))?;
//! assert_eq!((summary.mismatches, summary.first), (1, Some(2)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # The exact rule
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
//! - `atol` is first rounded to that dtype too, unless [`Tolerance::rounds_atol`] says otherwise.
//! - With both tolerances zero, only the first two clauses count.
//! - Two integers use float arithmetic as long as the float holds both, and an exact `err` beyond.
//! - A promotion may round, but one that overflows is close to nothing.
//! - An integer beyond ±2^53 and a float must also be within the tolerance by their exact `err`.
//!
//! # The way through
//!
//! 1. The arrays are cut into *tiles* that fit the cache, and threads take a few at a time.
//! 2. A tile is read in place if it is contiguous, and is otherwise *gathered* into a buffer.
//! 3. A *screen*, a cheap test that never clears a mismatch, takes 64 pairs at a time.
//! 4. Only the pairs that the screen could not clear get the exact rule.
//!
//! No verdict and no [`Summary`] depends on strides, SIMD level or thread count.

#![forbid(unsafe_code)]

mod baseline;
mod comparison;
mod criteria;
mod decode;
mod dtype;
mod encoding;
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

pub use baseline::{DeviationPass, Deviations, Scale, SliceSums, WholeSums};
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
