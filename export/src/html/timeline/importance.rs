//! Which events stay exact, where a page cannot hold all.
//!
//! An event is as important as it is wide in the closest view that the page links to. A call or a range is also as
//! important as any work that was launched in it, so work that is exact has its launch and the ranges around that.

use super::item::{Item, Owner};
use cutrace_analysis::diagnosis::Diagnosis;
use cutrace_analysis::finger::Finger;
use cutrace_analysis::segment_tree::{Join, SegmentTree};
use cutrace_analysis::timeline::Timeline;
use cutrace_model::Nanos;

const LINKS_IN_DETAIL: usize = 8;
const SHORTEST_VIEW: u64 = 1000;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Importance {
    /// The bits of its share of the view. Those of positive floats are in their order.
    width: u32,
    /// Of equally wide events the earlier win, so that those which are kept lie together.
    earliness: u32,
}

impl Join for Importance {
    const NONE: Self = Self { width: 0, earliness: 0 };

    fn join(self, other: Self) -> Self {
        self.max(other)
    }
}

/// One thread's launches, in order, with the importance of their work.
struct Launches {
    starts: Vec<Nanos>,
    works: SegmentTree<Importance>,
    finger: Finger,
}

pub struct Ranking {
    whole: (Nanos, Nanos),
    /// The shortest first.
    views: Vec<(Nanos, Nanos)>,
    /// By thread.
    launches: Vec<Launches>,
}

/// The first findings, the slowest steps and the median one, each with as much time again on either side.
fn linked_views(diagnosis: &Diagnosis) -> Vec<(Nanos, Nanos)> {
    let findings = diagnosis
        .findings
        .iter()
        .map(|finding| (finding.start_ns, finding.end_ns.abs_diff(finding.start_ns)));
    let slowest =
        diagnosis.steps.iter().flat_map(|steps| &steps.slowest).map(|step| (step.start_ns, step.time_ns));
    let median = diagnosis.critical_path.as_ref().and_then(|path| {
        let (first, last) = path.chain.first().zip(path.chain.last())?;
        Some((first.start_ns, last.end_ns.abs_diff(first.start_ns)))
    });
    let view = |(start, nanos): (i64, u64)| {
        let nanos = nanos.max(SHORTEST_VIEW);
        (
            Nanos(start.saturating_sub_unsigned(nanos)),
            Nanos(start.saturating_add_unsigned(nanos.saturating_mul(2))),
        )
    };
    findings.take(LINKS_IN_DETAIL).chain(slowest.take(LINKS_IN_DETAIL / 2)).chain(median).map(view).collect()
}

impl Ranking {
    pub fn new(timeline: &Timeline, diagnosis: &Diagnosis) -> Self {
        let (whole, mut views) = ((timeline.start, timeline.end), linked_views(diagnosis));
        views.push(whole);
        views.sort_by_key(|view| view.1.since(view.0));
        let mut ranking = Self { whole, views, launches: Vec::new() };
        let mut by_thread = vec![Vec::new(); timeline.thread_tracks.len()];
        for work in timeline.gpu_tracks.values().flat_map(|gpu_track| &gpu_track.works) {
            if let Some(launch) = work.launch {
                by_thread[launch.thread.0 as usize]
                    .push((launch.start, ranking.by_width(work.start, work.end)));
            }
        }
        for mut launches in by_thread {
            launches.sort_unstable();
            ranking.launches.push(Launches {
                starts: launches.iter().map(|launch| launch.0).collect(),
                works: SegmentTree::new(launches.iter().map(|launch| launch.1)),
                finger: Finger::default(),
            });
        }
        ranking
    }

    /// When the first of the timeline's work was launched, if that is before its start.
    pub fn earliest(&self) -> Nanos {
        let firsts = self.launches.iter().filter_map(|launches| launches.starts.first());
        firsts.fold(self.whole.0, |earliest, &first| earliest.min(first))
    }

    fn by_width(&self, start: Nanos, end: Nanos) -> Importance {
        let is_in = |view: &&(Nanos, Nanos)| start <= view.1 && end >= view.0;
        let Some(view) = self.views.iter().find(is_in).filter(|_| is_in(&&self.whole)) else {
            return Importance::NONE;
        };
        let share = |nanos: u64, (start, end): (Nanos, Nanos)| nanos as f64 / end.since(start).max(1) as f64;
        Importance {
            width: (share(end.since(start).max(1), *view) as f32).to_bits(),
            earliness: (share(self.whole.1.since(start), self.whole) * f64::from(u32::MAX)) as u32,
        }
    }

    /// It is [`Importance::NONE`] for what lies outside the timeline and has launched nothing in it.
    pub fn of(&self, item: &Item) -> Importance {
        let own = self.by_width(item.start, item.end);
        let Owner::Thread(thread) = item.track.owner else { return own };
        let Launches { starts, works, finger } = &self.launches[thread.0 as usize];
        let first = finger.find(starts, |&start| start < item.start);
        own.max(works.part(first..finger.find(starts, |&start| start <= item.end).max(first)))
    }
}
