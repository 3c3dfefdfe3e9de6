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
        path.set(parts)?;
        Some(path)
    }

    pub fn set(&mut self, parts: &[&[u8]]) -> Option<()> {
        (self.len, self.bytes[0]) = (0, 0);
        parts.iter().try_for_each(|part| self.push(part))
    }

    pub fn push(&mut self, part: &[u8]) -> Option<()> {
        self.bytes[..BYTES - 1].get_mut(self.len..self.len + part.len())?.copy_from_slice(part);
        self.len += part.len();
        self.bytes[self.len] = 0;
        Some(())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }

    pub fn set_absolute(&mut self, path: &[u8]) -> Option<()> {
        if path.starts_with(b"/") {
            return self.set(&[path]);
        }
        // SAFETY: the kernel writes no more than the buffer holds.
        let len_with_nul = unsafe {
            super::kernel::syscall(libc::SYS_getcwd, [self.bytes.as_mut_ptr() as usize, BYTES, 0, 0])
        };
        self.len = usize::try_from(len_with_nul - 1).ok()?;
        self.push(b"/").and_then(|()| self.push(path))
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
