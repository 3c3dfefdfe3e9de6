//! The session's socket. The collector never blocks on it, because a peer may be stopped at any point.

use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use bytemuck::Zeroable;
use cutrace_ffi::wire::session::{Request, RequestKind};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
/// What one write puts in the socket at once.
const MAX_TEXT_BYTES: usize = 32 << 10;

pub struct Incoming {
    /// `None` if it comes from another version of the library.
    pub kind: Option<RequestKind>,
    pub value: i32,
    pub text: Vec<u8>,
    /// The sender, in the collector's PID namespace.
    pub pid: u32,
    pub file: Option<OwnedFd>,
    pub connection: UnixStream,
}

impl Incoming {
    fn new(connection: UnixStream, request: &Request, file: Option<OwnedFd>) -> Self {
        let _ = connection.set_write_timeout(Some(ANSWER_TIMEOUT));
        let kind = RequestKind::from_number(request.kind.into())
            .filter(|_| request.version == cutrace_ffi::version::WIRE_VERSION);
        let (text, pid) = (read_text(&connection, request.text_len), sender(peer_pid(&connection), request));
        Self { kind, value: request.value, text, pid, file, connection }
    }
}

/// Waits a little for a connection's request, which only a thread other than the collector's own may do.
pub fn await_one(connection: UnixStream) -> Option<Incoming> {
    let timeout = Timespec::try_from(ANSWER_TIMEOUT).ok()?;
    rustix::event::poll(&mut [PollFd::new(&connection, PollFlags::IN)], Some(&timeout)).ok()?;
    let (request, file) = read_request(&connection).ok()?;
    Some(Incoming::new(connection, &request, file))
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

    /// Goes on with a new socket. Those who have connected to the old one are still heard.
    pub fn replace_listener(&mut self, listener: UnixListener) {
        self.silent.extend(std::mem::replace(&mut self.listener, listener).incoming().map_while(Result::ok));
    }

    pub fn is_empty(&self) -> bool {
        self.silent.is_empty()
    }

    pub fn receive(&mut self) -> Vec<Incoming> {
        self.silent.extend(self.listener.incoming().map_while(Result::ok));
        let mut received = Vec::new();
        for connection in std::mem::take(&mut self.silent) {
            match read_request(&connection) {
                Ok((request, file)) => received.push(Incoming::new(connection, &request, file)),
                Err(Errno::AGAIN) => self.silent.push(connection),
                Err(_) => {}
            }
        }
        received
    }
}

/// The kernel's word comes first, since it holds across PID namespaces. But older releases of gVisor answer with the pid
/// of whoever asks, and a collector never sends to itself.
fn sender(peer_pid: u32, request: &Request) -> u32 {
    if peer_pid == std::process::id() { request.pid } else { peer_pid }
}

/// 0 for a peer outside our PID namespace, which rustix's type cannot hold.
pub fn peer_pid(connection: &UnixStream) -> u32 {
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

fn read_text(connection: &UnixStream, len: u32) -> Vec<u8> {
    let mut text = vec![0; MAX_TEXT_BYTES.min(len as usize)];
    let read = if len == 0 {
        0
    } else {
        rustix::net::recv(connection, &mut text[..], RecvFlags::DONTWAIT).map_or(0, |read| read.0)
    };
    text.truncate(read);
    text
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

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tempfile::TempDir;

    use super::*;

    fn connected() -> (Requests, UnixStream) {
        let directory = TempDir::new().unwrap();
        let path = directory.path().join("socket");
        let listener = UnixListener::bind(&path).unwrap();
        listener.set_nonblocking(true).unwrap();
        (Requests::new(listener), UnixStream::connect(&path).unwrap())
    }

    #[test]
    fn a_client_that_is_slow_to_send_is_kept_and_not_waited_for() {
        let (mut requests, mut client) = connected();
        assert!(requests.receive().is_empty() && !requests.is_empty());
        let request = Request::new(RequestKind::Dump, -5, b"name", std::process::id());
        client.write_all(&[bytemuck::bytes_of(&request), b"name"].concat()).unwrap();
        let [incoming] = &requests.receive()[..] else { panic!("one request was sent") };
        assert_eq!(
            (incoming.kind, incoming.value, &incoming.text[..], incoming.pid),
            (Some(RequestKind::Dump), -5, &b"name"[..], std::process::id())
        );
        assert!(requests.is_empty());
    }

    #[test]
    fn a_sender_is_believed_only_where_the_kernel_names_the_collector_itself() {
        let (mut requests, mut client) = connected();
        let request = Request::new(RequestKind::Attach, 0, b"", 5_000_000);
        client.write_all(bytemuck::bytes_of(&request)).unwrap();
        assert_eq!(requests.receive()[0].pid, 5_000_000);
        assert_eq!([5_000_001, 0].map(|peer| sender(peer, &request)), [5_000_001, 0]);
    }

    #[test]
    fn a_client_that_leaves_without_a_request_is_forgotten() {
        let (mut requests, client) = connected();
        drop(client);
        assert!(requests.receive().is_empty() && requests.is_empty());
    }

    #[test]
    fn a_request_of_another_version_has_no_kind() {
        let (mut requests, mut client) = connected();
        let request = Request::new(RequestKind::Attach, 0, b"", 1);
        client.write_all(bytemuck::bytes_of(&Request { version: !request.version, ..request })).unwrap();
        assert_eq!(requests.receive()[0].kind, None);
    }
}
