use tensorclose_core::{Comparison, Dtype, Error, Execution, Layout, Tolerance, View};

fn layout(shape: &[usize], strides: &[isize]) -> Result<Layout, Error> {
    Layout::new(Dtype::F32, shape.into(), strides.into())
}

#[test]
fn layouts_that_overflow_are_refused() {
    assert_eq!(layout(&[3], &[isize::MAX]).unwrap_err(), Error::TooLarge);
    assert_eq!(layout(&[2, 2], &[isize::MAX / 2, -isize::MAX]).unwrap_err(), Error::TooLarge);
    assert_eq!(layout(&[1 << 40, 1 << 40], &[0, 0]).unwrap_err(), Error::TooLarge);
    assert_eq!(layout(&[2], &[]).unwrap_err(), Error::Rank { shape: 1, strides: 0 });
}

#[test]
fn the_strides_of_dimensions_that_are_not_stepped_do_not_matter() {
    assert_eq!(layout(&[1, 2], &[isize::MIN, 4]).unwrap().span(), 0..8);
    assert_eq!(layout(&[0, usize::MAX], &[isize::MAX, isize::MAX]).unwrap().span(), 0..0);
}

#[test]
fn a_view_needs_all_of_its_bytes() {
    let reversed = layout(&[4], &[-4]).unwrap();
    assert!(View::new(&reversed, &[0; 16]).is_ok());
    assert_eq!(View::new(&reversed, &[0; 15]).err(), Some(Error::OutOfBounds(15)));
}

#[test]
fn invalid_tolerances_and_unequal_shapes_are_refused() {
    assert!(Tolerance::new(-1.0, 0.0, false).is_err());
    assert!(Tolerance::new(0.0, f64::NAN, false).is_err());
    let layouts = [layout(&[2], &[4]).unwrap(), layout(&[1, 2], &[8, 4]).unwrap()];
    let [one, other] = layouts.each_ref().map(|layout| View::new(layout, &[0; 8]).unwrap());
    let refusal = Comparison::new(one, other, Tolerance::new(0.0, 0.0, false).unwrap()).err();
    assert!(matches!(refusal, Some(Error::Shapes(..))));
}

#[test]
fn dimensions_that_both_sides_broadcast_are_counted_but_not_walked() {
    let broadcast = layout(&[1 << 50, 2], &[0, 4]).unwrap();
    let values = [[1_f32, 2.0], [1.0, 3.0]];
    let [actual, expected] =
        values.each_ref().map(|row| View::new(&broadcast, bytemuck::cast_slice(row)).unwrap());
    let comparison =
        Comparison::new(actual, expected, Tolerance::new(0.0, 0.0, false).unwrap()).unwrap();
    let summary = comparison.summarize(Execution::new(1)).unwrap();
    assert_eq!((summary.mismatches, summary.first), (1 << 50, Some(1)));
}
