//! The graph of one timeline.

use std::cell::OnceCell;

use cutrace_model::{Nanos, ThreadId};
use hashbrown::HashMap;

use super::collectives::{self, Meeting, Participant};
use super::streams::Streams;
use super::{HandOffs, Wakers, waits};
use crate::finger::Finger;
use crate::timeline::{Timeline, Work};

pub use super::streams::WorkId;
pub use super::waits::{Source, Wait, WaitKind};

pub struct Graph<'a> {
    pub timeline: &'a Timeline<'a>,
    /// The work of all GPUs but migrations, by start. A [`WorkId`] is a place here.
    pub works: Vec<&'a Work>,
    /// For each work: the one before it in its stream.
    previous: Vec<Option<WorkId>>,
    /// Some work, and work of another stream that it waited for, in order.
    across_streams: Vec<(WorkId, WorkId)>,
    /// By their ends.
    pub waits: Vec<Wait>,
    /// For each thread: the places of its waits.
    waits_by_thread: Vec<(Vec<u32>, Finger)>,
    /// By process: its work, by the start of its launch.
    launched: OnceCell<HashMap<u32, Vec<(Nanos, WorkId)>>>,
    across_finger: Finger,
    pub meetings: Vec<Meeting>,
    /// For a kernel of a collective that several ranks were seen in: the place of its meeting.
    meeting_of: HashMap<WorkId, u32>,
    /// How many of the edges that join streams, threads and ranks were recorded, and how many are inferred.
    pub recorded_count: u64,
    pub inferred_count: u64,
    /// The usual gap before a kernel that is already queued.
    pub usual_gap: u64,
}

impl<'a> Graph<'a> {
    pub fn new(timeline: &'a Timeline<'a>, wakers: &Wakers<'a>, hand_offs: &HandOffs) -> Self {
        let streams = Streams::new(timeline);
        let meetings = collectives::find(timeline, &streams.works);
        let mut waits = waits::find(timeline, &streams, wakers, hand_offs, &meetings);
        waits.sort_by_key(|wait| (wait.end, wait.start));
        let mut waits_by_thread = vec![(Vec::new(), Finger::default()); timeline.thread_tracks.len()];
        for (place, wait) in (0..).zip(&waits) {
            waits_by_thread[wait.thread.0 as usize].0.push(place);
        }
        let shared = || (0..).zip(&meetings).filter(|(_, meeting)| meeting.arrivals.len() > 1);
        let mut meeting_of = HashMap::new();
        for (place, meeting) in shared() {
            for arrival in &meeting.arrivals {
                if let Participant::Kernel(work) = arrival.participant {
                    meeting_of.insert(work, place);
                }
            }
        }
        let joining = waits.iter().filter(|wait| {
            matches!(wait.kind, WaitKind::Synchronisation | WaitKind::Presenting | WaitKind::HandOff)
        });
        let flags =
            joining.map(|wait| wait.is_inferred).chain(shared().map(|(_, meeting)| meeting.is_inferred));
        let (inferred, all) =
            flags.fold((0, 0), |(inferred, all), flag| (inferred + u64::from(flag), all + 1));
        Self {
            timeline,
            recorded_count: streams.recorded_count + all - inferred,
            inferred_count: streams.inferred_count + inferred,
            usual_gap: streams.usual_gap(),
            works: streams.works,
            previous: streams.previous,
            across_streams: streams.across,
            waits,
            waits_by_thread,
            launched: OnceCell::new(),
            across_finger: Finger::default(),
            meetings,
            meeting_of,
        }
    }

    #[inline]
    pub fn work(&self, id: WorkId) -> &'a Work {
        self.works[id.place()]
    }

    pub fn work_ids(&self) -> impl Iterator<Item = WorkId> + use<> {
        (0..self.works.len()).map(WorkId::at)
    }

    /// All that had to come before the work's start.
    #[inline]
    pub fn sources_of(&self, id: WorkId) -> impl Iterator<Item = Source> + Clone {
        let work = self.work(id);
        let launch = work.launch.map(|launch| {
            // The call of a blocking copy goes on while the copy waits for its stream, and so may a submit.
            let is_behind =
                || self.previous[id.place()].is_some_and(|before| self.work(before).end > launch.start);
            let is_waiting =
                (work.blocks_its_call || work.is_of_vulkan() && is_behind()) && launch.end >= work.start;
            Source::Thread(launch.thread, if is_waiting { launch.start } else { launch.end }.min(work.start))
        });
        let from = &self.across_streams[self.across_finger.find(&self.across_streams, |edge| edge.0 < id)..];
        let others = from.iter().take_while(move |edge| edge.0 == id).map(|edge| edge.1);
        launch.into_iter().chain(self.previous[id.place()].into_iter().chain(others).map(Source::WorkEnd))
    }

    #[inline]
    pub fn time_of(&self, source: Source) -> Nanos {
        match source {
            Source::WorkEnd(id) => self.work(id).end,
            Source::WorkStart(id) => self.work(id).start,
            Source::Thread(_, time) | Source::Meeting(_, time) => time,
        }
    }

    /// The source that came last, and so held up what they all lead to.
    #[inline]
    pub fn latest(&self, sources: impl Iterator<Item = Source>) -> Option<Source> {
        sources.max_by_key(|&source| self.time_of(source))
    }

    /// The source that the thread did wait for, unless all had come before its wait began.
    pub fn awaited(&self, wait: &Wait) -> Option<Source> {
        self.latest(wait.sources.iter().copied())
            .filter(|&source| wait.kind == WaitKind::Creation || self.time_of(source) > wait.start)
    }

    /// The places of the thread's waits that have ended by this time.
    #[inline]
    pub fn waits_until(&self, thread: ThreadId, time: Nanos) -> &[u32] {
        let (all, finger) = &self.waits_by_thread[thread.0 as usize];
        &all[..finger.find(all, |&place| self.waits[place as usize].end <= time)]
    }

    /// Whether the thread's call that ended then was held up by the work in its queue.
    pub fn was_held_by_its_queue(&self, thread: ThreadId, end: Nanos) -> bool {
        let last = self.waits_until(thread, end).last().map(|&place| &self.waits[place as usize]);
        last.is_some_and(|wait| wait.end == end && wait.kind == WaitKind::FullQueue)
    }

    pub fn waits_of(&self, thread: ThreadId) -> &[u32] {
        &self.waits_by_thread[thread.0 as usize].0
    }

    /// The process's work, each with the start of its launch, in that order. Work with no launch comes first.
    pub fn launched_by(&self, process: u32) -> &[(Nanos, WorkId)] {
        let all = self.launched.get_or_init(|| {
            let mut all: HashMap<u32, Vec<_>> = HashMap::new();
            for (id, work) in self.work_ids().zip(&self.works) {
                all.entry(work.process)
                    .or_default()
                    .push((work.launch.map_or(Nanos(i64::MIN), |launch| launch.start), id));
            }
            for launched in all.values_mut() {
                launched.sort();
            }
            all
        });
        all.get(&process).map_or(&[], Vec::as_slice)
    }

    /// The place of the meeting in which this kernel waited for other ranks.
    #[inline]
    pub fn meeting_of(&self, id: WorkId) -> Option<u32> {
        if self.meeting_of.is_empty() { None } else { self.meeting_of.get(&id).copied() }
    }
}
