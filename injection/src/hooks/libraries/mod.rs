//! Hooks for the rows of [`LIBRARY_CALLS`].
//!
//! None is exported, so a program that probes for a library never finds us, and without `--trace` for it nothing
//! changes at all. Instead, the addresses that the program has of those functions are replaced: in the tables through
//! which linked code calls, and in the answers of `dlsym`.
//!
//! Runs in the constructor, in `dlsym` after that, and in the libraries' calls.

mod imports;
mod stubs;

use core::ffi::CStr;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cutrace_ffi::Ptr;
use cutrace_ffi::calls::{LIBRARY_CALLS, Library};

pub use self::stubs::hook_for;
use crate::runtime::{current, process};

/// The bits of those that are recorded.
static LIBRARIES: AtomicU32 = AtomicU32::new(0);

pub fn start() {
    LIBRARIES.store(process::session().map_or(0, |session| session.settings.libraries), Relaxed);
    hook_new_objects();
}

/// `None` unless its library is recorded.
pub fn row_of(name: &CStr) -> Option<usize> {
    let libraries = Some(LIBRARIES.load(Relaxed)).filter(|&bits| bits != 0)?;
    let name = name.to_str().ok().filter(|name| libraries & Library::of_call(name).bit() != 0)?;
    LIBRARY_CALLS.iter().position(|call| call.name == name)
}

/// Whoever loads a plugin goes on to look something up in it, which is when this runs. A hook for `dlopen` could do
/// nothing afterwards, since the loader must see the program as its caller.
pub fn hook_new_objects() {
    if LIBRARIES.load(Relaxed) != 0 && !current::is_hidden() {
        current::undisturbed(imports::redirect_new);
    }
}

/// The loader's own `dlsym`.
///
/// # Safety
/// `handle` is one that it takes.
unsafe fn look_up(handle: Ptr, name: &CStr) -> Option<Ptr> {
    let real = crate::sys::symbols::next!(dlsym: unsafe extern "C" fn(Ptr, cutrace_ffi::Text) -> Ptr)?;
    // SAFETY: the caller's promise.
    Some(unsafe { real(handle, name.as_ptr()) }).filter(|found| !found.is_null())
}
