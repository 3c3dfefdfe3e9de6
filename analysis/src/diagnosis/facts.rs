//! What the findings are made from: each GPU's idle time by its causes.

use std::collections::BTreeMap;

use cutrace_model::{GpuId, Nanos, ThreadId};
use hashbrown::HashMap;

use super::blame::Blames;
use super::idle::{Explainer, Gap};
use crate::cause::Cause;
use crate::dependencies::Graph;
use crate::intervals::IntervalSet;
use crate::replay::{Change, Outcome};
use crate::steps::{Step, Steps};
use crate::timeline::{GpuTrack, ThreadTrack, Timeline, WorkKind};

/// What is known about one GPU, or with none in the trace, about one thread.
pub struct Subject<'a> {
    pub gpu: Option<(GpuId, &'a GpuTrack)>,
    pub blames: Blames<'a>,
    /// Its time, without what is set apart.
    pub steady_nanos: u64,
}

impl Subject<'_> {
    pub fn gpu_id(&self) -> Option<GpuId> {
        self.gpu.map(|gpu| gpu.0)
    }
}

/// What the findings are made from.
pub struct Facts<'a> {
    pub explainer: &'a Explainer<'a>,
    pub timeline: &'a Timeline<'a>,
    pub subjects: Vec<Subject<'a>>,
    pub graph: &'a Graph<'a>,
    pub steps: Option<&'a Steps>,
    /// The threads that lead the run, each with the time at which its part in the run ends.
    pub ends: Vec<(ThreadId, Nanos)>,
    /// When each process had a kernel that communicates.
    pub communication: HashMap<u32, Vec<(Nanos, Nanos)>>,
}

/// When the GPU had work of the kinds that count.
pub fn busy_time(gpu_track: &GpuTrack, is_counted: impl Fn(WorkKind) -> bool) -> IntervalSet {
    IntervalSet::new(
        gpu_track
            .works
            .iter()
            .filter(|work| is_counted(work.kind))
            .map(|work| (work.start, work.end))
            .collect(),
    )
}

/// The GPU's time in compute, in communication and in copies. Overlap counts as the first of them that it can.
pub fn busy_parts(gpu_track: &GpuTrack, start: Nanos, end: Nanos) -> [u64; 3] {
    let busy = |is_counted: fn(WorkKind) -> bool| busy_time(gpu_track, is_counted).within(start, end);
    let compute = busy(|kind| kind == WorkKind::Compute);
    let kernels = busy(|kind| matches!(kind, WorkKind::Compute | WorkKind::Communication));
    [compute, kernels.saturating_sub(compute), busy(|_| true).saturating_sub(kernels)]
}

impl<'a> Facts<'a> {
    pub fn new(explainer: &'a Explainer<'a>, graph: &'a Graph<'a>, steps: Option<&'a Steps>) -> Self {
        let (timeline, mut communication) = (explainer.timeline, HashMap::<_, Vec<_>>::new());
        let works = timeline.gpu_tracks.values().flat_map(|gpu_track| &gpu_track.works);
        for work in works.filter(|work| work.kind == WorkKind::Communication) {
            communication.entry(work.process).or_default().push((work.start, work.end));
        }
        let (subjects, ends) = (subjects(explainer, steps), ends(timeline, steps));
        Self { explainer, timeline, graph, subjects, steps, ends, communication }
    }

    pub fn replay(&self, change: &Change) -> Outcome {
        Outcome::of(self.graph, change, &self.ends, self.steps)
    }

    pub fn steady_nanos(&self) -> u64 {
        self.subjects
            .iter()
            .map(|subject| subject.steady_nanos)
            .max()
            .unwrap_or(self.timeline.end.since(self.timeline.start))
    }
}

fn ends(timeline: &Timeline, steps: Option<&Steps>) -> Vec<(ThreadId, Nanos)> {
    if timeline.gpu_tracks.is_empty() {
        return threads_to_explain(timeline, steps)
            .into_iter()
            .map(|(thread, _, end)| (thread, end))
            .collect();
    }
    let last_steps = steps.into_iter().flat_map(Steps::by_process).filter_map(<[Step]>::last);
    let of_steps =
        last_steps.filter(|step| !step.is_on_gpu).filter_map(|step| Some((step.thread?, step.issued.1)));
    // A capture may end in a gap, which is then charged to the thread that launched last.
    let cut = timeline.gpu_tracks.values().filter(|gpu_track| gpu_track.ends_later).filter_map(|gpu_track| {
        let last = &gpu_track.works[*gpu_track.latest.last()? as usize];
        let (thread, end) = (
            last.launch?.thread,
            gpu_track.recorded.map_or(timeline.end, |recorded| recorded.1.min(timeline.end)),
        );
        Some((thread, timeline.thread_track(thread).activity_around(end).0?))
    });
    of_steps.chain(cut).collect()
}

fn subjects<'a>(explainer: &Explainer<'a>, steps: Option<&Steps>) -> Vec<Subject<'a>> {
    let timeline = explainer.timeline;
    let subject = |gpu, nanos: u64, blames: Blames<'a>| Subject {
        gpu,
        steady_nanos: nanos.saturating_sub(blames.nanos(Cause::is_set_apart)),
        blames,
    };
    let of_gpu = |(&gpu, gpu_track): (&GpuId, &'a GpuTrack)| {
        let mut blames = Blames::new(timeline);
        explainer.explain_gpu(gpu_track, timeline.start, timeline.end, &mut blames);
        subject(Some((gpu, gpu_track)), timeline.end.since(timeline.start), blames)
    };
    let of_thread = |(thread, start, end): (ThreadId, Nanos, Nanos)| {
        let mut blames = Blames::new(timeline);
        explainer.explain_thread(thread, start, end, Gap::Long, None, &mut blames);
        subject(None, end.since(start), blames)
    };
    if timeline.gpu_tracks.is_empty() {
        threads_to_explain(timeline, steps).into_iter().map(of_thread).collect()
    } else {
        timeline.gpu_tracks.iter().map(of_gpu).collect()
    }
}

/// The threads whose time is explained if there is no GPU: those that take the steps, or else the main thread of
/// the program or of each rank. Each comes with its start and end.
pub(super) fn threads_to_explain(
    timeline: &Timeline,
    steps: Option<&Steps>,
) -> Vec<(ThreadId, Nanos, Nanos)> {
    if let Some(steps) = steps {
        let of_process = |steps: &[Step]| {
            Some((steps[0].thread?, steps[0].start, steps.iter().map(|step| step.end).max()?))
        };
        return steps.by_process().filter_map(of_process).collect();
    }
    let trace = timeline.trace;
    let life = |thread| {
        (
            trace.process_of(thread).start.max(timeline.start),
            trace.process_of(thread).end.unwrap_or(timeline.end).min(timeline.end),
        )
    };
    let mains = timeline.threads().filter(|&(thread, _)| {
        timeline.is_chosen(thread) && trace.thread(thread).tid == trace.process_of(thread).pid
    });
    // A shell that only waits for the program is not the program.
    let own_nanos = |&(thread, track): &(ThreadId, &ThreadTrack)| {
        let for_children = track
            .calls
            .iter()
            .filter(|call| call.cause == Cause::Wait && call.awaited != 0)
            .map(|call| call.end.since(call.start));
        life(thread).1.since(life(thread).0).saturating_sub(for_children.sum())
    };
    // Nor is the launcher of its ranks. Each rank has one, though its workers have its number too.
    let mut by_rank = BTreeMap::new();
    for main in mains {
        let (rank, found) = (trace.process_of(main.0).rank, (own_nanos(&main), main.0));
        by_rank
            .entry(rank)
            .and_modify(|best: &mut (u64, ThreadId)| *best = found.max(*best))
            .or_insert(found);
    }
    if by_rank.len() > 1 {
        by_rank.remove(&None);
    }
    by_rank.into_values().map(|(_, thread)| (thread, life(thread).0, life(thread).1)).collect()
}
