//! The life of a traced process: load, fork and exit.
//!
//! Runs in any hook, except for `on_load`.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use cutrace_ffi::wire::session::{RequestKind, SESSION_OFF, SESSION_VARIABLE};

use super::{child_environment, current, failure, process};
use crate::sys::environ::{self, Environment};
use crate::sys::{self, kernel, stderr};

pub fn on_load() {
    current::thread();
    let Some(session) = process::inherited_session() else {
        if Environment::current().get(SESSION_VARIABLE.as_bytes()).is_none_or(<[u8]>::is_empty) {
            // The user has been told once why there is no trace. Children need not repeat it.
            failure::shielded(|| environ::set(SESSION_VARIABLE.as_bytes(), SESSION_OFF.as_bytes()));
        }
        return;
    };
    failure::shielded(|| child_environment::publish(session));
    watch_forks(in_fork_child);
}

/// `in_child` ends with [`in_fork_child`].
pub fn watch_forks(in_child: extern "C" fn()) {
    // SAFETY: the handlers are functions of this library, which is never unloaded.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(in_fork_parent), Some(in_child)) };
}

extern "C" fn before_fork() {
    current::begin_fork();
}

extern "C" fn in_fork_parent() {
    current::end_fork();
}

pub extern "C" fn in_fork_child() {
    process::leave_parents_image();
    current::end_fork_in_child();
    current::thread();
}

/// Under a bare preload, the first process also waits for the file and tells the user about it.
pub fn report_exit(status: i32) {
    static HAS_REPORTED: AtomicBool = AtomicBool::new(false);
    let Some(session) = process::inherited_session() else { return };
    if let Some(image) = process::own_image() {
        image.note_exit(status);
    }
    let pid = kernel::pid();
    if pid != session.settings.first_pid || HAS_REPORTED.swap(true, Relaxed) {
        return;
    }
    // The end of PID 1 kills the collector too.
    let request = if pid == 1 { RequestKind::Finish } else { RequestKind::Goodbye };
    // Closing the socket goes through libc, and so through our own hook.
    let outcome = sys::uncancellable(|| current::hidden(|| session.report_exit(request)));
    // After `cutrace shutdown` there is nobody to answer, and nothing to say.
    if !matches!(outcome, Some(Ok(()))) && !session.has_ended() {
        stderr::write(&[
            b"cutrace: the collector does not answer; `cutrace info` shows what reached the trace\n",
        ]);
    }
}
