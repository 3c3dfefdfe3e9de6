//! OS-runtime hooks, one for each row of [`cutrace_ffi::os_calls`].
//!
//! A thread that is cancelled unwinds through these frames, so none holds a value with a destructor.
//!
//! Runs in any hook.

mod children;
pub mod special;

use cutrace_ffi::calls::OsCall;
use cutrace_ffi::wire::record::{self, Kind};
use cutrace_ffi::wire::session::Source;
use cutrace_ffi::{Ptr, Text};

use crate::runtime::open_calls::{self, Entered};
use crate::sys::{self, symbols};

/// What a hooked function can return.
trait Outcome: Copy {
    const FAILED: Self;
    fn widen(self) -> i64;
}

macro_rules! outcomes {
    ($($type:ty: $failed:expr),*) => {$(
        impl Outcome for $type {
            const FAILED: Self = $failed;
            fn widen(self) -> i64 {
                self as i64
            }
        }
    )*};
}
outcomes!(i32: -1, u32: 0, isize: -1, usize: 0, Ptr: core::ptr::null_mut());

/// The answer for a function that this libc does not have.
#[cold]
fn missing<T: Outcome>() -> T {
    sys::set_errno(libc::ENOSYS);
    T::FAILED
}

#[inline(always)]
fn timed<T: Outcome>(call: OsCall, real: impl FnOnce() -> T) -> T {
    let entered = open_calls::enter(Source::Osrt, call.wire_name());
    let result = real();
    if let Some(entered) = entered
        && let Some(duration) = entered.leave()
        && duration >= entered.thread.osrt_threshold
    {
        write_call(entered, call, duration, result.widen());
    }
    result
}

#[inline(never)]
fn write_call(entered: Entered, call: OsCall, duration: u64, result: i64) {
    let call = record::OsCall {
        name: call.wire_name().into(),
        duration,
        result: result as u64,
        nesting: entered.nesting as u64,
        errno: if result == -1 { sys::errno() as u64 } else { 0 },
    };
    entered.thread.write(Source::Osrt, |writer| writer.record(Kind::OsCall, entered.start, &call));
}

/// libc's `attempt`, unless another library intercepts `lock`: ThreadSanitizer misses lock-order
/// inversions if we try first.
fn find_attempt(lock: &core::ffi::CStr, attempt: &core::ffi::CStr) -> Option<Ptr> {
    extern "C" fn always_busy(_: Ptr) -> i32 {
        libc::EBUSY
    }
    let (object, _) = symbols::find_next(lock)?;
    let in_libc = object.is_named("libc.so") || object.is_named("libpthread.so");
    Some(object.function(attempt).filter(|_| in_libc).unwrap_or(always_busy as Ptr))
}

/// glibc's trylock keeps hold of a robust mutex that is past recovery, so that the next lock would hang.
///
/// # Safety
/// `mutex` is a pthread mutex.
#[inline(always)]
unsafe fn is_robust(mutex: Ptr) -> bool {
    // The place of `__kind` is part of glibc's interface, because of static initialisers.
    const KIND_AT: usize = 16;
    const ROBUST: i32 = 16;
    // SAFETY: the caller's promise.
    unsafe { mutex.byte_add(KIND_AT).cast::<i32>().read() & ROBUST != 0 }
}

macro_rules! hook {
    (special $($row:tt)*) => {};
    (plain $name:ident($($argument:ident: $type:ty),*) -> $result:ty) => {
        hook!(@export $name($($argument: $type),*) -> $result, unsafe extern "C" fn($($type),*) -> $result);
    };
    (variadic $name:ident($first:ident: $first_type:ty, $($argument:ident: $type:ty),*) -> $result:ty) => {
        hook!(@export $name($first: $first_type, $($argument: $type),*) -> $result,
            unsafe extern "C" fn($first_type, ...) -> $result);
    };
    (lock[$attempt:ident] $name:ident($lock:ident: $lock_type:ty $(, $argument:ident: $type:ty)*) -> $result:ty) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($lock: $lock_type $(, $argument: $type)*) -> $result {
            // Apart, so that a free lock does not pay for saving registers.
            #[inline(never)]
            unsafe fn wait($lock: $lock_type $(, $argument: $type)*) -> $result {
                hook!(@call $name($lock $(, $argument)*), unsafe extern "C" fn($lock_type $(, $type)*) -> $result)
            }
            let find = || find_attempt(symbols::c_name!($name), symbols::c_name!($attempt));
            let attempt = symbols::cached!(unsafe extern "C" fn(Ptr) -> i32, find);
            // SAFETY: the program's own arguments.
            unsafe {
                let is_robust = stringify!($attempt) == "pthread_mutex_trylock" && is_robust($lock);
                match attempt.filter(|_| !is_robust).map_or(libc::EBUSY, |attempt| attempt($lock)) {
                    libc::EBUSY => wait($lock $(, $argument)*),
                    result => result,
                }
            }
        }
    };
    (@export $name:ident($($argument:ident: $type:ty),*) -> $result:ty, $signature:ty) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            hook!(@call $name($($argument),*), $signature)
        }
    };
    (@call $name:ident($($argument:ident),*), $signature:ty) => {{
        let Some(real) = symbols::next!($name: $signature) else { return missing() };
        // SAFETY: the program's own arguments.
        timed(OsCall::$name, || unsafe { real($($argument),*) })
    }};
}

macro_rules! hooks {
    ($($shape:ident $([$helper:ident])? $name:ident $arguments:tt -> $result:ty $(as $shown:ident)?;)*) => {
        $(hook!($shape $([$helper])? $name $arguments -> $result);)*
    };
}
cutrace_ffi::os_calls!(hooks);
