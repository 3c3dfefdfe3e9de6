//! Walks the graph back from the end of one step.

use cutrace_model::{NameId, Nanos, ThreadId};

use crate::cause::Cause;
use crate::dependencies::{Graph, Participant, Source, WaitKind, WorkId};
use crate::diagnosis::idle::cause_of_delay;
use crate::steps::Step;
use crate::timeline::{WorkKind, WorkName};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PathKind {
    Compute,
    Communication,
    Copies,
    Other(Cause),
    /// The path leads out of the trace: to a launch that it lacks, or to before a rank's recording began.
    Unexplained,
}

impl PathKind {
    fn of(work: WorkKind) -> Self {
        match work {
            WorkKind::Compute => Self::Compute,
            WorkKind::Communication => Self::Communication,
            WorkKind::PageableCopy
            | WorkKind::SynchronousCopy
            | WorkKind::OtherCopy
            | WorkKind::MigrationOnDemand => Self::Copies,
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Communication => "communication",
            Self::Copies => "copies",
            Self::Other(cause) => cause.label(),
            Self::Unexplained => "unexplained",
        }
    }

    pub fn name(self) -> String {
        if let Self::Other(cause) = self { cause.name() } else { self.label().into() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PathSubject {
    Work(WorkName),
    Call(NameId),
    Range(NameId),
}

#[derive(Clone, Copy, PartialEq)]
pub enum PathPlace {
    Thread(ThreadId),
    /// A process, and one of its streams.
    Stream(u32, u64),
}

#[derive(Clone, Copy)]
pub struct PathSegment {
    pub kind: PathKind,
    pub what: Option<PathSubject>,
    pub place: PathPlace,
    pub start: Nanos,
    pub end: Nanos,
}

/// Goes back from the end of a step, always to the source that came last.
struct Walker<'a> {
    graph: &'a Graph<'a>,
    /// The length that the path still lacks. Each rank has its own clock, so a time to stop at would not do.
    left: u64,
    /// Each wait that is followed is an earlier one, so the walk ends whatever the times are.
    waits_below: u32,
    /// The latest first.
    segments: Vec<PathSegment>,
}

impl Walker<'_> {
    fn add(&mut self, kind: PathKind, what: Option<PathSubject>, place: PathPlace, start: Nanos, end: Nanos) {
        let nanos = end.since(start).min(self.left);
        self.left -= nanos;
        let start = Nanos(end.0.saturating_sub_unsigned(nanos));
        match self.segments.last_mut() {
            _ if nanos == 0 => {}
            Some(later)
                if (later.kind, later.what, later.place, later.start) == (kind, what, place, end)
                    && matches!(place, PathPlace::Thread(_)) =>
            {
                later.start = start
            }
            _ => self.segments.push(PathSegment { kind, what, place, start, end }),
        }
    }

    /// `time` is when the path leaves the source, which overlap may put before the source's own time.
    fn follow(&mut self, mut source: Source, mut time: Nanos) {
        while self.left > 0 {
            let (place, earlier) = match source {
                Source::WorkEnd(id) => (self.place_of(id), Some(self.through_work(id, time))),
                Source::WorkStart(id) => (self.place_of(id), self.before_work(id)),
                Source::Thread(thread, _) => {
                    (PathPlace::Thread(thread), self.along_thread(thread, &mut time))
                }
                Source::Meeting(meeting, _) => {
                    let last = self.graph.meetings[meeting as usize].last();
                    (source, time) = (arrival(last.participant, last.start), last.start);
                    continue;
                }
            };
            match earlier {
                Some(earlier) => (source, time) = earlier,
                None => self.add(PathKind::Unexplained, None, place, Nanos(i64::MIN), time),
            }
            if earlier.is_none() {
                return;
            }
        }
    }

    fn place_of(&self, id: WorkId) -> PathPlace {
        PathPlace::Stream(self.graph.work(id).process, self.graph.work(id).stream)
    }

    fn through_work(&mut self, id: WorkId, end: Nanos) -> (Source, Nanos) {
        let work = self.graph.work(id);
        let last = self.graph.meeting_of(id).map(|meeting| self.graph.meetings[meeting as usize].last());
        let start = last.map_or(work.start, |last| Nanos(work.end.0.saturating_sub_unsigned(last.nanos())));
        self.add(PathKind::of(work.kind), Some(PathSubject::Work(work.name)), self.place_of(id), start, end);
        last.map_or((Source::WorkStart(id), work.start), |last| {
            (arrival(last.participant, last.start), last.start)
        })
    }

    fn before_work(&mut self, id: WorkId) -> Option<(Source, Nanos)> {
        let (work, source) = (self.graph.work(id), self.graph.latest(self.graph.sources_of(id))?);
        let ready = self.graph.time_of(source).min(work.start);
        let is_in_its_call = matches!(source, Source::Thread(..))
            && work.launch.is_some_and(|launch| launch.end >= work.start);
        let cause = if is_in_its_call { Cause::Launching } else { cause_of_delay(work, ready) };
        let call = work.launch.filter(|_| is_in_its_call).map(|launch| PathSubject::Call(launch.name));
        let rival = if cause == Cause::Unknown { self.rival_of(id, ready) } else { None };
        match rival.map(|rival| (rival, self.graph.work(rival))) {
            Some((id, rival)) => self.add(
                PathKind::of(rival.kind),
                Some(PathSubject::Work(rival.name)),
                self.place_of(id),
                ready,
                work.start,
            ),
            None => self.add(PathKind::Other(cause), call, self.place_of(id), ready, work.start),
        }
        Some((source, ready))
    }

    /// The work of another stream that held the GPU for most of the time in which this one was ready and did not start.
    fn rival_of(&self, id: WorkId, ready: Nanos) -> Option<WorkId> {
        const MOST_LOOKED_AT: usize = 256;
        let work = self.graph.work(id);
        let has_held = |&other: &WorkId| {
            let other = self.graph.work(other);
            other.process == work.process
                && other.end.min(work.start).since(other.start.max(ready)) > work.start.since(ready) / 2
        };
        (0..id.place()).rev().take(MOST_LOOKED_AT).map(WorkId::at).find(has_held)
    }

    fn add_own_time(&mut self, thread: ThreadId, start: Nanos, end: Nanos) {
        let mut slices = Vec::new();
        self.graph.timeline.walk(thread, start, end, &mut |slice| slices.push(slice));
        for slice in slices.iter().rev() {
            let what =
                slice.call.map(|call| PathSubject::Call(call.name)).or(slice.range.map(PathSubject::Range));
            self.add(PathKind::Other(slice.cause), what, PathPlace::Thread(thread), slice.start, slice.end);
        }
    }

    /// Goes back to the last wait that held the thread up. With none, `time` becomes the start of its recording.
    fn along_thread(&mut self, thread: ThreadId, time: &mut Nanos) -> Option<(Source, Nanos)> {
        let (graph, timeline) = (self.graph, self.graph.timeline);
        let earliest = Nanos(time.0.saturating_sub_unsigned(self.left));
        let waits =
            graph.waits_until(thread, *time).iter().rev().map(|&place| (place, &graph.waits[place as usize]));
        let mut recent =
            waits.take_while(|(_, wait)| wait.end > earliest).filter(|&(place, _)| place < self.waits_below);
        let held = recent.find_map(|(place, wait)| Some((place, wait, graph.awaited(wait)?)));
        let from =
            held.map_or(earliest.max(timeline.recorded_from(thread)).min(*time), |(_, wait, _)| wait.end);
        self.add_own_time(thread, from, *time);
        *time = from;
        let (place, wait, source) = held?;
        let (ready, call) = (
            graph.time_of(source).min(wait.end),
            timeline.thread_track(thread).calls_in(wait.start, wait.end).first(),
        );
        let kind = match wait.kind {
            WaitKind::Synchronisation if call.is_some_and(|call| call.cause == Cause::Allocation) => {
                PathKind::Other(Cause::Allocation)
            }
            WaitKind::Synchronisation | WaitKind::BlockingCopy => PathKind::Other(Cause::Synchronisation),
            WaitKind::Presenting => PathKind::Other(Cause::Presenting),
            WaitKind::FullQueue | WaitKind::HandOff => PathKind::Other(Cause::Launching),
            WaitKind::OtherThread | WaitKind::Unfollowed | WaitKind::Creation => PathKind::Other(Cause::Wait),
            WaitKind::Contention => PathKind::Other(call.map_or(Cause::Lock, |call| call.cause)),
            WaitKind::Collective => PathKind::Communication,
        };
        self.add(
            kind,
            call.map(|call| PathSubject::Call(call.name)),
            PathPlace::Thread(thread),
            ready,
            wait.end,
        );
        self.waits_below = place;
        if let (WaitKind::Contention, Source::Thread(holder, _)) = (wait.kind, source) {
            self.add_own_time(holder, wait.start, ready);
            return Some((Source::Thread(thread, wait.start), wait.start));
        }
        Some((source, ready))
    }
}

fn arrival(participant: Participant, start: Nanos) -> Source {
    match participant {
        Participant::Kernel(id) => Source::WorkStart(id),
        Participant::Call(thread) => Source::Thread(thread, start),
    }
}

/// What ends the step: the work that ends it, or begins the next, or else its thread.
fn last_of(graph: &Graph, step: &Step) -> Option<Source> {
    let begun = graph.works.partition_point(|work| work.start <= step.end);
    let own = (0..begun)
        .rev()
        .map(WorkId::at)
        .take_while(|&id| graph.work(id).start >= step.start.min(step.issued.0));
    let mut own = own.filter(|&id| graph.work(id).process == step.process);
    let on_gpu = own.find_map(|id| {
        let work = graph.work(id);
        (work.end == step.end)
            .then_some(Source::WorkEnd(id))
            .or((step.is_on_gpu && work.start == step.end).then_some(Source::WorkStart(id)))
    });
    on_gpu.or(step.thread.map(|thread| Source::Thread(thread, step.end)))
}

/// The latest first.
pub fn segments_of(graph: &Graph, step: &Step) -> Vec<PathSegment> {
    let mut walker = Walker { graph, left: step.nanos(), waits_below: u32::MAX, segments: Vec::new() };
    match last_of(graph, step) {
        Some(source) => walker.follow(source, step.end),
        None => {
            walker.add(PathKind::Unexplained, None, PathPlace::Stream(step.process, 0), step.start, step.end)
        }
    }
    walker.segments
}
