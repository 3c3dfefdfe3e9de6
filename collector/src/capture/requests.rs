//! The session's socket. The collector never blocks on it, because a peer may be stopped at any point.

use std::fs::OpenOptions;
use std::io::{self, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use bytemuck::Zeroable;
use cutrace_ffi::wire::session::{CONTROL_FILE, Control, Request, RequestKind, SOCKET_FILE};
use rustix::io::Errno;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::thread::futex;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Incoming {
    /// `None` if it comes from another version of the library.
    pub kind: Option<RequestKind>,
    pub value: i32,
    /// The sender, as the kernel tells it.
    pub pid: u32,
    pub file: Option<OwnedFd>,
    pub connection: UnixStream,
}

pub struct Requests {
    listener: UnixListener,
    /// Accepted, but yet to send their request.
    silent: Vec<UnixStream>,
}

impl Requests {
    pub fn new(listener: UnixListener) -> Self {
        Self { listener, silent: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.silent.is_empty()
    }

    pub fn receive(&mut self) -> Vec<Incoming> {
        self.silent.extend(self.listener.incoming().map_while(Result::ok));
        let mut received = Vec::new();
        for connection in std::mem::take(&mut self.silent) {
            match read_request(&connection) {
                Ok((request, file)) => {
                    let _ = connection.set_write_timeout(Some(ANSWER_TIMEOUT));
                    let kind = RequestKind::from_number(request.kind.into())
                        .filter(|_| request.version == cutrace_ffi::wire::VERSION);
                    received.push(Incoming {
                        kind,
                        value: request.value,
                        pid: peer_pid(&connection),
                        file,
                        connection,
                    });
                }
                Err(Errno::AGAIN) => self.silent.push(connection),
                Err(_) => {}
            }
        }
        received
    }
}

/// 0 for a peer outside our PID namespace, which rustix's type cannot hold.
fn peer_pid(connection: &UnixStream) -> u32 {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len = size_of::<libc::ucred>() as libc::socklen_t;
    // SAFETY: the call writes at most `len` bytes.
    unsafe {
        libc::getsockopt(
            connection.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut len,
        )
    };
    peer.pid as u32
}

fn read_request(connection: &UnixStream) -> Result<(Request, Option<OwnedFd>), Errno> {
    let mut request = Request::zeroed();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let parts = &mut [IoSliceMut::new(bytemuck::bytes_of_mut(&mut request))];
    if rustix::net::recvmsg(connection, parts, &mut ancillary, RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC)?
        .bytes
        == 0
    {
        return Err(Errno::CONNRESET);
    }
    let file = ancillary.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok((request, file))
}

/// The other end: sends a request to the collector of `session`. Any answer follows on the connection.
pub fn send(session: &Path, kind: RequestKind, value: i32) -> io::Result<UnixStream> {
    let control = memmap2::MmapRaw::map_raw(
        &OpenOptions::new().read(true).write(true).open(session.join(CONTROL_FILE))?,
    )?;
    let mut connection = UnixStream::connect(session.join(SOCKET_FILE))?;
    connection.write_all(bytemuck::bytes_of(&Request::new(kind, value)))?;
    // SAFETY: the collector made the file before its socket, and the doorbell is an atomic.
    let doorbell = unsafe { &(*control.as_ptr().cast::<Control>()).doorbell };
    doorbell.fetch_add(1, SeqCst);
    let _ = futex::wake(doorbell, futex::Flags::empty(), 1);
    Ok(connection)
}
