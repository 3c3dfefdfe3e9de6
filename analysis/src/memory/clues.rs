//! What the first reading of a trace learns about memory.

use std::ops::RangeInclusive;

use cutrace_model::{
    ApiCall, ApiClass, Detail, Event, Flat, Kinds, NameId, Nanos, Request, Selection, Trace,
};

/// It sees every event, so it must be cheap.
#[derive(Clone, Default)]
pub struct Clues {
    has_events: bool,
    has_failures: bool,
    has_calls: bool,
    has_allocating_calls: bool,
    /// Whether there may be calls that it has not seen.
    pub(crate) is_of_a_part: bool,
}

/// Whether the call failed for lack of memory. The driver and the runtime have the same code for that.
pub(super) fn is_refused(trace: &Trace, call: &ApiCall) -> bool {
    const OUT_OF_MEMORY: u32 = 2;
    call.result == OUT_OF_MEMORY && trace.names.api_class(call.name) == ApiClass::Allocation
}

impl Clues {
    #[inline]
    pub fn observe(&mut self, trace: &Trace, event: &Event) {
        if let Detail::ApiCall(call) = &event.detail
            && !event.is_of_vulkan()
        {
            self.has_calls = true;
            if trace.names.api_class(call.name) == ApiClass::Allocation {
                self.has_failures |= is_refused(trace, call);
                // Another profiler's calls have no request, so any of this class may have allocated.
                self.has_allocating_calls |= call.result == 0
                    && (matches!(call.request, Some(Request::Allocation { .. }))
                        || trace.exported_by.is_some());
            }
        } else if let Detail::Flat(Flat::PoolEvent(pool)) = &event.detail {
            self.has_events |= pool.is_on_host == 0;
        } else {
            self.has_events |= matches!(event.detail, Detail::MemoryUse(_));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.has_events |= other.has_events;
        self.has_failures |= other.has_failures;
        self.has_calls |= other.has_calls;
        self.has_allocating_calls |= other.has_allocating_calls;
        self.is_of_a_part |= other.is_of_a_part;
    }

    /// Adds the calls of a time.
    pub(crate) fn add_calls(&mut self, trace: &Trace, time: RangeInclusive<Nanos>) {
        let mut shares = vec![Self::default(); crate::threads_for(trace)];
        let calls = Selection { time: Some(time), ..Selection::of(Kinds::CUDA_CALLS) };
        trace.read_unordered(&calls, &mut shares, |share, event| share.observe(trace, event));
        for share in shares {
            self.merge(share);
        }
    }

    /// These, with the trace's calls up to the first that allocated. Recorded allocations make that needless.
    fn completed(&self, trace: &Trace) -> Self {
        let mut all = self.clone();
        let may_allocate = || {
            (0..trace.names.count() as u32)
                .map(NameId)
                .any(|name| trace.names.api_class(name) == ApiClass::Allocation)
        };
        if self.is_of_a_part && !self.has_events && !self.has_allocating_calls && may_allocate() {
            let _ = trace.try_read(&Selection::of(Kinds::CUDA_CALLS), |event| {
                all.observe(trace, event);
                if all.has_allocating_calls { Err(()) } else { Ok(()) }
            });
        }
        all
    }

    /// Whether a reading for memory would find anything.
    pub fn are_any(&self) -> bool {
        self.has_events || self.has_failures
    }

    /// Whether calls have allocated, and the trace was recorded without what they got.
    pub fn show_unrecorded_allocations(&self, trace: &Trace) -> bool {
        self.completed(trace).has_allocating_calls && !self.has_events
    }

    /// Whether the trace tells how much was allocated. It does without any event, if it has all the calls of CUDA
    /// and none of them allocates.
    pub fn tell_the_peak(&self, trace: &Trace) -> bool {
        let all = self.completed(trace);
        let has_every_call = all.has_calls && trace.window.is_whole_run() && trace.lost.is_empty();
        self.has_events || has_every_call && !all.has_allocating_calls
    }
}
