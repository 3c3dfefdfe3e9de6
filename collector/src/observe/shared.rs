//! What the observing threads share.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use super::python;

#[derive(Default)]
pub struct Shared {
    pub is_on: AtomicBool,
    /// The traced processes.
    pub pids: Mutex<BTreeSet<u32>>,
    /// For how long threads have been kept from a CPU since the poller last asked.
    pub preempted_nanos: AtomicU64,
    /// The poller's thread, which is woken when `preempted_nanos` grows from zero.
    pub poller: OnceLock<std::thread::Thread>,
    /// Set with `--python`.
    pub python: OnceLock<Mutex<python::Sampler>>,
}
