//! A C string built without the heap.
//!
//! Runs in any hook.

use core::ffi::CStr;

pub const PATH_BYTES: usize = libc::PATH_MAX as usize;

pub struct Path<const BYTES: usize = PATH_BYTES> {
    bytes: [u8; BYTES],
    len: usize,
}

impl<const BYTES: usize> Path<BYTES> {
    pub const EMPTY: Self = Self { bytes: [0; BYTES], len: 0 };

    /// The parts end to end, or `None` if they do not fit.
    pub fn join(parts: &[&[u8]]) -> Option<Self> {
        let mut path = Self::EMPTY;
        parts.iter().try_for_each(|part| path.push(part))?;
        Some(path)
    }

    fn push(&mut self, part: &[u8]) -> Option<()> {
        self.bytes[..BYTES - 1].get_mut(self.len..self.len + part.len())?.copy_from_slice(part);
        self.len += part.len();
        Some(())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }

    pub fn absolute(path: &[u8]) -> Option<Self> {
        if path.starts_with(b"/") {
            return Self::join(&[path]);
        }
        let mut directory = [0u8; BYTES];
        let arguments = [directory.as_mut_ptr() as usize, BYTES, 0, 0];
        // SAFETY: the kernel writes no more than the buffer holds.
        let len_with_nul = unsafe { super::kernel::syscall(libc::SYS_getcwd, arguments) };
        Self::join(&[directory.get(..usize::try_from(len_with_nul - 1).ok()?)?, b"/", path])
    }
}

impl<const BYTES: usize> core::fmt::Write for Path<BYTES> {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        self.push(text.as_bytes()).ok_or(core::fmt::Error)
    }
}

/// The directory, with its closing slash, and the file's name.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1))
}
