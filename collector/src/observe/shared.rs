//! What the observing threads share.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use super::python;

#[derive(Default)]
pub struct Shared {
    pub is_on: AtomicBool,
    /// The threads are to end, because others have taken their place.
    pub is_over: AtomicBool,
    /// Scheduling comes from the poller: for good where perf events are refused, and otherwise while switches are frequent.
    pub is_coarse: AtomicBool,
    /// The poller has found that switches are rare again.
    pub is_calm: AtomicBool,
    /// The traced processes.
    pub pids: Mutex<BTreeSet<u32>>,
    /// For how long threads have been kept from a CPU since the poller last asked.
    pub preempted_nanos: AtomicU64,
    /// The poller's thread, which is woken when `preempted_nanos` grows from zero, and when `is_coarse` is set.
    pub poller: OnceLock<std::thread::Thread>,
    /// Set with `--python`.
    pub python: OnceLock<Mutex<python::Sampler>>,
}

impl Shared {
    /// Sleeps while `must_wait`, of whose end the thread is told by an unpark. Returns false if the thread is to end.
    pub fn rest_while(&self, mut must_wait: impl FnMut() -> bool) -> bool {
        while !self.is_over.load(Relaxed) && must_wait() {
            std::thread::park();
        }
        !self.is_over.load(Relaxed)
    }

    pub fn wake_poller(&self) {
        if let Some(poller) = self.poller.get() {
            poller.unpark();
        }
    }

    pub fn is_off(&self) -> bool {
        !self.is_on.load(Relaxed)
    }
}
