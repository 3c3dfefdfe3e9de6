//! A thread that is cancelled inside a call never leaves its hook. Its end must say so, or it would look hung.
//!
//! Runs in any hook.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use cutrace_ffi::Ptr;

use super::current;

/// glibc allocates to set any later key.
const KEYS_WITHOUT_HEAP: u32 = 32;

static KEY: AtomicU32 = AtomicU32::new(u32::MAX);

/// Call once, before any thread has a ring.
pub(super) fn prepare() {
    let mut key = 0;
    // SAFETY: the destructor is a function of this library, which is never unloaded.
    if unsafe { libc::pthread_key_create(&mut key, Some(on_end)) } == 0 {
        KEY.store(key, Relaxed);
    }
}

pub(super) fn watch_this_thread() {
    if let key @ ..KEYS_WITHOUT_HEAP = KEY.load(Relaxed) {
        // SAFETY: the key is ours, and its value only has to differ from NULL.
        unsafe { libc::pthread_setspecific(key, core::ptr::dangling()) };
    }
}

unsafe extern "C" fn on_end(_: Ptr) {
    current::thread().inspect(|thread| thread.abandon_all_calls());
}
