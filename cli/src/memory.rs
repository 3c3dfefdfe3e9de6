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
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};
use rustix::process::{Resource, getrlimit};

use crate::files;
use cutrace_collector::cgroup;

/// The room that is kept for what does not use the allocator.
const SPARE_BYTES: usize = 16 << 20;
/// That room is checked each time that this much more has been allocated.
const CHECK_EVERY: usize = 1 << 20;
/// The size of a huge page.
const LARGE_BYTES: usize = 2 << 20;

/// The line for stderr, which is made while there is memory. Without one, the allocator is only the system's.
static MESSAGE: OnceLock<String> = OnceLock::new();
static IS_LIMITED: AtomicBool = AtomicBool::new(false);
static UNCHECKED_BYTES: AtomicUsize = AtomicUsize::new(0);
static WANTS_HUGE_PAGES: AtomicBool = AtomicBool::new(false);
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

/// Has traces read on no more threads than there is memory for.
pub fn fit_threads() {
    /// A thread that holds a part of a long trace takes about half of this.
    const BYTES_OF_A_THREAD: u64 = 400_000_000;
    let machine = rustix::system::sysinfo();
    let of_machine = machine.totalram.saturating_mul(machine.mem_unit.into()) / 2;
    let of_groups =
        cgroup::directories("memory").into_iter().filter_map(|group| cgroup::memory_limit(&group));
    let of_process =
        [Resource::As, Resource::Data].into_iter().filter_map(|resource| getrlimit(resource).current);
    let bytes = of_groups.chain(of_process).fold(of_machine, u64::min);
    cutrace_model::limit_threads((bytes / BYTES_OF_A_THREAD) as usize);
}

/// glibc would set 64 MiB of address space aside for each thread. Call before there are other threads.
pub(crate) fn share_one_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes only numbers.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
}

/// For a command that reads a long trace in parts. Each large list then gets a mapping of its own, in huge pages.
///
/// On the heap, the small results of one part would lie between the lists of the next, and memory would grow with
/// every part.
pub fn map_large_lists() {
    #[cfg(target_env = "gnu")]
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, LARGE_BYTES), (libc::M_TRIM_THRESHOLD, 8 * LARGE_BYTES)]
    {
        // SAFETY: the call takes only numbers.
        unsafe { libc::mallopt(setting, bytes as i32) };
    }
    WANTS_HUGE_PAGES.store(true, Relaxed);
}

#[cold]
fn ask_for_huge_pages(memory: *mut u8, bytes: usize) {
    let skipped = memory.addr() % rustix::param::page_size();
    // SAFETY: the advice changes no byte. It covers whole pages, so that the mapping stays one and can still be moved.
    let _ = unsafe { madvise(memory.wrapping_sub(skipped).cast(), skipped + bytes, Advice::LinuxHugepage) };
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
    } else if bytes >= LARGE_BYTES && WANTS_HUGE_PAGES.load(Relaxed) {
        ask_for_huge_pages(memory, bytes);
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
