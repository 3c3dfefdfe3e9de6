//! Which perf events speak for each thread.
//!
//! A front-end's program is given events of its own if its parent is not traced. It may have inherited some as
//! well, and the kernel does not say so. Each record would then come twice, so the first to report a thread keeps it.

use cutrace_ffi::wire::session::Source;
use hashbrown::HashMap;

/// Threads that have ended are forgotten only all at once.
const MOST_THREADS: usize = 100_000;

/// The events of one kind that were opened for the process `root`, and that its descendants inherit. The root is 0 for
/// those that were opened for all processes at once.
#[derive(Clone, Copy)]
pub struct Reporter {
    pub source: Source,
    pub root: u32,
}

/// Each root, by kind and tid.
#[derive(Default)]
pub struct Reporters(HashMap<(u32, u32), u32>);

impl Reporters {
    pub fn speaks_for(&mut self, Reporter { source, root }: Reporter, tid: u32) -> bool {
        if self.0.len() > MOST_THREADS {
            self.forget_all();
        }
        *self.0.entry((source as u32, tid)).or_insert(root) == root
    }

    /// A new thread may have the number of an old one.
    pub fn forget(&mut self, source: Source, tid: u32) {
        self.0.remove(&(source as u32, tid));
    }

    pub fn forget_all(&mut self) {
        self.0.clear();
    }
}
