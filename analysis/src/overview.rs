//! What a trace holds, counted in as few readings as can be.

use std::collections::BTreeMap;

use super::gpu_overview::GpuOverview;
use super::last_moments::LastMoments;
use super::launch_count::LaunchCount;
use cutrace_model::{Detail, Event, Overhead, Selection, Source, ThreadNames, Trace};

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub events: u64,
    /// Among the events.
    pub unfinished: u64,
    pub cut: u64,
}

#[derive(Default)]
pub struct Overview {
    pub by_source: BTreeMap<Source, Count>,
    /// In the order of [`Trace::threads`].
    pub events_by_thread: Vec<u64>,
    pub thread_names: ThreadNames,
    pub gpus: GpuOverview,
    pub launches: LaunchCount,
    pub last_moments: LastMoments,
    pub ring_waits: u64,
    pub ring_wait_nanos: u64,
}

impl Overview {
    pub fn of(trace: &Trace) -> Self {
        let new = |_| Self { events_by_thread: vec![0; trace.threads.len()], ..Self::default() };
        let mut shares = Vec::from_iter((0..crate::threads_for(trace)).map(new));
        trace.read_unordered(&Selection::default(), &mut shares, |share, event| share.observe(trace, event));
        let mut overview = shares.into_iter().reduce(Self::merge).expect("there is at least one thread");
        overview.gpus.find_medians(trace);
        overview.launches.find_captured(trace);
        overview
    }

    #[inline]
    fn observe(&mut self, trace: &Trace, event: &Event) {
        self.thread_names.observe(trace, event);
        self.gpus.observe(event);
        self.launches.observe(trace, event);
        self.last_moments.observe(event);
        if let Some(source) = event.source() {
            let count = self.by_source.entry(source).or_default();
            count.events += 1;
            count.unfinished += u64::from(event.is_unfinished());
            count.cut += u64::from(event.cut.is_any());
            self.events_by_thread[event.thread.0 as usize] +=
                u64::from(!matches!(source, Source::Sched | Source::Metric));
        } else if matches!(event.detail, Detail::Overhead(Overhead::RingFull)) {
            self.ring_waits += 1;
            self.ring_wait_nanos = self.ring_wait_nanos.saturating_add(event.duration().unwrap_or(0));
        }
    }

    fn merge(mut self, other: Self) -> Self {
        for (source, more) in other.by_source {
            let own = self.by_source.entry(source).or_default();
            *own = Count {
                events: own.events + more.events,
                unfinished: own.unfinished + more.unfinished,
                cut: own.cut + more.cut,
            };
        }
        for (own, more) in self.events_by_thread.iter_mut().zip(other.events_by_thread) {
            *own += more;
        }
        self.thread_names.merge(other.thread_names);
        self.gpus.merge(other.gpus);
        self.launches.merge(other.launches);
        self.last_moments.merge(other.last_moments);
        self.ring_waits += other.ring_waits;
        self.ring_wait_nanos = self.ring_wait_nanos.saturating_add(other.ring_wait_nanos);
        self
    }
}
