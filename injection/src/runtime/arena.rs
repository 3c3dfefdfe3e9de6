//! The memory that this process shares with the collector, and the chunks that it has for rings.
//!
//! The arena is mapped in *segments*, each an eighth larger than the last. A mapping takes a lock that the whole process
//! shares, and on a busy machine threads queue for it for long. So mappings are made by one thread at a time. Where
//! address space is not limited, many segments are mapped at once, and a burst maps them before they are needed.
//!
//! Runs in any hook.

use core::ops::Range;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use cutrace_ffi::wire::arena::{ArenaHeader, CHUNK_BYTES, Limit, MAX_ARENA_CHUNKS};
use cutrace_ffi::wire::pool::{Budget, Refusal};
use cutrace_ffi::wire::ring::{Chunk, HOME_CHUNKS};
use rustix::fd::OwnedFd;
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::io::Errno;
use rustix::mm::{self, MprotectFlags, MremapFlags};
use rustix::process::Resource;

use crate::sys::{kernel, mappings};

/// 1 GiB of address space, where the arena has to be mapped all at once.
const RESERVED_CHUNKS: u64 = 1 << 14;
/// Borrowed chunks never take more than this part of a limit on address space. The rest of our share is for threads.
const BORROWED_SHARE: u64 = 64;
/// With no limit on address space, a mapping reaches this many times the chunks that are in use, and 32 MiB at least.
const GROWTH: u32 = 8;
const MIN_REACH: u32 = 512;
const SEGMENTS: usize = segment_of(MAX_ARENA_CHUNKS);

const fn segment_of(chunk: u32) -> usize {
    let shift = (chunk | 64).ilog2() - 3;
    (8 * (shift - 3) + (chunk >> shift)) as usize
}

const fn start_of(segment: usize) -> u32 {
    (if segment < 8 { segment * 8 } else { (8 + segment % 8) << (segment / 8 + 2) }) as u32
}

const _: () = {
    let mut segment = 0;
    while segment < SEGMENTS {
        assert!(segment_of(start_of(segment)) == segment && segment_of(start_of(segment + 1) - 1) == segment);
        segment += 1;
    }
};

/// Why a ring cannot have another chunk now.
#[derive(Clone, Copy, PartialEq)]
pub enum Shortage {
    Limited(Limit),
    /// Another thread is mapping more.
    Growing,
}

pub struct Arena {
    capacity: u32,
    /// What has set the capacity.
    capacity_limit: Limit,
    /// The kernel cannot copy a mapping, so the whole arena is mapped, but out of reach.
    is_reserved: bool,
    segments: [AtomicPtr<u8>; SEGMENTS],
    /// How many segments are mapped. Its Release pairs with the Acquire of those who take their chunks.
    segment_count: AtomicU32,
    /// The first chunk that has never been used.
    next_chunk: AtomicU32,
    /// How many chunks have gone to the pool.
    pooled: AtomicU32,
    is_growing: AtomicBool,
}

impl Arena {
    /// Also returns the file, for the collector.
    pub fn create() -> Result<(Self, OwnedFd), Errno> {
        let chunks_in = |resource| mappings::limit_of(resource).unwrap_or(u64::MAX) / CHUNK_BYTES as u64;
        // A size past the limit on files would raise SIGXFSZ.
        let mut size =
            smaller((MAX_ARENA_CHUNKS.into(), Limit::Arena), (chunks_in(Resource::Fsize), Limit::FileSize));
        if size.0 <= HOME_CHUNKS as u64 {
            return Err(Errno::FBIG);
        }
        let file = rustix::fs::memfd_create(c"cutrace", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        rustix::fs::ftruncate(&file, size.0 * CHUNK_BYTES as u64)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;

        let first_len = size.0.min(start_of(1).into()) as usize * CHUNK_BYTES;
        let seed = kernel::map_shared(&file, CHUNK_BYTES)?;
        let copied = copy_mapping(seed, first_len);
        // SAFETY: nothing refers to it.
        unsafe { mm::munmap(seed.cast(), CHUNK_BYTES) }?;
        let (first, mapped_len) = if let Ok(first) = copied {
            (first, first_len)
        } else {
            let share = (chunks_in(Resource::As) / mappings::ADDRESS_SPACE_SHARE / 2).max(start_of(1).into());
            size = smaller(size, smaller((RESERVED_CHUNKS, Limit::Arena), (share, Limit::AddressSpace)));
            let len = size.0 as usize * CHUNK_BYTES;
            (make_accessible(kernel::reserve_shared(&file, len)?, first_len)?, len)
        };
        mappings::keep(first, mapped_len);
        let arena = Self {
            capacity: size.0 as u32,
            capacity_limit: size.1,
            is_reserved: copied.is_err(),
            segments: [const { AtomicPtr::new(ptr::null_mut()) }; SEGMENTS],
            segment_count: AtomicU32::new(1),
            next_chunk: AtomicU32::new(1),
            pooled: AtomicU32::new(0),
            is_growing: AtomicBool::new(false),
        };
        arena.segments[0].store(first, Relaxed);
        Ok((arena, file))
    }

    /// The header's address, for filling in its identity before anyone reads it.
    pub fn raw_header(&self) -> *mut ArenaHeader {
        self.segments[0].load(Relaxed).cast()
    }

    pub fn header(&self) -> &ArenaHeader {
        // SAFETY: the mapping lasts as long as the arena, and any bits are a valid header.
        unsafe { &*self.raw_header() }
    }

    pub fn is_reserved(&self) -> bool {
        self.is_reserved
    }

    /// The start and the length of each stretch of address space that it has.
    pub fn mappings(&self) -> Vec<(*mut u8, usize)> {
        if self.is_reserved {
            return vec![(self.raw_header().cast(), self.capacity as usize * CHUNK_BYTES)];
        }
        let mut all: Vec<(*mut u8, usize)> = Vec::new();
        for segment in 0..self.segment_count.load(Acquire) as usize {
            let chunks = start_of(segment + 1).min(self.capacity).saturating_sub(start_of(segment));
            let (start, len) = (self.segments[segment].load(Acquire), chunks as usize * CHUNK_BYTES);
            match all.last_mut().filter(|last| last.0.wrapping_add(last.1) == start) {
                Some(last) => last.1 += len,
                None => all.push((start, len)),
            }
        }
        all
    }

    /// The zeroed chunks of a new ring.
    pub fn take_home(&self) -> Result<[Chunk; HOME_CHUNKS], Limit> {
        loop {
            match self.take_mapped(HOME_CHUNKS as u32) {
                Ok(first) => return Ok([self.chunk(first), self.chunk(first + 1)]),
                Err(segment) => self.map_from(segment)?,
            }
        }
    }

    /// A chunk for a ring that has `backlog` chunks waiting. A thread that `can_wait` leaves mapping to one that is at it.
    pub fn borrow(
        &self,
        budget: &Budget,
        backlog: u32,
        can_wait: impl Fn() -> bool,
    ) -> Result<Chunk, Shortage> {
        // Pairs with the Release in `take_mapped`.
        let end = self.next_chunk.load(Acquire);
        let shortage = match self.header().pool.take(budget, backlog, end, || self.add_to_pool(can_wait)) {
            // The pool lies in shared memory, which the program may have written over.
            Ok(index) if (1..self.next_chunk.load(Acquire)).contains(&index) => return Ok(self.chunk(index)),
            Ok(_) => Shortage::Limited(Limit::Arena),
            Err(Refusal::OverBudget) => Shortage::Limited(Limit::Budget),
            Err(Refusal::NoNewChunk(shortage)) => shortage,
        };
        if let Shortage::Limited(limit) = shortage {
            self.header().growth_limits.fetch_or(limit.bit(), Relaxed);
        }
        Err(shortage)
    }

    fn add_to_pool(&self, can_wait: impl Fn() -> bool) -> Result<u32, Shortage> {
        let pooled = self.pooled.load(Relaxed);
        // The other half is for the rings of threads to come.
        if pooled >= self.capacity / 2 {
            return Err(Shortage::Limited(self.capacity_limit));
        }
        let pooled_bytes = u64::from(pooled) * CHUNK_BYTES as u64;
        let address_space = mappings::limit_of(Resource::As);
        if address_space.is_some_and(|limit| pooled_bytes >= limit / BORROWED_SHARE) {
            return Err(Shortage::Limited(Limit::AddressSpace));
        }
        loop {
            let Ok(index) = self.take_mapped(1) else {
                self.grow(&can_wait)?;
                continue;
            };
            self.pooled.fetch_add(1, Relaxed);
            let mapped = start_of(self.segment_count.load(Relaxed) as usize);
            if address_space.is_none() && 2 * index >= mapped && mapped < self.capacity && can_wait() {
                // A failure is reported when the chunks are needed.
                let _ = self.grow(|| true);
            }
            return Ok(index);
        }
    }

    fn grow(&self, can_wait: impl Fn() -> bool) -> Result<(), Shortage> {
        // Read first, so that a thread that another has overtaken maps nothing further.
        let segment = self.segment_count.load(Acquire) as usize;
        // A signal handler that jumped out would leave the flag set.
        kernel::without_signals(|| {
            if self.is_growing.swap(true, Relaxed) && can_wait() {
                return Err(Shortage::Growing);
            }
            let mapped = self.map_from(segment);
            self.is_growing.store(false, Relaxed);
            mapped.map_err(Shortage::Limited)
        })
    }

    /// Maps this segment, and more unless address space is limited.
    fn map_from(&self, first: usize) -> Result<(), Limit> {
        let is_limited = mappings::limit_of(Resource::As).is_some();
        let wanted = if is_limited { 0 } else { MIN_REACH.max(GROWTH * self.next_chunk.load(Relaxed)) };
        self.map_segments(first..segment_of(wanted.min(self.capacity)).max(first + 1))
    }

    /// The first of `count` chunks that have never been used, or else the segment that must be mapped.
    fn take_mapped(&self, count: u32) -> Result<u32, usize> {
        let segment_count = self.segment_count.load(Acquire) as usize;
        let end = start_of(segment_count).min(self.capacity);
        let take = |next: u32| Some(next + count).filter(|&next| next <= end);
        self.next_chunk.fetch_update(Release, Relaxed, take).map_err(|_| segment_count)
    }

    /// The chunk must lie in a mapped segment.
    fn chunk(&self, index: u32) -> Chunk {
        let segment = segment_of(index);
        let offset = (index - start_of(segment)) as usize * CHUNK_BYTES;
        Chunk { index, address: self.segments[segment].load(Acquire).wrapping_add(offset) }
    }

    /// Several threads may map a segment at once. The first to finish provides its address.
    fn map_segments(&self, segments: Range<usize>) -> Result<(), Limit> {
        let start = start_of(segments.start);
        if start >= self.capacity {
            return Err(self.capacity_limit);
        }
        let len = (start_of(segments.end).min(self.capacity) - start) as usize * CHUNK_BYTES;
        let last = self.chunk(start - 1).address;
        if self.is_reserved {
            let address =
                make_accessible(last.wrapping_add(CHUNK_BYTES), len).map_err(mappings::limit_behind)?;
            self.publish(segments, address);
        } else {
            mappings::check_room(len, false)?;
            // The descriptor is long closed, so this stretches a copy of the last chunk's mapping.
            let copy = copy_mapping(last, CHUNK_BYTES + len).map_err(mappings::limit_behind)?;
            let address = copy.wrapping_add(CHUNK_BYTES);
            let is_used = self.publish(segments, address);
            if is_used {
                mappings::keep(address, len);
            }
            // SAFETY: this is the part of the new mapping that nothing refers to.
            let _ = unsafe { mm::munmap(copy.cast(), CHUNK_BYTES + if is_used { 0 } else { len }) };
        }
        Ok(())
    }

    /// Gives each of the segments that has no address yet its place in this mapping. Returns whether there was one.
    fn publish(&self, segments: Range<usize>, mapping: *mut u8) -> bool {
        let mut is_used = false;
        for segment in segments.clone() {
            let offset = (start_of(segment) - start_of(segments.start)) as usize * CHUNK_BYTES;
            let (slot, address) = (&self.segments[segment], mapping.wrapping_add(offset));
            is_used |= slot.compare_exchange(ptr::null_mut(), address, AcqRel, Acquire).is_ok();
        }
        self.segment_count.fetch_max(segments.end as u32, Release);
        is_used
    }
}

/// Of two sizes, each with the limit that sets it.
fn smaller(one: (u64, Limit), other: (u64, Limit)) -> (u64, Limit) {
    if other.0 < one.0 { other } else { one }
}

/// A new mapping of `len` bytes, from the place in the arena that `chunk` maps. qemu refuses this.
fn copy_mapping(chunk: *mut u8, len: usize) -> Result<*mut u8, Errno> {
    // SAFETY: an old size of 0 makes a new mapping and leaves the old one.
    unsafe {
        // The copy would inherit the program's mlockall, and be filled at once.
        let _ = mm::munlock(chunk.cast(), CHUNK_BYTES);
        Ok(mm::mremap(chunk.cast(), 0, len, MremapFlags::MAYMOVE)?.cast())
    }
}

fn make_accessible(address: *mut u8, len: usize) -> Result<*mut u8, Errno> {
    // SAFETY: the callers' ranges lie within the reservation.
    unsafe { mm::mprotect(address.cast(), len, MprotectFlags::READ | MprotectFlags::WRITE) }?;
    Ok(address)
}
