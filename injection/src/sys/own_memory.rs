//! Two ways to read the structures of another library in this process.

use cutrace_ffi::python::{Memory, Windowed};

use super::kernel;

/// Plain loads.
pub struct Direct(());

impl Direct {
    /// # Safety
    /// Every address that it is asked for is readable.
    #[inline(always)]
    pub unsafe fn new() -> Self {
        Self(())
    }
}

impl Memory for Direct {
    #[inline(always)]
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()> {
        // SAFETY: the promise of `new`.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, bytes.len()) };
        Some(())
    }
}

/// Reads through the kernel, so that a wrong address is an error and no fault. The window is small, for a signal's stack.
pub fn guarded() -> impl Memory {
    let pid = kernel::pid() as i32;
    Windowed::<512, _>::new(move |address, bytes: &mut [u8]| {
        let [to, from] = [bytes.as_mut_ptr().cast(), address as _]
            .map(|iov_base| libc::iovec { iov_base, iov_len: bytes.len() });
        let errno = super::errno();
        // SAFETY: the kernel writes only `bytes`.
        let copied = unsafe { libc::process_vm_readv(pid, &to, 1, &from, 1, 0) };
        super::set_errno(errno);
        (copied == bytes.len() as isize).then_some(())
    })
}
