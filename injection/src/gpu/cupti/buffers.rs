//! The buffers that we lend to CUPTI for its records.
//!
//! The two callbacks run on any thread, inside CUPTI. Their lock is never held while calling it.

use core::ops::Range;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::Mutex;

use cutrace_ffi::Ptr;
use cutrace_ffi::cupti::faults::Fault;

use super::api::API;
use super::records;
use crate::gpu::requests;
use crate::runtime::failure::lock;
use crate::runtime::{current, process};

/// One long kernel keeps back every record in its buffer, so buffers are small.
const BUFFER_BYTES: usize = 120 << 10;
/// More records of work than a buffer has room for.
pub const MAX_RECORDS: usize = BUFFER_BYTES / 64;
/// Past this many buffers, records are dropped and counted.
const MAX_BUFFERS: usize = 2048;
const EARLY_HARVEST_AT: usize = 16;
/// So many buffers are kept to be lent again. Faulting in a new one takes longer than reading its records.
const MAX_UNUSED: usize = 2 * EARLY_HARVEST_AT;
pub const STILL_OPEN: u64 = u64::MAX;

pub struct Buffer {
    address: usize,
    /// The ticks during which CUPTI may have put records into it. `None` once we no longer expect it back.
    open: Option<Range<u64>>,
    used: usize,
}

impl Buffer {
    /// The buffer's address, and its bytes in use.
    pub fn contents(&self) -> (*mut u8, usize) {
        (self.address as *mut u8, self.used)
    }

    /// Call once its records have been read. Runs hidden.
    pub fn recycle(self) {
        let mut buffers = lock(&BUFFERS);
        if buffers.unused.len() < MAX_UNUSED {
            buffers.unused.push(self.address);
        } else {
            self.free();
        }
    }

    fn free(self) {
        // SAFETY: it came from malloc, and CUPTI has given it back.
        unsafe { libc::free(self.address as Ptr) };
    }
}

struct Buffers {
    lent: Vec<Buffer>,
    completed: Vec<Buffer>,
    /// Their addresses.
    unused: Vec<usize>,
    last_lent_at: u64,
}

static BUFFERS: Mutex<Buffers> =
    Mutex::new(Buffers { lent: Vec::new(), completed: Vec::new(), unused: Vec::new(), last_lent_at: 0 });
/// A buffer that is lent, and never read, when memory has run out and this CUPTI would crash on a refusal.
static SPARE: AtomicUsize = AtomicUsize::new(0);
static HAS_LENT_SPARE: AtomicBool = AtomicBool::new(false);
static DISCARDED_RECORDS: AtomicUsize = AtomicUsize::new(0);

fn allocate() -> Option<usize> {
    // SAFETY: it only allocates.
    Some(unsafe { libc::malloc(BUFFER_BYTES) } as usize).filter(|&address| address != 0)
}

/// Returns false if there is no memory for what this version needs.
pub fn prepare(version: u32) -> bool {
    if Fault::RefusedBufferCrash.affects(version) && SPARE.load(Relaxed) == 0 {
        let Some(address) = allocate() else { return false };
        SPARE.store(address, Relaxed);
    }
    true
}

pub unsafe extern "C" fn on_requested(buffer: *mut *mut u8, bytes: *mut usize, records: *mut usize) {
    let spare = SPARE.load(Relaxed);
    let may_refuse = spare == 0;
    let lend = || {
        let mut buffers = lock(&BUFFERS);
        if may_refuse && buffers.lent.len() + buffers.completed.len() >= MAX_BUFFERS {
            return None;
        }
        let address = buffers.unused.pop().or_else(allocate)?;
        let now = process::inherited_session().map_or(0, |session| session.tick_source().now());
        buffers.lent.push(Buffer { address, open: Some(now..STILL_OPEN), used: 0 });
        buffers.last_lent_at = now;
        Some(address)
    };
    let address = if !process::is_off() {
        current::hidden(lend).flatten()
    } else if may_refuse {
        None
    } else {
        allocate()
    };
    if address.is_none() && !may_refuse {
        HAS_LENT_SPARE.store(true, Relaxed);
    }
    // SAFETY: CUPTI passes three places for the answer, and takes NULL as a refusal.
    unsafe {
        (*buffer, *bytes, *records) = match address.unwrap_or(spare) {
            0 => (ptr::null_mut(), 0, 0),
            address => (address as *mut u8, BUFFER_BYTES, 0),
        }
    };
}

pub unsafe extern "C" fn on_completed(_: Ptr, _: u32, buffer: *mut u8, _: usize, used: usize) {
    if !process::is_off() {
        take_back(buffer, used);
    } else if buffer as usize != SPARE.load(Relaxed) {
        // Nobody is left to read it, and the lock may never be released.
        Buffer { address: buffer as usize, open: None, used }.free();
    }
}

/// Returns whether the buffer is one of ours.
pub fn take_back(address: *mut u8, used: usize) -> bool {
    let take = || {
        let mut buffers = lock(&BUFFERS);
        let place = buffers.lent.iter().position(|lent| lent.address == address as usize)?;
        let buffer = Buffer { used, ..buffers.lent.swap_remove(place) };
        if buffers.completed.len() >= MAX_BUFFERS {
            drop(buffers);
            discard(buffer);
        } else {
            buffers.completed.push(buffer);
            if buffers.completed.len() == EARLY_HARVEST_AT {
                requests::harvest_now();
            }
        }
        Some(())
    };
    address as usize == SPARE.load(Relaxed) || !process::is_off() && current::hidden(take).flatten().is_some()
}

fn discard(buffer: Buffer) {
    if let Some(api) = API.get() {
        // SAFETY: CUPTI has just completed it.
        let work =
            unsafe { records::walk(api, buffer.contents()).filter_map(|record| records::span_of(record)) };
        DISCARDED_RECORDS.fetch_add(work.count(), Relaxed);
    }
    buffer.free();
}

pub fn take_completed() -> Vec<Buffer> {
    core::mem::take(&mut lock(&BUFFERS).completed)
}

/// How many records of work have been thrown away unread since the last call.
pub fn take_discarded() -> usize {
    DISCARDED_RECORDS.swap(0, Relaxed)
}

/// Whether some records went unread and uncounted, for lack of memory.
pub fn has_lent_spare() -> bool {
    HAS_LENT_SPARE.load(Relaxed)
}

/// A flush has run from `began` to `ended`. Not every version is known to start a new buffer then, so one counts as
/// closed only if CUPTI has also asked for another.
pub fn note_flush(began: u64, ended: u64) {
    let mut buffers = lock(&BUFFERS);
    let superseded_before = buffers.last_lent_at.min(began);
    for open in buffers.lent.iter_mut().filter_map(|buffer| buffer.open.as_mut()) {
        if open.start < superseded_before {
            open.end = open.end.min(ended);
        }
    }
}

/// When each buffer that has not been read was open, oldest first.
pub struct UnreadBuffers(Vec<Range<u64>>);

impl UnreadBuffers {
    pub fn now() -> Self {
        let buffers = lock(&BUFFERS);
        let mut unread: Vec<_> =
            buffers.lent.iter().chain(&buffers.completed).filter_map(|buffer| buffer.open.clone()).collect();
        drop(buffers);
        unread.sort_unstable_by_key(|open| open.start);
        // With the ends in order too, a search can halve.
        for at in 1..unread.len() {
            unread[at].end = unread[at].end.max(unread[at - 1].end);
        }
        Self(unread)
    }

    pub fn oldest(&self) -> Option<Range<u64>> {
        self.0.first().cloned()
    }

    /// Whether any unread buffer could hold a record that was made in this time.
    pub fn overlap(&self, time: Range<u64>) -> bool {
        self.0
            .get(self.0.partition_point(|open| open.end < time.start))
            .is_some_and(|open| open.start <= time.end)
    }
}

/// Stops waiting for the buffers that CUPTI has. They stay allocated, since it may still write to them.
pub fn abandon_lent() {
    for buffer in &mut lock(&BUFFERS).lent {
        buffer.open = None;
    }
}
