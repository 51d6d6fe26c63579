//! Maps positions in the order of the walk, which follows memory, to row-major indices.
//!
//! Two arrays of shape `[2, 3]` that are both stored by columns are walked by columns:
//!
//! ```text
//! position   0  1  2  3  4  5
//! index      0  3  1  4  2  5
//! ```

use crate::Dims;

/// The walked dimensions, innermost first, each as its length and its step in the row-major index.
#[derive(Default)]
pub(crate) struct Order(Dims<(usize, usize)>);

impl Order {
    /// Adds a dimension outside those added so far.
    pub fn push(&mut self, len: usize, step: usize) {
        match self.0.last_mut() {
            Some((inner_len, inner_step)) if *inner_len * *inner_step == step => *inner_len *= len,
            _ => self.0.push((len, step)),
        }
    }

    /// Whether a later position always has a greater index.
    pub fn is_ascending(&self) -> bool {
        self.0.is_sorted_by_key(|&(_, step)| step)
    }

    /// The row-major index of a position.
    pub fn index(&self, mut position: usize) -> usize {
        let mut index = 0;
        for &(len, step) in &self.0 {
            index += position % len * step;
            position /= len;
        }
        index
    }

    /// A lower bound on the indices of the positions `first..=last`.
    pub fn lower_bound(&self, mut first: usize, mut last: usize) -> usize {
        if self.is_ascending() {
            return self.index(first);
        }
        let mut index = 0;
        for &(len, step) in &self.0 {
            let coordinate = first % len;
            (first, last) = (first / len, last / len);
            // A range that wraps round this dimension meets its coordinate 0, which adds nothing.
            if first == last {
                index += coordinate * step;
            }
        }
        index
    }
}
