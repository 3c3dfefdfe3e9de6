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
    /// The parts end to end, or `None` if they do not fit.
    pub fn join(parts: &[&[u8]]) -> Option<Self> {
        let mut path = Self { bytes: [0; BYTES], len: 0 };
        for part in parts {
            path.bytes[..BYTES - 1].get_mut(path.len..path.len + part.len())?.copy_from_slice(part);
            path.len += part.len();
        }
        Some(path)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

impl Path {
    pub fn absolute(path: &[u8]) -> Option<Self> {
        if path.starts_with(b"/") {
            return Self::join(&[path]);
        }
        let mut directory = [0u8; PATH_BYTES];
        let arguments = [directory.as_mut_ptr() as usize, PATH_BYTES, 0, 0];
        // SAFETY: the kernel writes no more than the buffer holds.
        let len_with_nul = unsafe { super::kernel::syscall(libc::SYS_getcwd, arguments) };
        Self::join(&[directory.get(..usize::try_from(len_with_nul - 1).ok()?)?, b"/", path])
    }
}

/// The directory, with its closing slash, and the file's name.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1))
}
