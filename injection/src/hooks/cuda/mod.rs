//! CUDA driver hooks, one for each row of [`cutrace_ffi::cuda_calls`].
//!
//! Runs in CUDA calls only, so it may use the heap and locks, but holds neither across the real call.

mod call;
mod copies;
mod description;
mod device_side;
mod kernels;
mod launch;
pub mod lookup;
mod prepared;
mod progress;
mod stream_order;

use cutrace_ffi::calls::CudaCall;
use cutrace_ffi::cuda::Action::*;
use cutrace_ffi::cuda::Allocation::*;
use cutrace_ffi::cuda::Awaited::*;
use cutrace_ffi::cuda::Teardown::*;
use cutrace_ffi::cuda::Transfer::*;
use cutrace_ffi::cuda::{CuResult, DEFAULT_STREAM, ERROR_STUB_LIBRARY};
use cutrace_ffi::wire::record::Direction::*;
use cutrace_ffi::{Ptr, Text};

pub use self::kernels::forget_all as forget_kernels;
use crate::gpu::driver;
use crate::sys::symbols::{LazyFunction, c_name};

static REAL: [LazyFunction; SYMBOLS.len()] = [const { LazyFunction::new() }; SYMBOLS.len()];

/// The driver's function that a row's hook calls.
#[inline(always)]
fn real_function(call: CudaCall) -> Option<Ptr> {
    REAL[call as usize].get_or(|| driver::find(SYMBOLS[call as usize].1))
}

macro_rules! hook {
    ($name:ident($($argument:ident: $type:ty),*) $($action:expr)?) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> CuResult {
            let Some(real) = real_function(CudaCall::$name) else { return ERROR_STUB_LIBRARY };
            let action = move || [$($action,)? Plain][0];
            // SAFETY: the row states the driver's signature, and these are the program's own arguments.
            unsafe {
                let real = core::mem::transmute::<Ptr, unsafe extern "C" fn($($type),*) -> CuResult>(real);
                call::around(CudaCall::$name, action, move || real($($argument),*))
            }
        }
    };
}

macro_rules! row {
    ([$($name:ident)+] $arguments:tt $action:tt) => { $(row!(@one $name $arguments $action);)+ };
    (@one $name:ident $arguments:tt [$($action:expr)?]) => { hook!($name $arguments $($action)?); };
}

macro_rules! hooks {
    ($($class:ident: $($name:ident)|+ ($($arguments:tt)*) $(=> $action:expr)?;)*) => {
        $(row!([$($name)+] ($($arguments)*) [$($action)?]);)*

        /// Each row's symbol, in the order of [`CudaCall`].
        const SYMBOLS: &[(CudaCall, &core::ffi::CStr)] = &[$($((CudaCall::$name, c_name!($name)),)+)*];
    };
}
cutrace_ffi::cuda_calls!(hooks);
