//! Gives each thread a ring: that of a thread that has ended, or a new one.
//!
//! Hooks run to the very end of a thread, after every destructor. So a ring is not handed back; the next thread
//! asks the kernel whether its owner is gone.
//!
//! Runs in any hook.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU32};

use cutrace_ffi::wire::arena::{Limit, MAX_RINGS};
use cutrace_ffi::wire::record::{Kind, Labelled, Overhead};
use cutrace_ffi::wire::session::Source;

use super::image::Image;
use super::thread::{DOMAIN_COUNT, Thread};
use super::{thread_end, thread_memory};
use crate::sys::kernel;

/// How many rings a new thread checks for an owner that has ended, before it makes its own.
const REUSE_PROBES: u32 = 8;

/// The state of each ring's thread, by the ring's index. In the child of a fork, an entry is the parent's until it
/// is replaced, and [`reuse`] tells those by their image.
static THREADS: [AtomicPtr<Thread>; MAX_RINGS] = [const { AtomicPtr::new(ptr::null_mut()) }; MAX_RINGS];
static NEXT_PROBE: AtomicU32 = AtomicU32::new(0);
/// The threads that may have read the process's image, and have not listed their states yet.
static CLAIMS: AtomicU32 = AtomicU32::new(0);

/// A detach switches tracing off and then reads the count, so either it waits for `claim` or that finds no image.
pub fn while_claiming<T>(claim: impl FnOnce() -> T) -> T {
    CLAIMS.fetch_add(1, SeqCst);
    let result = claim();
    CLAIMS.fetch_sub(1, SeqCst);
    result
}

pub fn is_any_claiming() -> bool {
    CLAIMS.load(SeqCst) != 0
}

pub fn forget_claims() {
    CLAIMS.store(0, SeqCst);
}

/// Empties the list of states. Call while tracing is off and no thread is claiming.
pub fn take_all() -> Vec<&'static Thread> {
    // SAFETY: a state is unmapped only after it has been taken from here.
    THREADS.iter().map_while(|slot| unsafe { slot.swap(ptr::null_mut(), Acquire).as_ref() }).collect()
}

/// A ring for the calling thread. After a fork, `before_fork` is the state that the thread had in the parent.
pub fn claim(image: &'static Image, before_fork: Option<&Thread>) -> Option<&'static Thread> {
    let (tid, header) = (kernel::tid(), image.header());
    let count = header.ring_count.load(Relaxed).min(MAX_RINGS as u32);
    // The first thread has also waited for the process to join.
    let start = if count == 0 { header.identity.start_ticks } else { image.session.tick_source().now() };
    let found = reuse(image, tid, count, REUSE_PROBES)
        .map_or_else(|| create(image, tid, count), Ok)
        .or_else(|limit| reuse(image, tid, count, count).ok_or(limit));
    let thread = found
        .inspect_err(|limit| {
            header.thread_limits.fetch_or(limit.bit(), Relaxed);
            header.refused_threads.fetch_add(1, Relaxed);
        })
        .ok()?;
    begin(thread, before_fork);
    thread.write(Source::Tracer, |writer| writer.overhead_if_long(Overhead::ThreadStart, start));
    Some(thread)
}

/// Checks up to `probes` of the `count` rings for an owner that has ended.
fn reuse(image: &Image, tid: u32, count: u32, probes: u32) -> Option<&'static Thread> {
    let probes = probes.min(count);
    let first = NEXT_PROBE.load(Relaxed);
    (0..probes)
        .map(|probe| (first + probe) % count)
        .inspect(|index| NEXT_PROBE.store(index + 1, Relaxed))
        // SAFETY: a state that is listed is mapped. Pairs with the Release in `create`.
        .filter_map(|index| unsafe { THREADS[index as usize].load(Acquire).as_ref() })
        .find(|thread| ptr::eq(thread.image, image) && thread.take_over(tid))
}

fn create(image: &'static Image, tid: u32, count: u32) -> Result<&'static Thread, Limit> {
    if count as usize == MAX_RINGS {
        return Err(Limit::Arena);
    }
    let size = Thread::size();
    let memory = thread_memory::take(&size, count)?;
    let home = image.arena.take_home()?;
    // SAFETY: the memory has just been taken for it.
    let thread = unsafe { Thread::create(image, memory, size, home, tid) };
    let take = |count: u32| ((count as usize) < MAX_RINGS).then(|| count + 1);
    let index =
        image.header().ring_count.fetch_update(Relaxed, Relaxed, take).map_err(|_| Limit::Arena)? as usize;
    THREADS[index].store(ptr::from_ref(thread).cast_mut(), Release);
    image.header().rings[index].store(home[0].index as u16, Release);
    Ok(thread)
}

/// Clears what the last owner left, and starts the new owner's records.
fn begin(thread: &Thread, before_fork: Option<&Thread>) {
    thread.writing.set(0);
    thread.cupti_ids.of_runtime_call.set(0);
    thread.abandon_all_calls();
    thread_end::watch_this_thread();
    for (domain, stack) in thread.ranges.iter().enumerate().take(DOMAIN_COUNT.load(Relaxed) as usize) {
        stack.depth.set(before_fork.map_or(0, |old| old.ranges[domain].depth.get()));
        stack.pops_lost_from.set(0);
    }
    let tid = u64::from(thread.tid());
    thread.holding_range.take();
    thread.unrecorded_wait.take();
    thread.write(Source::Tracer, |writer| {
        writer.set_kept_count(0);
        writer.fields(Kind::ThreadStart, thread.now(), &[tid])
    });
    thread.label_thread(Labelled::InheritedThreadName, tid, &kernel::thread_name());
}
