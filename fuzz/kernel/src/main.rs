//! Holds the kernel to the references of its tests, on arrays that a fuzzer describes.
//!
//! The tests draw from layouts and values that libraries make. Here strides may also overlap or
//! overflow, and values and tolerances may have any bits.

#![no_main]

mod layouts;
mod questions;
mod values;

#[allow(dead_code, unused_imports)] // Their own tests are not compiled here.
#[path = "../../../rust/core/tests/kernel"]
mod references {
    pub mod arrays;
    pub mod baselines;
    pub mod criteria;
    pub mod guesses;
    pub mod levels;
    pub mod measurements;
    pub mod oracle;
    pub mod patterns;
    pub mod properties;
    pub mod reference;
}

use arbitrary::Arbitrary;
use libfuzzer_sys::{Corpus, fuzz_target};
use tensorclose_core::Dtype;

use layouts::{Length, Placement};
use questions::Question;
use references::{arrays, levels::levels, oracle, patterns, properties, reference};
use values::Values;

#[derive(Arbitrary, Debug)]
struct Case {
    dtype: u8,
    /// That of expected, if it differs.
    other_dtype: Option<u8>,
    shape: Vec<Length>,
    placements: [Placement; 2],
    question: Question,
    values: Values,
}

impl Case {
    /// None if the arrays cannot be built, or have no reference for the question.
    fn check(&self) -> Option<()> {
        let all: Vec<_> = Dtype::all().collect();
        let dtypes = [self.dtype, self.other_dtype.unwrap_or(self.dtype)]
            .map(|number| all[usize::from(number) % all.len()]);
        let shape: Vec<_> = self.shape.iter().map(Length::get).collect();
        let [actual, expected] =
            [0, 1].map(|side| self.placements[side].array(dtypes[side], &shape));
        let mut arrays = [actual?, expected?];
        self.values.fill(&mut arrays);
        if let Err(difference) = self.question.ask(arrays, self.values.options())? {
            panic!("{difference}");
        }
        Some(())
    }
}

fuzz_target!(|case: Case| -> Corpus { case.check().map_or(Corpus::Reject, |()| Corpus::Keep) });
