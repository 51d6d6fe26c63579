//! The reasons for which the kernel refuses its input.

use crate::{Dims, Dtype};

/// One variant for each way in which the input can be bad.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("an array of {shape} dimensions cannot have {strides} strides")]
    Rank { shape: usize, strides: usize },
    #[error("the array is too large to address")]
    TooLarge,
    #[error("the array reaches beyond the {0} bytes of its buffer")]
    OutOfBounds(usize),
    #[error("the shapes differ: {0:?} != {1:?}")]
    Shapes(Box<Dims<usize>>, Box<Dims<usize>>),
    #[error("tolerances must be neither negative nor NaN, but got rtol={rtol} and atol={atol}")]
    Tolerance { rtol: f64, atol: f64 },
    #[error("{} cannot be converted to {}", .0.name(), .1.name())]
    Conversion(Dtype, Dtype),
    #[error("the array has no element {0}")]
    Index(usize),
    #[error("the array does not lie within the whole")]
    Placement,
    #[error("bits and steps can be compared only in one dtype, not in {} and {}", .0.name(), .1.name())]
    Dtypes(Dtype, Dtype),
}
