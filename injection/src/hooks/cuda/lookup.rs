//! Swaps the driver's addresses for our hooks when the program looks a function up.
//!
//! One name can stand for several signatures, depending on the version and the flags that were asked
//! for. So a hook is chosen by the address that the driver gave, and any other address is left alone.
//!
//! Runs in CUDA calls and dlsym.

use core::ffi::CStr;

use cutrace_ffi::cuda::{CuResult, ERROR_STUB_LIBRARY, SUCCESS};
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::session::Source;
use cutrace_ffi::{Ptr, Text};

use super::{SYMBOLS, real_function};
use crate::gpu::driver;
use crate::runtime::{self, current};
use crate::sys::symbols;

const GETTERS: [&CStr; 2] = [c"cuGetProcAddress", c"cuGetProcAddress_v2"];

/// Our symbols whose names begin with `name`, each with a way to the function that it calls.
fn symbols_with_prefix(name: &[u8]) -> impl Iterator<Item = (&'static CStr, Option<Ptr>)> {
    let has_prefix = move |symbol: &CStr| symbol.to_bytes().starts_with(name);
    let rows = SYMBOLS
        .iter()
        .filter(move |row| has_prefix(row.1))
        .map(|&(call, symbol)| (symbol, real_function(call)));
    rows.chain(
        GETTERS
            .into_iter()
            .filter(move |getter| has_prefix(getter))
            .map(|getter| (getter, driver::find(getter))),
    )
}

/// Each function of the loaded driver that has a hook, and that hook.
pub fn all_hooks() -> Vec<(usize, usize)> {
    let with_hook = |symbol| {
        Some((symbols::find_next(symbol)?.1 as usize, symbols::ourselves()?.function(symbol)? as usize))
    };
    let all = SYMBOLS.iter().map(|row| row.1).chain(GETTERS);
    if driver::is_loaded() { all.filter_map(with_hook).collect() } else { Vec::new() }
}

/// The hook that calls `address`, or else `address` itself.
pub fn hook_for_export(name: &CStr, address: Ptr) -> Ptr {
    let name = name.to_bytes();
    // cuProfilerStart opens a window whatever the sources are.
    let is_always_hooked = name.starts_with(b"cuProfilerSt") || name.starts_with(b"cuGetProcAddress");
    if address.is_null()
        || name.is_empty()
        || !current::thread().is_some_and(|thread| thread.records(Source::Cuda) || is_always_hooked)
    {
        return address;
    }
    // Our own table is read, because the address of one of our exports may resolve to another library.
    let hook = |symbol: &CStr| symbols::ourselves()?.function(symbol);
    let mut is_traced = false;
    for (symbol, real) in symbols_with_prefix(name) {
        if real == Some(address) || hook(symbol) == Some(address) {
            return hook(symbol).unwrap_or(address);
        }
        is_traced |= matches!(symbol.to_bytes()[name.len()..], [] | [b'_', ..]);
    }
    if is_traced && !driver::is_behind_a_shim(address) {
        runtime::notify(NoticeKind::UnhookedCudaCall, 0, name);
    }
    address
}

/// # Safety
/// The driver has just answered `result` for these arguments.
unsafe fn swap_answer(result: CuResult, name: Text, out: *mut Ptr) -> CuResult {
    // cuBLAS asks with an empty name and no place for the answer.
    if result == SUCCESS && !name.is_null() && !out.is_null() {
        // SAFETY: the driver has read the one and written the other.
        unsafe { *out = hook_for_export(CStr::from_ptr(name), *out) };
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetProcAddress(name: Text, out: *mut Ptr, version: i32, flags: u64) -> CuResult {
    let real = driver::function!(cuGetProcAddress(Text, *mut Ptr, i32, u64));
    // SAFETY: the program's own arguments.
    real.map_or(ERROR_STUB_LIBRARY, |real| unsafe { swap_answer(real(name, out, version, flags), name, out) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetProcAddress_v2(
    name: Text,
    out: *mut Ptr,
    version: i32,
    flags: u64,
    status: Ptr,
) -> CuResult {
    let real = driver::function!(cuGetProcAddress_v2(Text, *mut Ptr, i32, u64, Ptr));
    // SAFETY: the program's own arguments.
    real.map_or(ERROR_STUB_LIBRARY, |real| unsafe {
        swap_answer(real(name, out, version, flags, status), name, out)
    })
}
