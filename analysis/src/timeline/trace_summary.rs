//! What a timeline needs to know of the whole trace.

use std::collections::BTreeSet;

use crate::frames::Presents;
use crate::memory::Clues;
use cutrace_model::{Detail, Event, GpuId, ThreadNames, Trace};

#[derive(Default)]
pub struct TraceSummary {
    pub thread_names: ThreadNames,
    pub memory: Clues,
    pub presents: Presents,
    pub has_os_calls: bool,
    /// Nsight Systems stores 0 for every OS call, which must not pass for a time-out.
    pub has_results: bool,
    /// The GPUs on which the chosen processes work in the chosen time.
    pub used_gpus: BTreeSet<GpuId>,
}

impl TraceSummary {
    #[inline]
    pub fn observe(&mut self, trace: &Trace, event: &Event) {
        self.thread_names.observe(trace, event);
        self.memory.observe(trace, event);
        self.presents.observe(trace, event);
        if let Detail::OsCall(os) = &event.detail {
            self.has_os_calls = true;
            self.has_results |= os.result != 0;
        }
    }

    /// Adds what was seen of other events.
    pub fn merge(&mut self, other: Self) {
        self.thread_names.merge(other.thread_names);
        self.memory.merge(other.memory);
        self.presents.merge(other.presents);
        self.has_os_calls |= other.has_os_calls;
        self.has_results |= other.has_results;
        self.used_gpus.extend(other.used_gpus);
    }
}
