//! How much time each kernel, range and call takes in one run.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;
use serde::Serialize;

use super::measurement::{Measurement, Median, PARTS};
use super::sample::Sample;
use crate::cause::Cause;
use crate::finger::Finger;
use crate::intervals::IntervalSet;
use crate::spelling::Spelling;
use crate::steps::{Step, Steps};
use crate::texts::Digest;
use crate::timeline::{Timeline, WorkKind, WorkName};
use cutrace_model::Nanos;
use cutrace_model::{NameId, RangeClass, SpanKind, Trace, WHOLE_GRAPH};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Step,
    /// A step with the time until the next.
    Cycle,
    Kernel,
    Memory,
    Range,
    CudaCall,
    OsCall,
    /// All kernels that compute, together.
    AllKernels,
    Stalls,
    VulkanCall,
    CommandBuffer,
    AllCommandBuffers,
    RenderPass,
    /// A debug label of Vulkan, by its time on the GPU.
    Label,
    /// A dispatch, a draw, a copy or a run of secondary command buffers.
    Command,
}

impl Category {
    fn of_span(kind: SpanKind) -> Self {
        match kind {
            SpanKind::RenderPass => Self::RenderPass,
            SpanKind::Label | SpanKind::QueueLabel => Self::Label,
            SpanKind::Dispatch
            | SpanKind::Draw
            | SpanKind::Copy
            | SpanKind::Secondary
            | SpanKind::Unknown => Self::Command,
        }
    }

    /// If it stands for all of another category together, that one.
    pub(super) fn members(self) -> Option<Self> {
        let sums = [(Self::AllKernels, Self::Kernel), (Self::AllCommandBuffers, Self::CommandBuffer)];
        sums.into_iter().find(|sum| sum.0 == self).map(|sum| sum.1)
    }

    /// Whether it is time in which a GPU computes or draws.
    pub(super) fn is_on_gpu(self) -> bool {
        matches!(self, Self::Kernel | Self::CommandBuffer | Self::RenderPass | Self::Label | Self::Command)
            || self.members().is_some()
    }
}

/// What is measured, by the ids of one trace.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    Step,
    Cycle,
    AllKernels,
    AllCommandBuffers,
    Work(WorkName),
    Span(Category, NameId),
    /// A range, with those of the other layers.
    Layers(NameId),
    Host(Category, NameId),
}

/// What is measured, in a form that two traces share: its category and its name.
pub type Identity = (Category, Digest);

impl Key {
    pub fn name(self, trace: &Trace) -> String {
        match self {
            Self::Step => String::new(),
            Self::Cycle => "from one step to the next".into(),
            Self::AllKernels => "all kernels".into(),
            Self::AllCommandBuffers => "all command buffers".into(),
            Self::Span(_, name) => Spelling::Mangled.of(trace, name),
            Self::Layers(name) => Spelling::Layers.of(trace, name),
            Self::Work(name) => name.text(trace),
            Self::Host(Category::Range, name) => Spelling::Stem.of(trace, name),
            Self::Host(_, name) => Spelling::Unversioned.of(trace, name),
        }
    }

    pub fn identity(self, trace: &Trace) -> Identity {
        let category = match self {
            Self::Step => Category::Step,
            Self::Cycle => Category::Cycle,
            Self::AllKernels => Category::AllKernels,
            Self::Layers(_) => Category::Range,
            Self::Work(WorkName::Other(text)) if text != WHOLE_GRAPH => Category::Memory,
            Self::AllCommandBuffers => Category::AllCommandBuffers,
            Self::Work(WorkName::CommandBuffer(_)) => Category::CommandBuffer,
            Self::Work(_) => Category::Kernel,
            Self::Span(category, _) | Self::Host(category, _) => category,
        };
        (category, Digest::of(&self.name(trace)))
    }
}

pub type Run = BTreeMap<Identity, (Key, Measurement)>;

struct Instance {
    issued: Nanos,
    nanos: u64,
    /// The part that the gate does not hold against the program.
    excused: u64,
    process: u32,
}

/// The ranges of layers, such as `blocks.N`, of which the runs have different ones. They are compared as one.
pub fn uneven_layers(timelines: [&Timeline; 2]) -> BTreeSet<Digest> {
    let [a, b] = timelines.map(|timeline| {
        let ranges =
            timeline.thread_tracks.iter().flat_map(|track| &track.ranges).filter(|range| range.is_whole);
        let names: hashbrown::HashSet<NameId> = ranges.map(|range| range.name).collect();
        let spell =
            |name| [Spelling::Layers, Spelling::Stem].map(|how| Digest::of(&how.of(timeline.trace, name)));
        names.into_iter().map(spell).filter(|[layers, stem]| layers != stem).collect::<BTreeSet<_>>()
    });
    a.symmetric_difference(&b).map(|&[layers, _]| layers).collect()
}

fn instances(
    timeline: &Timeline,
    uneven_layers: &BTreeSet<Digest>,
) -> BTreeMap<Identity, (Key, Vec<Instance>)> {
    let mut by_key: HashMap<Key, Vec<Instance>> = HashMap::new();
    let mut add = |key, process, issued, nanos, excused| {
        by_key.entry(key).or_default().push(Instance { issued, nanos, excused, process })
    };
    for work in timeline
        .gpu_tracks
        .values()
        .flat_map(|gpu_track| &gpu_track.works)
        .filter(|work| timeline.has_process(work.process))
    {
        let issued = work.launch.map_or(work.start, |launch| launch.start);
        add(Key::Work(work.name), work.process, issued, work.end.since(work.start), 0);
        if work.kind == WorkKind::Compute {
            let all = if work.is_of_vulkan() { Key::AllCommandBuffers } else { Key::AllKernels };
            add(all, work.process, issued, work.end.since(work.start), 0);
        }
    }
    let mut submits = HashMap::new();
    for (thread, track) in timeline.threads() {
        let own = track.calls.iter().filter(|call| call.is_of_vulkan && call.object != 0);
        submits.extend(own.map(|call| ((timeline.process_of(thread), call.object), call.start)));
    }
    for span in timeline.spans() {
        let issued = submits.get(&(span.process, span.correlation)).copied().unwrap_or(span.start);
        add(
            Key::Span(Category::of_span(span.kind), span.name),
            span.process,
            issued,
            span.end.since(span.start),
            0,
        );
    }
    for (thread, track) in timeline.threads().filter(|&(thread, _)| timeline.is_chosen(thread)) {
        let process = timeline.process_of(thread);
        for call in &track.calls {
            let category = if call.is_of_vulkan {
                Category::VulkanCall
            } else if call.is_api {
                Category::CudaCall
            } else {
                Category::OsCall
            };
            add(Key::Host(category, call.name), process, call.start, call.end.since(call.start), 0);
        }
        let waits = track.calls.iter().filter(|call| {
            matches!(
                call.cause,
                Cause::Sleep | Cause::Wait | Cause::Requests | Cause::Synchronisation | Cause::Presenting
            )
        });
        let waits = IntervalSet::new(waits.map(|call| (call.start, call.end)).collect());
        for range in track.ranges.iter().filter(|range| range.is_whole) {
            // A framework's own host code varies from run to run by more than one run shows. The step stands for it.
            let is_the_frameworks =
                range.is_operator() || matches!(range.class, RangeClass::PythonFrame | RangeClass::Module);
            let excused = if is_the_frameworks {
                range.end.since(range.start)
            } else {
                waits.within(range.start, range.end)
            };
            add(
                Key::Host(Category::Range, range.name),
                process,
                range.start,
                range.end.since(range.start),
                excused,
            );
        }
    }
    let mut by_name = BTreeMap::new();
    for (mut key, instances) in by_key {
        if let Key::Host(Category::Range, name) = key
            && uneven_layers.contains(&Key::Layers(name).identity(timeline.trace).1)
        {
            key = Key::Layers(name);
        }
        by_name.entry(key.identity(timeline.trace)).or_insert((key, Vec::new())).1.extend(instances);
    }
    by_name
}

/// With steps, only what is issued from the first to the last.
pub fn sample(
    timeline: &Timeline,
    steps: Option<&Steps>,
    uneven_layers: &BTreeSet<Digest>,
) -> impl Iterator<Item = (Identity, Key, Sample)> {
    let (parts, mut of_steps) = (steps.map(StepParts::new), Vec::new());
    if let Some((steps, parts)) = steps.zip(parts.as_ref()) {
        let mut add = |key: Key, sample| of_steps.push((key.identity(timeline.trace), key, sample));
        add(Key::Step, parts.of_steps(|part, _| part.iter().map(Step::nanos).sum()));
        if !steps.are_served(timeline) {
            let cycles = parts.of_steps(|part, next| {
                next.map_or(part[part.len() - 1].end, |next| next.start).since(part[0].start)
            });
            add(Key::Cycle, cycles);
        }
    }
    let sample = move |(identity, (key, mut instances)): (_, (Key, Vec<Instance>))| {
        let sample = match &parts {
            Some(parts) => parts.sample(&instances)?,
            None => by_instance(&mut instances),
        };
        let total =
            |of: fn(&Instance) -> u64| instances.iter().map(|instance| of(instance) as f64).sum::<f64>();
        let instance = matches!(key, Key::Work(_) | Key::Span(..))
            .then(|| Median::of(instances.iter().map(|one| one.nanos as f64).collect()));
        let (total, excused) = (total(|instance| instance.nanos), total(|instance| instance.excused));
        Some((identity, key, Sample { total, excused, instance: instance.flatten(), ..sample }))
    };
    instances(timeline, uneven_layers).into_iter().filter_map(sample).chain(of_steps)
}

pub fn measure(timeline: &Timeline, steps: Option<&Steps>, uneven_layers: &BTreeSet<Digest>) -> Run {
    let measure = if steps.is_some() { Sample::per_step } else { Sample::in_all };
    sample(timeline, steps, uneven_layers)
        .map(|(identity, key, sample)| (identity, (key, measure(sample))))
        .collect()
}

fn parts_of<T>(all: &[T], count: usize) -> impl Iterator<Item = &[T]> {
    (0..count).map(move |part| &all[all.len() * part / count..all.len() * (part + 1) / count])
}

fn by_instance(instances: &mut [Instance]) -> Sample {
    instances.sort_unstable_by_key(|instance| instance.issued);
    let mean = |part: &[Instance]| {
        part.iter().map(|instance| instance.nanos as f64).sum::<f64>() / part.len() as f64
    };
    let parts = parts_of(instances, PARTS.min(instances.len())).map(mean).collect();
    Sample { parts, count: instances.len() as f64, ..Sample::default() }
}

/// Each process's steps, cut into the same number of parts. Figures are the mean of those processes.
struct StepParts<'a> {
    by_process: BTreeMap<u32, Vec<&'a [Step]>>,
    /// It has the most steps, which stand in for those of a process with none, such as a data loader.
    lead: u32,
}

impl<'a> StepParts<'a> {
    fn new(steps: &'a Steps) -> Self {
        let lead = steps.by_process().max_by_key(|steps| steps.len()).unwrap_or(&steps.all);
        let count = PARTS.min(lead.len());
        let enough = steps.by_process().filter(|steps| steps.len() >= count);
        Self {
            by_process: enough.map(|steps| (steps[0].process, parts_of(steps, count).collect())).collect(),
            lead: lead[0].process,
        }
    }

    fn share(&self, part: &[Step]) -> f64 {
        1.0 / (part.len() * self.by_process.len()) as f64
    }

    fn zeros(&self) -> Vec<f64> {
        vec![0.0; self.by_process[&self.lead].len()]
    }

    /// `nanos` is given a part, and the step after it.
    fn of_steps(&self, nanos: impl Fn(&[Step], Option<&Step>) -> u64) -> Sample {
        let mut totals = self.zeros();
        for parts in self.by_process.values() {
            for (at, part) in parts.iter().enumerate() {
                totals[at] += nanos(part, parts.get(at + 1).map(|next| &next[0])) as f64 * self.share(part);
            }
        }
        Sample { parts: totals, count: 1.0, ..Sample::default() }
    }

    fn sample(&self, instances: &[Instance]) -> Option<Sample> {
        let (mut totals, mut count) = (self.zeros(), 0.0);
        for of_process in instances.chunk_by(|one, next| one.process == next.process) {
            let parts = self.by_process.get(&of_process[0].process).unwrap_or(&self.by_process[&self.lead]);
            let (finger, end) = (Finger::default(), parts.last()?.last()?.issued.1);
            for instance in of_process.iter().filter(|instance| instance.issued < end) {
                if let Some(at) =
                    finger.find(parts, |part| part[0].issued.0 <= instance.issued).checked_sub(1)
                {
                    totals[at] += instance.nanos as f64 * self.share(parts[at]);
                    count += self.share(parts[at]) / parts.len() as f64;
                }
            }
        }
        (count > 0.0).then(|| Sample { parts: totals, count, ..Sample::default() })
    }
}
