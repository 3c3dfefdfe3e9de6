//! The calls with which a program starts to use CUPTI itself, as torch.profiler does. We step aside first.
//!
//! Runs in CUPTI calls and dlsym.

use core::ffi::CStr;

use cutrace_ffi::Ptr;
use cutrace_ffi::cupti::{CuptiResult, ERROR_NOT_INITIALIZED};

use crate::gpu::{self, cupti};
use crate::runtime::current;
use crate::sys::symbols::c_name;

/// None has more than four arguments, and all are passed in integer registers.
type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> CuptiResult;

macro_rules! hooks {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize) -> CuptiResult {
            gpu::leave_cupti_to_the_program();
            let Some(real) = cupti::next_definition(c_name!($name)) else { return ERROR_NOT_INITIALIZED };
            // SAFETY: the program's own arguments.
            unsafe { core::mem::transmute::<Ptr, Function>(real)(a, b, c, d) }
        }
    )*};
}
hooks! {
    cuptiSubscribe, cuptiSubscribe_v2, cuptiActivityRegisterCallbacks, cuptiActivityRegisterTimestampCallback,
    cuptiActivityEnable, cuptiFinalize
}

/// What dlsym should answer, when the real one has found `address` for one of the names above.
pub fn answer_lookup(name: &CStr, address: Ptr, hook: Ptr) -> Ptr {
    if address.is_null() || current::is_hidden() {
        address
    } else if cupti::next_definition(name) == Some(address) {
        hook
    } else {
        // The hook would call another libcupti, so this is our last chance.
        gpu::leave_cupti_to_the_program();
        address
    }
}
