//! Starts a collector for a program that was run with nothing but the preload.
//!
//! Runs once, in the first hook or the constructor, so without the heap.

use core::ffi::CStr;
use core::fmt::Write;
use core::time::Duration;

use cutrace_ffi::Text;
use cutrace_ffi::wire::session::{COLLECTOR_VARIABLE, HANDSHAKE_SEPARATOR};
use rustix::event::{PollFd, PollFlags};
use rustix::fd::{AsRawFd, OwnedFd};
use rustix::fs::{Access, FileType};
use rustix::process::Pid;

use super::child_environment::PRELOAD;
use super::session::SessionPath;
use crate::sys::environ::{Environment, value_of};
use crate::sys::kernel::{self, syscall};
use crate::sys::path::{self, Path};
use crate::sys::stderr;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const UNTRACED: &[u8] = b" The program runs untraced.\n";

/// Returns the new session's directory. On failure the user has been told why.
/// Not inlined, or each process that only joins a session would fault in the pages of its buffers.
#[inline(never)]
pub fn start(library: &[u8]) -> Option<SessionPath> {
    let program = find(library)?;
    let mut answer = [0; 2 * path::PATH_BYTES];
    let len = spawn(program.as_c_str()).map_or(0, |pipe| read_all(&pipe, &mut answer));
    let Some(separator) = answer[..len].iter().position(|&byte| byte == HANDSHAKE_SEPARATOR) else {
        let remedy = b" did not start as a collector; check that it is a cutrace built for this machine.";
        stderr::write(&[b"cutrace: ", program.bytes(), remedy, UNTRACED]);
        return None;
    };
    let (directory, message) = (&answer[..separator], &answer[separator + 1..len]);
    if directory.is_empty() {
        let message = message.trim_ascii_end();
        stderr::write(&[message, if message.ends_with(b"?") { b"" } else { b"." }, UNTRACED]);
        return None;
    }
    stderr::write(&[message]);
    SessionPath::join(&[directory])
}

fn find(library: &[u8]) -> Option<Path> {
    let runnable = |path: &Path| {
        rustix::fs::access(path.as_c_str(), Access::EXEC_OK).is_ok()
            && rustix::fs::stat(path.as_c_str())
                .is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_file())
    };
    let environment = Environment::current();
    if let Some(chosen) = environment.get(COLLECTOR_VARIABLE.as_bytes()).filter(|chosen| !chosen.is_empty()) {
        let found = Path::join(&[chosen]).filter(runnable);
        if found.is_none() {
            let remedy = b", which is not a program; set it to the path of cutrace.";
            stderr::write(&[b"cutrace: CUTRACE_COLLECTOR is ", chosen, remedy, UNTRACED]);
        }
        return found;
    }
    let beside = path::split(library).0;
    let on_path = environment
        .get(b"PATH")
        .unwrap_or_default()
        .split(|&byte| byte == b':')
        .filter(|dir| !dir.is_empty());
    let found = [(beside, "cutrace"), (beside, "../bin/cutrace")]
        .into_iter()
        .chain(on_path.map(|directory| (directory, "/cutrace")))
        .filter_map(|(directory, name)| Path::join(&[directory, name.as_bytes()]))
        .find(runnable);
    if found.is_none() {
        let remedy = b", in ../bin or on PATH; put it there, or set CUTRACE_COLLECTOR to its path.";
        stderr::write(&[
            b"cutrace: found no collector: there is no `cutrace` beside ",
            library,
            remedy,
            UNTRACED,
        ]);
    }
    found
}

/// Returns the pipe on which the collector answers.
///
/// A middle process without an exit signal stands between, so that the program gets no SIGCHLD and its
/// `wait` never sees a child of ours.
fn spawn(program: &CStr) -> Option<OwnedFd> {
    let (reader, writer) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC).ok()?;
    let is_init = kernel::pid() == 1;
    let was_subreaper = rustix::process::child_subreaper().is_ok_and(|reaper| reaper.is_some());
    if was_subreaper {
        let _ = rustix::process::set_child_subreaper(None);
    }
    let mut arguments = Path::<64>::EMPTY;
    let _ = write!(arguments, "--handshake={}:{}", cutrace_ffi::version::WIRE_VERSION, kernel::pid());

    // SAFETY: these clones copy the address space like fork. The children make only system calls.
    unsafe {
        let mut middle = syscall(libc::SYS_clone, [0; 4]);
        if middle == -libc::EINVAL as isize {
            // qemu makes no process without an exit signal. This early, the program has no handler to notice one.
            middle = syscall(libc::SYS_clone, [libc::SIGCHLD as usize, 0, 0, 0]);
        }
        if middle == 0 {
            syscall(libc::SYS_setsid, [0; 4]);
            if syscall(libc::SYS_clone, [libc::SIGCHLD as usize, 0, 0, 0]) == 0 {
                become_collector(program, arguments.as_c_str().as_ptr(), &writer);
            } else if is_init {
                // PID 1 would adopt the collector, and see it.
                close_from(0);
                syscall(libc::SYS_wait4, [usize::MAX, 0, 0, 0]);
            }
            syscall(libc::SYS_exit_group, [0; 4]);
        } else if middle > 0 && !is_init {
            syscall(libc::SYS_wait4, [middle as usize, 0, libc::__WALL as usize, 0]);
        }
    }
    if was_subreaper {
        let _ = rustix::process::set_child_subreaper(Some(Pid::INIT));
    }
    Some(reader)
}

/// Returns only if the exec fails.
///
/// # Safety
/// The caller is a new process, whose descriptors may all be closed.
unsafe fn become_collector(program: &CStr, handshake: Text, answer: &OwnedFd) {
    let inherited = || Environment::current().entries().filter(|entry| value_of(entry, PRELOAD).is_none());
    let Ok(environment) = kernel::map_zeroed((inherited().count() + 2) * size_of::<Text>()) else { return };
    let arguments = [program.as_ptr(), c"collect".as_ptr(), handshake, core::ptr::null()];
    // SAFETY: the mapping has room for every entry and a NULL; the rest is the caller's promise.
    unsafe {
        // Our entry comes first, so that it wins even if the library is preloaded system-wide.
        for (index, entry) in [c"CUTRACE_SESSION=off"].into_iter().chain(inherited()).enumerate() {
            environment.cast::<Text>().add(index).write(entry.as_ptr());
        }
        // The pipe may itself be descriptor 0, 1 or 2, if the program was started without them.
        let moved = syscall(libc::SYS_fcntl, [answer.as_raw_fd() as usize, libc::F_DUPFD as usize, 3, 0]);
        syscall(libc::SYS_dup3, [moved as usize, 1, 0, 0]);
        syscall(libc::SYS_close, [0; 4]);
        close_from(2);
        kernel::set_signal_mask(0);
        syscall(
            libc::SYS_execve,
            [program.as_ptr() as usize, arguments.as_ptr() as usize, environment as usize, 0],
        );
    }
}

/// # Safety
/// Nothing uses the descriptors afterwards.
unsafe fn close_from(first: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if syscall(libc::SYS_close_range, [first, u32::MAX as usize, 0, 0]) != 0 {
            let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
            for descriptor in first..limit.unwrap_or(u64::MAX).min(1 << 16) as usize {
                syscall(libc::SYS_close, [descriptor, 0, 0, 0]);
            }
        }
    }
}

fn read_all(pipe: &OwnedFd, buffer: &mut [u8]) -> usize {
    let timeout = kernel::timespec(HANDSHAKE_TIMEOUT);
    let mut len = 0;
    while rustix::event::poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&timeout)) == Ok(1)
        && let Ok(more @ 1..) = rustix::io::read(pipe, &mut buffer[len..])
    {
        len += more;
    }
    len
}
