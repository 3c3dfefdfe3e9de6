//! The ranges of the script, and the GIL's name.

use core::ffi::CStr;
use core::ptr::{from_ref, null, null_mut};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::OnceLock;

use cutrace_ffi::calls::RangeClass;
use cutrace_ffi::{Ptr, Text};

use super::{api, modules};
use crate::hooks::nvtx::domain::Domain;
use crate::hooks::nvtx::events;

const RTLD_DL_SYMENT: i32 = 1;

/// The start and the size of Python's `_PyRuntime`. The only lock and conditions that lie inside it are the GIL's.
static RUNTIME: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

#[inline]
pub fn is_gil(address: usize) -> bool {
    address.wrapping_sub(RUNTIME[0].load(Relaxed)) < RUNTIME[1].load(Relaxed)
}

/// `runtime` is the address of `_PyRuntime`, or null.
pub fn find_gil(runtime: Ptr) {
    // SAFETY: the loader fills both results if it knows the address.
    unsafe {
        let (mut about, mut symbol) = (core::mem::zeroed(), core::ptr::null_mut());
        if libc::dladdr1(runtime, &mut about, &mut symbol, RTLD_DL_SYMENT) != 0 && !symbol.is_null() {
            RUNTIME[0].store(runtime as usize, Relaxed);
            RUNTIME[1].store((*symbol.cast::<libc::Elf64_Sym>()).st_size as usize, Relaxed);
        }
    }
}

/// Returns the domain for the script's ranges.
#[unsafe(no_mangle)]
extern "C" fn __cutrace_python_start(runtime: Ptr) -> Domain {
    find_gil(runtime);
    super::domain(RangeClass::ANNOTATIONS)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cutrace_python_push(domain: Domain, name: Text) {
    // SAFETY: the script passes the domain from above, and a C string.
    unsafe { events::push_in(domain, name) };
}

/// `PyMethodDef`
#[repr(C)]
struct Method {
    name: Text,
    function: unsafe extern "C" fn(Ptr, *const Ptr, isize) -> Ptr,
    flags: i32,
    documentation: Text,
}

static COLLECTIONS: OnceLock<Domain> = OnceLock::new();

/// Returns the callback for `gc.callbacks`, as a built-in function. One in Python, or one through ctypes, could raise an
/// exception, such as that of a signal's handler or of a deep recursion, and the garbage collector would swallow it.
#[unsafe(no_mangle)]
unsafe extern "C" fn __cutrace_python_collection_callback(domain: Domain) -> Ptr {
    const METH_FASTCALL: i32 = 0x80;
    const METHOD: &Method = &Method {
        name: c"cutrace_collection".as_ptr(),
        function: on_collection,
        flags: METH_FASTCALL,
        documentation: null(),
    };
    COLLECTIONS.get_or_init(|| domain);
    // SAFETY: the script holds the GIL, and CPython only reads the method.
    api::get().map_or(null_mut(), |api| unsafe {
        (api.new_function)(from_ref(METHOD).cast(), null_mut(), null_mut())
    })
}

unsafe extern "C" fn on_collection(_: Ptr, arguments: *const Ptr, count: isize) -> Ptr {
    let (Some(api), Some(&domain)) = (api::get(), COLLECTIONS.get()) else { return null_mut() };
    // SAFETY: CPython calls this with the GIL, and with that many arguments.
    unsafe {
        if count > 0 {
            let phase = (api.utf8)(*arguments, null_mut());
            if phase.is_null() {
                return null_mut();
            } else if CStr::from_ptr(phase) == c"start" {
                events::push_in(domain, c"garbage collection".as_ptr());
            } else {
                __cutrace_python_pop(domain);
            }
        }
        // An empty format gives None.
        (api.build_value)(c"".as_ptr())
    }
}

#[unsafe(no_mangle)]
extern "C" fn __cutrace_python_pop(domain: Domain) {
    events::pop_in(domain);
    // SAFETY: the script holds the GIL.
    unsafe { modules::restore() };
}
