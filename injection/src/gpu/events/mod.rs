//! Timing with the driver alone: an event goes into the program's stream before and after each piece of work.
//!
//! No event goes into a stream that is capturing, and nothing here waits for a stream of the program's.

mod clock;
mod context;
mod event;
mod overlap;

use core::ffi::CStr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};
use std::sync::Mutex;

use cutrace_ffi::Ptr;
use cutrace_ffi::cuda::{CuResult, Stream};
use cutrace_ffi::wire::gpu::{Timing, Work};
use cutrace_ffi::wire::notice::NoticeKind;

use self::context::Context;
use self::event::{Event, record, report_lost_to_error};
use self::overlap::Submission;
use super::driver::{self, call, query};
use super::ids;
use super::output::report_lost;
use super::timer::{HarvestReason, Timer};
use crate::runtime::failure::lock;
use crate::runtime::thread::Thread;

/// Contexts are never freed, so that a hook can hold one across the real call without a destructor.
static CONTEXTS: Mutex<Vec<&'static Context>> = Mutex::new(Vec::new());

/// Contexts that have ended stay here, or a program's leak check would report them.
static ENDED: Mutex<Vec<&'static Context>> = Mutex::new(Vec::new());

/// One of [`CONTEXTS`], or null. Most processes have no other, and then a launch need not take that lock.
static USUAL: AtomicPtr<Context> = AtomicPtr::new(core::ptr::null_mut());

fn close(thread: &Thread, context: &'static Context) {
    USUAL.store(core::ptr::null_mut(), Release);
    context.close(thread);
    lock(&ENDED).push(context);
}

fn all_contexts() -> Vec<&'static Context> {
    lock(&CONTEXTS).clone()
}

/// # Safety
/// The driver has just given this handle.
unsafe fn context_of(thread: &Thread, handle: Ptr) -> Result<&'static Context, CuResult> {
    // SAFETY: the caller's promise.
    let driver_id = unsafe { ids::driver_context_id(handle) };
    let is_it = |context: &&Context| context.is(handle) && context.driver_id == driver_id;
    // SAFETY: contexts are never freed, and this Acquire pairs with the Release below.
    if let Some(usual) = unsafe { USUAL.load(Acquire).as_ref() }.filter(is_it) {
        return Ok(usual);
    }
    let mut all = lock(&CONTEXTS);
    if let Some(known) = all.iter().copied().find(is_it) {
        if all.len() == 1 {
            USUAL.store(core::ptr::from_ref(known).cast_mut(), Release);
        }
        return Ok(known);
    }
    // The handle is that of a context whose end we did not see.
    for old in all.extract_if(.., |old| old.is(handle)) {
        close(thread, old);
    }
    // SAFETY: the caller's promise.
    let context =
        Box::leak(Box::new(driver::in_relaxed_capture_mode(|| unsafe { Context::new(thread, handle) })?));
    all.push(context);
    Ok(context)
}

/// The first event is in the stream, and the work is about to follow.
#[derive(Clone, Copy)]
pub struct Stopwatch {
    context: &'static Context,
    stream: Stream,
    events: [Event; 2],
    /// In ticks.
    started_at: u64,
}

/// Why work that is about to be submitted will have no times.
#[derive(Clone, Copy)]
pub enum Untimed {
    /// The work only becomes part of a graph.
    Captured,
    PoolEmpty,
    /// CUPTI is the only source, and cannot be switched on during a graph capture.
    AwaitingCapture,
    Refused(CuResult),
}

impl From<CuResult> for Untimed {
    fn from(error: CuResult) -> Self {
        Self::Refused(error)
    }
}

impl Untimed {
    /// Call if the driver has accepted the work.
    pub fn count(self, thread: &Thread) {
        match self {
            Self::Captured => {}
            Self::PoolEmpty => report_lost(thread, NoticeKind::GpuWorkDropped, 1, c""),
            Self::AwaitingCapture => report_lost(thread, NoticeKind::CuptiAwaitsCapture, 1, c""),
            Self::Refused(error) => report_lost_to_error(thread, error, 1),
        }
    }
}

impl Stopwatch {
    /// `prepare` is given the device, and runs just before the first event.
    ///
    /// # Safety
    /// The program is about to give the driver this stream, which is not 0.
    pub unsafe fn start(thread: &Thread, stream: Stream, prepare: impl FnOnce(i32)) -> Result<Self, Untimed> {
        // SAFETY: the caller's promise.
        unsafe {
            if driver::is_capturing(stream)? {
                return Err(Untimed::Captured);
            }
            let context =
                context_of(thread, query(|out| call!(cuStreamGetCtx(stream => Stream, out => *mut Ptr)))?)?;
            prepare(context.device);
            let events = context.begin(Submission::to(stream))?.ok_or(Untimed::PoolEmpty)?;
            let stopwatch = Self { context, stream, events, started_at: thread.now() };
            record(events[0], stream).inspect_err(|_| stopwatch.cancel())?;
            Ok(stopwatch)
        }
    }

    /// Call as soon as the work has been submitted. `describe` is given the device.
    pub fn stop(self, thread: &Thread, describe: impl FnOnce(i32) -> (Work, Option<&'static CStr>)) {
        let Self { context, stream, events, started_at: submitted_at } = self;
        // SAFETY: the driver has just accepted the stream.
        if let Err(error) = unsafe { record(events[1], stream) } {
            report_lost_to_error(thread, error, 1);
            return self.cancel();
        }
        // On an idle stream, the events mark this stretch of our own time rather than the work.
        let slack = thread.nanos_in(thread.now().saturating_sub(submitted_at));
        let (work, name) = describe(context.device);
        let work = Work {
            timing: Timing::Events as u64,
            slack,
            device: context.device as u64,
            context: context.id,
            // SAFETY: as above.
            stream: unsafe { context.id_of_stream(thread, stream) },
            ..work
        };
        context.submit(events, work, name, submitted_at);
    }

    /// Gives the events back, because no work was submitted.
    pub fn cancel(self) {
        self.context.cancel(self.events);
    }
}

fn with_handle(handle: Ptr) -> impl Iterator<Item = &'static Context> {
    all_contexts().into_iter().filter(move |context| context.is(handle))
}

/// Has [`HarvestReason::ContextEnd`] wait for this context's work.
pub(super) fn expect_end(handle: Ptr) {
    for context in with_handle(handle) {
        context.expect_end();
    }
}

/// Returns once our thread has let go of the context.
pub(super) fn pause(handle: Ptr) {
    for context in with_handle(handle) {
        context.set_paused(true);
    }
}

pub(super) fn resume(handle: Ptr) {
    for context in with_handle(handle) {
        context.set_paused(false);
    }
}

/// The context has ended. Its handle may be another's already, but that one is not paused.
pub(super) fn forget(thread: &Thread, handle: Ptr) {
    let mut all = lock(&CONTEXTS);
    for context in all.extract_if(.., |context| context.is(handle) && context.is_paused()) {
        close(thread, context);
    }
}

/// For a detach, after which contexts end unseen. Our events stay with them.
pub(super) fn forget_all(thread: &Thread) {
    for context in core::mem::take(&mut *lock(&CONTEXTS)) {
        close(thread, context);
    }
}

pub(super) struct EventTimer;

impl Timer for EventTimer {
    fn harvest(&self, thread: &Thread) -> Option<u64> {
        all_contexts().into_iter().filter_map(|context| context.harvest(thread)).min()
    }

    fn must_wait(&self, reason: HarvestReason, requested_at: u64) -> bool {
        all_contexts().into_iter().any(|context| context.must_wait(reason, requested_at))
    }

    fn end_wait(&self, thread: &Thread, reason: HarvestReason, _: u64) {
        if reason == HarvestReason::Exit {
            for context in all_contexts() {
                context.abandon_running(thread);
            }
        }
    }
}
