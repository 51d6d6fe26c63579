//! Holds the kernel to a naive reference, at every SIMD level that this CPU has.

mod arrays;
mod baselines;
mod criteria;
mod guesses;
mod huge;
mod levels;
mod measurements;
mod oracle;
mod patterns;
mod properties;
mod reference;
mod threads;
mod views;

use levels::levels;
