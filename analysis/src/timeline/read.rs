//! Fills a timeline from a trace's events.

use hashbrown::HashMap;

use super::calculations::{Calculations, CallSpan};
use super::cpu::Pause;
use super::python_track::{Lines, Stay};
use super::thread_track::Sequenced;
use super::trace_summary::TraceSummary;
use super::{Call, GpuSpan, Span, StreamOrder, ThreadTrack, Timeline, Work, WorkKind, WorkName};
use crate::cause::{self, Cause, SubjectKind};
use crate::python::Function;
use crate::spelling::{Spelling, Synonyms, is_named_like_a_step, memory_operation};
use cutrace_model::Nanos;
use cutrace_model::{
    Annotation, Api, ApiClass, Detail, Direction, Event, Filter, Flat, GpuId, GpuWork, ImageId, KernelClass,
    Launch, Library, LibraryClass, MemoryKind, MigrationCause, NameId, Operation, OsCall, OsClass, Payload,
    Quantity, RangeClass, Source, Style, ThreadId, ThreadNames, ThreadState, Trace, VulkanSpan, WHOLE_GRAPH,
};

/// Past this many calls and ranges, the shortest are left out.
const MOST_SPANS: usize = 6_000_000;
/// A shorter time off the CPU counts as what the thread was doing.
const SHORTEST_PAUSE: u64 = 100_000;

/// A larger copy from pageable memory waits for its stream. A smaller one is queued with its bytes.
const LARGEST_INLINE_COPY: u64 = 64 << 10;

/// What is worked out once for each name.
#[derive(Default)]
struct NameCache {
    stems: Synonyms,
    layers: Synonyms,
    /// By stem and domain: the class, and whether it is general.
    ranges: HashMap<(NameId, NameId), (RangeClass, bool)>,
    calls: Synonyms,
    subject_kinds: HashMap<NameId, SubjectKind>,
    span_count: usize,
    calculations: Calculations,
    /// Our numbers for the nodes of graphs, from 1. `None` without `--python`, which alone records where those were captured.
    graph_nodes: Option<HashMap<(ImageId, u64), u32>>,
}

impl NameCache {
    fn graph_node(&mut self, image: ImageId, id: Option<u64>) -> u32 {
        let Some((numbers, id)) = self.graph_nodes.as_mut().zip(id) else { return 0 };
        let next = numbers.len() as u32 + 1;
        *numbers.entry((image, id)).or_insert(next)
    }
}

pub(super) struct Reader<'a>(Timeline<'a>, NameCache);

impl<'a> Reader<'a> {
    pub fn new(trace: &'a Trace, filter: Option<&'a Filter>, (start, end): (Nanos, Nanos)) -> Self {
        let timeline = Timeline {
            trace,
            start,
            end,
            is_shortened: false,
            thread_tracks: trace.threads.iter().map(|_| ThreadTrack::default()).collect(),
            gpu_tracks: Default::default(),
            frame_loops: Vec::new(),
            forms: Default::default(),
            calculations: Vec::new(),
            operator_calls: Vec::new(),
            hardware: Default::default(),
            machines: Default::default(),
            stream_orders: Vec::new(),
            collectives: HashMap::new(),
            graph_nodes: HashMap::new(),
            step_name: None,
            shortest_kept: 0,
            has_os_calls: false,
            cut_launches: HashMap::new(),
            memory: Default::default(),
            filter,
            thread_names: ThreadNames::default(),
        };
        let has_python = trace.session.records(Source::Python);
        Self(timeline, NameCache { graph_nodes: has_python.then(HashMap::new), ..NameCache::default() })
    }

    pub fn add(&mut self, event: &Event) {
        let Self(timeline, cache) = self;
        timeline.memory.observe(timeline.trace, event);
        timeline.add(event, cache);
        while cache.span_count > MOST_SPANS {
            cache.span_count = timeline.drop_shortest();
        }
    }

    /// Notes when a GPU had work that is not added.
    pub fn note_work_during(&mut self, gpu: GpuId, time: (Nanos, Nanos)) {
        self.0.note_work_during(gpu, time);
    }

    pub fn finish(self, overall: &TraceSummary) -> Timeline<'a> {
        let (thread_names, has_os_calls) = (overall.thread_names.clone(), overall.has_os_calls);
        let Self(timeline, NameCache { mut layers, calculations, .. }) = self;
        let trace = timeline.trace;
        let mut timeline = Timeline { thread_names, has_os_calls, ..timeline };
        timeline.memory.merge(overall.memory.clone());
        timeline.stream_orders.sort_by_key(|order| order.time);
        for track in &mut timeline.thread_tracks {
            track.arrange(|name| layers.first(trace, name, Spelling::Layers));
            if overall.has_results {
                track.settle_time_outs();
            }
        }
        timeline.find_semaphore_locks();
        for thread in timeline.add_host_collectives() {
            timeline.thread_tracks[thread.0 as usize]
                .arrange(|name| layers.first(trace, name, Spelling::Layers));
        }
        for track in timeline.thread_tracks.iter_mut().filter(|track| !track.python.is_empty()) {
            track.python.arrange(&Vec::from_iter(track.calls.iter().map(|call| (call.start, call.end))));
        }
        timeline.lend_stacks_to_autograd();
        let mut lines = Lines::new(trace);
        for track in &mut timeline.thread_tracks {
            track.nesting.add_lines(lines.of(&track.python.stays));
        }
        timeline.find_creators();
        timeline
            .gpu_tracks
            .retain(|gpu, gpu_track| !gpu_track.works.is_empty() && overall.used_gpus.contains(gpu));
        let processes = trace.alignment().map(|_| trace.processes());
        for gpu_track in timeline.gpu_tracks.values_mut() {
            gpu_track.arrange();
            if let Some(processes) = &processes {
                gpu_track.find_recorded_time(processes);
            }
        }
        timeline.find_frame_loops(overall.presents.clone().sequences());
        if !calculations.all.is_empty() {
            timeline.calculations = calculations.all;
            timeline.find_operator_calls();
        }
        timeline
    }
}

impl Timeline<'_> {
    fn note_work_during(&mut self, gpu: GpuId, (start, end): (Nanos, Nanos)) {
        let (window, gpu_track) = (&self.trace.window, self.gpu_tracks.entry(gpu).or_default());
        gpu_track.began_earlier |= start < self.start || window.opened_by.is_some();
        gpu_track.ends_later |= end > self.end || window.closed.is_some();
    }

    fn add(&mut self, event: &Event, cache: &mut NameCache) {
        let trace = self.trace;
        cache.span_count += usize::from(self.add_from_outside(event));

        let process = trace.process_of(event.thread);
        if let Detail::Flat(Flat::GraphNode(node)) = event.detail {
            self.graph_nodes
                .insert(cache.graph_node(trace.thread(event.thread).image, Some(node.node)), node);
        } else if let Detail::Flat(flat) = event.detail
            && event.start <= self.end
            && event.end.unwrap_or(event.start) >= self.start
        {
            self.stream_orders.extend(StreamOrder::of(trace, event));
            if let Flat::Collective(collective) = flat {
                self.collectives.insert((process.process, event.start), collective);
            }
        }
        let Some(end) = event
            .end
            .or(event.was_open_at_the_end.then(|| process.end.unwrap_or(trace.duration).max(event.start)))
        else {
            return;
        };
        if let Some(work) = event.gpu_work() {
            return self.add_work(event, end, work, cache);
        } else if let Detail::Flat(Flat::GpuPageFault(fault)) = event.detail {
            let gpu = trace.gpus.id_of(trace.thread(event.thread).image, fault.device);
            if end >= self.start && event.start <= self.end {
                self.gpu_tracks.entry(gpu).or_default().faults.push((event.start, end, fault.count));
            }
            return;
        } else if let Detail::Flat(Flat::VulkanSpan(span)) = event.detail {
            return self.add_span(event, end, span);
        }
        let start = event.start;
        if end.since(start) < self.shortest_kept || end < self.start || start > self.end {
            return;
        }
        let track = &mut self.thread_tracks[event.thread.0 as usize];
        let span = Span { is_whole: event.duration().is_some(), ..Span::unnamed(start, end) };
        let call_span = |calculation| span.is_whole.then_some(CallSpan { start, end, calculation });
        match &event.detail {
            Detail::Overhead(_) => track.overheads.push(span),
            // A range that ends on another thread says nothing about what this one is doing.
            Detail::Range(_, Style::StartEnd { end_thread: Some(other), .. }) if *other != event.thread => {
                return;
            }
            Detail::Range(range, _) => {
                let name = cache.stems.first(trace, range.name, Spelling::Stem);
                let (class, is_general) = *cache
                    .ranges
                    .entry((name, range.domain))
                    .or_insert_with(|| classify(trace, range.name, range.domain));
                if class == RangeClass::Operator || name != range.name {
                    track.sequenced.extend(sequenced(trace, range, class, (start, end)));
                }
                if class == RangeClass::Operator {
                    track
                        .call_spans
                        .extend(cache.calculations.of_range(trace, name, range).and_then(call_span));
                }
                // `ln_1` and `ln_2` are two modules.
                let name = if class == RangeClass::Module { range.name } else { name };
                track.ranges.push(Span { name, class, is_general, ..span });
            }
            Detail::ApiCall(call) if call.api != Api::DriverForRuntime => {
                let name = cache.calls.first(trace, call.name, Spelling::Unversioned);
                let is_of_vulkan = call.api == Api::Vulkan;
                let cause = cause::of_api_call(trace.names.api_class(call.name), is_of_vulkan);
                track.calls.push(Call {
                    is_api: true,
                    is_of_vulkan,
                    object: call.correlation,
                    ..Call::plain(start, end, name, cause)
                });
            }
            Detail::Flat(Flat::LibraryCall(call))
                if trace.names.library_class(call.name) == LibraryClass::Frame =>
            {
                track.calls.push(Call::plain(start, end, call.name, Cause::Presenting));
            }
            Detail::Flat(Flat::LibraryCall(call)) => {
                track.call_spans.extend(cache.calculations.of_library_call(trace, call).and_then(call_span));
                match cause::of_library_call(call.library) {
                    Some(cause) => track.calls.push(Call::plain(start, end, call.name, cause)),
                    // Like a framework's operator, it names the code that runs in it.
                    None => track.ranges.push(Span { name: call.name, class: RangeClass::Operator, ..span }),
                }
            }
            Detail::Flat(Flat::DriverOverhead(overhead)) => {
                let Some(cause) = cause::of_driver_activity(overhead.activity) else {
                    return track.driver_holds.push(start);
                };
                let times =
                    if cause == Cause::Compiling { &mut track.compilations } else { &mut track.loads };
                return times.push((start, end));
            }
            Detail::OsCall(call) => track.calls.push(os_call(trace, event, end, call, cache)),
            Detail::ApiCall(_)
            | Detail::Mark(_)
            | Detail::GpuWork(_)
            | Detail::MemoryUse(_)
            | Detail::Label(_)
            | Detail::Scheduled { .. }
            | Detail::Sample { .. }
            | Detail::Backtrace { .. }
            | Detail::PythonStack { .. }
            | Detail::Flat(_) => return,
        }
        cache.span_count += 1;
    }

    /// Adds scheduling, stacks, collectives and metrics. Returns whether the event counts against [`MOST_SPANS`].
    fn add_from_outside(&mut self, event: &Event) -> bool {
        let (start, end) = (event.start, event.end.unwrap_or(event.start));
        if end < self.start || start > self.end {
            return false;
        }
        let ThreadTrack { cpu: cpu_track, python, .. } = &mut self.thread_tracks[event.thread.0 as usize];
        match event.detail {
            Detail::Scheduled { state, cpu }
                if end.since(start) >= SHORTEST_PAUSE.max(self.shortest_kept) =>
            {
                let cause = match state {
                    ThreadState::Preempted => Cause::Preempted,
                    ThreadState::Blocked => Cause::Blocked,
                    ThreadState::Stopped | ThreadState::Running | ThreadState::Ended => return false,
                };
                cpu_track.pauses.push(Pause { start, end, cause, cpu });
                return true;
            }
            Detail::Sample { stack, .. } => cpu_track.samples.push((start, stack)),
            Detail::Backtrace { stack, .. } => cpu_track.backtraces.push((start, stack)),
            Detail::PythonStack { stack, call: NameId::EMPTY } => {
                python.sampled.push(Stay { start, end, stack })
            }
            Detail::PythonStack { stack, .. } => python.at_calls.push(Stay { start, end, stack }),
            Detail::Flat(Flat::Usage(usage)) => cpu_track.waits.push((start, end, usage.waiting)),
            Detail::Flat(Flat::LibraryCall(call))
                if event.duration().is_some()
                    && is_for_collectives(self.trace.names.library_class(call.name), call.library) =>
            {
                cpu_track.collectives.push((start, end, call));
            }
            Detail::Flat(Flat::CompetingThread(competitor)) => {
                self.machines.competitors.push((event.thread, competitor))
            }
            Detail::Flat(Flat::Metric(metric))
                if matches!(metric.quantity, Quantity::Clock | Quantity::Throttle) =>
            {
                self.machines.metrics.push((start, event.thread, metric));
            }
            Detail::Range(..)
            | Detail::Mark(_)
            | Detail::OsCall(_)
            | Detail::ApiCall(_)
            | Detail::GpuWork(_)
            | Detail::MemoryUse(_)
            | Detail::Label(_)
            | Detail::Overhead(_)
            | Detail::Scheduled { .. }
            | Detail::Flat(_) => {}
        }
        false
    }

    fn add_span(&mut self, event: &Event, end: Nanos, span: VulkanSpan) {
        let (VulkanSpan { name, kind, device, queue, correlation }, start) = (span, event.start);
        let gpu = self.trace.gpus.id_of(self.trace.thread(event.thread).image, device);
        if end >= self.start && start <= self.end && self.filter.is_none_or(|filter| filter.has_gpu(gpu)) {
            let span = GpuSpan {
                start,
                end,
                name,
                kind,
                process: self.process_of(event.thread),
                queue,
                correlation,
            };
            self.gpu_tracks.entry(gpu).or_default().spans.push(span);
        }
    }

    fn add_work(&mut self, event: &Event, end: Nanos, work: &GpuWork, cache: &mut NameCache) {
        if self.filter.is_some_and(|filter| !filter.has_gpu(work.gpu)) {
            return;
        }
        let trace = self.trace;
        self.note_work_during(work.gpu, (event.start, end));
        if let Some(launch) = work.launch.filter(|_| end > self.end) {
            let first =
                self.cut_launches.entry(trace.process_of(event.thread).process).or_insert(launch.start);
            *first = launch.start.min(*first);
        }
        if end < self.start || event.start > self.end {
            return;
        }
        let name = WorkName::Other(memory_operation(&work.operation).unwrap_or(WHOLE_GRAPH));
        let (name, kind, bytes) = match work.operation {
            Operation::Kernel(kernel) => {
                let kind = match trace.names.kernel_class(kernel.name) {
                    KernelClass::Compute => WorkKind::Compute,
                    KernelClass::Collective | KernelClass::Communication => WorkKind::Communication,
                };
                (WorkName::Kernel(kernel.name), kind, 0)
            }
            Operation::CommandBuffer { name } => (WorkName::CommandBuffer(name), WorkKind::Compute, 0),
            Operation::Graph => (name, WorkKind::Compute, 0),
            Operation::Memset { bytes, .. } => (name, WorkKind::OtherCopy, bytes),
            Operation::Copy(copy) => {
                let is_blocking = |launch: Launch| trace.names.api_class(launch.name) == ApiClass::Copy;
                let kind = if let Some(migration) = copy.migration {
                    use MigrationCause::{Eviction, PageFault, SpeculativePrefetch};
                    let is_on_demand = matches!(migration.cause, PageFault | SpeculativePrefetch | Eviction);
                    if is_on_demand { WorkKind::MigrationOnDemand } else { WorkKind::OtherCopy }
                } else if [copy.source, copy.destination].contains(&MemoryKind::Pageable) {
                    WorkKind::PageableCopy
                } else if copy.direction != Direction::DeviceToDevice && work.launch.is_some_and(is_blocking)
                {
                    WorkKind::SynchronousCopy
                } else {
                    WorkKind::OtherCopy
                };
                (name, kind, copy.bytes)
            }
        };
        if let Some(launch) = work.launch {
            let track = &mut self.thread_tracks[launch.thread.0 as usize];
            track.launches += 1;
            track
                .cpu
                .communication_launches
                .extend((kind == WorkKind::Communication).then_some(launch.start));
        }
        self.gpu_tracks.entry(work.gpu).or_default().works.push(Work {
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
            graph_node: cache.graph_node(trace.thread(event.thread).image, work.graph_node),
            blocks_its_call: blocks_its_call(trace, work),
            migration: work.migration().map(|migration| migration.cause),
            form: self.forms.add(trace, event, work),
            operator_call: None,
        });
    }

    /// Doubles the shortest length that is kept. Returns how many calls, ranges and pauses are left.
    fn drop_shortest(&mut self) -> usize {
        let shortest = self.shortest_kept.saturating_mul(2).max(1000);
        self.shortest_kept = shortest;
        let prune = |track: &mut ThreadTrack| {
            track.calls.retain(|call| call.end.since(call.start) >= shortest);
            track.ranges.retain(|span| span.end.since(span.start) >= shortest);
            track.call_spans.retain(|span| span.end.since(span.start) >= shortest);
            track.overheads.retain(|span| span.end.since(span.start) >= shortest);
            track.cpu.pauses.retain(|pause| pause.end.since(pause.start) >= shortest);
            track.calls.len() + track.ranges.len() + track.overheads.len() + track.cpu.pauses.len()
        };
        self.thread_tracks.iter_mut().map(prune).sum()
    }

    /// A thread's creator is taken to be whoever last made a thread, or a process, before it was first seen.
    fn find_creators(&mut self) {
        let trace = self.trace;
        let mut creations: HashMap<_, Vec<(Nanos, ThreadId)>> = HashMap::new();
        for (thread, track) in self.threads() {
            let process = trace.process_of(thread);
            for call in track
                .calls
                .iter()
                .filter(|call| matches!(call.os_class, OsClass::ThreadCreate | OsClass::Fork))
            {
                let key = (&process.host, process.pid, call.os_class == OsClass::Fork);
                creations.entry(key).or_default().push((call.start, thread));
            }
        }
        for all in creations.values_mut() {
            all.sort_unstable();
        }
        for (thread, track) in (0..).map(ThreadId).zip(&mut self.thread_tracks) {
            let process = trace.process_of(thread);
            let is_main = trace.thread(thread).tid == process.pid;
            let key = (&process.host, if is_main { process.parent_pid } else { process.pid }, is_main);
            track.creation = creations.get(&key).zip(track.first_seen()).and_then(|(all, seen)| {
                let seen = if is_main { seen.min(process.start) } else { seen };
                all[..all.partition_point(|creation| creation.0 < seen)].last().copied()
            });
        }
    }
}

/// torch.profiler's number is the range's payload, and that of `emit_nvtx` is in its name.
fn sequenced(
    trace: &Trace,
    range: &Annotation,
    class: RangeClass,
    (start, end): (Nanos, Nanos),
) -> Option<Sequenced> {
    let text = trace.names.text(range.name);
    let number = match range.payload {
        Some(Payload::U64(number)) if class == RangeClass::Operator => number as u32,
        _ => text.split_once(", seq = ")?.1.split(',').next()?.parse().ok()?,
    };
    Some(Sequenced { start, end, number, is_backward: text.contains("Backward") })
}

fn classify(trace: &Trace, name: NameId, domain: NameId) -> (RangeClass, bool) {
    let (class, text) = (trace.names.range_class(name, domain), trace.names.text(name));
    let is_general = match class {
        RangeClass::PythonFrame => !Function::is_users_frame(&text),
        RangeClass::Module => true,
        RangeClass::Annotation | RangeClass::ProfilerStep => {
            is_named_like_a_step(&Spelling::Stem.of(trace, name))
        }
        RangeClass::OptimizerStep
        | RangeClass::DataLoading
        | RangeClass::GarbageCollection
        | RangeClass::Checkpoint
        | RangeClass::Compiling
        | RangeClass::Collective
        | RangeClass::Operator => false,
    };
    (class, is_general)
}

fn is_for_collectives(class: LibraryClass, library: Library) -> bool {
    class == LibraryClass::Collective && library != Library::Other
        || class == LibraryClass::Communication && library == Library::Nccl
}

/// This follows the section "API synchronization behavior" of CUDA's manual.
fn blocks_its_call(trace: &Trace, work: &GpuWork) -> bool {
    let (Operation::Copy(copy), Some(launch)) = (work.operation, work.launch) else { return false };
    let is_staged = [copy.source, copy.destination].contains(&MemoryKind::Pageable);
    let is_inline =
        copy.direction == Direction::HostToDevice && is_staged && copy.bytes <= LARGEST_INLINE_COPY;
    copy.direction != Direction::DeviceToDevice
        && !is_inline
        && (is_staged || trace.names.api_class(launch.name) == ApiClass::Copy)
}

fn os_call(trace: &Trace, event: &Event, end: Nanos, call: &OsCall, cache: &mut NameCache) -> Call {
    let class = trace.names.os_class(call.name);
    let subject_kind = *cache
        .subject_kinds
        .entry(call.subject)
        .or_insert_with(|| SubjectKind::of(&trace.names.text(call.subject)));
    // A futex call that returns a count has woken that many threads. Any other has waited.
    let is_waking = if class == OsClass::Futex { call.result > 0 } else { class.can_wake() };
    let mut cause = cause::of_os_call(class, subject_kind);
    if class == OsClass::Futex && is_waking {
        cause = Cause::OtherOsCall;
    } else if cause == Cause::Requests && trace.process_of(event.thread).rank.is_some() {
        // The ranks of a job connect to each other, and are not waiting for requests.
        cause = Cause::Socket;
    }
    Call {
        subject: call.subject,
        object: call.object,
        awaited: if class == OsClass::ChildWait { call.result.max(0) as u32 } else { call.holder },
        os_class: class,
        subject_kind,
        is_waking,
        was_answered: call.result > 0,
        is_unfinished: event.was_open_at_the_end,
        is_poll: event.duration().is_some()
            && call.result >= 0
            && matches!(class, OsClass::Poll | OsClass::Epoll),
        ..Call::plain(event.start, end, call.name, cause)
    }
}
