//! Chooses the blocks that a reading must decode, and cuts them into pieces that can be decoded apart.
//!
//! For every other block, decoding its residue keeps the open ranges right. A piece also decodes the blocks beside it
//! that may have the calls which launched its GPU work.

use std::ops::{Range, RangeInclusive};

use cutrace_format::reader::TraceFile;
use cutrace_format::summary::Bounds;
use hashbrown::HashMap;

use super::catalogue::{Catalogue, Entry};
use super::needed_calls::NeededCalls;
use super::wanted::Wanted;
use crate::{ImageId, Nanos};

/// Enough for the blocks at its edges to cost little.
pub const RECORDS_IN_A_PIECE: u64 = 1 << 20;

pub struct Piece {
    /// The places of the blocks whose events it visits. The pieces of a plan fill the file.
    pub own: Range<usize>,
    /// In order: the other blocks whose calls it needs.
    pub context: Vec<usize>,
    /// `None` if it keeps every call.
    pub calls: Option<NeededCalls>,
}

impl Piece {
    /// Its own blocks and its context, with all between them.
    pub fn reach(&self) -> Range<usize> {
        let (first, last) = (self.context.first().copied(), self.context.last().map(|last| last + 1));
        first.map_or(self.own.start, |first| first.min(self.own.start))..last.unwrap_or(0).max(self.own.end)
    }
}

pub struct Plan {
    /// By place: whether the block is decoded whole.
    pub is_chosen: Vec<bool>,
    pub pieces: Vec<Piece>,
}

fn overlaps(entry: &Entry, time: &RangeInclusive<Nanos>) -> bool {
    entry.time.0 <= *time.end() && entry.time.1 >= *time.start()
}

impl Plan {
    /// All blocks in one piece, which needs no catalogue.
    pub fn whole(blocks: usize) -> Self {
        Self {
            is_chosen: vec![true; blocks],
            pieces: vec![Piece { own: 0..blocks, context: Vec::new(), calls: None }],
        }
    }

    pub fn new(
        file: &TraceFile,
        catalogue: &Catalogue,
        wanted: &Wanted,
        time: Option<&RangeInclusive<Nanos>>,
        least_nanos: u64,
        piece_records: u64,
    ) -> Self {
        let entries = &catalogue.entries;
        let is_wanted = |entry: &Entry| {
            wanted.has_events_of(entry)
                && entry.time.1.since(entry.time.0) >= least_nanos
                && time.is_none_or(|time| overlaps(entry, time))
        };
        let mut is_chosen: Vec<bool> = entries.iter().map(is_wanted).collect();
        if wanted.has_launches {
            if let Some(time) = time {
                choose_queued_work(entries, time, &mut is_chosen);
            }
            for place in calls_for(file, catalogue, &is_chosen, 0..entries.len()).places(catalogue) {
                is_chosen[place] = true;
            }
        }
        for &place in &catalogue.with_noted_calls {
            is_chosen[place] = true;
        }
        let records = |place: usize| if is_chosen[place] { entries[place].records() } else { 0 };
        let (all, mut size) = ((0..entries.len()).map(records).sum::<u64>(), piece_records);
        loop {
            let pieces = cut(file, catalogue, wanted, &is_chosen, size);
            // Work that lags far behind its calls would have each piece decode most of the others.
            if pieces.iter().flat_map(|piece| &piece.context).map(|&place| records(place)).sum::<u64>() <= all
            {
                return Self { is_chosen, pieces };
            }
            size = size.saturating_mul(2);
        }
    }
}

fn cut(
    file: &TraceFile,
    catalogue: &Catalogue,
    wanted: &Wanted,
    is_chosen: &[bool],
    size: u64,
) -> Vec<Piece> {
    let (mut starts, mut records) = (vec![0], 0);
    for (place, entry) in catalogue.entries.iter().enumerate().filter(|&(place, _)| is_chosen[place]) {
        if records >= size {
            starts.push(place);
            records = 0;
        }
        records += entry.records();
    }
    starts.push(is_chosen.len());
    let piece = |ends: &[usize]| {
        let own = ends[0]..ends[1];
        let calls = wanted.has_launches.then(|| calls_for(file, catalogue, is_chosen, own.clone()));
        let mut context = calls.as_ref().map_or(Vec::new(), |calls| calls.places(catalogue));
        if own.end == is_chosen.len() {
            context.extend(&catalogue.with_noted_calls);
        }
        context.retain(|place| !own.contains(place));
        context.sort_unstable();
        context.dedup();
        Piece { own, context, calls }
    };
    starts.windows(2).map(piece).collect()
}

/// The calls of the work in the chosen blocks among these.
fn calls_for(
    file: &TraceFile,
    catalogue: &Catalogue,
    is_chosen: &[bool],
    places: Range<usize>,
) -> NeededCalls {
    let chosen = places.filter(|&place| is_chosen[place]);
    NeededCalls::new(chosen.flat_map(|place| catalogue.work_runs(file, place)).copied())
}

/// Also chooses the later work that may have been launched by the end of the time.
fn choose_queued_work(entries: &[Entry], time: &RangeInclusive<Nanos>, is_chosen: &mut [bool]) {
    let mut last_ids: HashMap<(ImageId, usize), u64> = HashMap::new();
    for entry in entries.iter().filter(|entry| entry.time.0 <= *time.end()) {
        for (series, bounds) in entry.ids(|summary| summary.call_ids) {
            last_ids.entry(series).and_modify(|last| *last = bounds.most.max(*last)).or_insert(bounds.most);
        }
    }
    for (entry, is_chosen) in entries.iter().zip(is_chosen).filter(|(entry, _)| entry.time.0 > *time.end()) {
        let was_launched =
            |(series, bounds): (_, Bounds)| last_ids.get(&series).is_some_and(|&last| bounds.least <= last);
        *is_chosen |= entry.ids(|summary| summary.work_ids).any(was_launched);
    }
}
