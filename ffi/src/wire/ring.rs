//! One thread's ring: a single writer in the program, a single reader in the collector.
//!
//! A ring has two chunks of its own, its *home*. When both are full, it borrows more from its process's
//! [pool](super::pool), up to 128 in all. The reader returns each of those to the pool as it drains it.
//!
//! ```text
//! a chunk:  [ RingHeader in the first, else a stamp | records ...     | link ]
//!           0                                       FIRST_RECORD      LINK
//! ```
//!
//! A *position* is `lap * CHUNK_BYTES + offset`, where the lap counts the chunks filled so far. A full
//! chunk's *link* holds the offset at which its records end, and the chunk that follows. A *stamp* says whose
//! chunk it is, so that a damaged link cannot lead into another ring.

use core::cell::Cell;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use core::sync::atomic::compiler_fence;
#[cfg(not(all(test, feature = "loom")))]
use core::sync::atomic::{AtomicU32, AtomicU64};

#[cfg(all(test, feature = "loom"))]
use loom::sync::atomic::{AtomicU32, AtomicU64};

use super::arena::CHUNK_BYTES;
use super::kept::MAX_KEPT_RANGES;
use super::session::SOURCE_COUNT;

pub const RING_CHUNKS: usize = 128;
pub const MAX_OPEN_CALLS: usize = 12;
/// A ring starts with two chunks, so that it can go on even if it can never grow.
pub const HOME_CHUNKS: usize = 2;
pub const FIRST_RECORD: usize = 1024;
const LINK: usize = CHUNK_BYTES - 8;
const LAP: u64 = CHUNK_BYTES as u64;

/// A call that has not returned, so that one that hangs or is killed still reaches the trace.
#[repr(C)]
pub struct OpenCall {
    /// When the call began, or 0 if nothing was being captured then.
    pub start_ticks: AtomicU64,
    /// The call's fixed name, or 0 if this entry is free.
    pub name: AtomicU64,
}

/// What the thread has last begun to wait for, so that a wait that never ends still says on what.
#[repr(C)]
#[derive(Default)]
pub struct Awaited {
    /// The address of a lock, condition, semaphore or futex.
    pub object: AtomicU64,
    /// The tid that held the mutex, above the [`Awaited::tag`] of the open call that waits.
    pub holder_and_tag: AtomicU64,
}

impl Awaited {
    pub const fn tag(name: u16, nesting: usize) -> u32 {
        (nesting as u32) << 16 | name as u32
    }
}

#[repr(C)]
pub struct RingHeader {
    /// Writer: the position after the last whole record. Its Release pairs with the reader's Acquire.
    head: AtomicU64,
    /// Writer: how many of `kept` are in use. Its Release pairs with the reader's Acquire.
    pub kept_count: AtomicU32,
    /// Writer: OS calls that wait to be written. If the process ends first, they are lost.
    pub postponed_count: AtomicU32,
    /// Writer: the calls in progress, outermost first.
    pub open_calls: [OpenCall; MAX_OPEN_CALLS],
    /// Writer.
    pub awaited: Awaited,
    /// Writer: events that were not recorded, by source.
    pub dropped: [AtomicU64; SOURCE_COUNT],
    /// Writer: see [`super::kept`]. Oldest first.
    pub kept: [AtomicU64; MAX_KEPT_RANGES],
    tail: Tail,
}

/// Reader: the position up to which it has copied. Its Release pairs with the writer's Acquire.
#[repr(C, align(128))]
struct Tail(AtomicU64);

const _: () = assert!(size_of::<RingHeader>() <= FIRST_RECORD);
const _: () = assert!(2 * super::record::MAX_RECORD_WORDS * 8 < LINK - FIRST_RECORD);

/// A chunk of the arena, and where it is mapped.
#[derive(Clone, Copy)]
pub struct Chunk {
    pub index: u32,
    pub address: *mut u8,
}

fn stamp(first_chunk: u32, lap: u64) -> u64 {
    lap << 16 | u64::from(first_chunk)
}

/// The writer's private state.
///
/// Every change takes effect with one store to `head`, so a `siglongjmp` out of any method leaves it
/// usable.
#[repr(C)]
pub struct RingWriter {
    head: Cell<u64>,
    /// The chunks of the even and the odd lap.
    bases: [Cell<*mut u8>; 2],
    header: *const RingHeader,
    home: [Chunk; HOME_CHUNKS],
    /// For each home chunk, the number of laps that must be drained before it is written again.
    busy_until: [Cell<u64>; HOME_CHUNKS],
}

impl RingWriter {
    /// # Safety
    /// The `home` chunks are zeroed, follow each other in the arena, and are written by nobody else. They, and every
    /// borrowed chunk, stay mapped for as long as the writer lives.
    pub unsafe fn new(home: [Chunk; HOME_CHUNKS]) -> Self {
        let first = home[0].address;
        let writer = Self {
            head: Cell::new(FIRST_RECORD as u64),
            bases: [Cell::new(first), Cell::new(first)],
            header: first.cast(),
            home,
            busy_until: [Cell::new(1), Cell::new(0)],
        };
        writer.header().head.store(FIRST_RECORD as u64, Release);
        writer
    }

    #[inline(always)]
    pub fn header(&self) -> &RingHeader {
        // SAFETY: the first chunk starts with the header, and outlives the writer.
        unsafe { &*self.header }
    }

    /// Room for `words` words in the current chunk, to be filled and then committed.
    #[inline(always)]
    pub fn reserve(&self, words: usize) -> Option<*mut u64> {
        let head = self.head.get();
        let offset = (head % LAP) as usize;
        let base = self.bases[(head / LAP % 2) as usize].get();
        (offset + words * 8 <= LINK).then(|| base.wrapping_add(offset).cast())
    }

    #[inline(always)]
    pub fn commit(&self, words: usize) {
        self.publish(self.head.get() + words as u64 * 8);
    }

    #[inline(always)]
    fn publish(&self, head: u64) {
        compiler_fence(SeqCst);
        self.head.set(head);
        self.header().head.store(head, Release);
    }

    #[inline(always)]
    pub fn position(&self) -> u64 {
        self.head.get()
    }

    /// How far the reader has come.
    pub fn tail(&self) -> u64 {
        self.header().tail.0.load(Acquire)
    }

    pub fn backlog_bytes(&self) -> u64 {
        self.head.get().saturating_sub(self.tail())
    }

    /// Closes this chunk and moves to a drained home chunk, or else to one from `borrow`, which is told how many chunks
    /// are waiting. Returns false if the ring is full.
    pub fn next_chunk(&self, borrow: impl FnOnce(u32) -> Option<Chunk>) -> bool {
        let head = self.head.get();
        let lap = head / LAP;
        let drained = (self.tail() / LAP).min(lap);
        let backlog = lap + 1 - drained;
        if backlog >= RING_CHUNKS as u64 {
            return false;
        }
        let next = if let Some(home) = self.busy_until.iter().position(|until| until.get() <= drained) {
            self.busy_until[home].set(lap + 2);
            self.home[home]
        } else {
            let Some(borrowed) = borrow(backlog as u32) else { return false };
            accesses::note_write(borrowed.address.cast());
            // SAFETY: the chunk is ours now, and is not read before `head` enters it.
            unsafe { borrowed.address.cast::<u64>().write(stamp(self.home[0].index, lap + 1)) };
            borrowed
        };
        let link = self.bases[(lap % 2) as usize].get().wrapping_add(LINK).cast::<u64>();
        accesses::note_write(link);
        // SAFETY: the link lies inside the current chunk, and is not read before `head` leaves it.
        unsafe { link.write((head % LAP) | (u64::from(next.index) << 32)) };
        self.bases[((lap + 1) % 2) as usize].set(next.address);
        self.publish((lap + 1) * LAP + FIRST_RECORD as u64);
        true
    }
}

/// The ring's own bookkeeping makes no sense: something other than its writer changed it.
#[derive(Debug, PartialEq, Eq)]
pub struct Corrupt;

/// The reader's view of an arena.
pub trait ArenaChunks {
    /// The chunk's address, valid until the next call, or `None` if the arena has no such chunk.
    fn chunk(&mut self, index: u32) -> Option<*mut u8>;

    /// A borrowed chunk has been drained.
    fn release(&mut self, index: u32);
}

/// The reader's private state. It believes nothing in the ring that it has not checked.
pub struct RingReader {
    first_chunk: u32,
    position: u64,
    chunk: u32,
}

impl RingReader {
    pub fn new(first_chunk: u32) -> Self {
        Self { first_chunk, position: FIRST_RECORD as u64, chunk: first_chunk }
    }

    pub fn header<'a>(&self, arena: &'a mut impl ArenaChunks) -> Result<&'a RingHeader, Corrupt> {
        let address = arena.chunk(self.first_chunk).ok_or(Corrupt)?;
        // SAFETY: a chunk is aligned and larger than the header, whose fields hold any bits.
        Ok(unsafe { &*address.cast() })
    }

    /// Replaces `words` with a copy of the next records, at most one chunk's, and frees their room.
    /// Returns whether more are waiting.
    pub fn read(&mut self, arena: &mut impl ArenaChunks, words: &mut Vec<u64>) -> Result<bool, Corrupt> {
        words.clear();
        let header = self.header(arena)?;
        let head = header.head.load(Acquire);
        let backlog = head.checked_sub(self.position).ok_or(Corrupt)?;
        if backlog == 0 {
            return Ok(false);
        }
        if backlog > RING_CHUNKS as u64 * LAP {
            return Err(Corrupt);
        }
        let base = arena.chunk(self.chunk).ok_or(Corrupt)?;
        let (lap, start) = (self.position / LAP, (self.position % LAP) as usize);
        let is_borrowed = self.chunk.wrapping_sub(self.first_chunk) >= HOME_CHUNKS as u32;
        if is_borrowed {
            accesses::note_read(base.cast(), 1);
            // SAFETY: the stamp lies inside the chunk.
            if unsafe { base.cast::<u64>().read_volatile() } != stamp(self.first_chunk, lap) {
                return Err(Corrupt);
            }
        }
        let (end, next_chunk, next_position) = if head / LAP == lap {
            ((head % LAP) as usize, self.chunk, head)
        } else {
            accesses::note_read(base.wrapping_add(LINK).cast(), 1);
            // SAFETY: the link lies inside the chunk.
            let link = unsafe { base.add(LINK).cast::<u64>().read_volatile() };
            (link as u32 as usize, (link >> 32) as u32, (lap + 1) * LAP + FIRST_RECORD as u64)
        };
        if end < start || end > LINK || end % 8 != 0 {
            return Err(Corrupt);
        }
        let count = (end - start) / 8;
        words.reserve(count);
        accesses::note_read(base.wrapping_add(start).cast(), count);
        // SAFETY: start..end was checked to lie inside the chunk, and `words` has the room.
        unsafe {
            ptr::copy_nonoverlapping(base.add(start).cast(), words.as_mut_ptr(), count);
            words.set_len(count);
        }
        if is_borrowed && head / LAP != lap {
            arena.release(self.chunk);
        }
        (self.chunk, self.position) = (next_chunk, next_position);
        self.header(arena)?.tail.0.store(next_position, Release);
        Ok(next_position < head)
    }

    /// Frees the whole ring unread, so that the writer of a ring that was given up never waits.
    pub fn discard(&self, arena: &mut impl ArenaChunks) {
        if let Ok(header) = self.header(arena) {
            header.tail.0.store(u64::MAX, Release);
        }
    }
}

#[cfg(all(test, feature = "loom"))]
mod accesses;
#[cfg(not(all(test, feature = "loom")))]
mod accesses {
    pub fn note_read(_: *const u64, _: usize) {}
    pub fn note_write(_: *const u64) {}
}

#[cfg(all(test, feature = "loom"))]
mod model;
#[cfg(all(test, not(feature = "loom")))]
mod tests;
