//! Whether this process is traced, and its session and image.
//!
//! Runs in any hook.

use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8};
use std::sync::OnceLock;

use super::image::Image;
use super::session::Session;
use crate::sys::environ::Environment;
use crate::sys::kernel;
use crate::sys::path::Path;

const FRESH: u8 = 0;
const STARTING: u8 = 1;
const ON: u8 = 2;
const OFF: u8 = 3;

/// Only the thread that moves this to STARTING fills the cells below, so none of them ever blocks.
static STATE: AtomicU8 = AtomicU8::new(FRESH);
pub(super) static SESSION: OnceLock<Session> = OnceLock::new();
pub(super) static LIBRARY: OnceLock<Path> = OnceLock::new();
static IMAGE: AtomicPtr<Image> = AtomicPtr::new(ptr::null_mut());
/// Null except from a late start until its detach.
static LATE_SESSION: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// The session that children should join, even if this process could not attach to it.
pub fn inherited_session() -> Option<&'static Session> {
    SESSION.get().or_else(late_session)
}

pub fn late_session() -> Option<&'static Session> {
    // SAFETY: a session is freed only long after it was taken from here. Pairs with the Release in `start_late`.
    unsafe { LATE_SESSION.load(Acquire).as_ref() }
}

/// Call while tracing is off.
pub(super) fn start_late(image: &'static Image) {
    LATE_SESSION.store(ptr::from_ref(image.session).cast_mut(), Release);
    IMAGE.store(ptr::from_ref(image).cast_mut(), Release);
    STATE.store(ON, SeqCst);
}

/// From now on, hooks only pass their calls on.
pub fn stop_late() {
    STATE.store(OFF, SeqCst);
    LATE_SESSION.store(ptr::null_mut(), Relaxed);
    leave_parents_image();
}

/// Call after [`stop_late`].
pub(super) fn take_image() -> Option<&'static Image> {
    // SAFETY: an image is unmapped only after it has been taken.
    unsafe { IMAGE.swap(ptr::null_mut(), AcqRel).as_ref() }
}

/// Whether the library has switched itself off for good.
pub fn has_failed() -> bool {
    HAS_FAILED.load(Relaxed)
}

/// Our own absolute path.
pub fn library() -> Option<&'static Path> {
    LIBRARY.get()
}

#[inline]
pub fn is_off() -> bool {
    STATE.load(Relaxed) == OFF
}

/// Nothing more is recorded by this process or its forks. A program that it execs is traced again.
pub(super) fn switch_off(why: &[u8]) {
    HAS_FAILED.store(true, Relaxed);
    // SAFETY: an image is unmapped only long after it was taken from here.
    if let (ON, Some(image)) = (STATE.swap(OFF, AcqRel), unsafe { IMAGE.load(Relaxed).as_ref() })
        && image.is_live()
    {
        image.report_failure(why);
        image.detach();
    }
}

/// This process's image. If it has none yet, one thread runs `attach`, which is told whether this is the child of a
/// fork. Other threads get `None` meanwhile.
pub(super) fn image_or_attach(attach: impl FnOnce(bool) -> Option<&'static Image>) -> Option<&'static Image> {
    // Pairs with the Release below, and with `stop_late`.
    let state = STATE.load(SeqCst);
    // SAFETY: an image is unmapped only long after it was taken from here.
    let image = unsafe { IMAGE.load(Relaxed).as_ref() };
    match state {
        ON if image?.is_live() => return image,
        ON => {}
        // Hooks that run before libc has started cannot read the environment yet.
        FRESH if !Environment::current().as_raw().is_null() => {}
        _ => return None,
    }
    kernel::without_signals(|| {
        STATE.compare_exchange(state, STARTING, AcqRel, Relaxed).ok()?;
        let image = attach(state != FRESH);
        IMAGE.store(image.map_or(ptr::null_mut(), |image| ptr::from_ref(image).cast_mut()), Relaxed);
        STATE.store(if image.is_some() { ON } else { OFF }, Release);
        image
    })
}

/// Stops a new process, which has its own copy of the memory, from writing to its parent's rings.
/// From Linux 4.14 on, the kernel has done this already.
pub fn leave_parents_image() {
    // SAFETY: an image is unmapped only long after it was taken from here.
    if let Some(parents) = unsafe { IMAGE.load(Relaxed).as_ref() } {
        parents.detach();
    }
}

/// `None` in a vfork child, whose image is its parent's.
pub(super) fn own_image() -> Option<&'static Image> {
    // SAFETY: an image is unmapped only long after it was taken from here.
    unsafe { IMAGE.load(Acquire).as_ref() }.filter(|image| image.pid == kernel::pid())
}

pub fn note_rank() {
    if let Some(image) = own_image() {
        image.note_rank();
    }
}
