//! What each kind of collective costs, and who came last to each. Users' scripts read the names of the fields here.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cutrace_model::{NameId, Nanos, Trace};
use hashbrown::HashMap;
use serde::Serialize;

use super::facts::{Facts, busy_time};
use super::profile::{Period, Profile};
use crate::dependencies::{Arrival, Meeting, Participant};
use crate::intervals::IntervalSet;
use crate::replay::{Change, Replay};
use crate::timeline::WorkKind;

const MOST_LISTED: usize = 1000;

/// The times are the mean of the ranks that take part.
#[derive(Serialize)]
pub struct CollectiveKind {
    pub name: String,
    /// For one rank: the one with the most.
    pub count: u64,
    pub time_ns: u64,
    /// The part of the time with no computing beside it, and the rest.
    pub exposed_ns: u64,
    pub hidden_ns: u64,
    /// The part of the time in which the last rank had not come. `None` with only one rank in the trace.
    pub waiting_ns: Option<u64>,
    /// Of all of one rank's. `None` if the trace does not say.
    pub bytes: Option<u64>,
    /// Those bytes over the time of the rank that came last.
    pub gb_per_s: Option<f64>,
    /// The time of the rank that came last, in the collectives that have bytes.
    #[serde(skip)]
    transfer_ns: u64,
}

#[derive(Serialize)]
pub struct LateArrival {
    pub name: String,
    /// When it came.
    pub start_ns: i64,
    pub pid: u32,
    pub rank: Option<u32>,
    /// The other ranks' mean wait for it.
    pub wait_ns: u64,
    /// The part of that which follows from its recording's beginning later than theirs.
    pub unexplained_ns: u64,
    /// What it spent most of that time on.
    pub doing: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Collectives {
    /// The one with the most time is first.
    pub kinds: Vec<CollectiveKind>,
    /// In order. Of very many, only those with the longest waits are here.
    pub last_arrivals: Vec<LateArrival>,
}

/// The wait for the last rank in one collective.
pub(super) struct Lateness<'a> {
    pub meeting: &'a Meeting,
    /// The mean of the other ranks.
    pub nanos: u64,
    pub unexplained: u64,
}

impl Lateness<'_> {
    /// The last rank's time from the others' mean arrival to its own.
    pub fn period(&self) -> Period {
        let last = self.meeting.last();
        let thread = if let Participant::Call(thread) = last.participant { Some(thread) } else { None };
        (
            last.process,
            thread,
            Nanos(last.start.0.saturating_sub_unsigned(self.nanos - self.unexplained)),
            last.start,
        )
    }
}

/// Such as `AllReduce`, for the call `ncclAllReduce` or the kernel `ncclDevKernel_AllReduce_Sum_f32_RING_LL`.
pub(super) fn kind_name(trace: &Trace, name: NameId) -> String {
    let name = trace.names.base_name(name);
    let of_kernel = name.split_once("Kernel_").and_then(|(_, rest)| rest.split('_').next());
    of_kernel.or(name.strip_prefix("nccl")).unwrap_or(&name).into()
}

/// A replay in which all recordings begin together shows how much of each wait would remain.
pub(super) fn lateness<'a>(facts: &Facts<'a>) -> Vec<Lateness<'a>> {
    let (graph, timeline) = (facts.graph, facts.timeline);
    let is_shared =
        |meeting: &Meeting| meeting.arrivals.len() > 1 && meeting.last().end >= facts.explainer.steady_from;
    let processes = timeline.trace.processes();
    let ranks =
        graph.meetings.iter().filter(|meeting| is_shared(meeting)).flat_map(|meeting| &meeting.arrivals);
    let starts: HashMap<u32, Nanos> = ranks
        .map(|arrival| (arrival.process, processes[&arrival.process].start.max(timeline.start)))
        .collect();
    let first = starts.values().min().copied().filter(|_| !timeline.is_the_whole_run());
    let head_starts: HashMap<u32, i64> =
        starts.iter().filter_map(|(&process, start)| Some((process, start.since(first?) as i64))).collect();
    let together = Change::with_head_starts(head_starts);
    let replay = together.head_starts.values().any(|&nanos| nanos > 0).then(|| Replay::new(graph, &together));
    // What a rank has waited for others has used up as much of its late beginning.
    let mut behind: HashMap<u32, u64> =
        together.head_starts.iter().map(|(&process, &nanos)| (process, nanos as u64)).collect();
    let late = |(place, meeting): (usize, &'a Meeting)| {
        let others = meeting.arrivals.len() as u64 - 1;
        let nanos =
            meeting.arrivals.iter().fold(0u64, |all, arrival| all.saturating_add(meeting.wait_of(arrival)))
                / others;
        let remaining = replay.as_ref().map_or(nanos, |replay| {
            let arrivals: Vec<i64> = replay.arrivals(place).collect();
            arrivals
                .iter()
                .fold(0u64, |all, &time| all.saturating_add(arrivals[0].saturating_sub(time).max(0) as u64))
                / others
        });
        for arrival in &meeting.arrivals {
            behind
                .entry(arrival.process)
                .and_modify(|left| *left = left.saturating_sub(meeting.wait_of(arrival)));
        }
        let most = behind.get(&meeting.last().process).copied().unwrap_or(0);
        Lateness { meeting, nanos, unexplained: nanos.saturating_sub(remaining).min(most) }
    };
    graph.meetings.iter().enumerate().filter(|(_, meeting)| is_shared(meeting)).map(late).collect()
}

/// One rank's totals for one kind.
#[derive(Default)]
struct Totals {
    count: u64,
    nanos: u64,
    hidden: u64,
    waiting: Option<u64>,
    bytes: u64,
    transfer: u64,
}

fn kinds(facts: &Facts) -> Vec<CollectiveKind> {
    let (timeline, mut computing) = (facts.timeline, HashMap::<u32, IntervalSet>::new());
    for gpu_track in timeline.gpu_tracks.values().filter(|_| !facts.graph.meetings.is_empty()) {
        if let Some(work) = gpu_track.works.iter().find(|work| work.kind == WorkKind::Communication) {
            computing.insert(work.process, busy_time(gpu_track, |kind| kind == WorkKind::Compute));
        }
    }
    let (mut all, mut names) = (BTreeMap::<String, BTreeMap<u32, Totals>>::new(), HashMap::new());
    for meeting in &facts.graph.meetings {
        let is_counted = |arrival: &&Arrival| {
            timeline.has_process(arrival.process) && arrival.end >= facts.explainer.steady_from
        };
        for arrival in meeting.arrivals.iter().filter(is_counted) {
            let name = names.entry(arrival.name).or_insert_with(|| kind_name(timeline.trace, arrival.name));
            let totals = all.entry(name.clone()).or_default().entry(arrival.process).or_default();
            totals.count += 1;
            totals.nanos = totals.nanos.saturating_add(arrival.nanos());
            totals.hidden +=
                computing.get(&arrival.process).map_or(0, |busy| busy.within(arrival.start, arrival.end));
            if meeting.arrivals.len() > 1 {
                totals.waiting = Some(totals.waiting.unwrap_or(0).saturating_add(meeting.wait_of(arrival)));
            }
            totals.bytes = totals.bytes.saturating_add(arrival.bytes);
            totals.transfer =
                totals.transfer.saturating_add(if arrival.bytes > 0 { meeting.last().nanos() } else { 0 });
        }
    }
    let kind = |(name, ranks): (String, BTreeMap<u32, Totals>)| {
        let mean = |of: fn(&Totals) -> u64| {
            ranks.values().map(of).fold(0u64, u64::saturating_add) / ranks.len() as u64
        };
        let (time_ns, hidden_ns) = (mean(|totals| totals.nanos), mean(|totals| totals.hidden));
        CollectiveKind {
            name,
            count: ranks.values().map(|totals| totals.count).max().unwrap_or(0),
            time_ns,
            exposed_ns: time_ns.saturating_sub(hidden_ns),
            hidden_ns,
            waiting_ns: ranks
                .values()
                .any(|totals| totals.waiting.is_some())
                .then(|| mean(|totals| totals.waiting.unwrap_or(0))),
            bytes: Some(mean(|totals| totals.bytes)).filter(|&bytes| bytes > 0),
            gb_per_s: None,
            transfer_ns: mean(|totals| totals.transfer),
        }
    };
    all.into_iter().map(kind).collect()
}

impl Collectives {
    pub(super) fn of(facts: &Facts, lateness: &[Lateness]) -> Self {
        let (trace, processes) = (facts.timeline.trace, facts.timeline.trace.processes());
        let mut longest: Vec<&Lateness> = lateness.iter().collect();
        longest.sort_by_key(|late| Reverse(late.nanos));
        let describe = |late: &Lateness| {
            let (last, profile) =
                (late.meeting.last(), Profile::of(facts.explainer, [late.period()].into_iter()));
            LateArrival {
                name: kind_name(trace, last.name),
                start_ns: last.start.0,
                pid: processes[&last.process].pid,
                rank: processes[&last.process].rank,
                wait_ns: late.nanos,
                unexplained_ns: late.unexplained,
                doing: profile.beyond(&Profile::default(), trace).into_iter().next().map(|most| most.what),
            }
        };
        let mut collectives = Self::default();
        collectives.absorb(Self {
            kinds: kinds(facts),
            last_arrivals: longest.into_iter().take(MOST_LISTED).map(describe).collect(),
        });
        collectives
    }

    /// Adds those of another part of the trace.
    pub(super) fn absorb(&mut self, other: Self) {
        let sum =
            |one: Option<u64>, other: Option<u64>| one.into_iter().chain(other).reduce(u64::saturating_add);
        for kind in other.kinds {
            match self.kinds.iter_mut().find(|own| own.name == kind.name) {
                Some(own) => {
                    (own.count, own.time_ns, own.transfer_ns) = (
                        own.count + kind.count,
                        own.time_ns + kind.time_ns,
                        own.transfer_ns + kind.transfer_ns,
                    );
                    (own.exposed_ns, own.hidden_ns) =
                        (own.exposed_ns + kind.exposed_ns, own.hidden_ns + kind.hidden_ns);
                    (own.waiting_ns, own.bytes) =
                        (sum(own.waiting_ns, kind.waiting_ns), sum(own.bytes, kind.bytes));
                }
                None => self.kinds.push(kind),
            }
        }
        for kind in &mut self.kinds {
            kind.gb_per_s = kind
                .bytes
                .map(|bytes| (100.0 * bytes as f64 / kind.transfer_ns.max(1) as f64).round() / 100.0);
        }
        self.kinds.sort_by_key(|kind| Reverse(kind.time_ns));
        self.last_arrivals.extend(other.last_arrivals);
        self.last_arrivals.sort_by_key(|late| Reverse(late.wait_ns));
        self.last_arrivals.truncate(MOST_LISTED);
        self.last_arrivals.sort_by_key(|late| late.start_ns);
    }
}
