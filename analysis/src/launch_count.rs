//! How many launches of kernels and graphs have their work in the trace.

use std::collections::BTreeMap;

use hashbrown::HashSet;
use serde::Serialize;
use thousands::Separable;

use cutrace_model::Nanos;
use cutrace_model::{Api, ApiClass, Detail, Event, ImageId, Operation, ThreadId, Trace};

/// A launch, by its thread and its correlation id.
type LaunchId = (ThreadId, u64);

#[derive(Default)]
struct Counter {
    launches: u64,
    timed_kernels: u64,
    /// A launch on several devices has several kernels.
    last_timed: Option<LaunchId>,
    /// A graph's work can lie anywhere in the trace.
    timed_graphs: HashSet<LaunchId>,
}

impl Counter {
    /// Counts the launches that are `wanted`, by their thread and start. Returns the class of any call.
    fn observe(
        &mut self,
        trace: &Trace,
        event: &Event,
        wanted: impl Fn(ThreadId, Nanos) -> bool,
    ) -> Option<ApiClass> {
        if let Detail::ApiCall(call) = &event.detail
            && call.api != Api::DriverForRuntime
        {
            let class = trace.names.api_class(call.name);
            let has_succeeded = call.result == 0 && event.end.is_some();
            let is_launch = matches!(class, ApiClass::KernelLaunch | ApiClass::GraphLaunch);
            if is_launch && has_succeeded && !event.cut.at_start && wanted(event.thread, event.start) {
                self.launches += 1;
            }
            // Even an end that fails ends its capture.
            return (has_succeeded || class == ApiClass::EndCapture).then_some(class);
        }
        let work = event.gpu_work()?;
        let launch = work.launch.filter(|launch| wanted(launch.thread, launch.start))?;
        let (class, id) = (trace.names.api_class(launch.name), (launch.thread, work.correlation));
        if class == ApiClass::GraphLaunch {
            self.timed_graphs.insert(id);
        } else if class == ApiClass::KernelLaunch && matches!(work.operation, Operation::Kernel(_)) {
            self.timed_kernels += u64::from(self.last_timed.replace(id) != Some(id));
        }
        None
    }

    fn untimed(&self) -> u64 {
        self.launches.saturating_sub(self.timed_kernels + self.timed_graphs.len() as u64)
    }
}

/// Users' scripts read the names of these fields.
#[derive(Serialize)]
pub struct LaunchTotals {
    /// Those that should have work, which leaves out the captured ones.
    pub count: u64,
    pub timed: u64,
    pub captured_in_graphs: u64,
}

#[derive(Default)]
pub struct LaunchCount {
    all: Counter,
    /// When each image began and ended a graph capture, as a change in how many are open.
    capture_edges: BTreeMap<ImageId, Vec<(Nanos, i64)>>,
    /// Launches without work that were made during a capture. They are taken to have become a graph's nodes.
    captured: u64,
}

impl LaunchCount {
    #[inline]
    pub fn observe(&mut self, trace: &Trace, event: &Event) {
        let change = match self.all.observe(trace, event, |_, _| true) {
            Some(ApiClass::BeginCapture) => 1,
            Some(ApiClass::EndCapture) => -1,
            _ => return,
        };
        self.capture_edges.entry(trace.thread(event.thread).image).or_default().push((event.start, change));
    }

    /// Adds what was seen of other events in the first reading.
    pub fn merge(&mut self, other: Self) {
        self.all.launches += other.all.launches;
        self.all.timed_kernels += other.all.timed_kernels;
        self.all.timed_graphs.extend(other.all.timed_graphs);
        for (image, edges) in other.capture_edges {
            self.capture_edges.entry(image).or_default().extend(edges);
        }
    }

    /// Call after the first reading. Any thread may launch into a stream that is capturing, so this takes another.
    pub fn find_captured(&mut self, trace: &Trace) {
        if self.capture_edges.is_empty() || self.all.untimed() == 0 {
            return;
        }
        let open: BTreeMap<_, _> =
            self.capture_edges.iter_mut().map(|(&image, edges)| (image, open_captures(edges))).collect();
        let is_during_capture = |thread: ThreadId, time: Nanos| {
            open.get(&trace.thread(thread).image)
                .is_some_and(|open| open[open.partition_point(|step| step.0 <= time) - 1].1 > 0)
        };
        let mut during = Counter::default();
        trace.for_each_event(|event| {
            during.observe(trace, event, is_during_capture);
        });
        self.captured = during.untimed().min(self.all.untimed());
    }

    pub fn totals(&self) -> LaunchTotals {
        LaunchTotals {
            count: self.all.launches - self.captured,
            timed: self.all.launches - self.all.untimed(),
            captured_in_graphs: self.captured,
        }
    }

    /// Such as "98 of 100 timed".
    pub fn describe(&self) -> String {
        let LaunchTotals { count, timed, captured_in_graphs } = self.totals();
        let [launches, timed, captured] =
            [count, timed, captured_in_graphs].map(|count| count.separate_with_commas());
        match self.captured {
            _ if self.all.launches == 0 => "none".into(),
            0 => format!("{timed} of {launches} timed"),
            _ => format!("{timed} of {launches} timed, and {captured} more made during graph captures"),
        }
    }
}

/// How many captures are open from each time on. A window may start inside some.
fn open_captures(edges: &mut [(Nanos, i64)]) -> Vec<(Nanos, i64)> {
    edges.sort_unstable();
    let mut steps = vec![(Nanos(i64::MIN), 0)];
    for &(time, change) in edges.iter() {
        steps.push((time, steps[steps.len() - 1].1 + change));
    }
    let lowest = steps.iter().map(|step| step.1).min().unwrap_or(0);
    steps.into_iter().map(|(time, open)| (time, open - lowest)).collect()
}
