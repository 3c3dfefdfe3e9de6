//! The sessions of a late start, which come and go while the process lives on, and the memory that each leaves.
//!
//! A thread may be inside a hook, or about to read its old state, at any time. So nothing is unmapped when a session ends.
//! Each thread lets go of its state when it takes a new one, and a later session frees what nobody holds.
//!
//! Runs in a late start.

use core::time::Duration;
use std::sync::Mutex;

use cutrace_ffi::wire::ticks::system_nanos;
use rustix::io::Errno;

use super::image::Image;
use super::session::Session;
use super::thread::Thread;
use super::thread_end::{self, Destructor};
use super::{failure, process, thread_pool};
use crate::sys::kernel;

/// A hook that needs no thread's state holds the image for a few instructions, and is given this long for them.
const GRACE: Duration = Duration::from_secs(1);

struct Retired {
    pid: u32,
    /// In CLOCK_MONOTONIC_RAW.
    since: u64,
    image: &'static Image,
    threads: Vec<&'static Thread>,
}

// SAFETY: other threads' states are only asked whether they are still in use, which is atomic.
unsafe impl Send for Retired {}

static RETIRED: Mutex<Vec<Retired>> = Mutex::new(Vec::new());

/// Joins the session that listens on this abstract socket, and starts to record. The last one must have been retired.
pub fn join(socket: &[u8], on_thread_end: Destructor) -> Result<&'static Session, Errno> {
    failure::catch_panics();
    thread_end::prepare(on_thread_end);
    let session: &'static Session = Box::leak(Box::new(Session::join_late(socket)?));
    process::start_late(Image::attach(session, false)?);
    Ok(session)
}

/// Keeps threads from taking new rings. Returns whether none is doing so any more.
pub fn switch_off() -> bool {
    process::stop_late();
    !thread_pool::is_any_claiming()
}

/// Call after [`switch_off`] has succeeded. Returns false if another thread is in the way.
pub fn retire() -> bool {
    let Ok(mut retired) = RETIRED.try_lock() else { return false };
    // A fork has its parent's list, and of each image only zeros.
    retired.retain(|old| old.pid == kernel::pid());
    for old in retired.iter_mut() {
        // SAFETY: nothing else lists a retired thread.
        old.threads.retain(|thread| unsafe { !thread.free_if_unused() });
    }
    let is_unused =
        |old: &mut Retired| old.threads.is_empty() && system_nanos() - old.since > GRACE.as_nanos() as u64;
    for old in retired.extract_if(.., is_unused) {
        // SAFETY: no thread has it any more, and `join` has boxed its session.
        unsafe {
            let session = core::ptr::from_ref(old.image.session).cast_mut();
            old.image.free();
            Box::from_raw(session).leave();
        }
    }
    let mut threads = thread_pool::take_all();
    if let Some(image) = process::take_image().filter(|image| image.pid == kernel::pid()) {
        image.discard_rings();
        threads.retain(|thread| core::ptr::eq(thread.image, image));
        retired.push(Retired { pid: image.pid, since: system_nanos(), image, threads });
    }
    true
}

/// Call in the child of a fork.
pub fn forget_other_threads() {
    thread_pool::forget_claims();
}
