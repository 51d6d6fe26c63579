//! Single elements, for messages and reports.

use fearless_simd::Level;
use num_traits::{AsPrimitive, float::FloatCore};

use crate::decode::Block;
use crate::precision::{Brain, Double, Float, Half, Precision, Single};
use crate::{Dtype, Error, View, gather};

/// One element, as a message shows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    Integer(i128),
    Real(f64),
    Complex(f64, f64),
}

/// The element at a row-major index, as promoted for a comparison with the dtype `other`.
pub fn value_at(view: View<'_>, index: usize, other: Dtype) -> Result<Scalar, Error> {
    let dtype = view.layout.dtype();
    let mut bytes = view.element(index).ok_or(Error::Index(index))?.to_vec();
    gather::restore_byte_order(view.layout, &mut bytes);
    let block = Block { dtype, bytes: &bytes };
    let promoted = dtype.promote(other);
    let [real, imaginary] = match promoted.part() {
        Dtype::F16 => first_complex::<Half>(block),
        Dtype::BF16 => first_complex::<Brain>(block),
        Dtype::F32 => first_complex::<Single>(block),
        Dtype::F64 => first_complex::<Double>(block),
        Dtype::Bool => return Ok(Scalar::Bool(bytes[0] != 0)),
        _ => return Ok(Scalar::Integer(block.integers(&mut Vec::new())[0])),
    };
    Ok(if promoted.is_complex() { Scalar::Complex(real, imaginary) } else { Scalar::Real(real) })
}

/// The real and imaginary parts of the first element, rounded to `P`.
fn first_complex<P: Precision>(block: Block<'_>) -> [f64; 2] {
    let parts = block.complexes::<P>(Level::baseline(), &mut Vec::new())[0];
    parts.map(|part| P::round(part.abs()).with_sign_of(part).as_())
}
