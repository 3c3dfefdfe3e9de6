//! Which process uses the GPU, and which source times the work that it submits now.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32};

use cutrace_ffi::wire::gpu::Timing;
use cutrace_ffi::wire::notice::NoticeKind;

use super::output::notify;
use crate::runtime::process;
use crate::runtime::thread::Thread;
use crate::sys::kernel;

/// The process that started the driver. The child of its fork cannot use CUDA, and may have inherited a held lock.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// The [`Timing`] for work that is submitted now, or 0.
static TIMING: AtomicU32 = AtomicU32::new(0);
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

pub fn has_started() -> bool {
    HAS_STARTED.load(SeqCst)
}

pub(super) fn note_started() {
    HAS_STARTED.store(true, SeqCst);
}

/// Lets the next late start begin afresh.
pub(super) fn forget() {
    set_timing(None);
    OWNER.store(0, SeqCst);
    HAS_STARTED.store(false, SeqCst);
}

pub(super) fn is_owned_by_another_process() -> bool {
    ![0, kernel::pid()].contains(&OWNER.load(Relaxed))
}

/// Makes this process the owner. Returns false if there is one already.
pub(super) fn claim_ownership(thread: &Thread) -> bool {
    OWNER.compare_exchange(0, thread.pid, SeqCst, SeqCst).is_ok()
}

#[inline]
pub fn is_owner(thread: &Thread) -> bool {
    OWNER.load(Relaxed) == thread.pid
}

/// Asks the kernel, because a vfork child runs on its parent's [`Thread`].
pub(super) fn this_process_is_owner() -> bool {
    OWNER.load(Relaxed) == kernel::pid()
}

#[inline]
pub fn timing() -> Option<Timing> {
    Timing::from_number(TIMING.load(SeqCst).into())
}

pub(super) fn set_timing(timing: Option<Timing>) {
    TIMING.store(timing.map_or(0, |timing| timing as u32), SeqCst);
}

pub fn allows(thread: &Thread, timing: Timing) -> bool {
    thread.settings().gpu_timings & timing.bit() != 0
}

pub(super) fn fall_back_on_events(thread: &Thread) {
    let timing = allows(thread, Timing::Events).then_some(Timing::Events);
    if timing.is_some() {
        notify(thread, NoticeKind::EventTimingStarted, 0, b"");
    }
    set_timing(timing);
}

/// Has events time the very next launch, if they are allowed. Our thread says so later. Runs on any thread.
pub(super) fn prefer_events_at_once() {
    if process::inherited_session()
        .is_some_and(|session| session.settings.gpu_timings & Timing::Events.bit() != 0)
    {
        let _ = TIMING.compare_exchange(Timing::Cupti as u32, Timing::Events as u32, SeqCst, SeqCst);
    }
}
