//! Matches each collective with the same one on the other ranks.
//!
//! The collectives of one communicator come in the same order on all its ranks, and end at about one time. Where the
//! trace does not name communicators, those two facts tell which ranks share one.

use std::collections::BTreeMap;

use cutrace_model::{KernelClass, Library, LibraryCall, LibraryClass, NameId, Nanos, ThreadId, Trace};
use hashbrown::HashMap;

use super::streams::WorkId;
use crate::timeline::{Timeline, Work, WorkKind, WorkName};

/// The ranks leave a collective within this time of each other, and a tenth of its length.
const TOGETHER: u64 = 200_000;
/// Threads also wait for a CPU.
const TOGETHER_ON_HOSTS: u64 = 10_000_000;
/// How many must match before a constant distance between their ends is taken for a difference of clocks.
const FEWEST_FOR_AN_OFFSET: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Participant {
    Kernel(WorkId),
    /// A call of MPI on this thread.
    Call(ThreadId),
}

/// One rank's part in a collective.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub participant: Participant,
    pub process: u32,
    pub start: Nanos,
    pub end: Nanos,
    /// The call's name, or else the kernel's.
    pub name: NameId,
    /// 0 if it is not known.
    pub bytes: u64,
    /// No rank can leave it before all have come.
    is_barrier: bool,
}

impl Arrival {
    pub fn nanos(&self) -> u64 {
        self.end.since(self.start)
    }
}

/// One collective, with each rank that was seen in it.
pub struct Meeting {
    /// The rank that came last is first. That is the one with the least time in it, whatever the clocks say.
    pub arrivals: Vec<Arrival>,
    pub is_inferred: bool,
}

impl Meeting {
    pub fn last(&self) -> &Arrival {
        &self.arrivals[0]
    }

    /// For how long a rank waited for the last.
    pub fn wait_of(&self, arrival: &Arrival) -> u64 {
        arrival.nanos() - self.last().nanos()
    }

    /// When the last rank came, on the clock of this one.
    pub fn complete_for(&self, arrival: &Arrival) -> Nanos {
        Nanos(arrival.start.0.saturating_add_unsigned(self.wait_of(arrival)))
    }
}

/// What tells a process's collectives from those that it has with other ranks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Channel {
    Communicator(u64),
    Group(NameId),
    /// In place of a communicator that is not known: a stream, or a thread that calls MPI.
    Stream(u64),
    Thread(ThreadId),
}

/// The arrivals of one process on one channel, in order.
type Lane = Vec<Arrival>;

/// The call of NCCL that a kernel is for, with the bytes of all in its group. In a group, `ncclGroupEnd` launches it.
fn call_of(timeline: &Timeline, work: &Work) -> Option<LibraryCall> {
    let launch = work.launch?;
    let calls = &timeline.thread_track(launch.thread).cpu.collectives;
    let (&(_, end, call), earlier) =
        calls[..calls.partition_point(|call| call.0 <= launch.start)].split_last()?;
    let ends_a_group = |call: &LibraryCall| timeline.trace.names.get(call.name) == "ncclGroupEnd";
    if end < launch.start || call.library != Library::Nccl {
        return None;
    } else if !ends_a_group(&call) {
        return Some(call);
    }
    let track = timeline.thread_track(launch.thread);
    let has_launched =
        |&(start, end, _): &(Nanos, Nanos, LibraryCall)| track.cpu.launched_between(start, end);
    // Groups may be nested, and only the outermost launches.
    let grouped = earlier
        .iter()
        .rev()
        .take_while(|call| !has_launched(call))
        .map(|call| call.2)
        .filter(|call| !ends_a_group(call));
    grouped.reduce(|later, earlier| LibraryCall {
        bytes: earlier.bytes.saturating_add(later.bytes),
        communicator: if earlier.communicator == later.communicator { later.communicator } else { 0 },
        ..earlier
    })
}

fn lanes(timeline: &Timeline, works: &[&Work]) -> BTreeMap<(Channel, u32), Lane> {
    let (names, mut lanes) = (&timeline.trace.names, BTreeMap::<_, Lane>::new());
    let known =
        |call: &LibraryCall| (call.communicator != 0).then_some(Channel::Communicator(call.communicator));
    for (place, work) in works.iter().enumerate().filter(|(_, work)| work.kind == WorkKind::Communication) {
        let (WorkName::Kernel(kernel), &&Work { process, start, end, stream, .. }) = (work.name, work) else {
            continue;
        };
        let is_barrier = names.kernel_class(kernel) == KernelClass::Collective;
        let plain = Arrival {
            participant: Participant::Kernel(WorkId::at(place)),
            process,
            start,
            end,
            name: kernel,
            bytes: 0,
            is_barrier,
        };
        let (channel, arrival) = if let Some(told) = timeline.collectives.get(&(process, start)) {
            (
                (told.group != NameId::EMPTY).then_some(Channel::Group(told.group)),
                Arrival { name: told.name, bytes: told.bytes, ..plain },
            )
        } else if let Some(call) = call_of(timeline, work) {
            let is_barrier = names.library_class(call.name) == LibraryClass::Collective;
            (known(&call), Arrival { name: call.name, bytes: call.bytes, is_barrier, ..plain })
        } else {
            (None, plain)
        };
        lanes.entry((channel.unwrap_or(Channel::Stream(stream)), process)).or_default().push(arrival);
    }
    for (thread, track) in timeline.threads() {
        for &(start, end, call) in track.cpu.collectives.iter().filter(|call| call.2.library == Library::Mpi)
        {
            let (process, LibraryCall { name, bytes, .. }) = (timeline.process_of(thread), call);
            let arrival = Arrival {
                participant: Participant::Call(thread),
                process,
                start,
                end,
                name,
                bytes,
                is_barrier: true,
            };
            lanes
                .entry((known(&call).unwrap_or(Channel::Thread(thread)), process))
                .or_default()
                .push(arrival);
        }
    }
    for lane in lanes.values_mut() {
        lane.sort_by_key(|arrival| arrival.start);
    }
    lanes
}

/// How a lane lies beside the first of its communicator.
#[derive(Clone, Copy, Default)]
struct Fit {
    /// Added to a place in the lane, this gives the place in the first.
    shift: isize,
    /// By how much its ends come later, for the difference of two clocks.
    offset: i64,
}

impl Fit {
    fn pairs<'a>(
        self,
        first: &'a Lane,
        lane: &'a Lane,
    ) -> impl Iterator<Item = (&'a Arrival, &'a Arrival)> + Clone {
        first.iter().skip(self.shift.max(0) as usize).zip(lane.iter().skip((-self.shift).max(0) as usize))
    }

    fn distance(self, (one, other): (&Arrival, &Arrival)) -> u64 {
        other.end.0.saturating_sub(self.offset).abs_diff(one.end.0)
    }

    fn is_together(self, pair @ (one, other): (&Arrival, &Arrival)) -> bool {
        let usual =
            if matches!(one.participant, Participant::Call(_)) { TOGETHER_ON_HOSTS } else { TOGETHER };
        one.name == other.name && self.distance(pair) <= usual + one.nanos().min(other.nanos()) / 10
    }

    /// The best way to lay the lane beside the first, and the share of its pairs that then end together.
    fn best(first: &Lane, lane: &Lane, may_have_offset: bool) -> (Self, f64) {
        // Each rank's capture may have begun with another collective.
        let nearest = |among: &Lane, time: Nanos| {
            let next = among.partition_point(|arrival| arrival.end < time);
            (next.saturating_sub(1)..among.len().min(next + 1))
                .min_by_key(|&at| among[at].end.0.abs_diff(time.0))
                .unwrap_or(0) as isize
        };
        let by_time = if lane[0].end >= first[0].end {
            nearest(first, lane[0].end)
        } else {
            -nearest(lane, first[0].end)
        };
        let judge = |shift| {
            let pairs = Self { shift, offset: 0 }.pairs(first, lane);
            let mut lags: Vec<i64> =
                pairs.clone().map(|(one, other)| other.end.0.saturating_sub(one.end.0)).collect();
            let (count, middle) = (lags.len(), lags.len() / 2);
            let offset = if may_have_offset && count >= FEWEST_FOR_AN_OFFSET {
                *lags.select_nth_unstable(middle).1
            } else {
                0
            };
            let fit = Self { shift, offset };
            (fit, pairs.filter(|&pair| fit.is_together(pair)).count(), count)
        };
        let most =
            [by_time, 0].into_iter().map(judge).max_by_key(|&(fit, together, _)| (together, fit.shift == 0));
        most.map_or((Self::default(), 0.0), |(fit, together, count)| {
            (fit, together as f64 / count.max(first.len().min(lane.len()) / 2).max(1) as f64)
        })
    }
}

/// The lanes of one communicator. The first is the longest.
struct Ranks {
    lanes: Vec<(Lane, Fit)>,
    is_inferred: bool,
}

impl Ranks {
    fn new(first: Lane, is_inferred: bool) -> Self {
        Self { lanes: vec![(first, Fit::default())], is_inferred }
    }

    fn first(&self) -> &Lane {
        &self.lanes[0].0
    }

    fn has(&self, process: u32) -> bool {
        self.lanes.iter().any(|(lane, _)| lane[0].process == process)
    }

    fn into_meetings(self, meetings: &mut Vec<Meeting>) {
        let (mut by_place, is_inferred) = (BTreeMap::<isize, Vec<Arrival>>::new(), self.is_inferred);
        for (lane, fit) in &self.lanes {
            for (place, &arrival) in (fit.shift..).zip(lane) {
                let first = usize::try_from(place).ok().and_then(|place| self.first().get(place));
                // Sends and receives of one communicator need not be in step on its ranks.
                let is_sure =
                    |first: &Arrival| !is_inferred && first.is_barrier && first.name == arrival.name;
                match first.filter(|first| is_sure(first) || fit.is_together((first, &arrival))) {
                    Some(_) => by_place.entry(place).or_default().push(arrival),
                    None => meetings.push(Meeting { arrivals: vec![arrival], is_inferred }),
                }
            }
        }
        for mut arrivals in by_place.into_values() {
            arrivals.sort_by_key(|arrival| (arrival.nanos(), arrival.process));
            meetings.push(Meeting { arrivals, is_inferred });
        }
    }
}

/// Groups the lanes whose communicators are not known: first those that share a clock, and then those that may not.
fn infer(trace: &Trace, lanes: Vec<Lane>) -> Vec<Ranks> {
    const LEAST_SHARE: f64 = 0.7;
    let hosts: HashMap<u32, &str> =
        trace.images.iter().map(|image| (image.process, image.host.as_str())).collect();
    let mut groups: Vec<Ranks> = lanes.into_iter().map(|lane| Ranks::new(lane, true)).collect();
    for may_have_offset in [false, true] {
        let mut joined: Vec<Ranks> = Vec::new();
        for group in groups {
            let can_join = |other: &Ranks| {
                (!may_have_offset || hosts[&other.first()[0].process] != hosts[&group.first()[0].process])
                    && !group.lanes.iter().any(|(lane, _)| other.has(lane[0].process))
            };
            let candidates = joined.iter_mut().filter(|other| can_join(other));
            let shares =
                candidates.map(|other| (Fit::best(other.first(), group.first(), may_have_offset).1, other));
            match shares.filter(|found| found.0 >= LEAST_SHARE).max_by(|one, other| one.0.total_cmp(&other.0))
            {
                Some((_, other)) => {
                    for (lane, _) in group.lanes {
                        let (fit, _) = Fit::best(other.first(), &lane, may_have_offset);
                        other.lanes.push((lane, fit));
                    }
                }
                None => joined.push(group),
            }
        }
        groups = joined;
    }
    groups
}

/// Every collective, in the order of their ends.
pub fn find(timeline: &Timeline, works: &[&Work]) -> Vec<Meeting> {
    let mut all: Vec<_> = lanes(timeline, works).into_iter().collect();
    all.sort_by_key(|(_, lane)| std::cmp::Reverse(lane.len()));
    let (mut known, mut unknown) = (BTreeMap::<Channel, Ranks>::new(), Vec::new());
    for ((channel, _), lane) in all {
        match (channel, known.get_mut(&channel)) {
            (Channel::Stream(_) | Channel::Thread(_), _) => unknown.push(lane),
            (_, Some(ranks)) => {
                let (fit, _) = Fit::best(ranks.first(), &lane, true);
                ranks.lanes.push((lane, fit));
            }
            (_, None) => _ = known.insert(channel, Ranks::new(lane, false)),
        }
    }
    let mut meetings = Vec::new();
    for ranks in known.into_values().chain(infer(timeline.trace, unknown)) {
        ranks.into_meetings(&mut meetings);
    }
    meetings.sort_by_key(|meeting| (meeting.last().end, meeting.last().process));
    meetings
}
