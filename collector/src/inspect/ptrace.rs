//! The requests of ptrace that are used. All for one tracee must come from one thread.

use std::io;
use std::mem::MaybeUninit;

/// More than any set of registers has.
const MOST_SET_BYTES: usize = 1 << 16;
const SECCOMP_GET_FILTER: u32 = 0x420c;
const GET_SIGMASK: u32 = 0x420a;
const SET_SIGMASK: u32 = 0x420b;

/// A thread that has been seized.
pub struct Tracee(i32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// By our own request.
    Interrupted,
    /// With its whole process, as by SIGSTOP.
    Suspended,
    /// It is about to take this signal, if we pass that on.
    Signal(i32),
    /// At the entry or the exit of a system call.
    SystemCall,
}

impl Tracee {
    /// This does not stop the thread.
    pub fn seize(tid: u32) -> io::Result<Self> {
        let tracee = Self(tid as i32);
        tracee.request(libc::PTRACE_SEIZE, 0, libc::PTRACE_O_TRACESYSGOOD as usize)?;
        Ok(tracee)
    }

    /// The kernel may read and write through `address` and `data`, so only this file makes requests.
    fn request(&self, request: u32, address: usize, data: usize) -> io::Result<usize> {
        // SAFETY: each caller passes numbers, or memory of the size that its request uses.
        let result = unsafe { libc::syscall(libc::SYS_ptrace, request, self.0, address, data) };
        usize::try_from(result).map_err(|_| io::Error::last_os_error())
    }

    pub fn interrupt(&self) -> io::Result<()> {
        self.request(libc::PTRACE_INTERRUPT, 0, 0).map(drop)
    }

    pub fn resume(&self, signal: i32) -> io::Result<()> {
        self.request(libc::PTRACE_CONT, 0, signal as usize).map(drop)
    }

    pub fn resume_until_system_call(&self, signal: i32) -> io::Result<()> {
        self.request(libc::PTRACE_SYSCALL, 0, signal as usize).map(drop)
    }

    pub fn detach(&self, signal: i32) -> io::Result<()> {
        self.request(libc::PTRACE_DETACH, 0, signal as usize).map(drop)
    }

    /// The error is ESRCH if the thread has ended, as it is for every request.
    pub fn wait(&self) -> io::Result<Stop> {
        let mut status = 0;
        // SAFETY: the call stores one number.
        while unsafe { libc::waitpid(self.0, &mut status, libc::__WALL) } < 0 {
            if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                return Err(io::Error::from_raw_os_error(libc::ESRCH));
            }
        }
        match (libc::WSTOPSIG(status), status >> 16) {
            _ if !libc::WIFSTOPPED(status) => Err(io::Error::from_raw_os_error(libc::ESRCH)),
            (libc::SIGTRAP, libc::PTRACE_EVENT_STOP) => Ok(Stop::Interrupted),
            (_, libc::PTRACE_EVENT_STOP) => Ok(Stop::Suspended),
            (signal, _) if signal == libc::SIGTRAP | 0x80 => Ok(Stop::SystemCall),
            (signal, _) => Ok(Stop::Signal(signal)),
        }
    }

    /// Returns how many bytes were moved.
    fn move_set(&self, request: u32, set: i32, start: *mut u8, len: usize) -> io::Result<usize> {
        let mut part = libc::iovec { iov_base: start.cast(), iov_len: len };
        self.request(request, set as usize, &raw mut part as usize)?;
        Ok(part.iov_len)
    }

    pub fn read_set(&self, set: i32) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; MOST_SET_BYTES];
        let len = self.move_set(libc::PTRACE_GETREGSET, set, bytes.as_mut_ptr(), bytes.len())?;
        bytes.truncate(len);
        Ok(bytes)
    }

    /// # Safety
    /// Any bits are a valid `T`.
    pub unsafe fn read_set_as<T>(&self, set: i32) -> io::Result<T> {
        let mut value = MaybeUninit::<T>::uninit();
        if self.move_set(libc::PTRACE_GETREGSET, set, value.as_mut_ptr().cast(), size_of::<T>())?
            < size_of::<T>()
        {
            return Err(io::Error::other("it is a 32-bit program"));
        }
        // SAFETY: the kernel has filled it, and the caller's promise.
        Ok(unsafe { value.assume_init() })
    }

    pub fn write_set(&self, set: i32, bytes: &[u8]) -> io::Result<()> {
        self.write_set_from(set, bytes)
    }

    pub fn write_set_from<T: ?Sized>(&self, set: i32, value: &T) -> io::Result<()> {
        let start = std::ptr::from_ref(value).cast_mut().cast();
        self.move_set(libc::PTRACE_SETREGSET, set, start, size_of_val(value)).map(drop)
    }

    pub fn signal_mask(&self) -> io::Result<u64> {
        let mut mask = 0u64;
        self.request(GET_SIGMASK, size_of::<u64>(), &raw mut mask as usize)?;
        Ok(mask)
    }

    pub fn set_signal_mask(&self, mask: u64) -> io::Result<()> {
        self.request(SET_SIGMASK, size_of::<u64>(), &raw const mask as usize).map(drop)
    }

    /// The programs of the thread's seccomp filters, an instruction in each word. Only root may read them.
    pub fn seccomp_filters(&self) -> io::Result<Vec<Vec<u64>>> {
        let mut filters = Vec::new();
        loop {
            let mut program = match self.request(SECCOMP_GET_FILTER, filters.len(), 0) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(filters),
                len => vec![0u64; len?],
            };
            self.request(SECCOMP_GET_FILTER, filters.len(), program.as_mut_ptr() as usize)?;
            filters.push(program);
        }
    }
}
