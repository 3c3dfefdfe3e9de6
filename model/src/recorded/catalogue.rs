//! The summary of every block of a file, with its times on the trace's clock.

use std::sync::OnceLock;

use cutrace_format::block::BlockKind;
use cutrace_format::reader::{StoredBlock, TraceFile, Unpacker};
use cutrace_format::summary::{Bounds, Summary, work_ids};
use hashbrown::HashMap;

use super::index::Index;
use crate::parallel::map_in_parallel;
use crate::{ImageId, Metadata, Nanos};

const BLOCKS_IN_A_JOB: usize = 64;
/// Converting a time rounds it, so a later one may come out a little earlier.
const ROUNDING_NANOS: i64 = 1000;
/// The work of a block spans more ids than this if some of it was launched long before the rest.
const WIDEST_IDS: u64 = 1 << 16;
/// Ids that are no further apart than this are in one run.
const WIDEST_GAP: u64 = 64;
const ALL_TIME: (Nanos, Nanos) = (Nanos(i64::MIN), Nanos(i64::MAX));

/// The ids of one image that are even, or those that are odd.
pub type Series = (ImageId, usize);

pub struct Entry {
    pub kind: BlockKind,
    image: Option<ImageId>,
    /// `None` if it has no records, or cannot be read.
    pub summary: Option<Box<Summary>>,
    /// No event that lies wholly in the block starts before the first, or ends after the second.
    pub time: (Nanos, Nanos),
    /// The ids of its work, once a reading has needed them.
    work_runs: OnceLock<Vec<(Series, Bounds)>>,
}

/// Sorts the ids, and joins those that are near each other.
pub fn runs_of(mut ids: Vec<Bounds>) -> Vec<Bounds> {
    ids.sort_unstable_by_key(|ids| ids.least);
    ids.dedup_by(|next, run| {
        let is_near = next.least <= run.most.saturating_add(WIDEST_GAP);
        *run = if is_near { run.join(*next) } else { *run };
        is_near
    });
    ids
}

impl Entry {
    pub fn records(&self) -> u64 {
        self.summary.as_ref().map_or(0, |summary| summary.records)
    }

    pub fn ids(&self, of: fn(&Summary) -> [Bounds; 2]) -> impl Iterator<Item = (Series, Bounds)> {
        let both = self
            .image
            .zip(self.summary.as_deref())
            .map(|(image, summary)| [0, 1].map(|at| ((image, at), of(summary)[at])));
        both.into_iter().flatten().filter(|(_, bounds)| !bounds.is_empty())
    }
}

/// A block with calls of one series.
struct CallBlock {
    place: usize,
    ids: Bounds,
    /// The greatest id up to this block and the least from it on, which unlike its own are in order.
    most_so_far: u64,
    least_to_come: u64,
}

pub struct Catalogue {
    /// By place.
    pub entries: Vec<Entry>,
    calls: HashMap<Series, Vec<CallBlock>>,
    /// The blocks that may show that a call which was noted to be in progress has returned.
    pub with_noted_calls: Vec<usize>,
}

impl Catalogue {
    pub fn new(file: &TraceFile, metadata: &Metadata, index: &Index, threads: usize) -> Self {
        let count = file.blocks().len();
        let jobs = map_in_parallel(count.div_ceil(BLOCKS_IN_A_JOB), threads, |job| {
            let (mut unpacker, first) = (Unpacker::default(), job * BLOCKS_IN_A_JOB);
            let blocks = file.blocks_in(first..count.min(first + BLOCKS_IN_A_JOB));
            Vec::from_iter(blocks.map(|block| entry_of(metadata, index, block, &mut unpacker)))
        });
        let entries: Vec<Entry> = jobs.into_iter().flatten().collect();
        let has_noted_call = |entry: &Entry| match (entry.kind, &entry.summary) {
            (BlockKind::Events(owner), Some(summary)) => (index.noted_calls(metadata, owner).iter())
                .any(|call| (summary.ticks.least..=summary.ticks.most).contains(&call.ticks)),
            _ => false,
        };
        let with_noted_calls = (0..count).filter(|&place| has_noted_call(&entries[place])).collect();
        Self { calls: call_blocks(&entries), with_noted_calls, entries }
    }

    /// Runs that hold all ids of the block's work, and not many others.
    pub fn work_runs(&self, file: &TraceFile, place: usize) -> &[(Series, Bounds)] {
        let entry = &self.entries[place];
        entry.work_runs.get_or_init(|| {
            let (mut runs, mut unpacker) = (Vec::new(), None);
            for (series, bounds) in entry.ids(|summary| summary.work_ids) {
                if bounds.most - bounds.least <= WIDEST_IDS {
                    runs.push((series, bounds));
                    continue;
                }
                let block = file.blocks_in(place..place + 1).next().expect("each entry has its block");
                let ids = work_ids(
                    unpacker.get_or_insert_with(Unpacker::default).sections(block).unwrap_or_default(),
                );
                let ours = ids.into_iter().filter(|id| (id % 2) as usize == series.1);
                let ours = runs_of(ours.map(|id| Bounds { least: id, most: id }).collect());
                runs.extend(ours.into_iter().map(|run| (series, run)));
            }
            runs
        })
    }

    /// The places of the blocks that may have a call with one of these ids.
    pub fn blocks_with_calls(&self, series: Series, ids: Bounds) -> impl Iterator<Item = usize> {
        let all = self.calls.get(&series).map_or(&[][..], Vec::as_slice);
        let from = &all[all.partition_point(|block| block.most_so_far < ids.least)..];
        let near = from.iter().take_while(move |block| block.least_to_come <= ids.most);
        near.filter(move |block| block.ids.overlaps(ids)).map(|block| block.place)
    }
}

fn call_blocks(entries: &[Entry]) -> HashMap<Series, Vec<CallBlock>> {
    let mut all: HashMap<Series, Vec<CallBlock>> = HashMap::new();
    for (place, entry) in entries.iter().enumerate() {
        for (series, ids) in entry.ids(|summary| summary.call_ids) {
            let blocks = all.entry(series).or_default();
            let most_so_far = blocks.last().map_or(0, |last| last.most_so_far).max(ids.most);
            blocks.push(CallBlock { place, ids, most_so_far, least_to_come: 0 });
        }
    }
    for blocks in all.values_mut() {
        let mut least = u64::MAX;
        for block in blocks.iter_mut().rev() {
            least = least.min(block.ids.least);
            block.least_to_come = least;
        }
    }
    all
}

fn entry_of(metadata: &Metadata, index: &Index, block: StoredBlock, unpacker: &mut Unpacker) -> Entry {
    let image = if let BlockKind::Events(owner) = block.kind {
        Some(metadata.thread(index.thread_of(owner)).image)
    } else {
        None
    };
    let summary = unpacker.summary(block).map(Box::new);
    let time = summary.as_deref().and_then(|summary| time_of(metadata, index, image, summary));
    Entry { kind: block.kind, image, summary, time: time.unwrap_or(ALL_TIME), work_runs: OnceLock::new() }
}

/// `None` if its events may lie anywhere.
fn time_of(
    metadata: &Metadata,
    index: &Index,
    image: Option<ImageId>,
    summary: &Summary,
) -> Option<(Nanos, Nanos)> {
    let clock = Some(&index.clock).filter(|clock| !clock.has_jumped())?;
    let (mut first, mut last) = (i64::MAX, i64::MIN);
    let mut add = |bounds: Bounds, convert: &dyn Fn(u64) -> i64| {
        if !bounds.is_empty() {
            let [least, most] = [bounds.least, bounds.most].map(convert);
            // A time too large for the conversion wraps round.
            (first, last) =
                if least <= most { (first.min(least), last.max(most)) } else { (i64::MIN, i64::MAX) };
        }
    };
    add(summary.ticks, &|ticks| clock.nanos(ticks).0);
    add(summary.nanos, &|nanos| nanos.wrapping_sub(clock.origin_nanos()) as i64);
    for &(id, bounds) in &summary.gpu_times {
        let clock = metadata.gpus.clock(image?, id)?;
        add(bounds, &|nanos| clock.convert(nanos).0.0);
    }
    let first = first.saturating_sub(ROUNDING_NANOS).saturating_sub_unsigned(summary.most_age);
    Some((Nanos(first), Nanos(last.saturating_add(ROUNDING_NANOS))))
}
