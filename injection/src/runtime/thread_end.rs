//! A thread may end inside a range, or be cancelled inside a call. Its end must say so, or it would look hung.
//!
//! Runs in any hook.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use cutrace_ffi::Ptr;
use cutrace_ffi::wire::record::Kind;
use cutrace_ffi::wire::session::Source;

use super::thread::{DOMAIN_COUNT, Thread};

/// Runs when a thread ends. Its argument counts the rounds of destructors, from 1.
pub type Destructor = unsafe extern "C" fn(round: Ptr);

/// glibc allocates to set any later key.
const KEYS_WITHOUT_HEAP: u32 = 32;

static KEY: AtomicU32 = AtomicU32::new(u32::MAX);

/// Call before any thread has a ring.
pub(super) fn prepare(on_end: Destructor) {
    if KEY.load(Relaxed) != u32::MAX {
        return;
    }
    let mut key = 0;
    // SAFETY: the destructor is a function of this library, which is never unloaded.
    if unsafe { libc::pthread_key_create(&mut key, Some(on_end)) } == 0 {
        KEY.store(key, Relaxed);
    }
}

pub(super) fn watch_this_thread() {
    set_round(1);
}

fn set_round(round: usize) {
    if let key @ ..KEYS_WITHOUT_HEAP = KEY.load(Relaxed) {
        // SAFETY: the key is ours, and its value is only a number.
        unsafe { libc::pthread_setspecific(key, round as Ptr) };
    }
}

/// Closes the calls and ranges that the ending thread has left open. Returns whether one held a window open.
pub(super) fn abandon_open_scopes(thread: &Thread, round: usize) -> bool {
    thread.abandon_all_calls();
    if thread.ranges.iter().take(DOMAIN_COUNT.load(Relaxed) as usize).all(|stack| stack.depth.get() == 0) {
        return false;
    }
    if round == 1 {
        // The program's own destructors come after ours in each round, and may yet pop the ranges.
        set_round(2);
        return false;
    }
    thread.write(Source::Tracer, |writer| {
        writer.set_kept_count(0);
        writer.short(Kind::RangesAbandoned, 0, 0, || thread.now())
    });
    thread.holding_range.take() != [0; 2]
}
