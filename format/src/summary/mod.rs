//! What a reader must know of a block to pass over it. Together, the summaries are the trace's index.
//!
//! A summary follows from its block alone. The collector stores it when it has the time, and a reader works out any
//! that is missing. So an old file, and one that was cut short, have the same index as any other.

mod budget;
mod layout;
mod of_events;
mod of_observations;
mod residue;
#[cfg(test)]
mod tests;

pub use self::budget::Budget;
pub use self::layout::{Bounds, Summary, bit_of};
pub use self::of_events::work_ids;
use crate::block::{Block, BlockKind};

impl Summary {
    /// `None` for a block that has no records, or whose columns do not agree.
    pub fn of(kind: BlockKind, sections: &[Vec<u8>]) -> Option<Self> {
        match kind {
            BlockKind::Events(_) => of_events::summarise(sections),
            BlockKind::Observed { .. } => of_observations::summarise(sections),
            BlockKind::Notes | BlockKind::Names { .. } | BlockKind::Trailer => None,
        }
    }
}

impl Block {
    /// Adds the summary of its records, unless that would make it much larger.
    pub fn add_summary(&mut self) {
        let most_bytes = self.sections.iter().map(Vec::len).sum::<usize>() / 8;
        let summary = Summary::of(self.kind, &self.sections).map(|summary| summary.encode());
        self.sections.extend(summary.filter(|summary| summary.len() <= most_bytes));
    }
}
