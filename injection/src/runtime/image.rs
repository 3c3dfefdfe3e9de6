//! This process's image: its place in the session, from fork or exec to exec or exit.
//!
//! Runs in any hook.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, Release};

use cutrace_ffi::wire::arena::{ArenaHeader, EXITED, Identity};
use cutrace_ffi::wire::session::RequestKind;
use rustix::fd::AsFd;
use rustix::io::Errno;
use rustix::mm::{self, Advice};

use super::arena::Arena;
use super::session::Session;
use crate::sys::{kernel, mappings};

/// Lives in memory that a fork zeroes, so that even a raw `clone` cannot write to its parent's rings.
pub struct Image {
    live: AtomicBool,
    is_wiped_on_fork: bool,
    pub pid: u32,
    pub session: &'static Session,
    pub(super) arena: Arena,
}

impl Image {
    /// Makes an arena and hands it to the collector.
    pub fn attach(session: &'static Session, forked: bool) -> Result<&'static Self, Errno> {
        let start_ticks = session.tick_source().now();
        let (arena, file) = Arena::create()?;
        let image = mappings::map_private(size_of::<Self>())?.cast::<Self>();
        // SAFETY: both mappings are new, and ours alone so far.
        let image = unsafe {
            describe(&mut (*arena.raw_header()).identity, start_ticks, forked);
            // Before Linux 4.14 this fails, and the fork handler's `detach` stands in.
            let advised = mm::madvise(image.cast(), size_of::<Self>(), Advice::LinuxWipeOnFork);
            image.write(Self {
                live: AtomicBool::new(false),
                // An old qemu, which copies no mapping, accepts all advice and follows none.
                is_wiped_on_fork: advised.is_ok() && !arena.is_reserved(),
                pid: kernel::pid(),
                session,
                arena,
            });
            &*image
        };
        image.note_rank();
        let connection = session.send(RequestKind::Attach, 0, b"", Some(file.as_fd()))?;
        if session.settings.invites_collector != 0 {
            kernel::let_peer_read_us(&connection);
        }
        if session.settings.adopts != 0 && !forked {
            session.await_answer(&connection);
        }
        image.live.store(true, Relaxed);
        Ok(image)
    }

    /// False in the child of a fork, where no other field may be read.
    #[inline(always)]
    pub fn is_live(&self) -> bool {
        self.live.load(Relaxed)
    }

    /// Whether this is known to be the very memory of the process that attached. False if that cannot be told.
    pub fn is_original(&self) -> bool {
        self.is_live() && self.is_wiped_on_fork
    }

    pub(super) fn header(&self) -> &ArenaHeader {
        self.arena.header()
    }

    pub fn report_failure(&self, why: &[u8]) {
        for (slot, &byte) in self.header().failure.iter().zip(why) {
            slot.store(byte, Relaxed);
        }
        self.header().failure_len.store(why.len().max(1) as u32, Release);
    }

    pub fn note_rank(&self) {
        if let Some(rank) = super::rank::find() {
            self.header().rank.store(rank.wrapping_add(1), Relaxed);
        }
    }

    pub fn note_exit(&self, status: i32) {
        self.header().exit.store(EXITED | u32::from(status as u8), Relaxed);
    }

    pub fn detach(&self) {
        self.live.store(false, Relaxed);
    }

    /// Gives back the pages of an image that nobody reads any more. A thread that still writes there finds zeros.
    pub fn discard_rings(&self) {
        for (start, len) in self.arena.mappings() {
            // SAFETY: the program may write over this memory at any time, so nothing trusts it.
            let _ = unsafe { mm::madvise(start.cast(), len, Advice::LinuxRemove) };
        }
    }

    /// # Safety
    /// Nothing refers to the image or its arena any more.
    pub unsafe fn free(&self) {
        let own = (core::ptr::from_ref(self).cast_mut().cast(), size_of::<Self>());
        for (start, len) in self.arena.mappings().into_iter().chain([own]) {
            // SAFETY: the caller's promise.
            unsafe { mappings::remove(start, len) };
        }
    }
}

/// The process describes itself, because a short one is gone before the collector could look.
fn describe(identity: &mut Identity, start_ticks: u64, forked: bool) {
    identity.start_ticks = start_ticks;
    identity.pid = kernel::pid();
    identity.parent_pid = rustix::process::Pid::as_raw(rustix::process::getppid()) as u32;
    identity.forked = forked.into();
    identity.name = kernel::thread_name();
    let len = kernel::with_file(c"/proc/self/cmdline", |file| rustix::io::read(file, &mut identity.command));
    identity.command_len = len.and_then(Result::ok).unwrap_or(0) as u32;
}
