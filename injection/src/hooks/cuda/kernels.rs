//! What lies behind a kernel's handle, which may be a CUfunction or a CUkernel.
//!
//! Runs in CUDA calls only, and but for [`recent_name`], hidden.

use core::ffi::CStr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use std::collections::BTreeMap;
use std::sync::Mutex;

use cutrace_ffi::cuda::{FUNCTION_LOCAL_BYTES, FUNCTION_REGISTERS, FUNCTION_SHARED_BYTES};
use cutrace_ffi::{Ptr, Text};

use crate::gpu::driver::{call, query, query_text};
use crate::gpu::ids;
use crate::runtime::failure::lock;
use crate::runtime::interned;
use crate::runtime::thread::{RecentKernel, Thread};

#[derive(Clone, Copy)]
struct KernelInfo {
    name: &'static CStr,
    /// The module or library, or 0 if the driver was asked for the name.
    owner: usize,
    resources: Option<[u32; 3]>,
}

static BY_HANDLE: Mutex<BTreeMap<usize, KernelInfo>> = Mutex::new(BTreeMap::new());

/// Counts the changes to [`BY_HANDLE`]. The program orders a handle's use after its making, and so after the change.
static VERSION: AtomicU64 = AtomicU64::new(0);

/// The kernel's name, without the lock, if this thread has asked [`name_of`] since the last change.
#[inline(always)]
pub(super) fn recent_name(thread: &Thread, handle: Ptr) -> Option<&'static CStr> {
    let recent = thread.recent_kernel(handle).get();
    recent.name.filter(|_| recent.handle == handle && recent.version == VERSION.load(Relaxed))
}

pub(super) fn name_of(thread: &Thread, handle: Ptr, is_valid: bool) -> Option<&'static CStr> {
    recent_name(thread, handle).or_else(|| {
        let version = VERSION.load(Relaxed);
        let name = look_up(handle, is_valid);
        thread.recent_kernel(handle).set(RecentKernel { handle, version, name, sent: Default::default() });
        name
    })
}

fn get(handle: Ptr) -> Option<KernelInfo> {
    lock(&BY_HANDLE).get(&(handle as usize)).copied()
}

fn insert(handle: Ptr, known: KernelInfo) {
    lock(&BY_HANDLE).insert(handle as usize, known);
    VERSION.fetch_add(1, Relaxed);
}

pub(super) fn remember(handle: Ptr, owner: Ptr, name: &CStr) {
    insert(
        handle,
        KernelInfo { name: interned::constant(name.to_bytes()), owner: owner as usize, resources: None },
    );
}

pub(super) fn alias(handle: Ptr, kernel: Ptr) {
    if let Some(known) = get(kernel) {
        insert(handle, known);
    }
}

/// The driver reuses the handles of what was unloaded. Those of no known owner may be among them.
pub(super) fn forget(owner: Ptr) {
    let mut known = lock(&BY_HANDLE);
    known.retain(|_, known| known.owner != 0 && known.owner != owner as usize);
    VERSION.fetch_add(1, Relaxed);
}

/// For a detach, after which handles are reused unseen. In the child of a fork the lock may be held for good.
pub fn forget_all() {
    if let Ok(mut known) = BY_HANDLE.try_lock() {
        known.clear();
    }
}

/// The driver is asked only about a handle that it has just accepted; it can tell from CUDA 12.3 on.
fn look_up(handle: Ptr, is_valid: bool) -> Option<&'static CStr> {
    if let Some(known) = get(handle) {
        return Some(known.name);
    }
    if !is_valid {
        return None;
    }
    // SAFETY: each answers with a string, or refuses the other kind of handle.
    let name = unsafe {
        query_text(|out| call!(cuFuncGetName(out => *mut Text, handle => Ptr)))
            .or_else(|| query_text(|out| call!(cuKernelGetName(out => *mut Text, handle => Ptr))))
    };
    remember(handle, core::ptr::null_mut(), name.unwrap_or_default());
    get(handle).map(|known| known.name)
}

/// Registers, static shared bytes and local bytes for each thread. Zeros for a handle that is not known to be good.
pub(super) fn resources_of(handle: Ptr, device: i32) -> [u32; 3] {
    let Some(known) = get(handle) else { return [0; 3] };
    known.resources.unwrap_or_else(|| {
        // SAFETY: each answers with a number, or refuses the other kind of handle.
        let attribute = |attribute| unsafe {
            query(|out| call!(cuFuncGetAttribute(out => *mut u32, attribute => u32, handle => Ptr))).or_else(|_| {
                query(|out| call!(cuKernelGetAttribute(out => *mut u32, attribute => u32, handle => Ptr, device => i32)))
            })
        };
        let resources = [FUNCTION_REGISTERS, FUNCTION_SHARED_BYTES, FUNCTION_LOCAL_BYTES].map(|number| attribute(number).unwrap_or(0));
        insert(handle, KernelInfo { resources: Some(resources), ..known });
        resources
    })
}

/// A small number for an executable graph's handle.
pub(super) fn id_of_graph(handle: Ptr) -> u64 {
    static IDS: Mutex<BTreeMap<usize, u64>> = Mutex::new(BTreeMap::new());
    ids::synthetic_id(&mut lock(&IDS), handle as usize)
}
