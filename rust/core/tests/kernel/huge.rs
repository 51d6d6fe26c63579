//! An integer beyond 2^53 is compared with a float by its exact value too.

use tensorclose_core::{
    Comparison, Criteria, Dtype, Execution, Layout, Magnitude, Screening, Tolerance, screen,
};

use crate::arrays::{Array, encode};

fn single(dtype: Dtype, bytes: Vec<u8>) -> Array {
    let mut array = Array::new(Layout::contiguous(dtype, [1][..].into()).unwrap(), 0);
    array.set(0, bytes);
    array
}

/// The absolute difference if the pair is a mismatch, which must not depend on the order.
fn mismatch(integer: i128, float: (Dtype, f64), atol: f64) -> Option<Magnitude> {
    let dtype = if integer < 0 { Dtype::I64 } else { Dtype::U64 };
    let integer = single(dtype, encode(dtype, [0.0; 2], integer));
    let float = single(float.0, encode(float.0, [float.1, 0.0], 0));
    let tolerance = Tolerance::new(0.0, atol, false).unwrap();
    let [one, other] = [[&integer, &float], [&float, &integer]].map(|arrays| {
        let views = arrays.map(Array::view);
        let comparison = Comparison::new(views[0], views[1], tolerance).unwrap();
        let summary = comparison.summarize(Execution::new(1)).unwrap();
        let leaf = Screening::new(views, None, Criteria::of(tolerance)).unwrap();
        assert_eq!(screen(&[leaf], Execution::new(1)).unwrap()[0], summary.mismatches == 0);
        (summary.mismatches > 0).then_some(summary.absolute.value)
    });
    assert_eq!(one, other);
    one
}

#[test]
fn a_difference_that_promotion_hides_is_a_mismatch() {
    for dtype in [Dtype::BF16, Dtype::F32, Dtype::F64, Dtype::C64, Dtype::C128] {
        for power in [1 << 53, -1 << 53, 1 << 62_i128] {
            let (float, next) = ((dtype, power as f64), power + i128::signum(power));
            assert_eq!(mismatch(power, float, 0.0), None);
            assert_eq!(mismatch(next, float, 0.0), Some(Magnitude::Float(1.0)));
            assert_eq!(mismatch(next, float, 0.5), Some(Magnitude::Float(1.0)));
            assert_eq!(mismatch(next, float, 1.0), None);
        }
        let beyond = (dtype, 2_f64.powi(64));
        assert_eq!(mismatch(u64::MAX.into(), beyond, 0.0), Some(Magnitude::Float(1.0)));
    }
}

#[test]
fn the_promoted_rule_must_hold_too() {
    // The integer is 1 from the float, but it rounds to a neighbour that is 2 away.
    let float = (Dtype::F64, 2_f64.powi(53) + 2.0);
    assert_eq!(mismatch((1 << 53) + 1, float, 1.0), Some(Magnitude::Float(2.0)));
}

#[test]
fn smaller_integers_are_promoted_as_in_torch() {
    assert_eq!(mismatch((1 << 53) - 1, (Dtype::F32, 2_f64.powi(53)), 0.0), None);
}
