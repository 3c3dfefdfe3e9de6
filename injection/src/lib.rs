//! libtrace.so: preloaded into a program, it records the program's calls into shared memory.
//!
//! The layers are `hooks`, `gpu`, `runtime` and `sys`. Each module opens by saying where it may run. *Any hook*
//! means inside a signal handler, an allocator or a fork child, and before our constructor: no heap,
//! no lock, no libc I/O, and errno left alone.

mod gpu;
mod hooks;
mod runtime;
mod sys;

use cutrace_ffi::Ptr;

// Linking the unwinder statically halves the cost of loading us: libgcc_s is not needed.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_load;

unsafe extern "C" {
    /// Unlike a destructor, its handler is told the status.
    fn on_exit(handler: extern "C" fn(i32, Ptr), argument: Ptr) -> i32;
}

extern "C" fn on_load() {
    if sys::symbols::earlier_copy().is_some() {
        return;
    }
    runtime::process::on_load();
    hooks::nvtx::advertise();
    hooks::python::advertise();
    hooks::libraries::start();
    gpu::driver::report_if_loaded();
    // SAFETY: it is a function of this library, which is never unloaded.
    unsafe { on_exit(at_exit, core::ptr::null_mut()) };
}

extern "C" fn at_exit(status: i32, _: Ptr) {
    gpu::driver::report_if_loaded();
    hooks::control::let_mappings_be_read();
    runtime::process::say_goodbye(status);
}

/// AddressSanitizer refuses to start when another library is loaded ahead of it.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> cutrace_ffi::Text {
    c"verify_asan_link_order=0".as_ptr()
}
