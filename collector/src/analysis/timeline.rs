//! A trace in memory, arranged for the question of what each thread and GPU was doing at a given time.

use std::cmp::Reverse;

use hashbrown::HashMap;

use super::calls::{self, Cause};
use super::spelling::{Alike, Spelling, memory_operation};
use crate::clock::Nanos;
use crate::model::{
    Api, Detail, Direction, Event, Filter, GpuId, GpuWork, Launch, MemoryKind, NameId, Operation, Style,
    ThreadId, ThreadNames, Trace, WHOLE_GRAPH,
};

/// Past this many calls and ranges, the shortest are left out.
const MOST_SPANS: usize = 6_000_000;

#[derive(Clone, Copy)]
pub struct Call {
    pub start: Nanos,
    pub end: Nanos,
    pub name: NameId,
    pub subject: NameId,
    pub object: u64,
    /// The tid that it is known to have waited for, or 0.
    pub awaited: u32,
    pub cause: Cause,
    pub is_cuda: bool,
    pub is_waking: bool,
    /// A wait that ended because something came.
    pub was_answered: bool,
}

#[derive(Clone, Copy)]
pub struct Span {
    pub start: Nanos,
    pub end: Nanos,
    /// One for all with the same stem.
    pub name: NameId,
    pub is_whole: bool,
}

/// One thread.
#[derive(Default)]
pub struct Line {
    /// The outermost only, and so in order and apart. So are the next two.
    pub calls: Vec<Call>,
    overheads: Vec<Span>,
    innermost: Vec<Span>,
    /// The places of the calls that give the GPU work or wait for it.
    gpu_calls: Vec<u32>,
    /// By start, with the outer first.
    pub ranges: Vec<Span>,
    pub launches: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum WorkName {
    Kernel(NameId),
    Other(&'static str),
}

impl WorkName {
    pub fn text(self, trace: &Trace) -> String {
        match self {
            Self::Kernel(name) => Spelling::Demangled.of(trace, name),
            Self::Other(name) => name.into(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WorkKind {
    Compute,
    Communication,
    PageableCopy,
    /// Between the host and the device, by a call that waits for it.
    SynchronousCopy,
    OtherCopy,
}

pub struct Work {
    pub start: Nanos,
    pub end: Nanos,
    pub name: WorkName,
    pub kind: WorkKind,
    pub launch: Option<Launch>,
    pub process: u32,
    pub stream: u64,
    pub bytes: u64,
    pub error: u32,
    pub is_in_graph: bool,
}

/// One GPU.
#[derive(Default)]
pub struct Lane {
    /// By start.
    pub works: Vec<Work>,
    /// For each, the place of the one that ends last among it and those before.
    pub latest: Vec<u32>,
    /// It had work before, or after, the time that is looked at.
    pub began_earlier: bool,
    pub ends_later: bool,
}

/// A stretch of one thread's time.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub start: Nanos,
    pub end: Nanos,
    pub cause: Cause,
    pub thread: Option<ThreadId>,
    pub call: Option<&'a Call>,
    pub range: Option<NameId>,
}

impl Piece<'_> {
    pub fn nanos(&self) -> u64 {
        self.end.since(self.start)
    }
}

pub struct Timeline<'a> {
    pub trace: &'a Trace,
    pub start: Nanos,
    pub end: Nanos,
    /// In the order of [`Trace::threads`].
    pub lines: Vec<Line>,
    pub lanes: std::collections::BTreeMap<GpuId, Lane>,
    /// Shorter ranges and OS calls are left out.
    pub shortest_kept: u64,
    filter: Option<&'a Filter>,
    thread_names: ThreadNames,
}

/// What is worked out once for each name.
#[derive(Default)]
struct Memo {
    stems: Alike,
    calls: Alike,
    os_causes: HashMap<(NameId, NameId), (Cause, bool)>,
    cuda_causes: HashMap<NameId, Cause>,
    is_communication: HashMap<NameId, bool>,
    span_count: usize,
}

impl<'a> Timeline<'a> {
    /// The filter chooses the time and the GPUs. Every thread is kept, since any may explain another.
    pub fn read(trace: &'a Trace, filter: Option<&'a Filter>) -> Self {
        let (start, end) = filter.map_or((trace.start, trace.duration), Filter::hull);
        let lines = trace.threads.iter().map(|_| Line::default()).collect();
        let (start, end) = (start.max(trace.start), end.min(trace.duration));
        let mut timeline = Self {
            trace,
            start,
            end: end.max(start),
            lines,
            lanes: Default::default(),
            shortest_kept: 0,
            filter,
            thread_names: ThreadNames::default(),
        };
        let mut memo = Memo::default();
        trace.for_each_event(|event| {
            timeline.add(event, &mut memo);
            while memo.span_count > MOST_SPANS {
                memo.span_count = timeline.drop_shortest();
            }
        });
        timeline.lines.iter_mut().for_each(Line::arrange);
        timeline.lanes.retain(|_, lane| {
            lane.works.iter().any(|work| filter.is_none_or(|filter| filter.has_process(work.process)))
        });
        timeline.lanes.values_mut().for_each(Lane::arrange);
        timeline
    }

    fn add(&mut self, event: &Event, memo: &mut Memo) {
        let trace = self.trace;
        self.thread_names.observe(trace, event);
        let process = trace.process_of(event.thread);
        let Some(end) = event
            .end
            .or(event.was_open_at_the_end.then(|| process.end.unwrap_or(trace.duration).max(event.start)))
        else {
            return;
        };
        if let Some(work) = event.gpu_work() {
            return self.add_work(event, end, work, memo);
        }
        let is_kept =
            end.since(event.start) >= self.shortest_kept && end >= self.start && event.start <= self.end;
        let (line, start) = (&mut self.lines[event.thread.0 as usize], event.start);
        let span = |name| Span { start, end, name, is_whole: event.duration().is_some() };
        let call = |name, cause| Call {
            start,
            end,
            name,
            subject: NameId::EMPTY,
            object: 0,
            awaited: 0,
            cause,
            is_cuda: false,
            is_waking: false,
            was_answered: false,
        };
        match &event.detail {
            _ if !is_kept => return,
            Detail::Overhead(_) => line.overheads.push(span(NameId::EMPTY)),
            // One that ends on another thread says nothing about what this one is doing.
            Detail::Range(_, Style::StartEnd { end_thread: Some(other), .. }) if *other != event.thread => {
                return;
            }
            Detail::Range(range, _) => {
                line.ranges.push(span(memo.stems.first(trace, range.name, Spelling::Stem)))
            }
            Detail::CudaCall(cuda) if cuda.api != Api::DriverForRuntime => {
                let cause = *memo
                    .cuda_causes
                    .entry(cuda.name)
                    .or_insert_with(|| calls::of_cuda_call(trace.names.get(cuda.name)));
                line.calls.push(Call {
                    is_cuda: true,
                    ..call(memo.calls.first(trace, cuda.name, Spelling::Unversioned), cause)
                });
            }
            Detail::OsCall(os) => {
                let name = trace.names.get(os.name);
                let classify =
                    || (calls::of_os_call(name, trace.names.get(os.subject)), calls::is_waking(name));
                let (cause, is_waking) =
                    *memo.os_causes.entry((os.name, os.subject)).or_insert_with(classify);
                let (cause, is_waking) = match cause {
                    // A futex call that returns a count has woken that many.
                    _ if name == "futex" => {
                        if os.result > 0 {
                            (Cause::OtherOsCall, true)
                        } else {
                            (cause, false)
                        }
                    }
                    // The ranks of a job connect to each other, and are not waiting for requests.
                    Cause::Requests if process.rank.is_some() => (Cause::Socket, is_waking),
                    _ => (cause, is_waking),
                };
                let awaited = if name.starts_with("wait") { os.result.max(0) as u32 } else { os.holder };
                line.calls.push(Call {
                    subject: os.subject,
                    object: os.object,
                    awaited,
                    is_waking,
                    was_answered: os.result > 0,
                    ..call(os.name, cause)
                });
            }
            _ => return,
        }
        memo.span_count += 1;
    }

    fn add_work(&mut self, event: &Event, end: Nanos, work: &GpuWork, memo: &mut Memo) {
        if self.filter.is_some_and(|filter| !filter.has_gpu(work.gpu)) {
            return;
        }
        let (trace, lane) = (self.trace, self.lanes.entry(work.gpu).or_default());
        lane.began_earlier |= event.start < self.start || trace.window.opened_by.is_some();
        lane.ends_later |= end > self.end || trace.window.closed.is_some();
        if end < self.start || event.start > self.end {
            return;
        }
        let name = WorkName::Other(memory_operation(&work.operation).unwrap_or(WHOLE_GRAPH));
        let (name, kind, bytes) = match work.operation {
            Operation::Kernel(kernel) => {
                let is_nccl = || trace.names.base_name(kernel.name).to_lowercase().starts_with("nccl");
                let kind = if *memo.is_communication.entry(kernel.name).or_insert_with(is_nccl) {
                    WorkKind::Communication
                } else {
                    WorkKind::Compute
                };
                (WorkName::Kernel(kernel.name), kind, 0)
            }
            Operation::Graph => (name, WorkKind::Compute, 0),
            Operation::Memset { bytes, .. } => (name, WorkKind::OtherCopy, bytes),
            Operation::Copy(copy) => {
                let is_blocking = |launch: Launch| {
                    calls::of_cuda_call(trace.names.get(launch.name)) == Cause::Synchronisation
                };
                let kind = match () {
                    _ if [copy.source, copy.destination].contains(&MemoryKind::Pageable) => {
                        WorkKind::PageableCopy
                    }
                    _ if copy.direction != Direction::DeviceToDevice
                        && work.launch.is_some_and(is_blocking) =>
                    {
                        WorkKind::SynchronousCopy
                    }
                    _ => WorkKind::OtherCopy,
                };
                (name, kind, copy.bytes)
            }
        };
        work.launch.inspect(|launch| self.lines[launch.thread.0 as usize].launches += 1);
        lane.works.push(Work {
            start: event.start,
            end,
            name,
            kind,
            launch: work.launch,
            process: trace.process_of(event.thread).process,
            stream: work.stream,
            bytes,
            error: work.error_bound.unwrap_or(0).min(u32::MAX.into()) as u32,
            is_in_graph: work.graph.or(work.graph_node).is_some(),
        });
    }

    /// Returns how many are left.
    fn drop_shortest(&mut self) -> usize {
        let shortest = self.shortest_kept.saturating_mul(2).max(1000);
        self.shortest_kept = shortest;
        let prune = |line: &mut Line| {
            line.calls.retain(|call| call.end.since(call.start) >= shortest);
            [&mut line.ranges, &mut line.overheads]
                .into_iter()
                .for_each(|spans| spans.retain(|span| span.end.since(span.start) >= shortest));
            line.calls.len() + line.ranges.len() + line.overheads.len()
        };
        self.lines.iter_mut().map(prune).sum()
    }

    pub fn line(&self, thread: ThreadId) -> &Line {
        &self.lines[thread.0 as usize]
    }

    pub fn threads(&self) -> impl Iterator<Item = (ThreadId, &Line)> {
        (0..).map(ThreadId).zip(&self.lines)
    }

    pub fn process_of(&self, thread: ThreadId) -> u32 {
        self.trace.process_of(thread).process
    }

    /// Whether the user has asked about its process.
    pub fn is_chosen(&self, thread: ThreadId) -> bool {
        self.has_process(self.process_of(thread))
    }

    pub fn has_process(&self, process: u32) -> bool {
        self.filter.is_none_or(|filter| filter.has_process(process))
    }

    pub fn begins_with_the_program(&self) -> bool {
        self.trace.window.opened_by.is_none() && self.start <= self.trace.start
    }

    pub fn thread_name(&self, thread: ThreadId) -> &'a str {
        Some(self.trace.names.get(self.thread_names.get(self.trace, thread)))
            .filter(|name| !name.is_empty())
            .unwrap_or(&self.trace.process_of(thread).name)
    }

    /// Visits pieces that fill the time exactly, in order. Between calls, a thread runs host code.
    pub fn walk<'s>(&'s self, thread: ThreadId, start: Nanos, end: Nanos, visit: &mut dyn FnMut(Piece<'s>)) {
        let line = self.line(thread);
        let mut piece = |start, end, cause, call, range| {
            visit(Piece { start, end, cause, thread: Some(thread), call, range })
        };
        split(&line.overheads, |span| (span.start, span.end), start, end, &mut |start, end, overhead| {
            match overhead {
                Some(_) => piece(start, end, Cause::Tracer, None, None),
                None => {
                    split(&line.calls, |call| (call.start, call.end), start, end, &mut |start, end, call| {
                        match call {
                            Some(call) => piece(start, end, call.cause, Some(call), line.range_at(start)),
                            None => split(
                                &line.innermost,
                                |span| (span.start, span.end),
                                start,
                                end,
                                &mut |start, end, range| {
                                    piece(start, end, Cause::HostCode, None, range.map(|range| range.name));
                                },
                            ),
                        }
                    })
                }
            }
        });
    }
}

/// Cuts the time at the edges of `items`, which are in order and apart.
fn split<'a, T>(
    items: &'a [T],
    times: fn(&T) -> (Nanos, Nanos),
    mut start: Nanos,
    end: Nanos,
    visit: &mut dyn FnMut(Nanos, Nanos, Option<&'a T>),
) {
    let first = items.partition_point(|item| times(item).1 <= start);
    let mut visit_until = |until: Nanos, item| {
        if until > start {
            visit(std::mem::replace(&mut start, until), until, item);
        }
    };
    for item in items[first..].iter().take_while(|item| times(item).0 < end) {
        visit_until(times(item).0, None);
        visit_until(times(item).1.min(end), Some(item));
    }
    visit_until(end, None);
}

impl Line {
    fn arrange(&mut self) {
        // A runtime call and the OS call inside it may have the same times.
        self.calls.sort_unstable_by_key(|call| (call.start, Reverse(call.end), !call.is_cuda));
        self.calls.dedup_by(|later, kept| later.start < kept.end);
        let concerns_gpu = |call: &Call| matches!(call.cause, Cause::Launching | Cause::Synchronisation);
        self.gpu_calls =
            (0..).zip(&self.calls).filter(|(_, call)| concerns_gpu(call)).map(|(at, _)| at).collect();
        self.overheads.sort_unstable_by_key(|span| (span.start, Reverse(span.end)));
        self.overheads.dedup_by(|later, kept| later.start < kept.end);
        self.ranges.sort_by_key(|range| (range.start, Reverse(range.end)));

        let (mut open, mut reached) = (Vec::<Span>::new(), Nanos(i64::MIN));
        let last =
            Span { start: Nanos(i64::MAX), end: Nanos(i64::MAX), name: NameId::EMPTY, is_whole: false };
        for next in self.ranges.iter().copied().chain([last]) {
            while let Some(&top) = open.last() {
                let end = top.end.min(next.start);
                if end > reached {
                    self.innermost.push(Span { start: std::mem::replace(&mut reached, end), end, ..top });
                }
                if top.end > next.start {
                    break;
                }
                open.pop();
            }
            reached = next.start;
            open.push(next);
        }
    }

    fn range_at(&self, time: Nanos) -> Option<NameId> {
        self.innermost
            .get(self.innermost.partition_point(|span| span.end <= time))
            .filter(|span| span.start <= time)
            .map(|span| span.name)
    }

    /// The call in which the thread had waited for the GPU, if it has launched nothing since.
    pub fn synchronisation_before(&self, time: Nanos) -> Option<&Call> {
        let before = self.gpu_calls.partition_point(|&at| self.calls[at as usize].start < time);
        Some(&self.calls[*self.gpu_calls[..before].last()? as usize])
            .filter(|call| call.cause == Cause::Synchronisation)
    }

    /// Those that overlap the time.
    pub fn calls_in(&self, start: Nanos, end: Nanos) -> &[Call] {
        let from = &self.calls[self.calls.partition_point(|call| call.end <= start)..];
        &from[..from.partition_point(|call| call.start < end)]
    }
}

impl Lane {
    fn arrange(&mut self) {
        self.works.sort_unstable_by_key(|work| (work.start, work.end, work.stream));
        let mut latest = 0;
        for (at, work) in self.works.iter().enumerate() {
            latest = if work.end >= self.works[latest].end { at } else { latest };
            self.latest.push(latest as u32);
        }
    }

    /// The place of the first that may end after `time`.
    pub fn first_after(&self, time: Nanos) -> usize {
        self.latest.partition_point(|&latest| self.works[latest as usize].end <= time)
    }
}
