//! System calls that rustix lacks, and the shapes in which we use the others. None touches errno.
//!
//! Runs in any hook.

use core::ffi::CStr;
use core::ptr;
use core::time::Duration;

use rustix::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};
use rustix::time::Timespec;

/// Returns minus the error number on failure.
///
/// # Safety
/// The arguments must suit the call.
pub unsafe fn syscall(number: libc::c_long, arguments: [usize; 4]) -> isize {
    let [a, b, c, d] = arguments;
    let result;
    // SAFETY: this is the kernel's calling convention; the rest is the caller's promise.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!(
            "syscall", inlateout("rax") number as isize => result, in("rdi") a, in("rsi") b, in("rdx") c,
            in("r10") d, in("r8") 0, lateout("rcx") _, lateout("r11") _, options(nostack)
        );
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!(
            "svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c, in("x3") d,
            in("x4") 0, options(nostack)
        );
    }
    result
}

pub fn pid() -> u32 {
    rustix::process::getpid().as_raw_pid() as u32
}

pub fn tid() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

pub fn thread_has_ended(pid: u32, tid: u32) -> bool {
    // SAFETY: signal 0 only checks that the thread exists.
    unsafe { syscall(libc::SYS_tgkill, [pid as usize, tid as usize, 0, 0]) == -libc::ESRCH as isize }
}

/// The calling thread's name, padded with NULs.
pub fn thread_name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { syscall(libc::SYS_prctl, [libc::PR_GET_NAME as usize, name.as_mut_ptr() as usize, 0, 0]) };
    name
}

/// Under Yama, lets the process at the other end of a socket read this one, as an ancestor could.
pub fn let_peer_read_us(socket: impl AsFd) {
    // A peer outside our PID namespace has no pid here.
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (socket, mut len) = (socket.as_fd().as_raw_fd(), size_of::<libc::ucred>() as libc::socklen_t);
    let errno = super::errno();
    // SAFETY: the first call writes at most `len` bytes, and the second takes a number.
    unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut len);
        if peer.pid > 0 {
            syscall(libc::SYS_prctl, [libc::PR_SET_PTRACER as usize, peer.pid as usize, 0, 0]);
        }
    }
    super::set_errno(errno);
}

pub fn thread_is_real_time() -> bool {
    // SAFETY: the call takes no pointer.
    let policy = unsafe { syscall(libc::SYS_sched_getscheduler, [0; 4]) } as i32;
    matches!(policy & !libc::SCHED_RESET_ON_FORK, libc::SCHED_FIFO | libc::SCHED_RR | libc::SCHED_DEADLINE)
}

/// A thread of ours must not inherit the priority of the program's.
pub fn leave_real_time() {
    // SAFETY: the kernel reads one number, the priority.
    unsafe {
        syscall(libc::SYS_sched_setscheduler, [0, libc::SCHED_OTHER as usize, &0 as *const i32 as usize, 0])
    };
}

/// Whether we run on an alternate signal stack, and `address` lies on some other stack.
pub fn is_beyond_signal_stack(address: usize) -> bool {
    let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: the call only writes `stack`.
    unsafe { syscall(libc::SYS_sigaltstack, [0, &raw mut stack as usize, 0, 0]) };
    stack.ss_flags & libc::SS_ONSTACK != 0 && address.wrapping_sub(stack.ss_sp as usize) >= stack.ss_size
}

/// Whether the word at `address` can be read.
pub fn is_readable(address: usize) -> bool {
    // SAFETY: the kernel reads the mask before it rejects the operation, and changes nothing.
    unsafe { syscall(libc::SYS_rt_sigprocmask, [usize::MAX, address, 0, 8]) != -libc::EFAULT as isize }
}

/// Returns the mask that it replaced.
pub fn set_signal_mask(mask: u64) -> u64 {
    let mut old = 0u64;
    let arguments = [libc::SIG_SETMASK as usize, &raw const mask as usize, &raw mut old as usize, 8];
    // SAFETY: both masks have the kernel's size.
    unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) };
    old
}

/// Keeps signal handlers, and the hooks that they call, away from half-built state.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    // A blocked fault kills the process without running the program's handler.
    let faults =
        [libc::SIGSEGV, libc::SIGBUS, libc::SIGSYS].iter().fold(0, |mask, signal| mask | 1 << (signal - 1));
    let old = set_signal_mask(!faults);
    let result = work();
    set_signal_mask(old);
    result
}

pub fn timespec(duration: Duration) -> Timespec {
    Timespec { tv_sec: duration.as_secs() as i64, tv_nsec: duration.subsec_nanos().into() }
}

pub fn sleep(duration: Duration) {
    let _ = rustix::thread::nanosleep(&timespec(duration));
}

/// Lends `work` the file, open for reading. Dropping a descriptor would close it through libc, and so through our hook.
pub fn with_file<T>(path: &CStr, work: impl FnOnce(BorrowedFd) -> T) -> Option<T> {
    let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let result = work(file.as_fd());
    // SAFETY: the descriptor is ours, and is not used again.
    unsafe { rustix::io::close(file.into_raw_fd()) };
    Some(result)
}

pub fn map_zeroed(len: usize) -> Result<*mut u8, Errno> {
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new anonymous mapping aliases nothing.
    Ok(unsafe { rustix::mm::mmap_anonymous(ptr::null_mut(), len, protection, MapFlags::PRIVATE) }?.cast())
}

pub fn map_shared(file: impl AsFd, len: usize) -> Result<*mut u8, Errno> {
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel picks an unused address.
    Ok(unsafe { rustix::mm::mmap(ptr::null_mut(), len, protection, MapFlags::SHARED, file, 0) }?.cast())
}

/// Address space for the file, which costs no memory until it is made accessible.
pub fn reserve_shared(file: impl AsFd, len: usize) -> Result<*mut u8, Errno> {
    // SAFETY: the kernel picks an unused address.
    Ok(unsafe { rustix::mm::mmap(ptr::null_mut(), len, ProtFlags::empty(), MapFlags::SHARED, file, 0) }?
        .cast())
}
