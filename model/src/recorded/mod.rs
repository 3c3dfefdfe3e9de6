//! Reads a .cutrace file. Opening it reads its notes, names and stacks; each reading then decodes its events.

mod call_table;
mod catalogue;
mod clip;
pub mod decoder;
mod directory;
mod gpu;
mod in_progress;
pub mod index;
mod launches;
mod needed_calls;
mod observed;
mod pass;
mod plan;
mod ranges;
mod records;
mod shards;
pub mod wanted;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use cutrace_format::block::BlockKind;
use cutrace_format::reader::TraceFile;
use parking_lot::Mutex;

use self::catalogue::Catalogue;
pub use self::clip::{LateSpans, clip};
pub use self::index::Completion;
use self::index::{Faults, Index};
use self::pass::{Pass, Source};
use self::plan::Plan;
pub use self::plan::RECORDS_IN_A_PIECE;
use self::wanted::Wanted;
use crate::reading::{EventSource, Reading, Shard};
use crate::{Event, Kinds, Metadata, Nanos, OpenErrorKind};

/// Opening a trace reads every name, and a small file can hold any amount of them. This is over a million of the longest.
const MOST_NAME_BYTES: u64 = 20_000_000_000;

pub struct Recorded {
    file: TraceFile,
    completion: Completion,
    index: Index,
    /// Made by the first reading that takes only a part.
    catalogue: OnceLock<Catalogue>,
    /// By the block's place, so that a block counts once however often it is read.
    faults: Mutex<BTreeMap<usize, Faults>>,
}

impl Recorded {
    pub fn new(file: TraceFile, completion: Completion) -> Result<(Metadata, Self), OpenErrorKind> {
        let names = file.blocks().filter(|block| matches!(block.kind, BlockKind::Names { .. }));
        let bytes = names.map(|block| block.first_section_bytes() as u64).sum();
        if bytes > MOST_NAME_BYTES {
            return Err(OpenErrorKind::TooManyNames { bytes, limit: MOST_NAME_BYTES });
        }
        let (mut metadata, mut index) = (Metadata::default(), Index::default());
        index.read_notes(&mut metadata, file.blocks());
        index.apply_notes(&mut metadata, file.blocks(), usize::MAX);
        metadata.is_open_ended = !index.has_trailer;
        index.close();
        Ok((metadata, Self { file, completion, index, catalogue: OnceLock::new(), faults: Mutex::default() }))
    }

    /// Visits the events as they are stored, without trimming them to the window. Some that are not wanted may come too.
    pub fn decode(&self, metadata: &Metadata, reading: Reading, mut visit: impl FnMut(&Event)) {
        // The spans that follow a window wait for their work, which must therefore be read, and in the same piece.
        let has_late_spans = metadata.window.closed.is_some() && metadata.gpus.has_vulkan();
        let kinds = if has_late_spans && reading.kinds.overlaps(Kinds::REST) {
            reading.kinds.and(Kinds::GPU_WORK)
        } else {
            reading.kinds
        };
        let (wanted, Shard { index, count }) = (Wanted::new(kinds, reading.needs_launches), reading.shard);
        let catalogue = || {
            self.catalogue.get_or_init(|| Catalogue::new(&self.file, metadata, &self.index, reading.threads))
        };
        let piece_records = reading.piece_records.filter(|_| !has_late_spans);
        let time =
            reading.time.filter(|_| !has_late_spans).map(|(start, end)| untrimmed(metadata, start, end));
        let takes_most = time.is_none() && reading.kinds.overlaps(Kinds::RANGES) && count == 1;
        let plan = if takes_most {
            Plan::whole(self.file.blocks().len())
        } else {
            Plan::new(
                &self.file,
                catalogue(),
                &wanted,
                time.as_ref(),
                reading.least_nanos,
                piece_records.unwrap_or(u64::MAX),
            )
        };
        let shards =
            (count > 1 && piece_records.is_none()).then(|| shards::assign(&catalogue().entries, count));
        // Either the shards take turns at the pieces, or each has its own threads of the only piece.
        let is_ours = |&(number, _): &(usize, _)| piece_records.is_none() || number % count == index;
        let note_faults = &|place, faults| self.note_faults(place, faults);
        let mut pass = Pass::new(
            Source { file: &self.file, index: &self.index, catalogue: self.catalogue.get(), note_faults },
            metadata,
            reading,
            &wanted,
            &plan,
            shards.as_deref(),
        );
        for (_, piece) in plan.pieces.iter().enumerate().filter(is_ours) {
            pass.read(piece, &mut visit);
        }
    }

    /// `of_block` has been found in the block in this place.
    fn note_faults(&self, place: usize, of_block: Faults) {
        if of_block != Faults::default() {
            let mut known = self.faults.lock();
            let known = known.entry(place).or_default();
            *known = of_block.max(*known);
        }
    }
}

/// The time in which the stored events lie that overlap this one once they are trimmed to the window.
fn untrimmed(metadata: &Metadata, start: Nanos, end: Nanos) -> RangeInclusive<Nanos> {
    start.min(metadata.window.end())..=end.max(metadata.window.start())
}

impl EventSource for Recorded {
    fn read(&self, metadata: &Metadata, reading: Reading, visit: &mut dyn FnMut(&Event)) {
        if metadata.window.is_whole_run() {
            return self.decode(metadata, reading, visit);
        }
        let mut late_spans = LateSpans::default();
        self.decode(metadata, reading, |event| {
            late_spans.observe(metadata, event);
            if let Some(event) = clip(metadata, event) {
                visit(&event);
            }
        });
        late_spans.finish(visit);
    }

    fn size(&self) -> u64 {
        self.file.blocks().len() as u64
    }

    fn file_bytes(&self) -> u64 {
        self.file.bytes()
    }

    fn can_seek(&self) -> bool {
        true
    }

    fn flaws(&self, metadata: &Metadata) -> Vec<String> {
        let mut faults = Faults::default();
        for &of_block in self.faults.lock().values() {
            faults.add(of_block);
        }
        self.index.flaws(metadata, self.completion, self.file.damaged_bytes(), faults)
    }
}
