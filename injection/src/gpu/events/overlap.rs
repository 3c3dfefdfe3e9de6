//! Threads that submit to one stream at the same moment get each other's work between their events.
//!
//! So a thread briefly waits its turn. If the other is in a call that blocks, both go on, and both are told.

use core::time::Duration;

use cutrace_ffi::cuda::{LEGACY_STREAM, PER_THREAD_STREAM, STREAM_NON_BLOCKING, Stream};
use cutrace_ffi::wire::ticks::system_nanos;

use super::event::Event;
use crate::gpu::driver::{call, query};

const MAX_WAIT: Duration = Duration::from_micros(50);

/// Work on its way to a stream.
#[derive(Clone, Copy)]
pub struct Submission {
    stream: u64,
    is_blocking: bool,
    is_overlapped: bool,
}

impl Submission {
    /// # Safety
    /// The driver has just accepted the stream.
    pub unsafe fn to(stream: Stream) -> Self {
        let flags = if matches!(stream as u64, LEGACY_STREAM | PER_THREAD_STREAM) {
            0
        } else {
            // SAFETY: the caller's promise.
            unsafe { query(|out| call!(cuStreamGetFlags(stream => Stream, out => *mut u32))) }.unwrap_or(0)
        };
        Self { stream: stream as u64, is_blocking: flags & STREAM_NON_BLOCKING == 0, is_overlapped: false }
    }

    fn is_ordered_with(&self, other: &Self) -> bool {
        let is_through_legacy =
            self.is_blocking && other.is_blocking && [self.stream, other.stream].contains(&LEGACY_STREAM);
        is_through_legacy || self.stream == other.stream && self.stream != PER_THREAD_STREAM
    }
}

/// The submissions in progress in one context, each known by its first event.
#[derive(Default)]
pub struct Submissions(Vec<(Event, Submission)>);

impl Submissions {
    /// Whether `new` should let another finish first. It has been waiting `since` the first time that it asked.
    pub fn keep_waiting(&self, new: Submission, since: &mut Option<u64>) -> bool {
        // A submission that has been overlapped has already kept a thread waiting in vain.
        self.0.iter().any(|(_, open)| open.is_ordered_with(&new) && !open.is_overlapped)
            && *since.get_or_insert_with(system_nanos) + MAX_WAIT.as_nanos() as u64 > system_nanos()
    }

    pub fn begin(&mut self, event: Event, mut new: Submission) {
        for (_, open) in &mut self.0 {
            if open.is_ordered_with(&new) {
                (open.is_overlapped, new.is_overlapped) = (true, true);
            }
        }
        self.0.push((event, new));
    }

    /// Ends the submission that began with `event`. Returns whether another's work may lie between its events.
    pub fn end(&mut self, event: Event) -> bool {
        let at = self.0.iter().position(|open| open.0 == event);
        at.is_some_and(|at| self.0.swap_remove(at).1.is_overlapped)
    }
}
