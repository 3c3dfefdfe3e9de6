//! Every thread at its process's moment, and the questions that the rules share.

use cutrace_model::{ImageId, Nanos, RangeClass, ThreadId, Trace};
use hashbrown::HashMap;

use super::activity::Activity;
use super::calls::Awaited;
use super::moments::{Moments, ProcessMoment, is_main};
use super::pending::Launched;
use super::reading::{OpenRange, ProcessFacts, Reading, ThreadFacts, Timed};
use super::rhythm::{LIMIT_IF_SLOW, LIMIT_OF_CHORES, Rhythm};
use crate::progress::{Period, Progress};
use crate::spelling::is_named_like_a_wait;

/// Work that a thread waits for may have been handed over this long before the wait.
const HAND_OVER: u64 = 1_000_000_000;

/// The processes that may be working for each other: those of a host that have one rank, or none.
pub type Team<'a> = (&'a str, Option<u32>);

#[derive(Default)]
struct TeamFacts {
    /// The threads that are not simply waiting.
    busy: Vec<ThreadId>,
    is_a_server: bool,
}

pub struct Snapshot<'a> {
    pub trace: &'a Trace,
    pub progress: &'a Progress,
    pub moments: Moments,
    pub reading: Reading,
    /// By thread: what it was doing, and from when to when.
    states: Vec<(Activity, Period)>,
    /// By image.
    pending: Vec<Vec<Launched>>,
    teams: HashMap<Team<'a>, TeamFacts>,
    by_tid: HashMap<(ImageId, u32), ThreadId>,
    host_ends: HashMap<&'a str, Nanos>,
}

impl<'a> Snapshot<'a> {
    pub fn read(trace: &'a Trace, progress: &'a Progress, moments: Moments) -> Self {
        let reading = Reading::of(trace, &moments);
        let state = |(thread, facts): (ThreadId, &ThreadFacts)| {
            let moment = moments.of(trace, thread);
            let mut time = progress.of(thread).stall_at(moment.life, moment.time);
            let activity = Activity::of(trace, facts, time, moments.least_stall);
            if let Activity::Blocked(call) = activity {
                time = Period { start: time.start.max(call.time.start), end: time.end.min(call.time.end) };
            }
            (activity, time)
        };
        let mut snapshot = Self {
            states: (0..).map(ThreadId).zip(&reading.threads).map(state).collect(),
            pending: reading.processes.iter().map(|process| process.queue.pending()).collect(),
            teams: HashMap::new(),
            by_tid: HashMap::new(),
            host_ends: HashMap::new(),
            trace,
            progress,
            moments,
            reading,
        };
        snapshot.index();
        snapshot
    }

    fn index(&mut self) {
        let trace = self.trace;
        for (id, thread) in (0..).map(ThreadId).zip(&trace.threads) {
            self.by_tid.insert((thread.image, thread.tid), id);
            let end = self.moment(id).life.end;
            let host_end = self.host_ends.entry(&trace.process_of(id).host).or_insert(end);
            *host_end = end.max(*host_end);
        }
        for thread in (0..trace.threads.len() as u32).map(ThreadId) {
            let activity = self.activity(thread);
            let is_busy = matches!(activity, Activity::Working) || activity.can_end_by_itself();
            // A thread that takes long over each piece of work is mostly seen between two.
            let is_busy =
                is_busy || !matches!(activity, Activity::Exited) && self.progress.of(thread).beats() > 0;
            let (serves, key) = (self.waits_for_clients(thread), self.team(thread));
            let team = self.teams.entry(key).or_default();
            team.busy.extend(is_busy.then_some(thread));
            team.is_a_server |= serves && key.1.is_none();
        }
    }

    pub fn threads(&self) -> impl Iterator<Item = ThreadId> + use<> {
        (0..self.states.len() as u32).map(ThreadId)
    }

    pub fn activity(&self, thread: ThreadId) -> Activity {
        self.states[thread.0 as usize].0
    }

    /// The time for which it had that activity, without progress.
    pub fn stall(&self, thread: ThreadId) -> Period {
        self.states[thread.0 as usize].1
    }

    pub fn facts(&self, thread: ThreadId) -> &ThreadFacts {
        &self.reading.threads[thread.0 as usize]
    }

    pub fn process(&self, thread: ThreadId) -> &ProcessFacts {
        &self.reading.processes[self.trace.thread(thread).image.0 as usize]
    }

    pub fn moment(&self, thread: ThreadId) -> &ProcessMoment {
        self.moments.of(self.trace, thread)
    }

    /// The pending GPU work of its process.
    pub fn pending(&self, thread: ThreadId) -> &[Launched] {
        &self.pending[self.trace.thread(thread).image.0 as usize]
    }

    pub fn team(&self, thread: ThreadId) -> Team<'a> {
        let image = self.trace.process_of(thread);
        (&image.host, image.rank)
    }

    pub fn main_beside(&self, thread: ThreadId) -> Option<ThreadId> {
        self.by_tid.get(&(self.trace.thread(thread).image, self.trace.process_of(thread).pid)).copied()
    }

    /// The thread that holds the mutex for which this one waits.
    pub fn holder(&self, thread: ThreadId) -> Option<ThreadId> {
        let Activity::Blocked(call) = self.activity(thread) else { return None };
        self.by_tid.get(&(self.trace.thread(thread).image, call.holder)).copied().filter(|_| call.holder != 0)
    }

    /// Whether the stall began before the capture, so that its true length is not known.
    pub fn fills_the_capture(&self, thread: ThreadId) -> bool {
        self.trace.window.opened_by.is_some() && self.stall(thread).start <= self.moment(thread).life.start
    }

    pub fn is_triggered(&self) -> bool {
        self.moments.trigger.is_some()
    }

    /// Whether its process lasted until about the end. One that ended long before has held nothing up.
    pub fn is_still_there(&self, thread: ThreadId) -> bool {
        let host_end = self.host_ends[&self.trace.process_of(thread).host[..]];
        host_end.since(self.moment(thread).life.end)
            <= self.stall(thread).nanos().max(self.moments.least_stall)
    }

    /// Whether it is stalled, and that can matter. A program that ends well may leave other threads where they are.
    pub fn is_suspect(&self, thread: ThreadId) -> bool {
        let activity = self.activity(thread);
        let is_left = || is_main(self.trace, thread) && matches!(activity, Activity::Blocked(_));
        activity.is_stalled()
            && self.stall(thread).nanos() >= self.moments.least_stall
            && (!self.moments.has_ended_well || is_left())
    }

    pub fn waits_for_clients(&self, thread: ThreadId) -> bool {
        let awaited = self.activity(thread).awaited();
        awaited == Some(Awaited::Clients)
            || self.facts(thread).has_served && matches!(awaited, Some(Awaited::Input | Awaited::Peer))
    }

    /// The ranks of a job also wait on sockets, but for each other.
    pub fn is_in_a_server(&self, thread: ThreadId) -> bool {
        self.teams[&self.team(thread)].is_a_server
    }

    pub fn rhythm_of(&self, thread: ThreadId, range: &OpenRange) -> Rhythm {
        self.process(thread).rhythm(Timed::Range(range.stem))
    }

    /// Whether the thread's stall is far longer than this range around it has ever been.
    pub fn is_overdue(&self, thread: ThreadId, range: &OpenRange) -> bool {
        let rhythm = self.rhythm_of(thread, range);
        rhythm.is_known() && self.stall(thread).nanos() >= rhythm.limit()
    }

    /// Its overdue ranges, the innermost first. A worker may idle in a collective, which has a rule of its own.
    pub fn overdue_ranges(&self, thread: ThreadId) -> impl Iterator<Item = &OpenRange> {
        let ranges = self.facts(thread).ranges.iter().rev();
        ranges.filter(move |range| range.class != RangeClass::Collective && self.is_overdue(thread, range))
    }

    /// Whether another thread of its team has finished work in the later half of its stall.
    pub fn is_helped(&self, thread: ThreadId) -> bool {
        let (start, end) = (self.stall(thread).start, self.moment(thread).time);
        let later_half = Period { start: Period { start, end }.middle(), end };
        self.others_in_team(thread).any(|other| self.progress.of(other).has_worked_in(later_half))
    }

    fn others_in_team(&self, thread: ThreadId) -> impl Iterator<Item = ThreadId> {
        self.teams[&self.team(thread)].busy.iter().copied().filter(move |&other| other != thread)
    }

    /// Whether another thread of its team is in the middle of something long, for which this one may be waiting.
    fn may_be_helped(&self, thread: ThreadId) -> bool {
        let since = self.stall(thread).start;
        let may_help = |other: ThreadId| {
            let (activity, facts) = (self.activity(other), self.facts(other));
            let is_computing = facts.runnable.is_some_and(|nanos| nanos >= self.moments.least_stall / 4);
            let is_stuck = facts.ranges.last().is_some_and(|range| self.is_overdue(other, range));
            let is_new = since.since(self.stall(other).start) <= HAND_OVER;
            let is_on_its_way = match activity {
                Activity::Working | Activity::Running => is_computing,
                Activity::Blocked(_) => activity.can_end_by_itself() && is_new,
                Activity::Polling(_) | Activity::Asleep | Activity::Exited => false,
            };
            is_on_its_way && !is_stuck && self.moment(other).life.end >= self.stall(thread).middle()
        };
        self.others_in_team(thread).any(may_help)
    }

    /// The most [`Self::patience`] with any other rank, for which the thread may be waiting. `None` if one is working.
    pub fn patience_with_other_ranks(&self, thread: ThreadId) -> Option<u64> {
        let Some(own) = self.trace.process_of(thread).rank else { return Some(0) };
        let is_another = |&leader: &ThreadId| {
            self.trace.process_of(leader).rank.is_some_and(|rank| rank != own)
                && self.progress.of(leader).beats() > 0
                && self.is_still_there(leader)
        };
        let mut others = self.moments.all().map(|(_, moment)| moment.leader).filter(is_another);
        others.try_fold(0, |most, leader| {
            (self.activity(leader).is_stalled() && !self.is_helped(leader))
                .then(|| self.patience(leader).max(most))
        })
    }

    /// For how long a thread may be stalled in what it is doing, whatever the rhythm, with a good reason.
    pub fn patience(&self, thread: ThreadId) -> u64 {
        let (activity, ranges) = (self.activity(thread), &self.facts(thread).ranges);
        let is_a_chore =
            |range: &OpenRange| matches!(range.class, RangeClass::Checkpoint | RangeClass::Compiling);
        // The program has named this work, and has not yet shown how long it takes.
        let is_new_work = |range: &OpenRange| {
            let is_inner = self.stall(thread).start.since(range.time.start) <= HAND_OVER
                || self.overdue_ranges(thread).next().is_some();
            is_inner
                && !self.is_overdue(thread, range)
                && !is_named_like_a_wait(&self.trace.names.text(range.name))
        };
        let is_elsewhere = matches!(activity.awaited(), Some(Awaited::Work | Awaited::Driver));
        if ranges.iter().any(is_a_chore) || is_elsewhere {
            LIMIT_OF_CHORES
        } else if activity.can_end_by_itself() {
            if ranges.last().is_some_and(is_new_work) { LIMIT_OF_CHORES } else { LIMIT_IF_SLOW }
        } else if self.may_be_helped(thread) {
            LIMIT_OF_CHORES
        } else {
            self.moments.least_stall
        }
    }
}
