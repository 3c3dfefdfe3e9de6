//! Finds the step that a program repeats: from its NVTX ranges, its frames, or else from the order of its GPU work.

mod clues;
mod from_frames;
mod from_ranges;
mod from_work;
mod step;

use cutrace_model::ThreadId;
use hashbrown::{HashMap, HashSet};

use self::clues::serves_requests;
pub use self::step::{Marker, Step};
use crate::intervals::IntervalSet;
use crate::spelling::{Spelling, is_named_like_a_step};
use crate::timeline::Timeline;

/// A first step that takes this many times the median is part of the start-up.
const WARM_UP: u64 = 3;

pub struct Steps {
    pub marker: Marker,
    /// At least one. By process, and then in order.
    pub all: Vec<Step>,
    /// First steps that were left out for being slow.
    pub warm_ups: usize,
    /// Nothing names it as a step, and it may be only a layer of one.
    pub is_repeat: bool,
    sorted_nanos: Vec<u64>,
}

impl Steps {
    pub fn find(timeline: &Timeline) -> Option<Self> {
        let (by_ranges, by_frames) = (from_ranges::find(timeline, None), || from_frames::find(timeline));
        let is_named = by_ranges.as_ref().is_some_and(|found| !matches!(found.0, Marker::RangeCycle(_)));
        let found = if is_named || timeline.step_name.is_some() {
            by_ranges
        } else {
            let leading_frames = timeline.frames_lead_the_work().then(by_frames).flatten();
            leading_frames.or(by_ranges).or_else(|| from_work::find(timeline)).or_else(by_frames)
        };
        Self::new(timeline, found?)
    }

    /// Finds the steps by what marks those of another run.
    pub(crate) fn find_like(timeline: &Timeline, other: &Self) -> Option<Self> {
        let found = if other.are_frames() {
            from_frames::find(timeline)
        } else {
            from_ranges::find(timeline, Some(&other.marker))
        };
        Self::new(timeline, found?)
    }

    pub fn are_frames(&self) -> bool {
        self.marker == Marker::Frames
    }

    fn new(timeline: &Timeline, (marker, mut all): (Marker, Vec<Step>)) -> Option<Self> {
        all.retain(|step| timeline.cut_launches.get(&step.process).is_none_or(|&cut| step.issued.1 <= cut));
        all.sort_by_key(|step| (step.process, step.start));

        let (count, median, mut last_process) = (all.len(), *sorted(&all).get(all.len() / 2)?, None);
        all.retain(|step| {
            // The start-up lies before the first present, and a slow first frame is one that the user sees.
            let is_first =
                last_process.replace(step.process) != Some(step.process) && marker != Marker::Frames;
            !(is_first && timeline.begins_with_the_program() && step.nanos() > median.saturating_mul(WARM_UP))
        });
        let is_a_guess =
            matches!(marker, Marker::RangeCycle(_) | Marker::WorkCycle(_)) && timeline.step_name.is_none();
        let is_repeat = is_a_guess && (!timeline.is_the_whole_run() || go_through_layers(timeline, &all));
        Some(Self { marker, warm_ups: count - all.len(), is_repeat, sorted_nanos: sorted(&all), all })
    }

    /// Another part of a trace may find the same cycle, but start it elsewhere.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let is_cycle = |steps: &Self| !matches!(steps.marker, Marker::Range(_) | Marker::Frames);
        let is_as_long = self.percentile(50).abs_diff(other.percentile(50)) <= self.percentile(50) / 4;
        self.marker == other.marker || is_cycle(self) && is_cycle(other) && is_as_long
    }

    /// The places of the parts of a trace that are alike, and whose steps are the run's. As in one timeline, steps that
    /// a range names come first. Then it is those that take the most time.
    pub(crate) fn most_alike<'a>(parts: impl Iterator<Item = Option<&'a Self>>) -> Vec<usize> {
        let time_of = |part: &Self| part.sorted_nanos.iter().map(|&nanos| u128::from(nanos)).sum::<u128>();
        let found =
            Vec::from_iter(parts.enumerate().filter_map(|(at, part)| Some((at, part?, time_of(part?)))));
        let like = |one: &'a Self| found.iter().filter(move |(_, other, _)| one.is_like(other));
        let best = found.iter().max_by_key(|(_, one, _)| {
            (
                matches!(one.marker, Marker::Range(_) | Marker::RangeEnd(_)),
                like(one).map(|other| other.2).sum::<u128>(),
            )
        });
        best.into_iter().flat_map(|best| like(best.1)).map(|part| part.0).collect()
    }

    pub(crate) fn join(parts: Vec<Self>) -> Option<Self> {
        let (marker, is_repeat) = (parts.first()?.marker.clone(), parts.iter().all(|part| part.is_repeat));
        let warm_ups = parts.iter().map(|part| part.warm_ups).sum();
        let mut all = Vec::with_capacity(parts.iter().map(|part| part.all.len()).sum());
        all.extend(parts.into_iter().flat_map(|part| part.all));
        all.sort_by_key(|step| (step.process, step.start));
        Some(Self { marker, warm_ups, is_repeat, sorted_nanos: sorted(&all), all })
    }

    /// A percentile by the nearest rank, so that it is the time of a real step.
    pub fn percentile(&self, percent: usize) -> u64 {
        self.sorted_nanos[(self.sorted_nanos.len() * percent).div_ceil(100).saturating_sub(1)]
    }

    pub fn is_slow(&self, step: &Step) -> bool {
        step.nanos() > self.percentile(50).saturating_add(self.percentile(50) / 2)
    }

    /// The median distance from the median.
    pub(crate) fn deviation(&self) -> u64 {
        let median = self.percentile(50);
        let mut distances: Vec<u64> = self.sorted_nanos.iter().map(|nanos| nanos.abs_diff(median)).collect();
        *distances.select_nth_unstable(self.sorted_nanos.len() / 2).1
    }

    /// When each thread was in a range that marks a step, unless that may include the wait for its request.
    pub(crate) fn working(&self) -> HashMap<ThreadId, IntervalSet> {
        let mut spans: HashMap<ThreadId, Vec<_>> = HashMap::new();
        if matches!(&self.marker, Marker::Range(name) if is_named_like_a_step(name) && !name.to_lowercase().contains("request"))
        {
            for (thread, step) in self.all.iter().filter_map(|step| Some((step.thread?, step))) {
                spans.entry(thread).or_default().push(step.issued);
            }
        }
        spans.into_iter().map(|(thread, spans)| (thread, IntervalSet::new(spans))).collect()
    }

    /// Whether the time between them is the clients', and not the program's.
    pub(crate) fn are_served(&self, timeline: &Timeline) -> bool {
        let has_steps =
            |thread| self.all.binary_search_by_key(&timeline.process_of(thread), |step| step.process).is_ok();
        timeline.threads().any(|(thread, _)| serves_requests(timeline, thread) && has_steps(thread))
    }

    /// How many one process takes: the one that takes the most.
    pub fn count(&self) -> usize {
        self.by_process().map(<[Step]>::len).max().unwrap_or(0)
    }

    pub fn by_process(&self) -> impl Iterator<Item = &[Step]> {
        self.all.chunk_by(|one, next| one.process == next.process)
    }
}

/// Whether a typical one begins a range of some layer, such as `blocks.4`, that the one before did not have.
fn go_through_layers(timeline: &Timeline, all: &[Step]) -> bool {
    let layers_in = |step: &Step| {
        let ranges = step.thread.map_or(&[][..], |thread| &timeline.thread_track(thread).ranges);
        let begun = ranges[ranges.partition_point(|range| range.start < step.issued.0)..].iter();
        let names: HashSet<_> =
            begun.take_while(|range| range.start < step.issued.1).map(|range| range.name).collect();
        let is_a_layer =
            |&name: &_| Spelling::Layers.of(timeline.trace, name) != Spelling::Stem.of(timeline.trace, name);
        names.into_iter().filter(is_a_layer).collect::<HashSet<_>>()
    };
    let Some([one, next]) = all.get(all.len() / 2..).and_then(|rest| rest.first_chunk()) else {
        return false;
    };
    let (one, next) = (layers_in(one), layers_in(next));
    !next.is_empty() && one.is_disjoint(&next)
}

fn sorted(steps: &[Step]) -> Vec<u64> {
    let mut nanos: Vec<u64> = steps.iter().map(Step::nanos).collect();
    nanos.sort_unstable();
    nanos
}
