//! The diagnosis of one timeline. Users' scripts read the names of the fields here.

use std::cmp::Reverse;

use cutrace_model::{Filter, Image, RangeClass, Source, Trace};
use cutrace_text::{duration, percent};
use serde::{Serialize, Serializer};

use super::facts::{Facts, Subject, busy_parts};
use super::hang::{self, Verdict};
use super::words::cut_to_size;
use super::{
    Collectives, CriticalPath, Explainer, Finding, FrameReport, MemoryReport, Rank, StepReport, Supposition,
    WhatIf, blame, collectives, findings, ranks, slow_steps,
};
use crate::cause::Cause;
use crate::counters;
use crate::dependencies::Graph;
use crate::flops::Utilisation;
use crate::hardware::Hardware;
use crate::spelling::Spelling;
use crate::steps::Steps;
use crate::timeline::{Span, Timeline};

/// What the user has asked besides.
#[derive(Default)]
pub struct Questions {
    /// The range that marks a step.
    pub step: Option<String>,
    pub what_if: Vec<Supposition>,
    pub hardware: Hardware,
}

#[derive(Serialize)]
pub struct Diagnosis {
    /// A hang is first, and then the finding whose cure would gain most.
    pub findings: Vec<Finding>,
    pub gpus: Vec<GpuTime>,
    /// In JSON it is null if no GEMM, convolution or attention has both its shapes and its GPU work in the trace.
    #[serde(serialize_with = "if_counted")]
    pub flops: Utilisation,
    /// `None` if the trace has no allocations.
    pub memory: Option<MemoryReport>,
    pub steps: Option<StepReport>,
    /// One for each process that has frames. In JSON it is there only if some has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<FrameReport>,
    /// Empty unless several processes take steps. The slowest first.
    pub ranks: Vec<Rank>,
    pub critical_path: Option<CriticalPath>,
    pub collectives: Collectives,
    /// `None` unless it was asked for.
    pub what_if: Option<WhatIf>,
    pub start_ns: i64,
    pub end_ns: i64,
    /// The time without start-up, shutdown and waiting for requests.
    #[serde(skip)]
    pub(super) steady_ns: u64,
    /// What limits the diagnosis, and what is set apart from it.
    pub notes: Vec<String>,
    /// What the trace lacks.
    pub warnings: Vec<String>,
}

fn if_counted<S: Serializer>(utilisation: &Utilisation, serializer: S) -> Result<S::Ok, S::Error> {
    Some(utilisation).filter(|own| own.flops > 0.0).serialize(serializer)
}

/// The four parts add up to the wall time. Overlap counts as the first of them that it can.
#[derive(Serialize)]
pub struct GpuTime {
    pub gpu: u32,
    pub name: String,
    /// The host and the rank of the first process that used it.
    pub host: String,
    pub rank: Option<u32>,
    pub wall_ns: u64,
    pub compute_ns: u64,
    pub communication_ns: u64,
    pub copies_ns: u64,
    pub idle_ns: u64,
    /// The causes add up to the idle time. The largest is first.
    pub idle_causes: Vec<IdleCause>,
}

#[derive(Serialize)]
pub struct IdleCause {
    pub cause: Cause,
    /// The range around host code. A name of over 500 bytes is cut, and ends with `…`.
    pub range: Option<String>,
    pub time_ns: u64,
}

impl Diagnosis {
    pub fn of(timeline: &Timeline, steps: Option<&Steps>, what_if: &[Supposition]) -> Self {
        let (trace, filter) = (timeline.trace, timeline.filter);
        let mut whole = Self::of_part(timeline, steps, what_if);
        whole.memory = MemoryReport::of(trace, filter, &timeline.memory, steps, &mut whole.findings);
        whole.with_any_hang(trace, filter)
    }

    /// A hang is looked for in the whole trace, however little of that a timeline holds.
    pub(super) fn with_any_hang(mut self, trace: &Trace, filter: Option<&Filter>) -> Self {
        match hang::find(trace, filter) {
            Some(Verdict::Hang(case)) => {
                let nanos = case.time.end.0.max(self.end_ns).abs_diff(self.start_ns);
                findings::hang::put_first(&mut self.findings, case, nanos);
            }
            Some(Verdict::Unsure(note)) => self.notes.insert(0, note),
            None => {}
        }
        self
    }

    pub(super) fn of_part(timeline: &Timeline, steps: Option<&Steps>, what_if: &[Supposition]) -> Self {
        let explainer = Explainer::new(timeline, steps);
        let graph = Graph::new(timeline, &explainer.wakers, &explainer.hand_offs);
        let step_report = steps.map(|steps| slow_steps::report(&explainer, steps));
        let facts = Facts::new(&explainer, &graph, steps);
        let lateness = collectives::lateness(&facts);
        let critical_path = CriticalPath::of(&facts);
        let gpus: Vec<_> = facts.subjects.iter().filter_map(|subject| gpu_time(timeline, subject)).collect();
        let doubts =
            [findings::unexplained(&facts, &lateness), hidden_waits(timeline, critical_path.as_ref(), &gpus)];
        let frames = FrameReport::all(&facts);
        let findings = findings::all(&facts, step_report.as_ref(), &frames, &lateness);
        let advice = missing_lines(timeline).filter(|_| !findings.is_empty());
        Self {
            findings,
            critical_path,
            collectives: Collectives::of(&facts, &lateness),
            what_if: WhatIf::of(&facts, what_if),
            gpus,
            flops: Utilisation::of(timeline),
            memory: None,
            notes: doubts.into_iter().flatten().chain(notes(&facts)).chain(advice).collect(),
            ranks: ranks::compare(&facts),
            steady_ns: facts.steady_nanos(),
            steps: step_report,
            frames,
            start_ns: timeline.start.0,
            end_ns: timeline.end.0,
            warnings: timeline.trace.caveats(),
        }
    }
}

/// Host code can hardly set the pace of GPUs that are never idle, unless it is waiting for them.
fn hidden_waits(timeline: &Timeline, path: Option<&CriticalPath>, gpus: &[GpuTime]) -> Option<String> {
    let (path, are_busy) = (path?, !gpus.is_empty() && gpus.iter().all(|gpu| gpu.idle_ns < gpu.wall_ns / 20));
    let host_code = path.parts.iter().find(|part| part.kind == Cause::HostCode.name())?;
    (are_busy && host_code.time_ns > path.time_ns / 2).then(|| {
        let (api, work) = if timeline.has_only_vulkan() { ("Vulkan", "command buffer") } else { ("CUDA", "kernel") };
        format!(
            "The critical path lies in host code, though the GPU is nearly always busy. That code may be waiting for the \
             GPU with no {api} call, as by polling mapped memory. A faster {work} would then gain more than a replay says."
        )
    })
}

/// How to get the lines of a Python program whose trace has none.
fn missing_lines(timeline: &Timeline) -> Option<String> {
    let trace = timeline.trace;
    let is_frame = |range: &Span| range.class == RangeClass::PythonFrame;
    let has_frames =
        timeline.threads().any(|(_, track)| track.python.has_stacks() || track.ranges.iter().any(is_frame));
    let is_python = |image: &Image| {
        let program = image.command.first().and_then(|path| path.rsplit('/').next());
        program.into_iter().chain([&image.name[..]]).any(|name| name.starts_with("python"))
    };
    let has_operators = || timeline.threads().any(|(_, track)| track.ranges.iter().any(Span::is_operator));
    let how = if has_frames || trace.session.records(Source::Python) {
        None
    } else if trace.is_from_torch_profiler() {
        Some("give torch.profiler with_stack=True, or record with `cutrace profile --python`")
    } else {
        (trace.images.iter().any(is_python) || has_operators())
            .then_some("record with `cutrace profile --python`")
    };
    how.map(|how| {
        format!("The trace has no Python stacks. For the line of your code behind each finding, {how}.")
    })
}

pub(super) fn gpu_time(timeline: &Timeline, Subject { gpu, blames, .. }: &Subject) -> Option<GpuTime> {
    let ((gpu, gpu_track), trace) = ((*gpu)?, timeline.trace);
    let [compute_ns, communication_ns, copies_ns] = busy_parts(gpu_track, timeline.start, timeline.end);
    let cause = |(&(cause, range), blame): (&blame::Reason, &blame::Blame)| IdleCause {
        cause,
        range: range.map(|name| cut_to_size(Spelling::Stem.of(trace, name))),
        time_ns: blame.nanos,
    };
    let mut idle_causes: Vec<IdleCause> = blames.by_reason.iter().map(cause).collect();
    idle_causes.sort_by_key(|cause| Reverse(cause.time_ns));
    let user = trace
        .images
        .iter()
        .rfind(|image| gpu_track.works.first().is_some_and(|work| work.process == image.process))?;
    let wall = timeline.end.since(timeline.start);
    Some(GpuTime {
        gpu: gpu.0,
        name: trace.gpus.get(gpu).shown_name().into(),
        host: user.host.clone(),
        rank: user.rank.filter(|_| gpu_track.works.iter().all(|work| work.process == user.process)),
        wall_ns: wall,
        compute_ns,
        communication_ns,
        copies_ns,
        idle_ns: wall.saturating_sub(compute_ns + communication_ns + copies_ns),
        idle_causes,
    })
}

fn notes(facts: &Facts) -> Vec<String> {
    let (timeline, trace) = (facts.timeline, facts.timeline.trace);
    let mut notes: Vec<String> = trace.alignment().map(String::from).into_iter().collect();
    if trace.is_from_cut_json() {
        notes.push(
            "What looks like idle time may be work that the cut file lacks, so it gets no finding.".into(),
        );
    }
    notes.extend(counters::caveat(trace).filter(|_| !timeline.gpu_tracks.is_empty()));
    if timeline.gpu_tracks.is_empty() {
        // Why CUDA has no work says nothing about a program that draws.
        let why = trace
            .why_empty(Source::Gpu)
            .filter(|_| timeline.frame_loops.is_empty())
            .map_or(String::new(), |why| format!(" {why}"));
        notes.push(format!("There is no GPU work here, so the findings are about the host alone.{why}"));
    }
    let most = |nanos: &dyn Fn(&Subject) -> u64| {
        let (nanos, steady) =
            facts.subjects.iter().map(|subject| (nanos(subject), subject.steady_nanos)).max()?;
        findings::matters(nanos, steady)
            .then(|| format!("{} ({})", duration(nanos as i64), percent(nanos, steady)))
    };
    if let Some(time) = most(&|subject| subject.blames.nanos(|cause| cause == Cause::WithinError)) {
        let better = if timeline.has_only_vulkan() {
            "A driver with calibrated timestamps gives a smaller error."
        } else {
            "CUPTI's times are exact enough."
        };
        notes.push(format!(
            "{time} is in gaps that are no longer than the error of their times, and has no finding. {better}"
        ));
    }
    if let Some(time) = most(&|subject| {
        subject.blames.by_reason.get(&(Cause::Unknown, None)).map_or(0, |blame| blame.without_launch)
    }) {
        notes.push(format!("{time} of idle time has no known cause, because the calls that launched the next work are not in the trace."));
    }
    let serving = facts
        .subjects
        .iter()
        .map(|subject| subject.blames.nanos(|cause| cause == Cause::Requests))
        .max()
        .unwrap_or(0);
    if findings::matters(serving, timeline.end.since(timeline.start)) {
        notes.push(format!(
            "{} was spent waiting for requests, which is no fault. Percentages leave it out.",
            duration(serving as i64)
        ));
    }
    let host_code =
        most(&|subject| subject.blames.nanos(|cause| matches!(cause, Cause::HostCode | Cause::Unknown)));
    if !timeline.gpu_tracks.is_empty() && !timeline.has_os_calls && host_code.is_some() {
        let is_imported = trace.is_from_torch_profiler() || !timeline.is_ours();
        let own = trace.why_empty(Source::Osrt).filter(|_| !is_imported);
        let why = own.unwrap_or("`cutrace profile` records them by default.");
        notes.push(format!("The trace has no OS calls, so time in files, sockets, locks and sleeps counts as host code. {why}"));
    }
    if timeline
        .gpu_tracks
        .values()
        .flat_map(|gpu_track| &gpu_track.works)
        .any(|work| !timeline.has_process(work.process))
    {
        notes.push(
            "The chosen processes share a GPU with others, whose work also counts as its busy time.".into(),
        );
    }
    if timeline.shortest_kept > 0 {
        notes.push(format!(
            "To bound memory, calls and ranges under {} count as the code around them. A filter keeps more.",
            duration(timeline.shortest_kept as i64)
        ));
    }
    notes
}
