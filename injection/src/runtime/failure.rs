//! A panic or a failed allocation of ours switches tracing off in this process, and the program runs on.
//!
//! All that uses the heap, a lock or a system call runs [`shielded`]. The few instructions of the hot paths do not.
//!
//! Runs in any hook.

use core::alloc::{GlobalAlloc, Layout};
use core::fmt::Write;
use core::time::Duration;
use std::alloc::System;
use std::sync::{Mutex, MutexGuard, TryLockError};

use cutrace_ffi::Ptr;
use cutrace_ffi::wire::arena::MAX_FAILURE_BYTES;

use super::{current, process};
use crate::sys::path::Path;
use crate::sys::{self, escape, kernel};

/// `None` if it failed.
pub fn shielded<T, Work: FnOnce() -> T>(work: Work) -> Option<T> {
    unsafe extern "C" fn run<T, Work: FnOnce() -> T>(job: Ptr) {
        // SAFETY: this is the pair below.
        let (work, result) = unsafe { &mut *job.cast::<(Option<Work>, Option<T>)>() };
        *result = work.take().map(|work| work());
    }
    let (point, mut job) = (current::escape_point(), (Some(work), None));
    let outer = point.get();
    // SAFETY: `run` is given its own type, and the point is withdrawn when the call is over.
    unsafe { escape::call((&raw mut job).cast(), run::<T, Work>, point.as_ptr()) };
    point.set(outer);
    job.1
}

/// Returns only if nothing shields us.
fn escape() {
    // A point below our frame was left behind by siglongjmp.
    if current::escape_point().get() > sys::stack_pointer() {
        // SAFETY: its call is in progress. What our frames in between held is never used again.
        unsafe { escape::jump(current::escape_point().get()) }
    }
}

fn fail(why: core::fmt::Arguments) {
    let mut text = Path::<MAX_FAILURE_BYTES>::EMPTY;
    let _ = text.write_fmt(why);
    process::switch_off(text.bytes());
    escape();
}

pub(super) fn catch_panics() {
    std::panic::set_hook(Box::new(|panic| fail(format_args!("{panic}"))));
}

/// A lock whose holder has failed is never released, so a thread that waits for it gives up too.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    const SPINS: u32 = 200;
    for attempt in 0.. {
        match mutex.try_lock() {
            Ok(guard) => return guard,
            Err(TryLockError::Poisoned(poisoned)) => return poisoned.into_inner(),
            Err(TryLockError::WouldBlock) if attempt < SPINS => core::hint::spin_loop(),
            Err(TryLockError::WouldBlock) if process::is_off() => escape(),
            Err(TryLockError::WouldBlock) => kernel::sleep(Duration::from_micros(10)),
        }
    }
    unreachable!("the attempts never end")
}

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: it is the system's.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        let memory = unsafe { System.alloc(layout) };
        if memory.is_null() {
            fail(format_args!("out of memory"));
        }
        memory
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// Lets a test see what a panic does in the library as it is shipped.
#[unsafe(no_mangle)]
extern "C" fn __cutrace_panic(index: usize) -> u8 {
    current::hidden(|| [1][index]).unwrap_or(0)
}
