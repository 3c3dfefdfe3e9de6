//! Counts each loss of events once. A trace has only the total of its losses, so this reads the notes that have their times.

use std::collections::BTreeMap;
use std::fs::File;

use anyhow::{Context, Result};
use cutrace_format::block::BlockKind;
use cutrace_format::notes::Note;
use cutrace_format::reader::{TraceFile, Unpacker};
use memmap2::Mmap;

#[derive(Default)]
pub struct Losses {
    /// The ticks of the last loss that was counted.
    counted_until: u64,
}

impl Losses {
    /// By source, how many events the excerpt says were lost that no earlier one did.
    pub fn count_new(&mut self, excerpt: &File) -> Result<BTreeMap<String, u64>> {
        // SAFETY: the collector has finished with the file, and nobody else has it.
        let bytes = unsafe { Mmap::map(excerpt) }?;
        let file = TraceFile::new(bytes).ok().context("the collector's excerpt is no trace")?;
        let (mut unpacker, mut lost, counted_until) =
            (Unpacker::default(), BTreeMap::new(), self.counted_until);
        for block in file.blocks().filter(|block| matches!(block.kind, BlockKind::Notes)) {
            let lines = unpacker.first_section(block).unwrap_or_default().split(|&byte| byte == b'\n');
            for note in lines.flat_map(serde_json::from_slice) {
                if let Note::Loss { source, count, ticks, .. } = note
                    && ticks > counted_until
                {
                    let total: &mut u64 = lost.entry(source).or_default();
                    *total = total.saturating_add(count);
                    self.counted_until = self.counted_until.max(ticks);
                }
            }
        }
        Ok(lost)
    }
}
