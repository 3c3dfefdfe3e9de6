//! The program's `exit`.
//!
//! Runs in the constructor or a late start, and among the exit's handlers.

use cutrace_ffi::Ptr;

use super::control;
use crate::gpu;
use crate::runtime::lifecycle;

unsafe extern "C" {
    /// Unlike a destructor, its handler is told the status.
    fn on_exit(handler: extern "C" fn(i32, Ptr), argument: Ptr) -> i32;
}

pub fn watch() {
    // SAFETY: it is a function of this library, which is never unloaded.
    unsafe { on_exit(at_exit, core::ptr::null_mut()) };
}

extern "C" fn at_exit(status: i32, _: Ptr) {
    gpu::driver::report_if_loaded();
    control::flush_backtraces();
    lifecycle::report_exit(status);
}
