//! The calling thread's way to its ring, and the times when it must not use it.
//!
//! Runs in any hook.

use core::cell::Cell;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

use cutrace_ffi::Ptr;
use cutrace_ffi::wire::session::RequestKind;

use super::session::Session;
use super::thread::Thread;
use super::{failure, process, startup, thread_end, thread_pool};
use crate::sys::{self, kernel, tls};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
enum Mode {
    Recording = 0,
    /// Our own code is calling libc or the driver.
    Hidden,
    /// vfork was called. Until the pid is ours again, this is the child, which has our memory or a copy of it.
    Vforked,
    /// Other libraries' fork handlers are running, in the parent or in the child.
    Forking,
    /// No ring could be had.
    Refused,
}

#[repr(C)]
struct Local {
    /// All that the fast path reads. It is `own` while the mode is Recording, else `None`.
    active: Cell<Option<&'static Thread>>,
    own: Cell<Option<&'static Thread>>,
    mode: Cell<Mode>,
}

const _: () = assert!(size_of::<Local>() == tls::WORDS * 8);

#[inline(always)]
fn local() -> &'static Local {
    // SAFETY: the words belong to this thread, zeros are a valid `Local`, and the reference stays here.
    unsafe { &*tls::words().cast() }
}

fn set_mode(mode: Mode) -> Mode {
    let local = local();
    let old = local.mode.replace(mode);
    compiler_fence(SeqCst);
    local.active.set(local.own.get().filter(|_| mode == Mode::Recording));
    old
}

/// The calling thread's state, or `None` if its calls are not to be recorded.
#[inline(always)]
pub fn thread() -> Option<&'static Thread> {
    active().or_else(find_thread)
}

/// [`thread`], where that takes no work.
#[inline(always)]
pub fn active() -> Option<&'static Thread> {
    local().active.get().filter(|thread| thread.is_in_this_process())
}

#[cold]
fn find_thread() -> Option<&'static Thread> {
    if process::is_off() {
        return None;
    }
    let local = local();
    let in_parent = || local.own.get().filter(|thread| thread.pid == kernel::pid());
    match local.mode.get() {
        Mode::Hidden | Mode::Refused => None,
        Mode::Forking => in_parent(),
        Mode::Vforked => {
            let thread = in_parent()?;
            set_mode(Mode::Recording);
            Some(thread)
        }
        Mode::Recording => kernel::without_signals(|| thread_pool::while_claiming(claim_ring)),
    }
}

fn claim_ring() -> Option<&'static Thread> {
    let (local, image) = (local(), startup::image(on_thread_end)?);
    // A signal handler may have come here first.
    if !local.own.get().is_some_and(Thread::is_in_this_process) {
        // A state of this very process is from an earlier late start.
        let earlier = local.own.get().filter(|old| old.pid == image.pid && image.session.is_late);
        let before_fork = local.own.get().filter(|_| earlier.is_none());
        local.own.set(failure::shielded(|| thread_pool::claim(image, before_fork)).flatten());
        local.active.take();
        if let Some(earlier) = earlier {
            earlier.let_go();
        }
    }
    set_mode(if local.own.get().is_some() { Mode::Recording } else { Mode::Refused });
    local.own.get()
}

pub unsafe extern "C" fn on_thread_end(round: Ptr) {
    if let Some(thread) = thread()
        && thread_end::abandon_open_scopes(thread, round as usize)
    {
        hidden_uninterrupted(|| thread.session().request(RequestKind::Release, thread.ticket(), b"", || ()));
    }
}

/// The session, if this process is traced. Like [`thread`], this starts the tracing if nothing has yet.
pub fn session() -> Option<&'static Session> {
    Some(startup::image(on_thread_end)?.session)
}

/// Like [`thread`], but a vfork child gets its parent's state. Only [`super::exec`] may write to that one's ring.
pub fn thread_or_vfork_parent() -> Option<&'static Thread> {
    thread().or_else(|| local().own.get().filter(|_| local().mode.get() == Mode::Vforked))
}

/// Like [`thread`], but also while our own work is hidden.
pub fn thread_even_if_hidden() -> Option<&'static Thread> {
    thread().or_else(|| local().own.get().filter(|thread| is_hidden() && thread.is_in_this_process()))
}

pub fn begin_vfork() {
    if thread().is_some() && local().mode.get() == Mode::Recording {
        set_mode(Mode::Vforked);
    }
}

pub(super) fn begin_fork() {
    if thread().is_some() {
        set_mode(Mode::Forking);
    }
}

pub(super) fn end_fork() {
    if local().mode.get() == Mode::Forking {
        set_mode(Mode::Recording);
    }
}

/// What a vfork child forks is a process like any other.
pub(super) fn end_fork_in_child() {
    if matches!(local().mode.get(), Mode::Forking | Mode::Vforked) {
        set_mode(Mode::Recording);
    }
}

pub fn is_hidden() -> bool {
    local().mode.get() == Mode::Hidden
}

/// [`hidden`], with signals and cancellation held off, for work that is rare. A signal handler could not record
/// inside it, or might jump out of it.
pub fn hidden_uninterrupted<T>(work: impl FnOnce() -> T) -> Option<T> {
    kernel::without_signals(|| sys::uncancellable(|| hidden(work)))
}

/// Runs our own work without recording the calls that it makes, and keeps errno. `None` if it failed.
pub fn hidden<T>(work: impl FnOnce() -> T) -> Option<T> {
    let errno = sys::errno();
    let mode = set_mode(Mode::Hidden);
    let result = failure::shielded(work);
    set_mode(mode);
    sys::set_errno(errno);
    result
}
