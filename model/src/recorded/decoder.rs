//! Turns blocks into events, and keeps what is open from one block to the next.

use cutrace_format::block::{BlockKind, EventsOf};
use cutrace_format::columns;

use super::index::{Faults, Index};
use super::launches::Launches;
use super::observed;
use super::ranges::{PushPops, StartEnds};
use super::records::{RecordDecoder, unfinished_call};
use super::wanted::Wanted;
use crate::switches::Switches;
use crate::{Event, Metadata, NameId, ThreadId};

#[derive(Clone, Default)]
struct ThreadDecoder {
    stacks: PushPops,
    next_block: u32,
    /// `None` until one of its blocks has come.
    owner: Option<EventsOf>,
    /// The ticks and names of its noted calls that have a record too.
    recorded_calls: Vec<(u64, NameId)>,
}

impl ThreadDecoder {
    /// Visits the calls that only a note tells of.
    fn finish_noted_calls(&self, metadata: &Metadata, index: &Index, visit: &mut dyn FnMut(&Event)) {
        let Some(owner) = self.owner else { return };
        let thread = index.thread_of(owner);
        for call in index.noted_calls(metadata, owner) {
            if !self.recorded_calls.contains(&(call.ticks, call.name))
                && let Some(detail) = unfinished_call(metadata, [call.name, call.module], &call.record)
            {
                let event = Event::new(thread, index.clock.nanos(call.ticks), None, detail);
                visit(&Event { was_open_at_the_end: true, ..event });
            }
        }
    }
}

/// A thread's events come in the order in which they ended.
pub struct Decoder {
    /// By [`ThreadId`].
    threads: Vec<ThreadDecoder>,
    start_ends: StartEnds,
    /// `None` if GPU work is not joined to its launches.
    launches: Option<Launches>,
    switches: Switches,
}

impl Decoder {
    pub fn new(wanted: &Wanted) -> Self {
        let (threads, start_ends, switches) = Default::default();
        Self { threads, start_ends, launches: wanted.has_launches.then(Launches::default), switches }
    }

    /// One with the same open ranges and states, which knows of no launch.
    pub fn fork(&self) -> Self {
        Self {
            threads: self.threads.clone(),
            start_ends: self.start_ends.clone(),
            launches: self.launches.as_ref().map(|_| Launches::default()),
            switches: self.switches.clone(),
        }
    }

    /// `index` must have seen the block. `sections` are its columns, if those could be unpacked.
    pub fn decode(
        &mut self,
        metadata: &Metadata,
        index: &Index,
        wanted: &Wanted,
        kind: BlockKind,
        sections: Option<&[Vec<u8>]>,
        visit: &mut impl FnMut(&Event),
    ) -> Faults {
        let sections = sections.unwrap_or_default();
        match kind {
            BlockKind::Events(owner) => self.decode_events(metadata, index, wanted, owner, sections, visit),
            BlockKind::Observed { .. } if wanted.has_observations => {
                self.decode_observed(metadata, index, sections, visit)
            }
            BlockKind::Observed { .. } | BlockKind::Notes | BlockKind::Names { .. } | BlockKind::Trailer => {
                Faults::default()
            }
        }
    }

    fn decode_events(
        &mut self,
        metadata: &Metadata,
        index: &Index,
        wanted: &Wanted,
        owner: EventsOf,
        sections: &[Vec<u8>],
        visit: &mut impl FnMut(&Event),
    ) -> Faults {
        let thread = index.thread_of(owner);
        self.threads.resize_with(metadata.threads.len(), ThreadDecoder::default);
        let state = &mut self.threads[thread.0 as usize];
        state.owner = Some(owner);
        if owner.sequence != state.next_block {
            // The missing block may have held the pop of any open range.
            state.stacks.close_all(thread, visit);
        }
        let mut records = RecordDecoder {
            metadata,
            directory: &index.directory,
            clock: index.clock.cursor(),
            thread,
            stacks: &mut state.stacks,
            start_ends: &mut self.start_ends,
            launches: self.launches.as_mut(),
            needed_ids: wanted.calls.as_ref().map(|calls| calls.of(metadata.thread(thread).image)),
            noted_calls: index.in_progress.of(owner),
            recorded_calls: &mut state.recorded_calls,
            last_device: None,
            work_without_clock: 0,
        };
        let decoded = columns::decode_some(sections, &wanted.widths, |kind, ticks, fields| {
            records.record(kind, ticks, fields, visit)
        });
        if decoded.is_some() {
            state.next_block = owner.sequence.wrapping_add(1);
        }
        Faults { unreadable_blocks: decoded.is_none().into(), work_without_clock: records.work_without_clock }
    }

    fn decode_observed(
        &mut self,
        metadata: &Metadata,
        index: &Index,
        sections: &[Vec<u8>],
        visit: &mut dyn FnMut(&Event),
    ) -> Faults {
        let decoded = columns::decode(sections, |kind, stamp, fields| {
            observed::decode(metadata, index, (kind, stamp, fields), &mut self.switches, visit);
        });
        Faults { unreadable_blocks: decoded.is_none().into(), work_without_clock: 0 }
    }

    /// Visits the work whose call has not come.
    pub fn release_work(self, mut visit: &mut dyn FnMut(&Event)) {
        if let Some(mut launches) = self.launches {
            launches.release_waiting(&mut visit);
        }
    }

    /// Visits all that is still open.
    pub fn finish(self, metadata: &Metadata, index: &Index, mut visit: &mut dyn FnMut(&Event)) {
        for (thread, mut state) in (0..).map(ThreadId).zip(self.threads) {
            state.finish_noted_calls(metadata, index, visit);
            state
                .stacks
                .close_all(thread, &mut |event| visit(&Event { was_open_at_the_end: true, ..*event }));
        }
        self.start_ends.close_all(&mut visit);
        self.switches.close_all(metadata, visit);
        if let Some(mut launches) = self.launches {
            launches.release_waiting(&mut visit);
        }
    }
}
