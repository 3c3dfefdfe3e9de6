//! What an OS call was about: a file or a socket by name, or a lock by its address.
//!
//! Runs in any hook. A name costs a system call or two, so only a long call gets one.

use core::ffi::CStr;
use core::fmt::Write;
use core::net::SocketAddr;
use core::sync::atomic::AtomicU16;
use core::sync::atomic::Ordering::Relaxed;

use cutrace_ffi::Text;
use cutrace_ffi::calls::{CLIENTS_OF, OsCall};
use rustix::fd::BorrowedFd;
use rustix::net::{self, SocketAddrUnix};

use crate::sys;
use crate::sys::path::Path;

pub type SubjectName = Path<256>;
/// Linux gives clients their ports from here up.
const FIRST_CLIENT_PORT: u16 = 32768;

/// The last few ports on which the process has listened.
static SERVED_PORTS: [AtomicU16; 16] = [const { AtomicU16::new(0) }; 16];

/// What one argument of a call is.
#[derive(Clone, Copy)]
pub enum Role {
    None,
    Descriptor,
    Path,
    Stream,
    /// The array of `poll`, or the first set of `select`.
    Polled,
    Selected,
    Address,
    /// Where a wait for a child stores its status.
    Status,
}

impl Role {
    /// The role and the place of the first argument that has one. The table's names for them say which.
    pub const fn find(call: OsCall, arguments: &[&str]) -> (Self, usize) {
        // What these calls are given is gone when they return.
        if matches!(call, OsCall::close | OsCall::fclose | OsCall::pclose) {
            return (Self::None, 0);
        }
        let mut at = 0;
        while at < arguments.len() {
            let role = match arguments[at].as_bytes() {
                b"fd" => Self::Descriptor,
                b"path" | b"host" => Self::Path,
                b"file" => Self::Stream,
                b"polled" => Self::Polled,
                b"readable" => Self::Selected,
                b"lock" | b"condition" | b"semaphore" | b"barrier" => Self::Address,
                b"status" => Self::Status,
                _ => Self::None,
            };
            if !matches!(role, Self::None) {
                return (role, at);
            }
            at += 1;
        }
        (Self::None, 0)
    }

    /// # Safety
    /// `argument` has this role in a call that has just returned `result`.
    pub unsafe fn name(self, argument: usize, result: i64) -> Option<SubjectName> {
        let is_null = argument == 0;
        // SAFETY: the kernel or libc has just read the same memory. `result` counts the ready descriptors.
        unsafe {
            name_descriptor(match self {
                Self::Descriptor => argument as i32,
                // A call that failed for another reason may not have looked at the path.
                Self::Path if !is_null && (result != -1 || sys::errno() == libc::ENOENT) => {
                    let path = CStr::from_ptr(argument as Text).to_bytes();
                    return SubjectName::join(&[&path[path.len().saturating_sub(255)..]]);
                }
                Self::Stream if !is_null => descriptor_of(argument as *mut libc::FILE),
                Self::Polled if result > 0 => {
                    (0..)
                        .map(|at| &*(argument as *const libc::pollfd).add(at))
                        .find(|polled| polled.revents != 0)?
                        .fd
                }
                Self::Selected if result > 0 && !is_null => {
                    // Only the first word is sure to exist.
                    Some(*(argument as *const u64)).filter(|&ready| ready != 0)?.trailing_zeros() as i32
                }
                _ => return None,
            })
        }
    }
}

/// # Safety
/// The stream is open.
unsafe fn descriptor_of(stream: *mut libc::FILE) -> i32 {
    let errno = sys::errno();
    // SAFETY: the caller's promise. glibc takes no lock for it.
    let descriptor = unsafe { libc::fileno(stream) };
    sys::set_errno(errno);
    descriptor
}

fn name_descriptor(descriptor: i32) -> Option<SubjectName> {
    let (mut link, mut target) = (Path::<32>::EMPTY, [0; 255]);
    write!(link, "/proc/self/fd/{}", u32::try_from(descriptor).ok()?).ok()?;
    let len = rustix::fs::readlinkat_raw(rustix::fs::CWD, link.as_c_str(), &mut target[..]).ok()?;
    // SAFETY: if another thread has closed it, the calls only fail.
    let socket = target.starts_with(b"socket:").then(|| unsafe { BorrowedFd::borrow_raw(descriptor) });
    socket.and_then(name_socket).or_else(|| SubjectName::join(&[&target[..len]]))
}

/// `None` for one end of a socket pair, which has no address.
fn name_socket(socket: BorrowedFd) -> Option<SubjectName> {
    let (own, peer) = (net::getsockname(socket).ok()?, net::getpeername(socket).ok().flatten());
    let mut name = SubjectName::EMPTY;
    let Ok(own) = SocketAddr::try_from(own.clone()) else {
        let address = [peer, Some(own)]
            .into_iter()
            .flatten()
            .filter_map(|address| SocketAddrUnix::try_from(address).ok());
        return address.filter_map(|address| SubjectName::join(&[b"socket:", address.path_bytes()?])).next();
    };
    let is_served = |peer: &SocketAddr| {
        SERVED_PORTS.iter().any(|port| port.load(Relaxed) == own.port())
            || own.port() < FIRST_CLIENT_PORT && peer.port() >= FIRST_CLIENT_PORT
    };
    match peer.and_then(|peer| SocketAddr::try_from(peer).ok()).filter(|peer| !is_served(peer)) {
        Some(peer) => write!(name, "socket to {peer}"),
        None => write!(name, "{CLIENTS_OF}{own}"),
    }
    .ok()
    .map(|()| name)
}

/// Call when `listen` has succeeded.
pub fn note_listening(descriptor: i32) {
    // SAFETY: the kernel has just accepted it.
    let own = net::getsockname(unsafe { BorrowedFd::borrow_raw(descriptor) });
    if let Some(port) = own.ok().and_then(|own| SocketAddr::try_from(own).ok()).map(|own| own.port()) {
        let free = SERVED_PORTS.iter().find(|slot| slot.load(Relaxed) == 0);
        free.unwrap_or(&SERVED_PORTS[usize::from(port) % SERVED_PORTS.len()]).store(port, Relaxed);
    }
}
