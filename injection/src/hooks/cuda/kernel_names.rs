//! The name behind a kernel's handle, which may be a CUfunction or a CUkernel.
//!
//! Runs in CUDA calls only, hidden.

use core::ffi::CStr;
use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use cutrace_ffi::{Ptr, Text};

use super::driver;
use crate::runtime::interned;

#[derive(Clone, Copy)]
struct Known {
    name: &'static CStr,
    /// The module or library, or 0 if the driver was asked for the name.
    owner: usize,
}

static BY_HANDLE: RwLock<BTreeMap<usize, Known>> = RwLock::new(BTreeMap::new());

fn get(handle: Ptr) -> Option<Known> {
    BY_HANDLE.read().unwrap_or_else(PoisonError::into_inner).get(&(handle as usize)).copied()
}

fn insert(handle: Ptr, known: Known) {
    BY_HANDLE.write().unwrap_or_else(PoisonError::into_inner).insert(handle as usize, known);
}

pub(super) fn remember(handle: Ptr, owner: Ptr, name: &CStr) {
    insert(handle, Known { name: interned::constant(name.to_bytes()), owner: owner as usize });
}

pub(super) fn alias(handle: Ptr, kernel: Ptr) {
    if let Some(known) = get(kernel) {
        insert(handle, known);
    }
}

/// The driver reuses the handles of what was unloaded. Those of no known owner may be among them.
pub(super) fn forget(owner: Ptr) {
    let mut known = BY_HANDLE.write().unwrap_or_else(PoisonError::into_inner);
    known.retain(|_, known| known.owner != 0 && known.owner != owner as usize);
}

/// The driver is asked only about a handle that it has just accepted; it can tell from CUDA 12.3 on.
pub(super) fn name_of(handle: Ptr, is_valid: bool) -> Option<&'static CStr> {
    if let Some(known) = get(handle) {
        return Some(known.name);
    }
    if !is_valid {
        return None;
    }
    let askers = [
        driver::function!(cuFuncGetName(*mut Text, Ptr)),
        driver::function!(cuKernelGetName(*mut Text, Ptr)),
    ];
    // SAFETY: each answers with a string, or refuses the other kind of handle.
    let name =
        askers.into_iter().find_map(|ask| unsafe { driver::ask_for_text(|out| Some(ask?(out, handle))) });
    remember(handle, core::ptr::null_mut(), name.unwrap_or_default());
    get(handle).map(|known| known.name)
}
