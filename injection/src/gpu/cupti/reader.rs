//! Reads CUPTI's records, and checks them against what was launched. It also decides when CUPTI is no longer needed:
//! after a capture, or after a failure once its own work has been read.
//!
//! Runs on our thread.

use core::ptr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;
use std::sync::{Mutex, OnceLock};

use cutrace_ffi::cupti::faults::Fault;
use cutrace_ffi::cupti::{ExtraKind, FLUSH_FORCED};
use cutrace_ffi::wire::gpu::{Operation, Work};
use cutrace_ffi::wire::notice::NoticeKind;

use super::api::{Api, check};
use super::buffers::UnreadBuffers;
use super::clock::Clock;
use super::extra_records::{Extra, ExtraWriter};
use super::health::{self, Health};
use super::ledger::{LaunchKind, Ledger};
use super::records::{self, Record};
use super::subscription::{self, subscribed_api};
use super::{buffers, callbacks, extras, switch};
use crate::gpu::output::{notify, report_lost, write_work};
use crate::runtime::thread::Thread;
use crate::sys::kernel;

/// How long CUPTI may keep back a buffer whose work has all ended.
const HELD_BUFFER_TIMEOUT: Duration = Duration::from_secs(1);
/// A flush that may wait for the GPU is risked once the program has launched nothing for this long.
const QUIET_PERIOD: Duration = Duration::from_secs(1);
/// CUPTI's fatal error comes first, and its last buffers may follow.
const FINALISATION_DELAY: Duration = Duration::from_millis(10);

/// Set once CUPTI has started.
pub static READER: OnceLock<Mutex<Reader>> = OnceLock::new();
static HAS_UNLOADED: AtomicBool = AtomicBool::new(false);

/// The program has unloaded some kernels. Runs in CUDA calls.
pub fn note_unload() {
    HAS_UNLOADED.store(true, Relaxed);
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flush {
    /// Takes only the buffers that CUPTI has returned by itself.
    Skipped,
    /// Takes the buffers whose work has all finished.
    Plain,
    /// Takes all buffers, and leaves running work without times for good.
    Forced,
    /// A forced flush whose losses are not counted, because no capture wants the work that may be running.
    Discarding,
}

/// What was wrong with the records of one flush.
#[derive(Default)]
struct RecordErrors {
    invalid: usize,
    unfinished: usize,
    /// Some work of a graph names no launch that is pending, or even one from an earlier capture.
    has_stray_nodes: bool,
    has_wrong_graph_ids: bool,
}

pub struct Reader {
    api: &'static Api,
    ledger: Ledger,
    clock: Clock,
    health: Health,
    extras: ExtraWriter,
    has_dropped_records: bool,
    /// The buffer that CUPTI keeps back, by when it was lent, and the ticks at which that was first seen.
    held: Option<(u64, u64)>,
    is_held_too_long: bool,
    /// The newest id from before CUPTI was last switched off.
    last_stale_id: u64,
    /// The last forced flush has cut off some running work.
    pub has_cut_work: bool,
}

impl Reader {
    pub fn new(thread: &Thread, api: &'static Api) -> Self {
        Self {
            api,
            ledger: Ledger::new(),
            clock: Clock::new(thread, api),
            health: Health::new(api),
            extras: ExtraWriter::default(),
            has_dropped_records: false,
            held: None,
            is_held_too_long: false,
            last_stale_id: 0,
            has_cut_work: false,
        }
    }

    /// Ticks from before the oldest work that has not been read was submitted.
    pub fn unread_since(&self) -> Option<u64> {
        UnreadBuffers::now()
            .oldest()
            .map(|open| open.start)
            .into_iter()
            .chain(self.ledger.oldest_awaited())
            .min()
    }

    /// Whether waiting could bring records of the work from before these ticks.
    pub fn may_deliver(&self, ticks: u64) -> bool {
        self.health.can_flush() && UnreadBuffers::now().oldest().is_some_and(|open| open.start < ticks)
    }

    /// Reads what has finished, and then switches CUPTI on or off as the capture and its health require.
    pub fn poll(&mut self, thread: &Thread) {
        self.ledger.take_posted();
        let is_busy = self.ledger.may_have_running_work()
            && thread.now() < self.ledger.last_launch_at + thread.ticks_in(QUIET_PERIOD);
        // With nothing to read, a flush could only catch the next launch.
        let may_stall = Fault::FlushSynchronises.affects(self.api.version)
            && thread.is_capturing()
            && (is_busy || !self.ledger.has_wanted_work());
        self.read_taken(thread, if may_stall { Flush::Skipped } else { Flush::Plain });
        if !switch::is_on() {
            return;
        }
        if self.last_flush_if_done(thread).is_some() {
            self.between_launches(|reader| {
                // A launch may just have given CUPTI more to do.
                if let Some(flush) = reader.last_flush_if_done(thread) {
                    reader.stop(thread, flush);
                }
            });
        } else if core::mem::take(&mut self.is_held_too_long) && self.health.stop_deadline.is_none() {
            self.force_out_held(thread);
        } else if self.has_dropped_records && extras::is_on(ExtraKind::UnifiedMemory) {
            // A flood of page faults must not crowd out the records of kernels.
            self.between_launches(|_| extras::give_up_unified_memory(thread, subscribed_api()));
        }
    }

    /// Whether a compilation that is still going on could be what keeps a buffer back, at no risk to running work if
    /// that is forced out to see.
    fn may_be_held_by_loading(&self) -> bool {
        extras::is_on(ExtraKind::Overhead)
            && self.health.stop_deadline.is_none()
            && !self.ledger.may_have_running_work()
    }

    /// While CUPTI stays on, force is the only way to the finished work.
    fn force_out_held(&mut self, thread: &Thread) {
        if !self.may_be_held_by_loading() {
            self.read(thread, Flush::Forced);
            return buffers::abandon_lent();
        }
        self.between_launches(|reader| {
            if reader.may_be_held_by_loading() {
                let unfinished = reader.extras.unfinished;
                reader.read(thread, Flush::Forced);
                buffers::abandon_lent();
                if reader.extras.unfinished == unfinished && !reader.health.may_have_faulted {
                    reader.health.report(thread, NoticeKind::CuptiRecordsHeld, 0);
                }
            }
        });
    }

    /// The flush with which to switch CUPTI off, or `None` while it should stay on.
    fn last_flush_if_done(&self, thread: &Thread) -> Option<Flush> {
        match self.health.stop_deadline {
            Some(deadline) => {
                (!self.ledger.may_have_running_work() || thread.now() > deadline).then_some(Flush::Forced)
            }
            None => (!thread.is_capturing() && !self.ledger.has_wanted_work()).then_some(Flush::Discarding),
        }
    }

    /// Holds submissions during `work`. Gives up for now if one is in progress.
    fn between_launches(&mut self, work: impl FnOnce(&mut Self)) {
        let (timeout, limit) = (Duration::from_millis(2), Duration::from_secs(2));
        switch::holding_submissions(timeout, limit, |have_returned| {
            self.ledger.take_posted();
            if have_returned {
                work(self);
            }
        });
    }

    /// Call while submissions are held.
    pub fn stop(&mut self, thread: &Thread, flush: Flush) {
        // A flush is overhead too, and its record would leave a buffer of ours with CUPTI for its next user.
        extras::turn_off(subscribed_api());
        self.finish(thread, flush);
        switch::turn_off(subscribed_api());
        callbacks::forget_timed_by_events();
        self.last_stale_id = self.ledger.newest_id;
        if self.health.stop_deadline.is_some() {
            subscription::unsubscribe();
        }
    }

    /// Reads all that can be had, and counts the rest.
    pub fn finish(&mut self, thread: &Thread, flush: Flush) {
        self.read(thread, flush);
        self.count_pending_as_lost(thread);
    }

    fn count_pending_as_lost(&mut self, thread: &Thread) {
        buffers::abandon_lent();
        let [ended, running] = self.ledger.clear(self.health.is_losing_records());
        self.report_explained_losses(thread);
        self.health.count_lost(thread, NoticeKind::CuptiRecordsMissing, ended);
        let why = if self.health.is_losing_records() {
            NoticeKind::CuptiRecordsMissing
        } else {
            NoticeKind::GpuWorkUnfinished
        };
        self.health.count_lost(thread, why, running);
        self.has_cut_work |= running > 0;
    }

    pub fn read(&mut self, thread: &Thread, flush: Flush) {
        self.ledger.take_posted();
        self.read_taken(thread, flush);
    }

    fn read_taken(&mut self, thread: &Thread, flush: Flush) {
        if switch::is_on() && flush != Flush::Skipped {
            self.flush(thread, flush);
        }
        if self.health.notice_finalisation(thread) {
            kernel::sleep(FINALISATION_DELAY);
        }
        self.health.may_have_faulted = self.ledger.has_launch_from_before(health::last_kernel_fault());
        let flushed_at = thread.now();
        let errors = self.write_completed(thread, flush);
        self.has_cut_work = errors.unfinished > 0;
        if flush != Flush::Discarding {
            self.health.count_lost(thread, NoticeKind::CuptiTimesInvalid, errors.invalid);
            self.health.count_lost(thread, NoticeKind::GpuWorkUnfinished, errors.unfinished);
        }
        if errors.has_stray_nodes {
            self.ledger.allow_missing_graphs();
        }
        if errors.has_wrong_graph_ids {
            notify(thread, NoticeKind::CuptiGraphIdsWrong, 0, b"");
        }
        if callbacks::has_finalised() {
            self.count_pending_as_lost(thread);
        } else if self.health.has_stopped_flushing(thread) {
            buffers::abandon_lent();
            self.look_for_missing(thread, flushed_at);
        } else if flush != Flush::Skipped && self.health.can_flush() {
            self.look_for_missing(thread, flushed_at);
        }
    }

    fn flush(&mut self, thread: &Thread, flush: Flush) {
        let Some(api) = subscribed_api() else { return };
        let flags = if flush == Flush::Plain { 0 } else { FLUSH_FORCED };
        let (began, mut dropped) = (thread.now(), 0);
        // SAFETY: the call takes a number.
        let outcome = check(unsafe { (api.flush)(flags) });
        if callbacks::has_finalised() {
            return;
        }
        self.health.note_flush(thread, outcome, began);
        if outcome.is_ok() {
            buffers::note_flush(began, thread.now());
            // SAFETY: the call stores one number.
            unsafe { (api.take_dropped)(ptr::null_mut(), 0, &mut dropped) };
        }
        let discarded = buffers::take_discarded();
        self.has_dropped_records |= dropped + discarded > 0;
        // Once events have taken over, those records may be of work that has its times from them.
        if self.health.stop_deadline.is_none() {
            // CUPTI's count includes the records of overhead and of unified memory.
            let is_deferred = dropped > 0 && extras::were_on() && self.ledger.count_drops_later(dropped);
            let lost = discarded + if is_deferred { 0 } else { dropped };
            self.ledger.allow_missing(lost);
            report_lost(thread, NoticeKind::GpuWorkDropped, lost, c"");
        }
    }

    fn report_explained_losses(&mut self, thread: &Thread) {
        report_lost(thread, NoticeKind::GpuWorkDropped, core::mem::take(&mut self.ledger.proven_drops), c"");
        let hidden = core::mem::take(&mut self.ledger.hidden_by_counters);
        report_lost(thread, NoticeKind::CountersHidKernels, hidden, c"");
    }

    fn write_completed(&mut self, thread: &Thread, flush: Flush) -> RecordErrors {
        let (completed, mut errors) = (buffers::take_completed(), RecordErrors::default());
        self.ledger.take_launches();
        let version = self.api.version;
        // SAFETY: CUPTI has completed them. What it says about itself needs no reading of the clock.
        let has_work = completed.iter().any(|buffer| unsafe {
            records::walk(self.api, buffer.contents())
                .any(|record| records::span_of(record).is_some() || Extra::read(record, version).is_some())
        });
        self.clock.sample(thread, subscribed_api(), has_work);
        self.health.was_clock_set = self.clock.was_set();
        for buffer in completed {
            // SAFETY: CUPTI has completed it, and each record is read before it is freed.
            for record in unsafe { records::walk(self.api, buffer.contents()) } {
                // SAFETY: as above.
                let (work, extra) = unsafe { (records::read(record, version), Extra::read(record, version)) };
                if let Some(record) =
                    work.filter(|record| !callbacks::is_timed_by_events(record.work.correlation))
                {
                    self.write(thread, record, flush, &mut errors);
                } else if let Some(extra) = extra {
                    self.extras.write(thread, &self.clock, extra);
                    extra.release(version);
                }
            }
            buffer.recycle();
        }
        self.ledger.forget_matched();
        errors
    }

    fn write(&mut self, thread: &Thread, record: Record, flush: Flush, errors: &mut RecordErrors) {
        let Record { span, mut name, mut work } = record;
        let placed = self.clock.place(span);
        if (1..=self.last_stale_id).contains(&work.correlation) && !self.ledger.awaits(work.correlation) {
            let is_new =
                placed.as_ref().is_some_and(|placed| placed.start >= self.clock.at(switch::on_since()));
            if !(is_new && work.graph != 0 && Fault::WrongGraphIds.affects(self.api.version)) {
                // The work was running when CUPTI was switched off, so its end may be that of the pause.
                return;
            }
            (work.correlation, errors.has_wrong_graph_ids) = (0, true);
        }
        let matched = self.ledger.match_record(work.correlation);
        work.is_measured =
            (work.operation == Operation::Kernel as u64 && callbacks::take_measured(work.correlation)).into();
        errors.has_stray_nodes |= matched.is_none() && work.graph != 0;
        match (placed, matched.map(|matched| matched.launch_kind)) {
            (Some(placed), launch_kind) => {
                if let Some(LaunchKind::Kernel(known @ Some(_)) | LaunchKind::Measured(known @ Some(_))) =
                    launch_kind
                    && work.operation == Operation::Kernel as u64
                    && HAS_UNLOADED.load(Relaxed)
                    && Fault::StaleKernelNames.affects(self.api.version)
                {
                    name = known.filter(|known| !known.is_empty()).or(name);
                }
                let (duration, clock) = (span.end - span.start, self.clock.id);
                write_work(
                    thread,
                    placed.start,
                    name,
                    &Work { duration, clock, slack: placed.slack, ..work },
                );
            }
            (None, Some(LaunchKind::Unwanted)) if flush != Flush::Discarding => {}
            (None, _) => {
                let was_cut_off = matches!(flush, Flush::Forced | Flush::Discarding)
                    && span.end == 0
                    && !matched.is_some_and(|matched| matched.has_ended);
                if was_cut_off {
                    errors.unfinished += 1;
                } else {
                    errors.invalid += 1;
                }
            }
        }
    }

    fn look_for_missing(&mut self, thread: &Thread, flushed_at: u64) {
        let unread = UnreadBuffers::now();
        let missing = self.ledger.count_missing(thread, flushed_at, &unread, self.health.is_losing_records());
        self.report_explained_losses(thread);
        self.health.count_lost(thread, NoticeKind::CuptiRecordsMissing, missing);

        let overdue = unread
            .oldest()
            .filter(|open| !switch::is_any_submitting() && self.ledger.is_overdue(open.clone()));
        self.held = overdue
            .map(|open| self.held.filter(|held| held.0 == open.start).unwrap_or((open.start, flushed_at)));
        self.is_held_too_long =
            self.held.is_some_and(|(_, seen_at)| flushed_at - seen_at > thread.ticks_in(HELD_BUFFER_TIMEOUT));
        if self.is_held_too_long && !self.health.may_have_faulted && !self.may_be_held_by_loading() {
            self.health.report(thread, NoticeKind::CuptiRecordsHeld, 0);
        }
    }
}
