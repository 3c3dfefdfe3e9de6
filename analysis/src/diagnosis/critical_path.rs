//! The chain of host work, launches, GPU work and waits that set the length of each step. Users' scripts read the names
//! of the fields here.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cutrace_model::{NameId, Nanos, ThreadId};
use serde::Serialize;

use super::blame::Shares;
use super::facts::Facts;
use super::idle::cause_of_delay;
use crate::cause::Cause;
use crate::dependencies::{Graph, Participant, Source, WaitKind, WorkId};
use crate::replay::Change;
use crate::spelling::Spelling;
use crate::steps::Step;
use crate::table::shorten;
use crate::timeline::{WorkKind, WorkName};

const MOST_STEPS: usize = 1000;
const MOST_LINKS: usize = 10_000;
const NAMES_IN_A_PART: usize = 5;
const LONGEST_NAME: usize = 200;

#[derive(Serialize)]
pub struct CriticalPath {
    /// The process whose steps these are. Their paths may lead through others.
    pub pid: u32,
    pub rank: Option<u32>,
    /// How many steps the parts add up. With no steps this is 1, for the steady time.
    pub count: usize,
    pub time_ns: u64,
    /// They add up to the time. The largest is first.
    pub parts: Vec<PathPart>,
    /// The time on each rank, or on each process that has none. Empty unless the path leads through several.
    pub processes: Vec<PathProcess>,
    /// In order. Of very many, only the longest are here.
    pub steps: Vec<PathOfStep>,
    /// The whole chain of the median step, in order. Of a very long one, only the end is here.
    pub chain: Vec<Link>,
    pub recorded_dependencies: u64,
    pub inferred_dependencies: u64,
}

#[derive(Serialize)]
pub struct PathPart {
    /// `compute`, `communication`, `copies`, `unexplained`, or a cause of idleness.
    pub kind: String,
    #[serde(skip)]
    pub label: &'static str,
    pub time_ns: u64,
    /// The kernels, calls or ranges with the most of it.
    pub largest: Vec<Named>,
}

#[derive(Serialize)]
pub struct Named {
    pub name: String,
    pub time_ns: u64,
}

#[derive(Serialize)]
pub struct PathProcess {
    pub pid: u32,
    pub rank: Option<u32>,
    pub time_ns: u64,
}

#[derive(Serialize)]
pub struct PathOfStep {
    pub start_ns: i64,
    pub time_ns: u64,
    /// Its length in a replay that changes nothing.
    pub replayed_ns: u64,
    /// The time by [`PathPart::kind`].
    pub parts: BTreeMap<String, u64>,
}

#[derive(Serialize)]
pub struct Link {
    pub kind: String,
    pub name: Option<String>,
    pub start_ns: i64,
    pub end_ns: i64,
    pub pid: u32,
    /// `None` on a GPU.
    pub tid: Option<u32>,
    /// `None` on the host.
    pub stream: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind {
    Compute,
    Communication,
    Copies,
    Other(Cause),
    /// The path leads out of the trace: to a launch that it lacks, or to before a rank's recording began.
    Unexplained,
}

impl Kind {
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

    fn label(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Communication => "communication",
            Self::Copies => "copies",
            Self::Other(cause) => cause.label(),
            Self::Unexplained => "unexplained",
        }
    }

    fn name(self) -> String {
        if let Self::Other(cause) = self { cause.name() } else { self.label().into() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum What {
    Work(WorkName),
    Call(NameId),
    Range(NameId),
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Thread(ThreadId),
    /// A process, and one of its streams.
    Stream(u32, u64),
}

#[derive(Clone, Copy)]
struct Segment {
    kind: Kind,
    what: Option<What>,
    place: Place,
    start: Nanos,
    end: Nanos,
}

/// Goes back from the end of a step, always to the source that came last.
struct Walker<'a> {
    graph: &'a Graph<'a>,
    /// The length that the path still lacks. Each rank has its own clock, so a time to stop at would not do.
    left: u64,
    /// Each wait that is followed is an earlier one, so the walk ends whatever the times are.
    waits_below: u32,
    /// The latest first.
    segments: Vec<Segment>,
}

impl Walker<'_> {
    fn add(&mut self, kind: Kind, what: Option<What>, place: Place, start: Nanos, end: Nanos) {
        let nanos = end.since(start).min(self.left);
        self.left -= nanos;
        let start = Nanos(end.0.saturating_sub_unsigned(nanos));
        match self.segments.last_mut() {
            _ if nanos == 0 => {}
            Some(later)
                if (later.kind, later.what, later.place, later.start) == (kind, what, place, end)
                    && matches!(place, Place::Thread(_)) =>
            {
                later.start = start
            }
            _ => self.segments.push(Segment { kind, what, place, start, end }),
        }
    }

    /// `time` is when the path leaves the source, which overlap may put before the source's own time.
    fn follow(&mut self, mut source: Source, mut time: Nanos) {
        while self.left > 0 {
            let (place, earlier) = match source {
                Source::WorkEnd(id) => (self.place_of(id), Some(self.through_work(id, time))),
                Source::WorkStart(id) => (self.place_of(id), self.before_work(id)),
                Source::Thread(thread, _) => (Place::Thread(thread), self.along_thread(thread, &mut time)),
                Source::Meeting(meeting, _) => {
                    let last = self.graph.meetings[meeting as usize].last();
                    (source, time) = (arrival(last.participant, last.start), last.start);
                    continue;
                }
            };
            match earlier {
                Some(earlier) => (source, time) = earlier,
                None => self.add(Kind::Unexplained, None, place, Nanos(i64::MIN), time),
            }
            if earlier.is_none() {
                return;
            }
        }
    }

    fn place_of(&self, id: WorkId) -> Place {
        Place::Stream(self.graph.work(id).process, self.graph.work(id).stream)
    }

    fn through_work(&mut self, id: WorkId, end: Nanos) -> (Source, Nanos) {
        let work = self.graph.work(id);
        let last = self.graph.meeting_of(id).map(|meeting| self.graph.meetings[meeting as usize].last());
        let start = last.map_or(work.start, |last| Nanos(work.end.0.saturating_sub_unsigned(last.nanos())));
        self.add(Kind::of(work.kind), Some(What::Work(work.name)), self.place_of(id), start, end);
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
        let call = work.launch.filter(|_| is_in_its_call).map(|launch| What::Call(launch.name));
        let rival = if cause == Cause::Unknown { self.rival_of(id, ready) } else { None };
        match rival.map(|rival| (rival, self.graph.work(rival))) {
            Some((id, rival)) => self.add(
                Kind::of(rival.kind),
                Some(What::Work(rival.name)),
                self.place_of(id),
                ready,
                work.start,
            ),
            None => self.add(Kind::Other(cause), call, self.place_of(id), ready, work.start),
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
        let mut slices = Vec::new();
        timeline.walk(thread, from, *time, &mut |slice| slices.push(slice));
        for slice in slices.iter().rev() {
            let what = slice.call.map(|call| What::Call(call.name)).or(slice.range.map(What::Range));
            self.add(Kind::Other(slice.cause), what, Place::Thread(thread), slice.start, slice.end);
        }
        *time = from;
        let (place, wait, source) = held?;
        let (ready, call) = (
            graph.time_of(source).min(wait.end),
            timeline.thread_track(thread).calls_in(wait.start, wait.end).first(),
        );
        let kind = match wait.kind {
            WaitKind::Synchronisation if call.is_some_and(|call| call.cause == Cause::Allocation) => {
                Kind::Other(Cause::Allocation)
            }
            WaitKind::Synchronisation | WaitKind::BlockingCopy => Kind::Other(Cause::Synchronisation),
            WaitKind::FullQueue | WaitKind::HandOff => Kind::Other(Cause::Launching),
            WaitKind::OtherThread | WaitKind::Unfollowed | WaitKind::Creation => Kind::Other(Cause::Wait),
            WaitKind::Collective => Kind::Communication,
        };
        self.add(kind, call.map(|call| What::Call(call.name)), Place::Thread(thread), ready, wait.end);
        self.waits_below = place;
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
fn segments_of(graph: &Graph, step: &Step) -> Vec<Segment> {
    let mut walker = Walker { graph, left: step.nanos(), waits_below: u32::MAX, segments: Vec::new() };
    match last_of(graph, step) {
        Some(source) => walker.follow(source, step.end),
        None => walker.add(Kind::Unexplained, None, Place::Stream(step.process, 0), step.start, step.end),
    }
    walker.segments
}

/// With no steps, the steady time stands for one.
fn steady_time(facts: &Facts) -> Option<Step> {
    let (graph, timeline) = (facts.graph, facts.timeline);
    let works = || graph.works.iter().filter(|work| timeline.has_process(work.process));
    let of_works = works().map(|work| (work.end, work.process, None));
    let of_threads = facts.ends.iter().map(|&(thread, end)| (end, timeline.process_of(thread), Some(thread)));
    let (end, process, thread) = of_works.chain(of_threads).max()?;
    let has_start_up = timeline.gpu_tracks.values().any(|gpu_track| !gpu_track.began_earlier);
    let first_work = works().next().filter(|_| has_start_up).map(|work| work.start);
    let start = first_work
        .or(thread.map(|thread| timeline.recorded_from(thread)))
        .unwrap_or(timeline.start)
        .max(timeline.start);
    (start < end).then_some(Step {
        process,
        thread,
        start,
        end,
        issued: (Nanos(i64::MIN), end),
        is_on_gpu: false,
    })
}

impl CriticalPath {
    /// That of the process whose steps take longest.
    pub(super) fn of(facts: &Facts) -> Option<Self> {
        let (graph, timeline, trace) = (facts.graph, facts.timeline, facts.timeline.trace);
        let replayed = facts.replay(&Change::default());
        let steps: Vec<(Step, u64)> = match facts.steps {
            Some(steps) => {
                let longest = steps
                    .by_process()
                    .max_by_key(|own| (own.iter().map(Step::nanos).sum::<u64>(), Reverse(own[0].process)))?;
                steps
                    .all
                    .iter()
                    .copied()
                    .zip(replayed.steps)
                    .filter(|(step, _)| step.process == longest[0].process)
                    .collect()
            }
            None => steady_time(facts)
                .map(|step| vec![(step, step.nanos().saturating_add_signed(-replayed.saving))])?,
        };
        let mut by_length: Vec<usize> = (0..steps.len()).collect();
        by_length.sort_by_key(|&at| steps[at].0.nanos());
        let (median, shortest_listed) =
            (by_length[(steps.len() - 1) / 2], steps.len().saturating_sub(MOST_STEPS));
        let mut listed = by_length.split_off(shortest_listed);
        listed.sort_unstable();

        let processes = trace.processes();
        let process_of = |place| match place {
            Place::Thread(thread) => timeline.process_of(thread),
            Place::Stream(process, _) => process,
        };
        let spell = |what| {
            let name = match what {
                What::Work(name) => WorkName::text(name, trace),
                What::Call(name) => Spelling::Unversioned.of(trace, name),
                What::Range(name) => Spelling::Stem.of(trace, name),
            };
            shorten(&name, LONGEST_NAME).to_string()
        };
        let link = |segment: &Segment| Link {
            kind: segment.kind.name(),
            name: segment.what.map(spell),
            start_ns: segment.start.0,
            end_ns: segment.end.0,
            pid: processes[&process_of(segment.place)].pid,
            tid: if let Place::Thread(thread) = segment.place {
                Some(trace.thread(thread).tid)
            } else {
                None
            },
            stream: if let Place::Stream(_, stream) = segment.place { Some(stream) } else { None },
        };
        let (mut by_kind, mut by_process) =
            (BTreeMap::<Kind, Shares<Option<What>>>::new(), Shares::default());
        let (mut of_steps, mut chain) = (Vec::new(), Vec::new());
        for (at, &(step, replayed_ns)) in steps.iter().enumerate() {
            let (segments, mut parts) = (segments_of(graph, &step), BTreeMap::<Kind, u64>::new());
            for segment in &segments {
                let nanos = segment.end.since(segment.start);
                by_kind.entry(segment.kind).or_default().add(Some(segment.what), nanos);
                by_process.add(Some(process_of(segment.place)), nanos);
                *parts.entry(segment.kind).or_default() += nanos;
            }
            if listed.binary_search(&at).is_ok() {
                let parts = parts.into_iter().map(|(kind, nanos)| (kind.name(), nanos)).collect();
                of_steps.push(PathOfStep {
                    start_ns: step.start.0,
                    time_ns: step.nanos(),
                    replayed_ns,
                    parts,
                });
            }
            if at == median {
                chain = segments.iter().take(MOST_LINKS).rev().map(link).collect();
            }
        }
        let part = |(kind, shares): (Kind, Shares<Option<What>>)| {
            let named = shares
                .ranked()
                .into_iter()
                .filter_map(|(what, time_ns)| Some(Named { name: spell(what?), time_ns }));
            PathPart {
                kind: kind.name(),
                label: kind.label(),
                time_ns: shares.total(),
                largest: named.take(NAMES_IN_A_PART).collect(),
            }
        };
        let mut parts: Vec<PathPart> = by_kind.into_iter().map(part).collect();
        parts.sort_by_key(|part| Reverse(part.time_ns));
        let of_process = |(process, time_ns)| PathProcess {
            pid: processes[&process].pid,
            rank: processes[&process].rank,
            time_ns,
        };
        let (own, is_shared) = (
            processes[&steps[0].0.process],
            by_process.0.keys().any(|&process| process != steps[0].0.process),
        );
        Some(Self {
            pid: own.pid,
            rank: own.rank,
            count: steps.len(),
            time_ns: by_process.total(),
            parts,
            processes: by_process.ranked().into_iter().filter(|_| is_shared).map(of_process).collect(),
            steps: of_steps,
            chain,
            recorded_dependencies: graph.recorded_count,
            inferred_dependencies: graph.inferred_count,
        })
    }

    /// Adds the path of a later part of the trace. The chain and the processes stay those of the first.
    pub(super) fn absorb(&mut self, later: Self, has_steps: bool) {
        self.count += if has_steps { later.count } else { 0 };
        self.time_ns += later.time_ns;
        self.recorded_dependencies += later.recorded_dependencies;
        self.inferred_dependencies += later.inferred_dependencies;
        for part in later.parts {
            let Some(own) = self.parts.iter_mut().find(|own| own.kind == part.kind) else {
                self.parts.push(part);
                continue;
            };
            own.time_ns += part.time_ns;
            for named in part.largest {
                match own.largest.iter_mut().find(|own| own.name == named.name) {
                    Some(own) => own.time_ns += named.time_ns,
                    None => own.largest.push(named),
                }
            }
            own.largest.sort_by_key(|named| Reverse(named.time_ns));
            own.largest.truncate(NAMES_IN_A_PART);
        }
        self.parts.sort_by_key(|part| Reverse(part.time_ns));
        self.steps.extend(later.steps);
        self.steps.sort_by_key(|step| Reverse(step.time_ns));
        self.steps.truncate(MOST_STEPS);
        self.steps.sort_by_key(|step| step.start_ns);
    }
}
