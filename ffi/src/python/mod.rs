//! CPython's frames and code objects, as a hook reads its own thread's and the collector reads any thread's.
//!
//! Nothing here takes the GIL, calls Python or allocates, so all of it may run in any hook.

mod code;
mod frames;
mod layout;
mod lines;
mod memory;

use bytemuck::{Pod, Zeroable};

pub use self::code::MOST_TEXT_BYTES;
pub use self::frames::{Frame, MOST_FRAMES};
pub use self::layout::{Layout, VERSIONS};
pub use self::memory::{Memory, Windowed};

/// The module that a stack gives for a frame of Python.
pub const MODULE: &str = "[python]";

/// A code object's address is used again once it is freed. So the library counts the freed ones in this many buckets, and
/// what is known about an address holds only while its bucket's count, its *generation*, stays the same.
pub const GENERATIONS: usize = 1024;

#[inline(always)]
pub fn bucket_of(code: u64) -> usize {
    (code.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - GENERATIONS.ilog2())) as usize
}

/// The 11 of a text that starts with `3.11`.
pub fn minor_version(version: &str) -> Option<u64> {
    version.strip_prefix("3.")?.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

/// What a process tells the collector about its Python. The addresses are the process's own.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Interpreter {
    /// The 11 of Python 3.11.
    pub minor: u64,
    /// The state of the main thread, from which those of the others are reached.
    pub main_thread: u64,
    /// `PyCode_Type`
    pub code_type: u64,
    /// The file name of our own script, whose frames are left out.
    pub own_file: u64,
    /// Where a thread's tid lies, from its `pthread_t`.
    pub tid_offset: u64,
    /// The [`GENERATIONS`] counts, of 32 bits each, or 0 if nothing counts.
    pub generations: u64,
}
