//! The driver itself: finding its functions, and asking it questions of our own.
//!
//! Runs in CUDA calls, dlsym, and our constructor and destructor.

use core::ffi::CStr;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use cutrace_ffi::cuda::{CuResult, SUCCESS};
use cutrace_ffi::{Ptr, Text};

use crate::runtime::{current, notify_once};
use crate::sys::symbols::{self, Object};

/// The object in which a function was last found.
static DRIVER: AtomicPtr<Object> = AtomicPtr::new(ptr::null_mut());

/// The driver's function, unhooked, as an `Option` of a function pointer.
macro_rules! function {
    ($name:ident($($type:ty),*)) => {
        $crate::sys::symbols::cached!(unsafe extern "C" fn($($type),*) -> cutrace_ffi::cuda::CuResult, || {
            $crate::hooks::cuda::driver::find($crate::sys::symbols::c_name!($name))
        })
    };
}
pub(crate) use function;

pub fn find(symbol: &CStr) -> Option<Ptr> {
    let (object, address) = symbols::find_next(symbol)?;
    if !ptr::eq(DRIVER.swap(ptr::from_ref(object).cast_mut(), Relaxed), object) {
        // Hooks keep its addresses, so it must never be unloaded.
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: the object is loaded already, so none of its code runs.
        current::hidden(|| unsafe { libc::dlopen(object.path().as_ptr(), flags) });
        report(object.path());
    }
    Some(address)
}

fn report(path: &CStr) {
    notify_once!(DriverLoaded, 0, path.to_bytes());
}

/// Covers a program that loads the driver and never calls it.
pub fn report_if_loaded() {
    let loaded =
        symbols::search_loaded(|objects| objects.filter(|object| object.is_named("libcuda.so")).last());
    if let Some(driver) = loaded {
        report(driver.path());
    }
}

/// Whether `address` lies in a second library behind the driver that the program uses, as under WSL2 or a
/// GPU-sharing layer. Calls to it have been through our hooks already.
pub fn is_behind_a_shim(address: Ptr) -> bool {
    let base_of = |address: Ptr| {
        // SAFETY: zeros are a valid `Dl_info`, which is all that dladdr writes.
        unsafe {
            let mut info: libc::Dl_info = core::mem::zeroed();
            (libc::dladdr(address, &mut info) != 0).then_some(info.dli_fbase)
        }
    };
    let front = symbols::find_next(c"cuInit").filter(|(object, _)| object.is_named("libcuda.so"));
    matches!((front.and_then(|front| base_of(front.1)), base_of(address)), (Some(front), Some(other)) if front != other)
}

/// Calls a function that answers with a string that the driver owns.
///
/// # Safety
/// `ask` stores such a string when it succeeds.
pub unsafe fn ask_for_text<'a>(ask: impl FnOnce(*mut Text) -> Option<CuResult>) -> Option<&'a CStr> {
    let mut text = ptr::null();
    // SAFETY: the caller's promise.
    (ask(&mut text)? == SUCCESS && !text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// Such as CUDA_ERROR_NO_DEVICE.
pub fn error_name(error: CuResult) -> &'static CStr {
    let ask = function!(cuGetErrorName(CuResult, *mut Text));
    // SAFETY: it answers with a constant, and works without cuInit.
    unsafe { ask_for_text(|out| Some(ask?(error, out))) }.unwrap_or_default()
}
