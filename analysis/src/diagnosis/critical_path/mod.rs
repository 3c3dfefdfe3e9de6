//! The chain of host work, launches, GPU work and waits that set the length of each step. Users' scripts read the names
//! of the fields here.

mod walk;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cutrace_model::Nanos;
use serde::Serialize;

use self::walk::segments_of;
pub use self::walk::{PathKind, PathPlace, PathSegment, PathSubject};
use super::blame::Shares;
use super::facts::Facts;
use crate::replay::Change;
use crate::spelling::Spelling;
use crate::steps::Step;
use crate::table::shorten_apart;
use crate::timeline::WorkName;

const MOST_STEPS: usize = 1000;
const MOST_LINKS: usize = 10_000;
/// Past this many segments, chains are kept only for the median step and the longest.
const MOST_SEGMENTS: usize = 200_000;
const LONGEST_KEPT: usize = 4;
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
    /// The chains of as many steps as fit, each with its latest segment first.
    #[serde(skip)]
    pub chains: Vec<Vec<PathSegment>>,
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
        let always_kept = [&[median], &by_length[steps.len().saturating_sub(LONGEST_KEPT)..]].concat();
        let mut listed = by_length.split_off(shortest_listed);
        listed.sort_unstable();

        let processes = trace.processes();
        let process_of = |place| match place {
            PathPlace::Thread(thread) => timeline.process_of(thread),
            PathPlace::Stream(process, _) => process,
        };
        let spell = |what| {
            let name = match what {
                PathSubject::Work(name) => WorkName::text(name, trace),
                PathSubject::Call(name) => Spelling::Unversioned.of(trace, name),
                PathSubject::Range(name) => Spelling::Stem.of(trace, name),
            };
            shorten_apart(&[name], LONGEST_NAME).remove(0)
        };
        let link = |segment: &PathSegment| Link {
            kind: segment.kind.name(),
            name: segment.what.map(spell),
            start_ns: segment.start.0,
            end_ns: segment.end.0,
            pid: processes[&process_of(segment.place)].pid,
            tid: if let PathPlace::Thread(thread) = segment.place {
                Some(trace.thread(thread).tid)
            } else {
                None
            },
            stream: if let PathPlace::Stream(_, stream) = segment.place { Some(stream) } else { None },
        };
        let (mut by_kind, mut by_process) =
            (BTreeMap::<PathKind, Shares<Option<PathSubject>>>::new(), Shares::default());
        let (mut of_steps, mut chain) = (Vec::new(), Vec::new());
        let (mut chains, mut segment_count) = (Vec::new(), 0);
        for (at, &(step, replayed_ns)) in steps.iter().enumerate() {
            let (segments, mut parts) = (segments_of(graph, &step), BTreeMap::<PathKind, u64>::new());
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
            segment_count += segments.len();
            if always_kept.contains(&at) || segment_count <= MOST_SEGMENTS {
                chains.push(segments);
            }
        }
        let part = |(kind, shares): (PathKind, Shares<Option<PathSubject>>)| {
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
            chains,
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
