//! Two views and perhaps a mask, cut into tasks of whole tiles.

use fearless_simd::Level;

use crate::decode::Block;
use crate::tiling::{ACTUAL, EXPECTED, MASK, Tile, Tiling};
use crate::{Dtype, Error, View, gather};

/// The bytes of input that a thread takes at a time: about 50 µs of work, so that taking a task
/// costs next to nothing and threads still finish together.
const TASK_BYTES: usize = 1 << 20;

/// One thread's buffers for tiles that cannot be read in place.
pub(crate) type Gathered = [Vec<u8>; 3];

/// The arrays of one leaf, and the tiles in which they are read.
pub(crate) struct Operands<'a> {
    pub views: [View<'a>; 2],
    mask: Option<View<'a>>,
    pub tiling: Tiling,
    tiles: usize,
    tiles_per_task: usize,
}

impl<'a> Operands<'a> {
    /// Operands without a mask, walked in the order that suits their memory.
    pub fn in_fastest_order(views: [View<'a>; 2]) -> Result<Self, Error> {
        Self::masked_in_fastest_order(views, None)
    }

    /// Operands that are walked in the order that suits their memory.
    pub fn masked_in_fastest_order(
        views: [View<'a>; 2],
        mask: Option<View<'a>>,
    ) -> Result<Self, Error> {
        check(views, mask)?;
        let tiling = Tiling::fastest(views.map(|view| view.layout), mask.map(|mask| mask.layout));
        Ok(Self::new(views, mask, tiling))
    }

    /// Operands whose tiles have an axis for each dimension, so that coordinates are cheap to find.
    pub fn in_row_major_order(views: [View<'a>; 2], mask: Option<View<'a>>) -> Result<Self, Error> {
        check(views, mask)?;
        let tiling = Tiling::row_major(views.map(|view| view.layout), mask.map(|mask| mask.layout));
        Ok(Self::new(views, mask, tiling))
    }

    fn new(views: [View<'a>; 2], mask: Option<View<'a>>, tiling: Tiling) -> Self {
        let pair_size: usize = views.iter().map(|view| view.layout.dtype().size()).sum();
        let tiles_per_task = TASK_BYTES.div_ceil(tiling.tile_capacity() * pair_size);
        Self { views, mask, tiles: tiling.tile_count(), tiling, tiles_per_task }
    }

    pub fn dtypes(&self) -> [Dtype; 2] {
        self.views.map(|view| view.layout.dtype())
    }

    /// The bytes that are read, as a measure of the work.
    pub fn bytes(&self) -> usize {
        let [actual, expected] = self.dtypes();
        self.tiling.walked.saturating_mul(actual.size() + expected.size())
    }

    /// The number of tasks, each of which is about `TASK_BYTES` of input.
    pub fn tasks(&self) -> usize {
        self.tiles.div_ceil(self.tiles_per_task)
    }

    /// Shows `visit` each tile of a task, with the contiguous elements of both sides and of the
    /// mask.
    #[inline(always)]
    pub fn visit(
        &self,
        level: Level,
        task: usize,
        gathered: &mut Gathered,
        mut visit: impl FnMut(&Tile<'_>, [Block<'_>; 2], Option<&[u8]>),
    ) {
        let first = task * self.tiles_per_task;
        for number in first..self.tiles.min(first + self.tiles_per_task) {
            let tile = self.tiling.tile(number);
            let [actual, expected, mask] = gathered;
            let sides = [(ACTUAL, actual), (EXPECTED, expected)].map(|(side, scratch)| {
                let view = self.views[side];
                Block {
                    dtype: view.layout.dtype(),
                    bytes: gather::contiguous(level, view, &tile, side, scratch),
                }
            });
            visit(
                &tile,
                sides,
                self.mask.map(|view| gather::contiguous(level, view, &tile, MASK, mask)),
            );
        }
    }
}

/// Refuses shapes that differ, and a mask that is not boolean.
#[inline]
pub(crate) fn check(
    [actual, expected]: [View<'_>; 2],
    mask: Option<View<'_>>,
) -> Result<(), Error> {
    check_shapes(actual, expected)?;
    let Some(mask) = mask else { return Ok(()) };
    check_shapes(mask, actual)?;
    match mask.layout.dtype() {
        Dtype::Bool => Ok(()),
        other => Err(Error::Conversion(other, Dtype::Bool)),
    }
}

#[inline]
fn check_shapes(one: View<'_>, other: View<'_>) -> Result<(), Error> {
    match [one, other].map(|view| view.layout.shape()) {
        [one, other] if one == other => Ok(()),
        [one, other] => Err(Error::Shapes(Box::new(one.into()), Box::new(other.into()))),
    }
}
