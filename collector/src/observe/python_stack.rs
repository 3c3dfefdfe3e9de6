//! A stack of Python, which many events share and each segment stores once.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

/// Past this many, a cache of stacks or of lines starts again.
const MOST_CACHED: usize = 1 << 16;

pub struct PythonStack {
    /// Such as `load (/home/ada/data.py:12)`, the innermost first.
    pub lines: Box<[Arc<str>]>,
    /// Its number in the stream, and the first name of the segment that has it, or 0.
    pub(super) stored: [AtomicU64; 2],
}

impl PythonStack {
    /// Empty lines are those of frames that are not shown.
    pub fn new(lines: impl Iterator<Item = Arc<str>>) -> Arc<Self> {
        Arc::new(Self { lines: lines.filter(|line| !line.is_empty()).collect(), stored: Default::default() })
    }

    pub fn is_cache_full(len: usize) -> bool {
        len >= MOST_CACHED
    }
}

/// A stack that was read from outside.
pub struct Reading {
    pub stack: Arc<PythonStack>,
    /// For each line, its [`cutrace_ffi::python::Frame::evaluation`].
    pub evaluations: Box<[u32]>,
}
