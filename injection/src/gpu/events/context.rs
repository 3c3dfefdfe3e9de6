//! One context's pool of events, and its work that has yet to be read.

use core::ffi::CStr;
use core::num::NonZeroUsize;
use std::collections::BTreeMap;
use std::sync::Mutex;

use cutrace_ffi::Ptr;
use cutrace_ffi::cuda::{CuResult, ERROR_NOT_READY, LEGACY_STREAM, PER_THREAD_STREAM, Stream};
use cutrace_ffi::wire::gpu::Work;
use cutrace_ffi::wire::notice::NoticeKind;
use once_cell::race::OnceNonZeroUsize;

use super::clock::DeviceClock;
use super::event::{Event, create_event, report_lost_to_error};
use super::overlap::{Submission, Submissions};
use crate::gpu::driver::{self, call, query};
use crate::gpu::output::{report_lost, write_work};
use crate::gpu::timer::HarvestReason;
use crate::gpu::{ids, requests};
use crate::runtime::failure::lock;
use crate::runtime::thread::Thread;

/// Each pair of events holds memory on the device.
const MAX_PAIRS: usize = 1 << 16;
/// With this much work waiting, a harvest comes early, which keeps the pool small.
const EARLY_HARVEST_AT: usize = 1024;

struct Pending {
    events: [Event; 2],
    work: Work,
    name: Option<&'static CStr>,
    submitted_at: u64,
    /// Other work may lie between its events.
    is_overlapped: bool,
}

/// The state that the program's threads use. Nobody calls the driver while holding its lock.
#[derive(Default)]
struct Pool {
    spare: Vec<[Event; 2]>,
    pairs: usize,
    submissions: Submissions,
    submitted: Vec<Pending>,
    /// The ids that we make up for drivers before CUDA 12, by handle and, for the per-thread stream, tid.
    stream_ids: BTreeMap<(usize, u32), u64>,
}

/// The harvester's state. Its lock is held throughout a harvest.
struct Reader {
    clock: DeviceClock,
    running: Vec<Pending>,
    /// How many calls that may end the context are in progress. A context that has ended stays paused.
    pauses: u32,
    is_about_to_end: bool,
    /// All work that had finished at these ticks has been written.
    read_at: u64,
}

pub struct Context {
    handle: usize,
    pub driver_id: Option<u64>,
    pub id: u64,
    pub device: i32,
    /// Other handles may be given to new streams, so only this one's id is kept.
    legacy_stream_id: OnceNonZeroUsize,
    pool: Mutex<Pool>,
    reader: Mutex<Reader>,
}

impl Context {
    /// # Safety
    /// `handle` is a live context.
    pub unsafe fn new(thread: &Thread, handle: Ptr) -> Result<Self, CuResult> {
        // SAFETY: the caller's promise.
        unsafe {
            driver::with_context(handle, || {
                Ok(Self {
                    handle: handle as usize,
                    driver_id: ids::driver_context_id(handle),
                    id: ids::context_id(handle),
                    device: query(|out| call!(cuCtxGetDevice(out => *mut i32)))?,
                    legacy_stream_id: OnceNonZeroUsize::new(),
                    pool: Mutex::default(),
                    reader: Mutex::new(Reader {
                        clock: DeviceClock::new(thread)?,
                        running: Vec::new(),
                        pauses: 0,
                        is_about_to_end: false,
                        read_at: 0,
                    }),
                })
            })
        }
    }

    pub fn is(&self, handle: Ptr) -> bool {
        self.handle == handle as usize
    }

    /// Returns the events for a submission. `None` if the pool is at its limit, and all of its work is still running.
    pub fn begin(&self, submission: Submission) -> Result<Option<[Event; 2]>, CuResult> {
        let mut waiting_since = None;
        loop {
            let mut pool = lock(&self.pool);
            if pool.submissions.keep_waiting(submission, &mut waiting_since) {
                drop(pool);
                std::thread::yield_now();
            } else if let Some(events) = pool.spare.pop() {
                pool.submissions.begin(events[0], submission);
                return Ok(Some(events));
            } else {
                drop(pool);
                if !self.refill()? {
                    return Ok(None);
                }
            }
        }
    }

    /// Returns whether the pool has a spare pair now.
    #[cold]
    fn refill(&self) -> Result<bool, CuResult> {
        let mut pool = lock(&self.pool);
        if pool.pairs >= MAX_PAIRS {
            drop(pool);
            requests::request_and_wait(HarvestReason::PoolEmpty);
            return Ok(!lock(&self.pool).spare.is_empty());
        }
        pool.pairs += 1;
        drop(pool);
        // SAFETY: the program is using the context.
        let events = driver::in_relaxed_capture_mode(|| unsafe {
            driver::with_context(self.handle as Ptr, || Ok([create_event()?, create_event()?]))
        })?;
        lock(&self.pool).spare.push(events);
        Ok(true)
    }

    /// Takes back the events of a submission that has come to nothing.
    pub fn cancel(&self, events: [Event; 2]) {
        let mut pool = lock(&self.pool);
        pool.submissions.end(events[0]);
        pool.spare.push(events);
    }

    /// # Safety
    /// The driver has just accepted the stream.
    pub unsafe fn id_of_stream(&self, thread: &Thread, stream: Stream) -> u64 {
        let is_legacy = stream as u64 == LEGACY_STREAM;
        if let Some(id) = self.legacy_stream_id.get().filter(|_| is_legacy) {
            return id.get() as u64;
        }
        // SAFETY: the caller's promise.
        let id = unsafe { self.find_id(thread, stream) };
        if let Some(id) = NonZeroUsize::new(id as usize).filter(|_| is_legacy) {
            let _ = self.legacy_stream_id.set(id);
        }
        id
    }

    /// # Safety
    /// The driver has just accepted the stream.
    unsafe fn find_id(&self, thread: &Thread, stream: Stream) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { query(|out| call!(cuStreamGetId(stream => Stream, out => *mut u64))) }.unwrap_or_else(|_| {
            let tid = if stream as u64 == PER_THREAD_STREAM { thread.tid() } else { 0 };
            ids::synthetic_id(&mut lock(&self.pool).stream_ids, (stream as usize, tid))
        })
    }

    #[inline(always)]
    pub fn submit(&self, events: [Event; 2], work: Work, name: Option<&'static CStr>, submitted_at: u64) {
        let mut pool = lock(&self.pool);
        let is_overlapped = pool.submissions.end(events[0]);
        pool.submitted.push(Pending { events, work, name, submitted_at, is_overlapped });
        if pool.submitted.len() == EARLY_HARVEST_AT {
            requests::harvest_now();
        }
    }

    /// Writes the work that has finished. Returns when the oldest of what is left was submitted.
    pub fn harvest(&self, thread: &Thread) -> Option<u64> {
        let (reader, start) = (&mut *lock(&self.reader), thread.now());
        if reader.running.is_empty() {
            core::mem::swap(&mut reader.running, &mut lock(&self.pool).submitted);
        } else {
            reader.running.append(&mut lock(&self.pool).submitted);
        }
        if reader.pauses == 0 && !reader.running.is_empty() {
            // SAFETY: a call that ends the context pauses it first.
            let outcome = unsafe { driver::with_context(self.handle as Ptr, || self.read(thread, reader)) };
            if let Err(error) = outcome {
                report_lost_to_error(thread, error, reader.running.drain(..).count());
            }
            if reader.clock.has_reference() {
                reader.read_at = start;
            }
        }
        reader.running.iter().map(|pending| pending.submitted_at).min()
    }

    pub fn must_wait(&self, reason: HarvestReason, requested_at: u64) -> bool {
        let reader = lock(&self.reader);
        let needs_all = matches!(reason, HarvestReason::Exec | HarvestReason::Exit)
            || reason == HarvestReason::ContextEnd && reader.is_about_to_end;
        let needs_finished = reason == HarvestReason::ProfilerStop && reader.read_at < requested_at;
        (needs_all || needs_finished)
            && reader.running.iter().any(|pending| pending.submitted_at < requested_at)
    }

    fn read(&self, thread: &Thread, Reader { clock, running, .. }: &mut Reader) -> Result<(), CuResult> {
        let (mut busy_streams, mut spare) = (Vec::new(), Vec::new());
        let mut outcome = clock.synchronise(thread);
        running.retain(|&Pending { events, work, name, is_overlapped, .. }| {
            if outcome.is_err() || busy_streams.contains(&work.stream) {
                return true;
            }
            match clock.time(events) {
                Ok(times) => {
                    let work = Work {
                        duration: times.duration,
                        clock: clock.id,
                        slack: work.slack + times.rounding + if is_overlapped { times.duration } else { 0 },
                        ..work
                    };
                    write_work(thread, times.start, name, &work);
                    spare.push(events);
                    return false;
                }
                Err(ERROR_NOT_READY) => busy_streams.push(work.stream),
                Err(error) => outcome = Err(error),
            }
            true
        });
        // An event is the address of the driver's object. Used in this order, those are fetched ahead of time.
        spare.sort();
        lock(&self.pool).spare.extend(spare.into_iter().rev());
        outcome
    }

    pub fn expect_end(&self) {
        lock(&self.reader).is_about_to_end = true;
    }

    pub fn set_paused(&self, is_paused: bool) {
        let mut reader = lock(&self.reader);
        reader.pauses = if is_paused { reader.pauses + 1 } else { reader.pauses.saturating_sub(1) };
        reader.is_about_to_end = false;
    }

    pub fn is_paused(&self) -> bool {
        lock(&self.reader).pauses > 0
    }

    /// Counts the work that is still running.
    pub fn abandon_running(&self, thread: &Thread) {
        let mut reader = lock(&self.reader);
        let count = core::mem::take(&mut reader.running).len()
            + core::mem::take(&mut lock(&self.pool).submitted).len();
        report_lost(thread, NoticeKind::GpuWorkUnfinished, count, c"");
    }

    /// The context has ended, and its events with it.
    pub fn close(&self, thread: &Thread) {
        lock(&self.reader).pauses = u32::MAX / 2;
        self.abandon_running(thread);
        *lock(&self.pool) = Pool::default();
    }
}
