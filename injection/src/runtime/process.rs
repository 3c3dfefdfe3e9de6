//! The life of a traced process: start, fork and exit.
//!
//! Runs in any hook, except for `on_load`. Other libraries' constructors run before ours, so whichever
//! hook comes first starts the tracing.

use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8};
use std::sync::OnceLock;

use cutrace_ffi::wire::session::{RequestKind, SESSION_OFF, SESSION_VARIABLE};

use super::image::Image;
use super::session::Session;
use super::{child_environment, collector, current, failure, thread_end};
use crate::sys::environ::{self, Environment};
use crate::sys::path::Path;
use crate::sys::{self, kernel, stderr, symbols};

const FRESH: u8 = 0;
const STARTING: u8 = 1;
const ON: u8 = 2;
const OFF: u8 = 3;

/// Only the thread that moves this to STARTING fills the cells below, so none of them ever blocks.
static STATE: AtomicU8 = AtomicU8::new(FRESH);
static SESSION: OnceLock<Session> = OnceLock::new();
static LIBRARY: OnceLock<Path> = OnceLock::new();
static IMAGE: AtomicPtr<Image> = AtomicPtr::new(ptr::null_mut());

/// The session, if this process is traced.
pub fn session() -> Option<&'static Session> {
    Some(image()?.session)
}

/// The session that children should join, even if this process could not attach to it.
pub fn inherited_session() -> Option<&'static Session> {
    SESSION.get()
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
    // SAFETY: an image is never unmapped.
    if let (ON, Some(image)) = (STATE.swap(OFF, AcqRel), unsafe { IMAGE.load(Relaxed).as_ref() })
        && image.is_live()
    {
        image.report_failure(why);
        image.disown();
    }
}

/// This process's arena, made now if this is a new program or the child of a fork.
pub(super) fn image() -> Option<&'static Image> {
    // Pairs with the Release below.
    let state = STATE.load(Acquire);
    match state {
        // SAFETY: an image is never unmapped.
        ON if unsafe { &*IMAGE.load(Relaxed) }.is_live() => return Some(unsafe { &*IMAGE.load(Relaxed) }),
        ON => {}
        // Hooks that run before libc has started cannot read the environment yet.
        FRESH if !Environment::current().as_raw().is_null() => {}
        _ => return None,
    }
    kernel::without_signals(|| {
        STATE.compare_exchange(state, STARTING, AcqRel, Relaxed).ok()?;
        let image = sys::uncancellable(|| {
            failure::shielded(|| {
                let session = if state == FRESH { find_session() } else { SESSION.get() }?;
                Image::attach(session, state != FRESH)
                    .inspect_err(|&error| session.count_unattached(error))
                    .ok()
            })
            .flatten()
        });
        IMAGE.store(image.map_or(ptr::null_mut(), |image| ptr::from_ref(image).cast_mut()), Relaxed);
        STATE.store(if image.is_some() { ON } else { OFF }, Release);
        image
    })
}

/// Not inlined: its buffers must not burden the small stacks that other callers may have.
#[inline(never)]
fn find_session() -> Option<&'static Session> {
    if symbols::earlier_copy().is_some() {
        return None;
    }
    failure::catch_panics();
    let mut path = Path::EMPTY;
    path.set_absolute(symbols::ourselves()?.path().to_bytes())?;
    let _ = LIBRARY.set(path);
    stderr::remember();
    let session = match Environment::current().get(SESSION_VARIABLE.as_bytes()) {
        Some(off) if off == SESSION_OFF.as_bytes() => return None,
        // A failure stays silent here: the collector reports a child that never arrives.
        Some(directory) if !directory.is_empty() => Session::join(directory).ok()?,
        _ => Session::join(collector::start(library()?.bytes())?.bytes()).ok()?,
    };
    thread_end::prepare();
    let _ = SESSION.set(session);
    SESSION.get()
}

pub fn on_load() {
    current::thread();
    let Some(session) = SESSION.get() else {
        if Environment::current().get(SESSION_VARIABLE.as_bytes()).is_none_or(<[u8]>::is_empty) {
            // The user has been told once why there is no trace. Children need not repeat it.
            environ::set(SESSION_VARIABLE.as_bytes(), SESSION_OFF.as_bytes());
        }
        return;
    };
    child_environment::publish(session);
    // SAFETY: the handlers are functions of this library, which is never unloaded.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(in_fork_parent), Some(in_fork_child)) };
}

extern "C" fn before_fork() {
    current::begin_fork();
}

extern "C" fn in_fork_parent() {
    current::end_fork();
}

/// In a new process with its own copy of the memory. From Linux 4.14 on, the kernel has done this already.
pub fn leave_parents_image() {
    // SAFETY: an image is never unmapped.
    if let Some(parents) = unsafe { IMAGE.load(Relaxed).as_ref() } {
        parents.disown();
    }
}

extern "C" fn in_fork_child() {
    leave_parents_image();
    current::end_fork_in_child();
    current::thread();
}

/// Not in a vfork child, whose image is its parent's.
fn own_image() -> Option<&'static Image> {
    // SAFETY: an image is never unmapped.
    unsafe { IMAGE.load(Acquire).as_ref() }.filter(|image| image.pid == kernel::pid())
}

pub fn note_rank() {
    own_image().inspect(|image| image.note_rank());
}

/// Under a bare preload, the first process also waits for the file and tells the user about it.
pub fn say_goodbye(status: i32) {
    static SAID: AtomicBool = AtomicBool::new(false);
    let Some(session) = SESSION.get() else { return };
    own_image().inspect(|image| image.note_exit(status));
    let pid = kernel::pid();
    if pid != session.settings.first_pid || SAID.swap(true, Relaxed) {
        return;
    }
    // The end of PID 1 kills the collector too.
    let request = if pid == 1 { RequestKind::Finish } else { RequestKind::Goodbye };
    // Closing the socket goes through libc, and so through our own hook.
    let said = sys::uncancellable(|| current::hidden(|| session.say_goodbye(request)));
    // After `cutrace shutdown` there is nobody to answer, and nothing to say.
    if !matches!(said, Some(Ok(()))) && !session.has_ended() {
        stderr::write(&[
            b"cutrace: the collector does not answer; `cutrace info` shows what reached the trace\n",
        ]);
    }
}
