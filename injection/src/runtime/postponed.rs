//! OS calls that a signal handler made while its thread was writing. That write adds them when it ends.
//!
//! A shell's handler of SIGCHLD does this all the time.
//!
//! Runs in any hook.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use cutrace_ffi::wire::record::{Kind, OsCall};
use cutrace_ffi::wire::session::Source;

use super::thread::Thread;
use crate::sys::kernel;

/// With their starts.
pub(super) type Postponed = [Cell<(u64, OsCall)>; 16];

impl Thread {
    #[cold]
    pub fn postpone(&self, start: u64, call: OsCall) {
        kernel::without_signals(|| match self.postponed.get(self.postponed_count.get() as usize) {
            Some(slot) => {
                slot.set((start, call));
                self.set_postponed_count(self.postponed_count.get() + 1);
            }
            None => self.count_loss(Source::Osrt),
        });
    }

    #[cold]
    #[inline(never)]
    pub(super) fn write_postponed(&self) {
        kernel::without_signals(|| {
            let calls = self.postponed.iter().take(self.postponed_count.get() as usize);
            self.set_postponed_count(0);
            for (start, call) in calls.map(Cell::get) {
                self.write(Source::Osrt, |writer| writer.record(Kind::OsCall, start, &call));
            }
        });
    }

    fn set_postponed_count(&self, count: u32) {
        self.postponed_count.set(count);
        self.ring.header().postponed_count.store(count, Relaxed);
    }
}
