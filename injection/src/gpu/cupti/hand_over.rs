//! Leaves CUPTI, to the program's own profiler or for a detach, as nearly as we can in the state in which we found it.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use cutrace_ffi::cupti::faults::Fault;
use cutrace_ffi::wire::gpu::Timing;
use cutrace_ffi::wire::notice::NoticeKind;

use super::api::{API, Api, check};
use super::reader::{Flush, READER};
use super::{callbacks, device_buffers, subscription, switch};
use crate::gpu::output::notify;
use crate::gpu::poll::wait_until;
use crate::gpu::timer::HarvestReason;
use crate::gpu::{captures, requests, state};
use crate::runtime::failure::lock;
use crate::runtime::thread::Thread;

static IS_DONE: AtomicBool = AtomicBool::new(false);

/// Whether we have started CUPTI, and the program has yet to get it.
pub fn is_ours() -> bool {
    READER.get().is_some() && !is_done()
}

pub(super) fn is_done() -> bool {
    IS_DONE.load(SeqCst)
}

/// Launches wait meanwhile, so that the GPU falls quiet and no work has two sources. Runs on our thread.
pub fn hand_over(thread: &Thread) {
    let Some((api, reader)) = API.get().zip(READER.get()).filter(|_| !is_done()) else { return };
    let (mut reader, grace) = (lock(reader), HarvestReason::HandOver.grace());
    // After the exit handler nothing is timed, and the driver may be gone.
    let is_exiting = state::timing().is_none();
    switch::holding_submissions(grace, requests::TIMEOUT, |have_returned| {
        if state::timing() == Some(Timing::Cupti) {
            notify(thread, NoticeKind::CuptiHandedOver, 0, b"");
            state::fall_back_on_events(thread);
        }
        let was_on = switch::is_on();
        if was_on {
            let requested_at = thread.now();
            wait_until(grace, || {
                reader.read(thread, Flush::Plain);
                !reader.may_deliver(requested_at)
            });
            reader.stop(thread, Flush::Forced);
        }
        subscription::unsubscribe();
        if !is_exiting {
            undo_settings(thread, api, have_returned && !(was_on && reader.has_cut_work));
        }
    });
    IS_DONE.store(true, SeqCst);
}

/// Leaves CUPTI for a detach. No capture wants the work that is running, so that is not waited for.
pub fn leave(thread: &Thread) {
    const TIMEOUT: Duration = Duration::from_millis(100);
    let Some((api, reader)) = API.get().zip(READER.get()).filter(|_| !is_done()) else { return };
    let mut reader = lock(reader);
    switch::holding_submissions(TIMEOUT, requests::TIMEOUT, |_| {
        if switch::is_on() {
            reader.stop(thread, Flush::Discarding);
        }
        subscription::unsubscribe();
        // The program is running, so the GPU cannot be taken for idle.
        undo_settings(thread, api, false);
    });
    IS_DONE.store(true, SeqCst);
}

/// A later start has subscribed anew.
pub(super) fn take_back() {
    IS_DONE.store(false, SeqCst);
}

fn undo_settings(thread: &Thread, api: &Api, is_gpu_idle: bool) {
    if callbacks::has_finalised() {
        return;
    }
    device_buffers::restore_limit(api);
    if switch::has_traced_graphs() && Fault::GraphTraceSticks.affects(api.version) {
        // Only finalising undoes graph tracing. That has crashed programs, so it is done only while the GPU is
        // idle, as NVIDIA asks.
        // SAFETY: it takes no argument.
        let finalise = || check(unsafe { (api.finalise)() }).is_ok();
        if !is_gpu_idle || captures::while_none_is_open(finalise) != Some(true) {
            notify(thread, NoticeKind::CuptiKeptGraphTrace, 0, b"");
        }
    }
}
