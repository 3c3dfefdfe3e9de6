//! Everything between a hook and the collector: the session, the arena, and each thread's ring.

pub mod backtrace;
pub mod child_environment;
mod collector;
pub mod current;
pub mod exec;
pub mod failure;
mod image;
pub mod interned;
pub mod kept;
pub mod names;
pub mod open_calls;
mod postponed;
pub mod process;
pub mod rank;
pub mod session;
pub mod thread;
mod thread_end;
pub mod writer;

use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::record::{Kind, Overhead};
use cutrace_ffi::wire::session::Source;

/// Tells the collector something, from the calling thread. Runs in any hook.
pub fn notify(kind: NoticeKind, value: u64, text: &[u8]) {
    if let Some(thread) = current::thread() {
        thread.notify(kind, value, text, thread.now());
    }
}

/// Runs `work`, and shows it on the calling thread's timeline as our doing. Runs in any hook.
pub fn as_overhead(cause: Overhead, work: impl FnOnce()) {
    let started = current::thread().map(|thread| (thread, thread.now()));
    work();
    if let Some((thread, start)) = started {
        thread.write(Source::Tracer, |writer| {
            writer.fields(Kind::Overhead, start, &[thread.now().wrapping_sub(start), cause as u64])
        });
    }
}

/// [`notify`], at most once in a process for each place that says it.
macro_rules! notify_once {
    ($kind:ident, $value:expr, $text:expr) => {{
        use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
        static SAID: AtomicBool = AtomicBool::new(false);
        if !SAID.load(Relaxed) && !SAID.swap(true, Relaxed) {
            $crate::runtime::notify(cutrace_ffi::wire::notice::NoticeKind::$kind, $value, $text);
        }
    }};
}
pub(crate) use notify_once;
