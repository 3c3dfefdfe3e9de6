//! Reads a program's string whose length is only guessed, from the string that was last at its address. That needs no
//! call of libc.
//!
//! If the string has become shorter, a few bytes past its end are read. Within one page that cannot fault, except in
//! aarch64's tagged memory. So there the length is checked first.
//!
//! Runs in any hook.

use cutrace_ffi::Text;

#[derive(Clone, Copy)]
pub struct GuessedText {
    start: Text,
    len: usize,
}

impl GuessedText {
    /// `None` unless `len` bytes and a NUL can be read from `start`.
    ///
    /// # Safety
    /// `start` is a C string.
    #[inline(always)]
    pub unsafe fn new(start: Text, len: usize) -> Option<Self> {
        const SMALLEST_PAGE: usize = 4096;
        let is_readable = if cfg!(target_arch = "x86_64") {
            start as usize % SMALLEST_PAGE + len < SMALLEST_PAGE
        } else {
            // SAFETY: the caller's promise.
            unsafe { libc::strlen(start) == len }
        };
        is_readable.then_some(Self { start, len })
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// # Safety
    /// The eight bytes from `at` on end with the guessed NUL, or before it.
    #[inline(always)]
    pub unsafe fn word(self, at: usize) -> u64 {
        let word;
        // SAFETY: `new` has found them readable. It is assembly because Rust may not read past the end of an object.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            core::arch::asm!("mov {}, [{} + {}]", lateout(reg) word, in(reg) self.start, in(reg) at, options(pure, readonly, nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            core::arch::asm!("ldr {}, [{}, {}]", lateout(reg) word, in(reg) self.start, in(reg) at, options(pure, readonly, nostack, preserves_flags));
        }
        word
    }

    /// # Safety
    /// `copy` is a C string of the guessed length.
    #[inline(always)]
    pub unsafe fn equals(self, copy: *const u8) -> bool {
        // SAFETY: the caller's promise. A byte is read only if none before it is the string's NUL.
        unsafe {
            let Some(last) = self.len.checked_sub(7) else {
                return (0..self.len + 1).all(|at| *self.start.cast::<u8>().add(at) == *copy.add(at));
            };
            // The last word ends with the NUL, and may overlap the one before it.
            let is_equal_at = |at: usize| self.word(at) == copy.add(at).cast::<u64>().read_unaligned();
            let mut at = 0;
            while at < last {
                if !is_equal_at(at) {
                    return false;
                }
                at += 8;
            }
            is_equal_at(last)
        }
    }
}
