use tensorclose_core::{
    Comparison, Criteria, Dtype, Execution, Interrupted, Layout, Screening, Tolerance, View, screen,
};

fn exact() -> Tolerance {
    Tolerance::new(0.0, 0.0, false).unwrap()
}

#[test]
fn a_mismatch_in_one_of_many_leaves_holds_back_only_that_leaf() {
    let lens = [0, 1, 700_000, 0, 5, 1_300_000, 64];
    let layouts = lens.map(|len| Layout::contiguous(Dtype::U8, [len][..].into()).unwrap());
    let zeros = vec![0; 1_300_000];
    for faulty in [None, Some(1), Some(2), Some(4), Some(5), Some(6)] {
        let mut other = zeros.clone();
        faulty.inspect(|&which| other[lens[which] - 1] = 1);
        let compare = |(which, layout)| {
            let bytes = if faulty == Some(which) { &other } else { &zeros };
            let [actual, expected] = [bytes, &zeros].map(|bytes| View::new(layout, bytes).unwrap());
            Screening::new([actual, expected], None, Criteria::of(exact())).unwrap()
        };
        let leaves: Vec<_> = layouts.iter().enumerate().map(compare).collect();
        for threads in [1, 3] {
            let execution = Execution { bytes_per_thread: 1, ..Execution::new(threads) };
            let wanted: Vec<_> = (0..lens.len()).map(|which| faulty != Some(which)).collect();
            assert_eq!(screen(&leaves, execution).unwrap()[..], wanted);
        }
    }
}

#[test]
fn an_interruption_ends_a_comparison_that_would_take_days() {
    let len = 1 << 25;
    let layouts = [[1, 0], [0, 1]]
        .map(|strides| Layout::new(Dtype::U8, [len, len][..].into(), strides[..].into()).unwrap());
    let zeros = vec![0; len];
    let [rows, columns] = layouts.each_ref().map(|layout| View::new(layout, &zeros).unwrap());
    let comparison = Comparison::new(rows, columns, exact()).unwrap();
    for threads in [1, 3] {
        let execution = Execution { interrupted: Some(&mut || true), ..Execution::new(threads) };
        assert_eq!(comparison.summarize(execution), Err(Interrupted));
    }
}
