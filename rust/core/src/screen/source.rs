//! Delivers the pairs of a leaf to the screens, task by task.

use fearless_simd::Level;

use crate::decode::Block;
use crate::operands::{self, Gathered, Operands};
use crate::pairs::Pairs;
use crate::{Error, View};

/// The most pairs that are read without tiling. Above this, the 100 ns that tiling takes do not
/// matter.
const LONGEST_RUN: usize = 1 << 14;

/// The arrays of one leaf.
pub(super) enum Source<'a> {
    /// Small contiguous arrays, read in one piece. Tiling them would take longer than screening.
    Run(Pairs<'a>),
    Tiles(Box<Operands<'a>>),
}

/// The size of a leaf.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    /// The pairs that are read.
    pub walked: usize,
    /// How often each stands in the arrays, along the dimensions that all of them broadcast.
    pub repeats: usize,
}

impl<'a> Source<'a> {
    #[inline]
    pub fn new(views: [View<'a>; 2], mask: Option<View<'a>>) -> Result<Self, Error> {
        let is_run =
            |view: View<'_>| view.layout.is_contiguous() && view.layout.numel() <= LONGEST_RUN;
        if !(is_run(views[0]) && is_run(views[1]) && mask.is_none_or(is_run)) {
            return Ok(Self::Tiles(Box::new(Operands::masked_in_fastest_order(views, mask)?)));
        }
        operands::check(views, mask)?;
        let blocks = views.map(|view| Block { dtype: view.layout.dtype(), bytes: view.bytes });
        let (mask, len) = (mask.map(|mask| mask.bytes), views[0].layout.numel());
        Ok(Self::Run(Pairs { blocks, mask, len }))
    }

    pub fn extent(&self) -> Extent {
        match self {
            Self::Run(pairs) => Extent { walked: pairs.len, repeats: 1 },
            Self::Tiles(operands) => {
                Extent { walked: operands.tiling.walked, repeats: operands.tiling.repeats }
            }
        }
    }

    /// The bytes of actual and expected that are read.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Run(pairs) => pairs.blocks.iter().map(|block| block.bytes.len()).sum(),
            Self::Tiles(operands) => operands.bytes(),
        }
    }

    pub fn tasks(&self) -> usize {
        match self {
            Self::Run(_) => 1,
            Self::Tiles(operands) => operands.tasks(),
        }
    }

    /// Shows `visit` the pairs of a task, in one or more runs.
    #[inline]
    pub fn visit(
        &self,
        level: Level,
        task: usize,
        gathered: &mut Gathered,
        mut visit: impl FnMut(Pairs<'_>),
    ) {
        match self {
            Self::Run(pairs) => visit(*pairs),
            Self::Tiles(operands) => {
                operands.visit(level, task, gathered, |_, blocks, mask| {
                    visit(Pairs::new(blocks, mask))
                });
            }
        }
    }
}
