//! Stores the waits that began before an attach and have not ended, so that a stuck thread does not seem to compute.

use std::time::{Duration, Instant};

use cutrace_ffi::wire::record::{self, Kind, UnfinishedCall};
use cutrace_ffi::wire::session::Source;
use cutrace_format::block::EventsOf;
use cutrace_format::columns::Columns;
use cutrace_format::writer::Audience;

use crate::inspect::EarlierWait;
use crate::observe::proc;
use crate::stream::Stream;

/// Each wait, with its thread once that has been stored.
#[derive(Default)]
pub struct EarlierWaits(Vec<(EarlierWait, Option<EventsOf>)>);

impl EarlierWaits {
    pub fn new(waits: Vec<EarlierWait>) -> Self {
        Self(waits.into_iter().map(|wait| (wait, None)).collect())
    }

    /// Those of a process that has died stay as they were last seen.
    pub fn forget_ended(&mut self, pid: u32) {
        if !self.0.is_empty() && proc::live_thread(pid).is_some() {
            let deadline = Instant::now() + Duration::from_millis(2);
            self.0.retain_mut(|(wait, _)| wait.goes_on(pid, deadline));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &EarlierWait> {
        self.0.iter().map(|(wait, _)| wait)
    }

    /// Each is stored as if it began at `ticks`. Leaves out the threads that have a ring, since they have made a call since.
    pub fn write(
        &mut self,
        (image, ticks): (u32, u64),
        has_ring: impl Fn(u32) -> bool,
        audience: Audience,
        stream: &mut Stream,
    ) {
        if !stream.takes(Source::Osrt) {
            return;
        }
        for (wait, owner) in self.0.iter_mut().filter(|(wait, _)| !has_ring(wait.tid)) {
            let call = UnfinishedCall {
                name: stream.writer().name(wait.name.as_bytes()),
                source: Source::Osrt as u64,
                object: wait.object,
                holder: wait.holder.into(),
                ..UnfinishedCall::default()
            };
            let (fields, mut columns) = (record::to_fields(&call), Columns::default());
            stream.tally_mut().count(Kind::UnfinishedCall, fields);
            columns.push(Kind::UnfinishedCall as u8, ticks, fields);
            let owner = *owner.get_or_insert_with(|| stream.new_thread(image, wait.tid));
            stream.write_events(audience, owner, columns);
        }
    }
}
