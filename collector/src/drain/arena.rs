//! The collector's view of one image's arena. It also gives the system back the memory of chunks that lie idle.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;

use bytemuck::Zeroable;
use cutrace_ffi::wire::arena::{ArenaHeader, CHUNK_BYTES, Identity, MAX_ARENA_CHUNKS};
use cutrace_ffi::wire::pool::Budget;
use cutrace_ffi::wire::ring::ArenaChunks;
use hashbrown::HashMap;
use memmap2::{MmapOptions, MmapRaw, RemapOptions};
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::mm::Advice;
use rustix::process::{Resource, getrlimit};

use crate::descriptors;
use crate::observe::proc;

/// The header and the rings of three threads, which is all that most processes need.
const FIRST_MAPPING_CHUNKS: usize = 8;

pub struct Arena {
    /// From the first chunk on. It grows with what the image uses, unless there is a `file`.
    mapping: MmapRaw,
    capacity_bytes: usize,
    /// Kept only if our address space is limited. Later chunks are then mapped one at a time, as the `window`.
    file: Option<File>,
    window: Option<(u32, MmapRaw)>,
    /// Why the last chunk that was asked for could not be mapped.
    failure: Option<io::Error>,
    /// The chunks that have been released and not freed, each with whether that was since the last trim.
    released: HashMap<u32, bool>,
}

impl Arena {
    pub fn map(file: OwnedFd) -> io::Result<Self> {
        let uses_window = getrlimit(Resource::As).current.is_some() && descriptors::can_keep(&file);
        Self::map_with(file, uses_window)
    }

    /// The file of an arena with no rings, for a process that is only watched from outside.
    pub fn describing(pid: u32, start_ticks: u64) -> io::Result<OwnedFd> {
        let status = proc::status(pid, None).ok_or(io::ErrorKind::NotFound)?;
        let command = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let mut identity = Identity { start_ticks, pid, parent_pid: status.parent, ..Identity::zeroed() };
        identity.command_len = identity.command.as_mut_slice().write(&command)? as u32;
        let _ = identity.name.as_mut_slice().write(status.name.as_bytes())?;
        let mut file =
            File::from(rustix::fs::memfd_create("outside", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        file.write_all(bytemuck::bytes_of(&identity))?;
        file.set_len(CHUNK_BYTES as u64)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK)?;
        Ok(file.into())
    }

    fn map_with(file: OwnedFd, uses_window: bool) -> io::Result<Self> {
        let file = File::from(file);
        // A file that could shrink could kill us with SIGBUS.
        let is_sealed = rustix::fs::fcntl_get_seals(&file)?.contains(SealFlags::SHRINK);
        let chunks = (file.metadata()?.len() / CHUNK_BYTES as u64).min(MAX_ARENA_CHUNKS.into()) as usize;
        if !is_sealed || chunks == 0 {
            return Err(io::Error::other("it is not a sealed arena"));
        }
        Ok(Self {
            mapping: MmapOptions::new().len(chunks.min(FIRST_MAPPING_CHUNKS) * CHUNK_BYTES).map_raw(&file)?,
            capacity_bytes: chunks * CHUNK_BYTES,
            file: uses_window.then_some(file),
            window: None,
            failure: None,
            released: HashMap::new(),
        })
    }

    pub fn header(&self) -> &ArenaHeader {
        // SAFETY: chunk 0 is always mapped, and the header's fields hold any bits.
        unsafe { &*self.mapping.as_ptr().cast() }
    }

    /// Tells a chunk that we could not map from one that does not exist.
    pub fn take_failure(&mut self) -> Option<io::Error> {
        self.failure.take()
    }

    /// Frees the pages of the chunks that no ring has needed since the last call, or of all that are in no ring.
    /// Returns whether there were any.
    pub fn trim(&mut self, budget: &Budget, spares_recent: bool) -> bool {
        let is_idle = |_: &u32, is_recent: &mut bool| !(std::mem::take(is_recent) && spares_recent);
        let mut idle: Vec<u32> = self.released.extract_if(is_idle).map(|(index, _)| index).collect();
        idle.retain(|&index| self.header().pool.withdraw(index));
        for &index in &idle {
            if let Some(address) = self.chunk(index) {
                // SAFETY: the chunk is mapped, and no thread can take it until it is marked cold.
                let _ = unsafe { rustix::mm::madvise(address.cast(), CHUNK_BYTES, Advice::LinuxRemove) };
            }
            self.header().pool.mark_cold(budget, index);
        }
        !idle.is_empty()
    }

    fn map_chunk(&mut self, index: u32) -> io::Result<*mut u8> {
        let start = index as usize * CHUNK_BYTES;
        if start >= self.mapping.len() {
            if let Some(file) = &self.file {
                let window = match self.window.take().filter(|window| window.0 == index) {
                    Some((_, window)) => window,
                    None => MmapOptions::new().offset(start as u64).len(CHUNK_BYTES).map_raw(file)?,
                };
                return Ok(self.window.insert((index, window)).1.as_mut_ptr());
            }
            let len = (start + CHUNK_BYTES).next_power_of_two().min(self.capacity_bytes);
            // SAFETY: the file is that long for good, and `&mut self` shows that nothing borrows the mapping.
            unsafe { self.mapping.remap(len, RemapOptions::new().may_move(true)) }?;
        }
        Ok(self.mapping.as_mut_ptr().wrapping_add(start))
    }
}

impl ArenaChunks for Arena {
    fn chunk(&mut self, index: u32) -> Option<*mut u8> {
        self.failure = None;
        if index == 0 || index as usize >= self.capacity_bytes / CHUNK_BYTES {
            return None;
        }
        self.map_chunk(index).map_err(|error| self.failure = Some(error)).ok()
    }

    fn release(&mut self, index: u32) {
        self.released.insert(index, true);
        self.header().pool.release(index);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    const FAR: u32 = 100;

    /// An arena whose chunk `FAR` is full of sevens, and in a ring.
    fn arena(uses_window: bool) -> (Arena, File, Budget) {
        let file = File::from(rustix::fs::memfd_create("arena", MemfdFlags::ALLOW_SEALING).unwrap());
        file.write_all_at(&[7; CHUNK_BYTES], u64::from(FAR) * CHUNK_BYTES as u64).unwrap();
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK).unwrap();
        let arena = Arena::map_with(file.try_clone().unwrap().into(), uses_window).unwrap();
        let budget = Budget::default();
        budget.limit.store(10, std::sync::atomic::Ordering::Relaxed);
        arena.header().pool.take(&budget, 0, 1, || Ok::<_, ()>(FAR)).unwrap();
        (arena, file, budget)
    }

    fn last_byte(file: &File) -> u8 {
        let mut byte = [0];
        file.read_exact_at(&mut byte, file.metadata().unwrap().len() - 1).unwrap();
        byte[0]
    }

    #[test]
    fn under_a_limit_a_far_chunk_is_read_without_mapping_those_before_it() {
        let (mut arena, ..) = arena(true);
        // SAFETY: the chunk is mapped.
        assert_eq!(unsafe { arena.chunk(FAR).unwrap().read() }, 7);
        assert_eq!(arena.mapping.len(), FIRST_MAPPING_CHUNKS * CHUNK_BYTES);
        assert!(arena.chunk(FAR + 1).is_none() && arena.take_failure().is_none());
    }

    #[test]
    fn a_chunk_is_freed_once_it_has_lain_idle_from_one_trim_to_the_next() {
        for uses_window in [false, true] {
            let (mut arena, file, budget) = arena(uses_window);
            arena.release(FAR);
            assert_eq!((arena.trim(&budget, true), budget.used(), last_byte(&file)), (false, 1, 7));
            assert_eq!((arena.trim(&budget, true), budget.used(), last_byte(&file)), (true, 0, 0));
        }
    }

    #[test]
    fn a_chunk_that_a_ring_has_taken_again_is_never_freed() {
        let (mut arena, file, budget) = arena(false);
        arena.release(FAR);
        assert_eq!(arena.header().pool.take(&budget, 0, FAR + 1, || Err(())), Ok(FAR));
        assert_eq!((arena.trim(&budget, false), budget.used(), last_byte(&file)), (false, 1, 7));
    }
}
