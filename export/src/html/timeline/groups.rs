//! The groups of tracks: which there are, in what order, what they are called, and who drives which GPU.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::item::{Owner, TrackKind};
use crate::html::text::clipped;
use cutrace_analysis::diagnosis::{Site, words};
use cutrace_analysis::queues::QueueNames;
use cutrace_analysis::timeline::Timeline;
use cutrace_model::{GpuId, ThreadId};
use cutrace_text::counted;

const LONGEST_TITLE: usize = 200;
const LISTED: usize = 3;
/// With more GPUs than this, each is folded into a strip, so that all ranks are in view together.
const MOST_OPEN_GPUS: usize = 2;
const MOST_OPEN_THREADS: usize = 4;

pub struct Heading {
    pub title: String,
    pub note: String,
    pub is_folded: bool,
}

pub struct Groups<'a> {
    timeline: &'a Timeline<'a>,
    /// The processes that have work on each GPU, with how much.
    users: BTreeMap<GpuId, BTreeMap<u32, u64>>,
    /// The GPUs to which each thread gives work, with how much.
    launchers: BTreeMap<ThreadId, BTreeMap<GpuId, u64>>,
    /// Those that launch work come first, by their ranks. Then come the busiest.
    threads: Vec<ThreadId>,
}

fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(LISTED);
    let first = items.take(LISTED).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{first} and {more} more") } else { first }
}

/// The key with the greatest count.
fn most<Key: Copy + Ord>(counts: impl Iterator<Item = (Key, u64)>) -> Option<Key> {
    counts.max_by_key(|&(key, count)| (count, Reverse(key))).map(|(key, _)| key)
}

impl Owner {
    /// What a link calls its group.
    pub fn id(self) -> String {
        match self {
            Self::Run => "run".into(),
            Self::Gpu(gpu) => format!("gpu{}", gpu.0),
            Self::Thread(thread) => format!("thread{}", thread.0),
            Self::Rest => "rest".into(),
        }
    }
}

impl<'a> Groups<'a> {
    pub fn new(timeline: &'a Timeline<'a>) -> Self {
        let mut groups =
            Self { timeline, users: BTreeMap::new(), launchers: BTreeMap::new(), threads: Vec::new() };
        for (&gpu, gpu_track) in &timeline.gpu_tracks {
            let users = groups.users.entry(gpu).or_default();
            for work in &gpu_track.works {
                *users.entry(work.process).or_default() += 1;
                if let Some(launch) = work.launch {
                    *groups.launchers.entry(launch.thread).or_default().entry(gpu).or_default() += 1;
                }
            }
        }
        groups.threads = timeline
            .threads()
            .map(|(thread, _)| thread)
            .filter(|&thread| timeline.is_chosen(thread))
            .collect();
        groups.threads.sort_by_cached_key(|&thread| {
            let (track, image) = (timeline.thread_track(thread), timeline.trace.process_of(thread));
            let first_gpu = groups.launchers.get(&thread).and_then(|gpus| gpus.keys().next().copied());
            let place = first_gpu.map(|gpu| (image.rank, gpu, image.process));
            (place.is_none(), place, track.ranges.is_empty(), Reverse(track.calls.len() + track.ranges.len()))
        });
        groups
    }

    /// In the order of the page, with at most so many GPUs and as many threads. [`Owner::Rest`] has the others.
    pub fn owners(&self, most: usize) -> Vec<Owner> {
        let gpus = self.users.keys().take(most).map(|&gpu| Owner::Gpu(gpu));
        let threads = self.threads.iter().take(most).map(|&thread| Owner::Thread(thread));
        [Owner::Run].into_iter().chain(gpus).chain(threads).chain([Owner::Rest]).collect()
    }

    /// The GPU and the thread to show for a site. One that it does not name is the one that works most with the other.
    pub fn at(&self, site: Site) -> Vec<Owner> {
        let timeline = self.timeline;
        let process = site.process.or(site.thread.map(|thread| timeline.process_of(thread)));
        let of_thread = || most(self.launchers.get(&site.thread?)?.iter().map(|(&gpu, &count)| (gpu, count)));
        let of_process =
            || most(self.users.iter().filter_map(|(&gpu, users)| Some((gpu, *users.get(&process?)?))));
        let gpu = site.gpu.or_else(of_thread).or_else(of_process);
        let thread = site.thread.or_else(|| {
            let own = self
                .launchers
                .iter()
                .filter(|(thread, _)| process.is_none_or(|own| own == timeline.process_of(**thread)));
            most(own.filter_map(|(&thread, gpus)| Some((thread, *gpus.get(&gpu?)?))))
        });
        gpu.map(Owner::Gpu).into_iter().chain(thread.map(Owner::Thread)).collect()
    }

    /// `place` counts the threads that are above it.
    pub fn heading(&self, owner: Owner, place: usize, kinds: &[TrackKind]) -> Heading {
        let (timeline, trace) = (self.timeline, self.timeline.trace);
        let has_many_gpus = self.users.len() > MOST_OPEN_GPUS;
        let (title, note, is_folded) = match owner {
            Owner::Run => {
                let has = |is_wanted: fn(&TrackKind) -> bool| kinds.iter().any(is_wanted);
                let parts = [
                    (has(|kind| matches!(kind, TrackKind::Frames { .. })), "frames"),
                    (has(|kind| matches!(kind, TrackKind::Steps { are_repeats: false, .. })), "steps"),
                    (has(|kind| matches!(kind, TrackKind::Steps { are_repeats: true, .. })), "repeats"),
                    (has(|kind| *kind == TrackKind::CriticalPath), "critical path"),
                ];
                let note = listed(
                    Vec::from_iter(parts.iter().filter(|part| part.0).map(|part| part.1.into())).into_iter(),
                );
                ("Run".into(), note, kinds.len() > MOST_OPEN_GPUS + 2)
            }
            Owner::Gpu(gpu) => {
                let users = listed(self.users[&gpu].keys().map(|&process| words::process(trace, process)));
                let note = format!("driven by {users} · {}", trace.gpus.get(gpu).shown_name());
                (format!("GPU {}", gpu.0), note, has_many_gpus)
            }
            Owner::Thread(thread) => {
                let gpus = self
                    .launchers
                    .get(&thread)
                    .map(|gpus| listed(gpus.keys().map(|gpu| format!("GPU {}", gpu.0))));
                let process = words::process(trace, timeline.process_of(thread));
                let is_minor = gpus.is_none()
                    && !self.launchers.is_empty()
                    && timeline.thread_track(thread).ranges.is_empty();
                let note =
                    gpus.map_or(format!("in {process}"), |gpus| format!("drives {gpus} · in {process}"));
                let name = Some(timeline.thread_name(thread))
                    .filter(|name| *name != "(unknown)")
                    .unwrap_or("Thread");
                (
                    format!("{name} {}", trace.thread(thread).tid),
                    note,
                    has_many_gpus || is_minor || place >= MOST_OPEN_THREADS,
                )
            }
            Owner::Rest => ("The rest".into(), "threads and GPUs for which there is no room".into(), false),
        };
        Heading { title: clipped(&title, LONGEST_TITLE), note: clipped(&note, LONGEST_TITLE), is_folded }
    }

    /// The title of each of a group's tracks. They name their processes if those differ.
    pub fn titles(&self, kinds: &[TrackKind], queue_names: &QueueNames) -> Vec<String> {
        let trace = self.timeline.trace;
        let processes: BTreeSet<u32> = kinds.iter().filter_map(|kind| kind.process()).collect();
        let images = (processes.len() > 1).then(|| trace.processes());
        let title = |&kind: &TrackKind| {
            let title = match kind {
                TrackKind::Frames { .. } => "frames".into(),
                TrackKind::Steps { are_repeats: true, .. } => "repeats".into(),
                TrackKind::Steps { .. } => "steps".into(),
                TrackKind::CriticalPath => "critical path".into(),
                TrackKind::Stream { id, .. } => format!("stream {id}"),
                TrackKind::OtherStreams => "other streams".into(),
                TrackKind::Queue { process, id } => queue_names.title(trace, process, id),
                TrackKind::Migrations => "migrations".into(),
                TrackKind::Idle => "idle, and why".into(),
                TrackKind::Calls => "calls".into(),
                TrackKind::Ranges => "ranges".into(),
                TrackKind::StartEndRanges => "start/end ranges".into(),
                TrackKind::Marks => "marks".into(),
                TrackKind::Python => "Python".into(),
                TrackKind::Rest => "events".into(),
            };
            let image = images.as_ref().zip(kind.process()).map(|(images, process)| images[&process]);
            let whose = image
                .map(|image| image.rank.map_or(format!("pid {}", image.pid), |rank| format!("rank {rank}")));
            // What tells the tracks apart comes first, since a narrow screen cuts the end.
            let title = match whose {
                Some(whose) if kind.is_recorded() => format!("{title}, {whose}"),
                Some(whose) => format!("{whose}, {title}"),
                None => title,
            };
            clipped(&title, LONGEST_TITLE)
        };
        kinds.iter().map(title).collect()
    }

    /// What the page must say if it has groups for only `most` GPUs and threads.
    pub fn remarks(&self, most: usize) -> Vec<String> {
        let counts = [(self.users.len(), "GPU"), (self.threads.len(), "thread")];
        let remark =
            |(count, noun)| format!("Only {most} of {} have rows of their own.", counted(count, noun));
        counts.into_iter().filter(|&(count, _)| count > most).map(remark).collect()
    }
}
