//! Ends a command that reads traces with a clear message when memory runs out, where Rust would abort.
//!
//! SQLite, zstd, new threads and the stack take memory without Rust's allocator, and each fails in a way of its own. So
//! under a limit the allocator also gives up once there is little room left, before one of those can run out.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use bytesize::ByteSize;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use rustix::process::{Resource, getrlimit};

use crate::files;

/// The room that is kept for what does not use the allocator.
const SPARE_BYTES: usize = 16 << 20;
/// That room is checked each time that this much more has been allocated.
const CHECK_EVERY: usize = 1 << 20;

/// The line for stderr, which is made while there is memory. Without one, the allocator is only the system's.
static MESSAGE: OnceLock<String> = OnceLock::new();
static IS_LIMITED: AtomicBool = AtomicBool::new(false);
static UNCHECKED_BYTES: AtomicUsize = AtomicUsize::new(0);
static IS_ENDING: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_TIDYING_UP: Cell<bool> = const { Cell::new(false) });

/// From here on, a lack of memory is an error like any other: one line on stderr, no partial file, and status 1.
pub fn explain_if_exhausted() {
    let limits = [(Resource::As, "-v"), (Resource::Data, "-d")];
    let limits = limits.into_iter().filter_map(|(resource, option)| {
        Some(format!("`ulimit {option}` allows {}", ByteSize(getrlimit(resource).current?).display().si()))
    });
    let limits = limits.collect::<Vec<_>>().join(" and ");
    let remedy =
        if limits.is_empty() { "use a machine with more".into() } else { format!("{limits}, so raise that") };
    MESSAGE.get_or_init(|| {
        format!("cutrace: out of memory; {remedy}; most commands also need less with --filter-time\n")
    });
    if !limits.is_empty() {
        share_one_heap();
        IS_LIMITED.store(true, Relaxed);
        count(CHECK_EVERY);
    }
}

/// glibc would set 64 MiB of address space aside for each thread. Call before there are other threads.
pub(crate) fn share_one_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes only numbers.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
}

/// Returns the heap's free pages to the system, for a process that goes on to wait.
pub fn give_back() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes only a number.
    unsafe {
        libc::malloc_trim(0)
    };
}

#[inline]
fn count(bytes: usize) {
    if IS_LIMITED.load(Relaxed) && UNCHECKED_BYTES.fetch_add(bytes, Relaxed) + bytes >= CHECK_EVERY {
        UNCHECKED_BYTES.store(0, Relaxed);
        if !has_spare_room() && !IS_TIDYING_UP.get() {
            give_up();
        }
    }
}

#[cold]
fn has_spare_room() -> bool {
    // Only a private and writable mapping counts against both limits.
    let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
    // SAFETY: the kernel chooses the address, and nothing uses the mapping before it is removed.
    unsafe {
        mmap_anonymous(null_mut(), SPARE_BYTES, access, flags).and_then(|at| munmap(at, SPARE_BYTES)).is_ok()
    }
}

/// Returns only if no command has asked for [`explain_if_exhausted`].
#[cold]
fn give_up() {
    let Some(message) = MESSAGE.get() else { return };
    // Tidying up allocates, and so may come back here.
    if !IS_TIDYING_UP.replace(true) {
        while IS_ENDING.swap(true, Relaxed) {
            // Another thread is about to end the process.
            std::thread::sleep(std::time::Duration::MAX);
        }
        let _ = rustix::io::write(rustix::stdio::stderr(), message.as_bytes());
        files::remove_partial();
    }
    // SAFETY: it runs no handler, so nothing sees the allocation that was left unfinished.
    unsafe { libc::_exit(1) }
}

#[inline]
fn checked(memory: *mut u8, bytes: usize) -> *mut u8 {
    if memory.is_null() {
        give_up();
    }
    count(bytes);
    memory
}

/// The system's allocator, with the checks of this module.
pub struct Allocator;

// SAFETY: each method returns what the system's does, or ends the process without unwinding.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        checked(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        checked(unsafe { System.realloc(memory, layout, size) }, size)
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(memory, layout) }
    }
}
