//! The ranges of the script, and the GIL's name.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cutrace_ffi::calls::RangeClass;
use cutrace_ffi::{Ptr, Text};

use super::modules;
use crate::hooks::nvtx::domain::Domain;
use crate::hooks::nvtx::events;
use crate::runtime::names::wide_characters;

const RTLD_DL_SYMENT: i32 = 1;

/// The start and the size of Python's `_PyRuntime`. The only lock and conditions that lie inside it are the GIL's.
static RUNTIME: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

#[inline]
pub fn is_gil(address: usize) -> bool {
    address.wrapping_sub(RUNTIME[0].load(Relaxed)) < RUNTIME[1].load(Relaxed)
}

/// Returns the domain for the script's ranges.
#[unsafe(no_mangle)]
unsafe extern "C" fn __cutrace_python_start(runtime: Ptr) -> Domain {
    // SAFETY: the loader fills both results if it knows the address.
    unsafe {
        let (mut about, mut symbol) = (core::mem::zeroed(), core::ptr::null_mut());
        if libc::dladdr1(runtime, &mut about, &mut symbol, RTLD_DL_SYMENT) != 0 && !symbol.is_null() {
            RUNTIME[0].store(runtime as usize, Relaxed);
            RUNTIME[1].store((*symbol.cast::<libc::Elf64_Sym>()).st_size as usize, Relaxed);
        }
    }
    super::domain(RangeClass::ANNOTATIONS)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cutrace_python_push(domain: Domain, name: Text) {
    // SAFETY: the script passes the domain from above, and a C string.
    unsafe { events::push_in(domain, name) };
}

/// The callback around each garbage collection. Were it in Python, a signal's handler could run inside it, and the
/// garbage collector would swallow the handler's exception.
#[unsafe(no_mangle)]
unsafe extern "C" fn __cutrace_python_collection(domain: Domain, phase: *const u32, _details: Ptr) {
    // SAFETY: the script passes the domain from above, and "start" or "stop".
    unsafe {
        if wide_characters(phase).eq("start".chars()) {
            events::push_in(domain, c"garbage collection".as_ptr());
        } else {
            __cutrace_python_pop(domain);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn __cutrace_python_pop(domain: Domain) {
    events::pop_in(domain);
    // SAFETY: the script holds the GIL.
    unsafe { modules::restore() };
}
