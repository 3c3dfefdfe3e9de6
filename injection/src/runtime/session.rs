//! This process's membership of a session. It holds no descriptor, and a fork inherits it.
//!
//! Runs in any hook.

use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use core::time::Duration;
use std::io::IoSlice;

use cutrace_ffi::wire::session::{
    CONTROL_FILE, Control, Request, RequestKind, SOCKET_FILE, Settings, Source,
};
use cutrace_ffi::wire::ticks::{TickSource, system_nanos};
use rustix::fd::{BorrowedFd, OwnedFd};
use rustix::fs::{FlockOperation, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, SendAncillaryBuffer, SendAncillaryMessage};
use rustix::thread::futex;

use crate::sys::path::Path;
use crate::sys::{kernel, stderr};

/// A socket's path is short, so the session's is too.
pub type SessionPath = Path<108>;

/// How long the collector may make no progress before a thread stops waiting for room.
pub const STALL: Duration = Duration::from_millis(100);
/// The same for a flush, which also waits for the disk.
const FLUSH_STALL: Duration = Duration::from_secs(2);

pub struct Session {
    pub directory: SessionPath,
    pub settings: Settings,
    control: &'static Control,
    /// The heartbeat at which a flush last gave up. Until it moves, no flush waits again.
    stalled_at: AtomicU32,
}

impl Session {
    pub fn join(directory: &[u8]) -> Result<Self, Errno> {
        let path =
            SessionPath::join(&[directory, b"/", CONTROL_FILE.as_bytes()]).ok_or(Errno::NAMETOOLONG)?;
        let file = rustix::fs::open(path.as_c_str(), OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
        let mut settings = Settings::default();
        rustix::io::read(&file, bytemuck::bytes_of_mut(&mut settings))?;
        if settings.version != cutrace_ffi::wire::VERSION {
            return Err(Errno::PROTO);
        }
        // The mapping keeps the lock after the descriptor is closed.
        let _ = rustix::fs::flock(&file, FlockOperation::NonBlockingLockShared);
        let control = kernel::map_shared(&file, size_of::<Control>())?;
        Ok(Self {
            directory: SessionPath::join(&[directory]).ok_or(Errno::NAMETOOLONG)?,
            settings,
            // SAFETY: the mapping is never removed, and the fields that we use are atomics.
            control: unsafe { &*control.cast() },
            stalled_at: AtomicU32::new(u32::MAX),
        })
    }

    pub fn records(&self, source: Source) -> bool {
        self.settings.sources & source.bit() != 0
    }

    pub fn tick_source(&self) -> TickSource {
        TickSource::from_number(self.settings.tick_source.into()).unwrap_or(TickSource::SystemClock)
    }

    pub fn count_unattached(&self, error: Errno) {
        self.control.attach_errno.store(error.raw_os_error() as u32, Relaxed);
        self.control.unattached.fetch_add(1, SeqCst);
    }

    pub fn wake_collector(&self) {
        // Pairs with the collector's load before it looks at the rings.
        self.control.doorbell.fetch_add(1, SeqCst);
        let _ = futex::wake(&self.control.doorbell, futex::Flags::empty(), 1);
    }

    /// Calls `attempt` until it succeeds or the collector has made no progress for `stall`.
    pub fn wait_on_collector(&self, stall: Duration, mut attempt: impl FnMut() -> Option<bool>) -> bool {
        self.wake_collector();
        let mut progress = (self.control.heartbeat.load(Relaxed), system_nanos());
        loop {
            if let Some(outcome) = attempt() {
                return outcome;
            }
            // The time is read first, so that our own preemption is not taken for the collector's stall.
            let now = system_nanos();
            let heartbeat = self.control.heartbeat.load(Relaxed);
            if heartbeat != progress.0 {
                progress = (heartbeat, now);
            } else if Duration::from_nanos(now - progress.1) > stall {
                return false;
            }
        }
    }

    /// Returns once all that any thread has recorded is in the file, or the collector has stalled.
    pub fn flush(&self) {
        let control = self.control;
        let ticket = control.flushes_asked.fetch_add(1, SeqCst).wrapping_add(1);
        if self.stalled_at.load(Relaxed) == control.heartbeat.load(Relaxed) {
            return;
        }
        let flushed = self.wait_on_collector(FLUSH_STALL, || {
            // Pairs with the Release of the collector's writer thread.
            let done = control.flushes_done.load(Acquire);
            if done.wrapping_sub(ticket) as i32 >= 0 {
                return Some(true);
            }
            let _ = futex::wait(
                &control.flushes_done,
                futex::Flags::empty(),
                done,
                Some(&kernel::timespec(STALL)),
            );
            None
        });
        if !flushed {
            self.stalled_at.store(control.heartbeat.load(Relaxed), Relaxed);
        }
    }

    /// Returns the connection, on which an answer may follow.
    pub fn send(&self, kind: RequestKind, file: Option<BorrowedFd>) -> Result<OwnedFd, Errno> {
        let path = SessionPath::join(&[self.directory.bytes(), b"/", SOCKET_FILE.as_bytes()])
            .ok_or(Errno::NAMETOOLONG)?;
        let socket = net::socket_with(
            net::AddressFamily::UNIX,
            net::SocketType::STREAM,
            net::SocketFlags::CLOEXEC,
            None,
        )?;
        set_socket_timeout(&socket, Timeout::Send, Some(STALL))?;
        net::connect(&socket, &net::SocketAddrUnix::new(path.as_c_str())?)?;

        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if file.is_some() {
            ancillary.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }
        let request = Request::new(kind, 0);
        net::sendmsg(
            &socket,
            &[IoSlice::new(bytemuck::bytes_of(&request))],
            &mut ancillary,
            net::SendFlags::NOSIGNAL,
        )?;
        self.wake_collector();
        Ok(socket)
    }

    /// Has the file written, and passes on the collector's closing message.
    pub fn say_goodbye(&self, kind: RequestKind) -> Result<(), Errno> {
        let socket = self.send(kind, None)?;
        let deadline = system_nanos() + u64::from(self.settings.goodbye_seconds) * 1_000_000_000;
        let mut text = [0; 512];
        loop {
            let left = deadline.checked_sub(system_nanos()).ok_or(Errno::TIMEDOUT)?;
            set_socket_timeout(&socket, Timeout::Recv, Some(Duration::from_nanos(left + 1000)))?;
            match rustix::io::read(&socket, &mut text) {
                Ok(0) => return Ok(()),
                Ok(len) => stderr::write(&[&text[..len]]),
                Err(Errno::INTR) => {}
                Err(error) => return Err(error),
            }
        }
    }
}
