//! A [late start](cutrace_ffi::wire::late): hooks a process that is already running, and unhooks it again.
//!
//! Runs on a thread that the collector has stopped outside the allocator and the loader. That thread may be inside the
//! CUDA driver or hold the GIL, so nothing here calls the driver or runs Python.

mod objects;
mod tables;

use core::ffi::{CStr, c_int};
use std::sync::Once;

use cutrace_ffi::Text;
use cutrace_ffi::wire::late::Outcome;
use cutrace_ffi::wire::session::Source;

pub use self::objects::hook_new_objects;
use super::{cuda, libraries, python};
use crate::gpu;
use crate::runtime::{current, late, lifecycle, process, python_stacks};
use crate::sys::{self, patches, symbols};

#[unsafe(no_mangle)]
unsafe extern "C" fn __cutrace_attach(outcome: &mut c_int, socket: Text) {
    // SAFETY: the collector passes a C string.
    *outcome = attach(unsafe { CStr::from_ptr(socket) }.to_bytes());
}

#[unsafe(no_mangle)]
extern "C" fn __cutrace_detach(outcome: &mut c_int) {
    *outcome = detach() as c_int;
}

fn attach(socket: &[u8]) -> c_int {
    static FIRST_TIME: Once = Once::new();
    if let Some(present) = process::late_session()
        .filter(|session| current::hidden(|| sys::uncancellable(|| session.is_there())) == Some(true))
    {
        // The child of a fork may have joined by itself.
        return if present.directory.bytes() == socket { Outcome::Done } else { Outcome::Taken } as c_int;
    }
    // A collector that was killed has left the process attached.
    let left = detach();
    if left != Outcome::Done {
        return left as c_int;
    }
    let joined = sys::uncancellable(|| current::hidden(|| late::join(socket, current::on_thread_end)));
    let session = match joined {
        Some(Ok(session)) => session,
        Some(Err(error)) => return -error.raw_os_error(),
        None => return Outcome::Broken as c_int,
    };
    FIRST_TIME.call_once(|| {
        lifecycle::watch_forks(in_fork_child);
        super::exit::watch();
    });
    if session.records(Source::Python) {
        python::start_late();
    }
    libraries::start();
    hook_new_objects();
    if session.records(Source::Cuda) {
        current::hidden(|| gpu::late::start(session));
    }
    Outcome::Done as c_int
}

/// It may be called again at any point, and goes on from there.
fn detach() -> Outcome {
    let steps = || {
        // Our threads must leave the GPU while the hooks still tell them which contexts end.
        gpu::late::stop()
            && late::switch_off()
            // SAFETY: the loader's lock is held.
            && unhook(|| symbols::search_loaded(|_| Some(unsafe { patches::undo_all() })) == Some(true))
            && late::retire()
    };
    match sys::uncancellable(|| current::hidden(steps)) {
        _ if process::has_failed() => Outcome::Broken,
        Some(true) => Outcome::Done,
        _ => Outcome::Busy,
    }
}

/// Returns false if another thread is still hooking.
fn unhook(undo_patches: impl FnOnce() -> bool) -> bool {
    python_stacks::switch_off();
    cuda::forget_kernels();
    objects::forget_all() && libraries::stop() && undo_patches()
}

/// Unless the session follows forks, nobody would ever unhook the child.
extern "C" fn in_fork_child() {
    gpu::own_threads::forget();
    late::forget_other_threads();
    if process::inherited_session().is_some_and(|session| session.settings.follows_forks == 0) {
        late::switch_off();
        // SAFETY: the child has no other thread.
        current::hidden(|| unhook(|| unsafe { patches::undo_all() }));
    }
    lifecycle::in_fork_child();
}
