//! Puts the trace's own events on their tracks.
//!
//! The analysis keeps only what it needs of them: no nested call, no counter of a name, no shape. So they are read again.

use hashbrown::{HashMap, HashSet};

use super::item::{CallKey, Details, Item, Lead, Owner, Track, TrackKind, flags};
use super::label::{Colour, Label, Name};
use super::properties::{self, Property};
use super::sieve::Sieve;
use super::stacks::CallStacks;
use cutrace_analysis::cause::{self, Cause, SubjectKind};
use cutrace_analysis::python;
use cutrace_analysis::queues::{self, QueueNames};
use cutrace_analysis::spelling::memory_operation;
use cutrace_analysis::timeline::{Timeline, WorkName};
use cutrace_model::{
    Annotation, Api, ApiCall, Detail, Event, Flat, GpuId, GpuWork, KernelClass, LibraryCall, LibraryClass,
    NameId, Nanos, Operation, OsCall, RangeClass, Selection, Style, VulkanSpan, WHOLE_GRAPH,
};

/// A GPU's further streams share one track.
const MOST_STREAMS: usize = 64;
/// The classes of more names than this are found anew each time, since every range may have a name of its own.
const MOST_CLASSES: usize = 100_000;

pub struct Reader<'a, 'b> {
    timeline: &'a Timeline<'a>,
    sieve: &'b mut Sieve<'a>,
    /// When the first work was launched. Nothing that ends before it is wanted.
    earliest: Nanos,
    streams: HashMap<GpuId, HashSet<TrackKind>>,
    classes: HashMap<(NameId, NameId), RangeClass>,
    pub stacks: CallStacks,
    pub queue_names: QueueNames,
}

fn flags_of(event: &Event) -> u8 {
    let is_unfinished = event.is_unfinished();
    let all = [
        (event.cut.at_start, flags::BEGAN_EARLIER),
        (event.cut.at_end, flags::ENDED_LATER),
        (is_unfinished && event.was_open_at_the_end, flags::UNFINISHED),
        (is_unfinished && !event.was_open_at_the_end, flags::END_LOST),
        (event.is_instant(), flags::INSTANT),
    ];
    all.into_iter().filter(|(is_so, _)| *is_so).map(|(_, flag)| flag).sum()
}

fn details(depth: u32, properties: impl IntoIterator<Item = Property>) -> Details {
    Details { depth, properties: properties.into_iter().collect(), ..Details::default() }
}

impl<'a, 'b> Reader<'a, 'b> {
    pub fn read(timeline: &'a Timeline<'a>, sieve: &'b mut Sieve<'a>, earliest: Nanos) -> Self {
        let mut reader = Self {
            timeline,
            sieve,
            earliest,
            streams: HashMap::new(),
            classes: HashMap::new(),
            stacks: CallStacks::default(),
            queue_names: QueueNames::default(),
        };
        let shown = Selection { time: Some(earliest..=timeline.end), ..Selection::default() };
        timeline.trace.read_ahead(&shown, |event| reader.observe(event));
        reader.stacks.arrange();
        reader
    }

    fn end_of(&self, event: &Event) -> Nanos {
        let trace = self.timeline.trace;
        let process_end = || trace.process_of(event.thread).end.unwrap_or(trace.duration);
        event.end.or(event.was_open_at_the_end.then(process_end)).unwrap_or(event.start).max(event.start)
    }

    fn observe(&mut self, event: &Event) {
        self.queue_names.observe(self.timeline.trace, event);
        if event.start > self.timeline.end || self.end_of(event) < self.earliest {
            return;
        }
        match event.detail {
            Detail::GpuWork(ref work) => self.add_work(event, work),
            Detail::Flat(Flat::VulkanSpan(span)) => self.add_span(event, span),
            _ if !self.timeline.is_chosen(event.thread) => {}
            Detail::Range(ref range, style) => self.add_range(event, range, style),
            Detail::Mark(ref mark) => {
                let label = Label { name: Name::Given(mark.name), colour: Colour::Range, noun: "mark" };
                self.add_to_thread(event, TrackKind::Marks, label, || {
                    details(0, properties::of_annotation(mark, true))
                });
            }
            Detail::ApiCall(ref call) => self.add_api_call(event, call),
            Detail::OsCall(ref call) => self.add_os_call(event, call),
            Detail::Flat(Flat::LibraryCall(ref call)) => self.add_library_call(event, call),
            Detail::Overhead(overhead) => {
                // The kinds are ours, and say nothing of another profiler's.
                let text = if self.timeline.is_ours() { overhead.description() } else { "Profiler overhead" };
                let (name, colour) = (Name::Fixed(text), Colour::Cause(Cause::Tracer));
                let label = Label { name, colour, noun: "overhead" };
                self.add_to_thread(event, TrackKind::Calls, label, || details(u32::MAX, []));
            }
            Detail::Backtrace { stack, .. } => self.stacks.native.push((event.thread, event.start, stack)),
            Detail::PythonStack { stack, call } if call != NameId::EMPTY => {
                self.stacks.python.push((event.thread, event.start, stack));
            }
            Detail::PythonStack { .. }
            | Detail::MemoryUse(_)
            | Detail::Label(_)
            | Detail::Scheduled { .. }
            | Detail::Sample { .. }
            | Detail::Flat(_) => {}
        }
    }

    fn add(&mut self, event: &Event, track: Track, label: Label, details: impl FnOnce() -> Details) {
        let item = Item { track, start: event.start, end: self.end_of(event), label };
        self.sieve.add(item, || Details { flags: flags_of(event), ..details() });
    }

    fn add_to_thread(
        &mut self,
        event: &Event,
        kind: TrackKind,
        label: Label,
        details: impl FnOnce() -> Details,
    ) {
        self.add(event, Track { owner: Owner::Thread(event.thread), kind }, label, details);
    }

    fn stream_track(&mut self, gpu: GpuId, kind: TrackKind) -> TrackKind {
        let streams = self.streams.entry(gpu).or_default();
        if streams.len() < MOST_STREAMS {
            streams.insert(kind);
        }
        if streams.contains(&kind) { kind } else { TrackKind::OtherStreams }
    }

    fn add_work(&mut self, event: &Event, work: &GpuWork) {
        if !self.timeline.gpu_tracks.contains_key(&work.gpu) || self.end_of(event) < self.timeline.start {
            return;
        }
        let other = WorkName::Other(memory_operation(&work.operation).unwrap_or(WHOLE_GRAPH));
        let (name, colour, noun) = match work.operation {
            Operation::Kernel(kernel) => {
                let colour = match self.timeline.trace.names.kernel_class(kernel.name) {
                    KernelClass::Compute => Colour::Compute,
                    KernelClass::Collective | KernelClass::Communication => Colour::Communication,
                };
                (WorkName::Kernel(kernel.name), colour, "kernel")
            }
            Operation::CommandBuffer { name } => {
                (WorkName::CommandBuffer(name), Colour::Compute, queues::noun_of(None))
            }
            Operation::Graph => (other, Colour::Compute, "graph"),
            Operation::Memset { .. } => (other, Colour::Copies, "memset"),
            Operation::Copy(_) => (other, Colour::Copies, "copy"),
        };
        let (process, id) = (self.timeline.process_of(event.thread), work.stream);
        let kind = if event.is_of_vulkan() {
            TrackKind::Queue { process, id }
        } else if work.migration().is_some() {
            TrackKind::Migrations
        } else {
            self.stream_track(work.gpu, TrackKind::Stream { process, id })
        };
        let track = Track { owner: Owner::Gpu(work.gpu), kind };
        self.add(event, track, Label { name: Name::Work(name), colour, noun }, || {
            let stream = (kind == TrackKind::OtherStreams).then_some(Property::Stream(id));
            let lead = work.launch.map_or(Lead::Nowhere, |launch| {
                Lead::Launch(CallKey { thread: launch.thread, start: launch.start, name: launch.name })
            });
            Details {
                lead,
                ..details(queues::depth_of(None), properties::of_work(work).into_iter().chain(stream))
            }
        });
    }

    fn add_span(&mut self, event: &Event, span: VulkanSpan) {
        let trace = self.timeline.trace;
        let gpu = trace.gpus.id_of(trace.thread(event.thread).image, span.device);
        if self.timeline.gpu_tracks.contains_key(&gpu) {
            let kind = TrackKind::Queue { process: self.timeline.process_of(event.thread), id: span.queue };
            let label = Label { name: Name::Given(span.name), colour: Colour::Pass, noun: span.kind.name() };
            let depth = queues::depth_of(Some(span.kind));
            self.add(event, Track { owner: Owner::Gpu(gpu), kind }, label, || details(depth, []));
        }
    }

    fn add_range(&mut self, event: &Event, range: &Annotation, style: Style) {
        if self.classes.len() > MOST_CLASSES {
            self.classes.clear();
        }
        let find_class = || {
            let names = &self.timeline.trace.names;
            let class = names.range_class(range.name, range.domain);
            // torch.profiler records a module's call among the frames of Python.
            let is_a_module =
                class == RangeClass::PythonFrame && names.text(range.name).starts_with(python::MODULE);
            if is_a_module { RangeClass::Module } else { class }
        };
        let label = Label::of_range(
            range.name,
            *self.classes.entry((range.name, range.domain)).or_insert_with(find_class),
        );
        let (kind, depth) = match style {
            Style::PushPop { depth } if label.colour == Colour::Python => (TrackKind::Python, depth),
            Style::PushPop { depth } => (TrackKind::Ranges, depth),
            Style::StartEnd { .. } => (TrackKind::StartEndRanges, 0),
        };
        let is_the_users = label.colour == Colour::Range;
        self.add_to_thread(event, kind, label, || {
            details(depth, properties::of_annotation(range, is_the_users))
        });
    }

    fn add_api_call(&mut self, event: &Event, call: &ApiCall) {
        let is_of_vulkan = call.api == Api::Vulkan;
        let colour =
            Colour::Cause(cause::of_api_call(self.timeline.trace.names.api_class(call.name), is_of_vulkan));
        let noun = if is_of_vulkan { "Vulkan call" } else { "CUDA call" };
        let label = Label { name: Name::Call(call.name, NameId::EMPTY), colour, noun };
        let depth = 1 + u32::from(call.api == Api::DriverForRuntime);
        let result = (call.result != 0).then_some(Property::Returned(call.code()));
        self.add_to_thread(event, TrackKind::Calls, label, || details(depth, result));
    }

    fn add_os_call(&mut self, event: &Event, call: &OsCall) {
        // The analysis knows better what an outermost call waited for, and the idle time is coloured by that.
        let (names, calls) = (&self.timeline.trace.names, &self.timeline.thread_track(event.thread).calls);
        let analysed = calls.get(calls.partition_point(|other| other.start < event.start));
        let cause =
            analysed.filter(|other| (other.start, other.name) == (event.start, call.name)).map_or_else(
                || cause::of_os_call(names.os_class(call.name), SubjectKind::of(&names.text(call.subject))),
                |analysed| analysed.cause,
            );
        let label = Label {
            name: Name::Call(call.name, call.subject),
            colour: Colour::Cause(cause),
            noun: "OS call",
        };
        // Nsight Systems stores 0 for every call, so 0 says nothing.
        let outcome = [
            (call.result != 0).then_some(Property::Returned(call.result)),
            (call.errno != 0).then_some(Property::Errno(call.errno)),
        ];
        let depth = call.nesting.saturating_add(3);
        self.add_to_thread(event, TrackKind::Calls, label, || details(depth, outcome.into_iter().flatten()));
    }

    fn add_library_call(&mut self, event: &Event, call: &LibraryCall) {
        let is_a_swap = self.timeline.trace.names.library_class(call.name) == LibraryClass::Frame;
        let cause = if is_a_swap { Some(Cause::Presenting) } else { cause::of_library_call(call.library) };
        let colour = Colour::Cause(cause.unwrap_or(Cause::HostCode));
        let label = Label { name: Name::Call(call.name, NameId::EMPTY), colour, noun: "library call" };
        let known = [
            (call.bytes > 0).then_some(Property::Bytes(call.bytes)),
            (call.arguments != NameId::EMPTY).then_some(Property::Fields([call.arguments, NameId::EMPTY])),
        ];
        self.add_to_thread(event, TrackKind::Calls, label, || details(0, known.into_iter().flatten()));
    }
}
