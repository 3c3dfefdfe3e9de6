//! Threads that submit to one stream at the same moment get each other's work between their events.
//!
//! So a thread briefly waits its turn. If the other is in a call that blocks, both go on, and both are told.

use core::time::Duration;
use std::sync::Mutex;

use cutrace_ffi::cuda::{LEGACY_STREAM, PER_THREAD_STREAM, STREAM_NON_BLOCKING, Stream};
use cutrace_ffi::wire::ticks::system_nanos;

use super::event::Event;
use crate::gpu::driver::{call, query};
use crate::runtime::failure::lock;

const MAX_WAIT: Duration = Duration::from_micros(50);

/// A submission in progress, known by its first event.
struct Submission {
    event: Event,
    stream: u64,
    is_blocking: bool,
    is_overlapped: bool,
}

impl Submission {
    fn is_ordered_with(&self, other: &Self) -> bool {
        let is_through_legacy =
            self.is_blocking && other.is_blocking && [self.stream, other.stream].contains(&LEGACY_STREAM);
        is_through_legacy || self.stream == other.stream && self.stream != PER_THREAD_STREAM
    }
}

/// The submissions in progress in one context.
#[derive(Default)]
pub struct Submissions(Mutex<Vec<Submission>>);

impl Submissions {
    /// # Safety
    /// The driver has just accepted the stream.
    pub unsafe fn begin(&self, event: Event, stream: Stream) {
        let flags = if matches!(stream as u64, LEGACY_STREAM | PER_THREAD_STREAM) {
            0
        } else {
            // SAFETY: the caller's promise.
            unsafe { query(|out| call!(cuStreamGetFlags(stream => Stream, out => *mut u32))) }.unwrap_or(0)
        };
        let mut new = Submission {
            event,
            stream: stream as u64,
            is_blocking: flags & STREAM_NON_BLOCKING == 0,
            is_overlapped: false,
        };
        let (mut all, mut since) = (lock(&self.0), None);
        // A submission that has been overlapped has already kept a thread waiting in vain.
        while all.iter().any(|open| open.is_ordered_with(&new) && !open.is_overlapped)
            && *since.get_or_insert_with(system_nanos) + MAX_WAIT.as_nanos() as u64 > system_nanos()
        {
            drop(all);
            std::thread::yield_now();
            all = lock(&self.0);
        }
        for open in all.iter_mut() {
            if open.is_ordered_with(&new) {
                (open.is_overlapped, new.is_overlapped) = (true, true);
            }
        }
        all.push(new);
    }

    /// Ends the submission that began with `event`. Returns whether another's work may lie between its events.
    pub fn end(&self, event: Event) -> bool {
        let mut all = lock(&self.0);
        all.iter().position(|open| open.event == event).is_some_and(|at| all.swap_remove(at).is_overlapped)
    }
}
