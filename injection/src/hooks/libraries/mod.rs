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
use cutrace_ffi::wire::notice::NoticeKind;

use crate::runtime::{self, current, process};
use crate::sys::symbols;

/// The bits of those that are recorded.
static LIBRARIES: AtomicU32 = AtomicU32::new(0);

pub fn start() {
    LIBRARIES.store(process::session().map_or(0, |session| session.settings.libraries), Relaxed);
    hook_new_objects();
}

/// `None` unless its library is recorded.
pub fn row_of(name: &CStr) -> Option<usize> {
    let libraries = Some(LIBRARIES.load(Relaxed)).filter(|&bits| bits != 0)?;
    // MPI's Fortran bindings call the C functions by their second names.
    let name = name.to_str().ok().map(|name| if name.starts_with("PMPI_") { &name[1..] } else { name });
    let name = name.filter(|name| libraries & Library::of_call(name).bit() != 0)?;
    LIBRARY_CALLS.iter().position(|call| call.name == name)
}

/// What to call in the place of `real`.
pub fn hook_for(row: usize, real: Ptr) -> Ptr {
    stubs::stub_for(row, real).unwrap_or_else(|| {
        runtime::notify(NoticeKind::LibraryCallUnhooked, 0, LIBRARY_CALLS[row].name.as_bytes());
        real
    })
}

/// Then the one that a caller gets depends on its symbol versions and on how it was loaded, which only the loader knows.
pub fn has_several_definitions(name: &CStr) -> bool {
    symbols::search_loaded(|objects| objects.filter_map(|object| object.function(name)).nth(1)).is_some()
}

/// Whoever loads a plugin usually goes on to look something up in it, which is when this runs. A hook for `dlopen` could do
/// nothing afterwards, since the loader must see the program as its caller.
pub fn hook_new_objects() {
    if LIBRARIES.load(Relaxed) != 0 && !current::is_hidden() {
        // Hidden work cannot speak, so it brings back what it has to say.
        for (why, name) in current::undisturbed(imports::redirect_new).unwrap_or_default() {
            runtime::notify(why, 0, name.to_bytes());
        }
    }
}

/// The loader's own `dlsym`.
///
/// # Safety
/// `handle` is one that it takes.
unsafe fn look_up(handle: Ptr, name: &CStr) -> Option<Ptr> {
    let real = symbols::next!(dlsym: unsafe extern "C" fn(Ptr, cutrace_ffi::Text) -> Ptr)?;
    // SAFETY: the caller's promise.
    Some(unsafe { real(handle, name.as_ptr()) }).filter(|found| !found.is_null())
}
