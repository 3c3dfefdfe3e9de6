//! Steps from ranges: one that the user or PyTorch marks steps with, one that is named like a step, or else the cycle
//! of one that comes regularly.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use cutrace_text::{short_forms, stem};
use hashbrown::HashMap;

use super::clues::{FEWEST, PLENTY, Submission, inherited, rank_by_count, serves_requests, submissions};
use super::{Marker, Step};
use crate::finger::Finger;
use crate::spelling::{Spelling, is_named_like_a_step};
use crate::timeline::Timeline;
use cutrace_model::Nanos;
use cutrace_model::{NameId, RangeClass, ThreadId};

type Spans = Vec<(Nanos, Nanos)>;

fn within(submissions: &[Submission], (start, end): (Nanos, Nanos)) -> &[Submission] {
    let from = &submissions[submissions.partition_point(|submission| submission.time < start)..];
    &from[..Finger::default().find(from, |submission| submission.time < end)]
}

fn of_each_thread(by_process: &HashMap<u32, Vec<Submission>>) -> HashMap<ThreadId, Vec<Submission>> {
    let mut by_thread: HashMap<ThreadId, Vec<Submission>> = HashMap::new();
    for &submission in by_process.values().flatten() {
        by_thread.entry(submission.thread).or_default().push(submission);
    }
    by_thread
}

fn is_meant(timeline: &Timeline, name: NameId, typed: &str) -> bool {
    short_forms(&timeline.trace.names.text(name)).contains(&stem(typed).into())
}

/// Each name's class and whole instances on the thread, without those inside another of the same name.
/// All that `--step` means go by the name that is, or becomes, `wanted`.
fn instances(
    timeline: &Timeline,
    thread: ThreadId,
    wanted: &mut Option<NameId>,
) -> BTreeMap<NameId, (RangeClass, Spans)> {
    let (mut all, mut places) = (Vec::<(NameId, (RangeClass, Spans))>::new(), HashMap::new());
    let is_inside = |start, end| start >= timeline.start && end <= timeline.end;
    for range in timeline
        .thread_track(thread)
        .ranges
        .iter()
        .filter(|range| range.is_whole && is_inside(range.start, range.end))
    {
        let place = places.get(&range.name).copied().unwrap_or_else(|| {
            let is_wanted =
                timeline.step_name.as_ref().is_some_and(|wanted| is_meant(timeline, range.name, wanted));
            let name = if is_wanted { *wanted.get_or_insert(range.name) } else { range.name };
            let place = *places.entry(name).or_insert_with(|| {
                all.push((name, (range.class, Vec::new())));
                all.len() - 1
            });
            places.insert(range.name, place);
            place
        });
        let (_, (_, spans)) = &mut all[place];
        if spans.last().is_none_or(|last| last.1 <= range.start) {
            spans.push((range.start, range.end));
        }
    }
    all.into_iter().collect()
}

/// Whether half of the periods are near the median, and that many of them fill a fair part of the time.
fn is_regular(spans: &Spans) -> bool {
    let mut periods: Vec<u64> = spans.windows(2).map(|pair| pair[1].0.since(pair[0].0)).collect();
    let middle = periods.len() / 2;
    let median = *periods.select_nth_unstable(middle).1;
    let near = periods.iter().filter(|period| period.abs_diff(median) <= median / 2).count();
    2 * near >= periods.len()
        && median.saturating_mul(4 * periods.len() as u64) >= spans[spans.len() - 1].0.since(spans[0].0)
}

/// Why a range is taken to mark the steps, the best reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    Wanted,
    Profiler,
    Name,
    Optimizer,
    Regular,
}

struct Candidate {
    reason: Reason,
    marker: Marker,
    name: NameId,
    count: usize,
    thread: ThreadId,
    /// Among those with one reason, the lowest is best.
    order: (u32, (bool, isize), Reverse<u64>, Nanos),
    is_main: bool,
}

struct Search<'a> {
    timeline: &'a Timeline<'a>,
    submissions: HashMap<u32, Vec<Submission>>,
    /// When each process had done the work that it launched before the trace began.
    inherited: HashMap<u32, Nanos>,
    has_launches: bool,
    /// The marker of another run, which this one must have too.
    like: Option<&'a Marker>,
}

impl Search<'_> {
    fn of_process(&self, thread: ThreadId) -> &[Submission] {
        self.submissions.get(&self.timeline.process_of(thread)).map_or(&[], Vec::as_slice)
    }

    fn consider(
        &self,
        thread: ThreadId,
        name: NameId,
        class: RangeClass,
        spans: &Spans,
    ) -> Option<Candidate> {
        let (timeline, trace, count) = (self.timeline, self.timeline.trace, spans.len());
        let is_marked = matches!(class, RangeClass::ProfilerStep | RangeClass::OptimizerStep);
        if count < FEWEST && !is_marked && timeline.step_name.is_none() {
            return None;
        }
        let (text, hull, launches) =
            (Spelling::Stem.of(trace, name), (spans[0].0, spans[count - 1].1), self.of_process(thread));
        let in_hull = within(launches, hull).len();
        let holds_the_work = || {
            !self.has_launches
                || 2 * spans.iter().map(|&span| within(launches, span).len()).sum::<usize>() >= in_hull.max(1)
        };
        let can_repeat = matches!(class, RangeClass::Annotation | RangeClass::DataLoading);
        let (reason, marker) = if let Some(like) = self.like {
            let (Marker::Range(wanted) | Marker::RangeCycle(wanted) | Marker::RangeEnd(wanted)) = like else {
                return None;
            };
            (*wanted == text).then(|| (Reason::Wanted, like.clone()))?
        } else if let Some(wanted) = &timeline.step_name {
            let marker = if count > 1 && class == RangeClass::OptimizerStep {
                Marker::RangeEnd
            } else if count == 1 || holds_the_work() {
                Marker::Range
            } else {
                Marker::RangeCycle
            };
            is_meant(timeline, name, wanted).then(|| (Reason::Wanted, marker(stem(wanted).into())))?
        } else if class == RangeClass::ProfilerStep {
            (Reason::Profiler, Marker::Range(text))
        } else if class == RangeClass::OptimizerStep {
            (count > 1).then_some((Reason::Optimizer, Marker::RangeEnd(text)))?
        } else if class == RangeClass::Annotation && is_named_like_a_step(&text) && holds_the_work() {
            (Reason::Name, Marker::Range(text))
        } else {
            let is_a_cycle = can_repeat && is_regular(spans) && 4 * in_hull >= launches.len();
            is_a_cycle.then_some((Reason::Regular, Marker::RangeCycle(text)))?
        };
        let is_main = if self.has_launches {
            timeline.thread_track(thread).launches > 0 || reason < Reason::Name
        } else {
            trace.thread(thread).tid == trace.process_of(thread).pid
        };
        let first_process = if self.has_launches { 0 } else { timeline.process_of(thread) };
        let order = if reason == Reason::Regular {
            (first_process, rank_by_count(count), Reverse(0), hull.0)
        } else {
            (
                first_process,
                (count < PLENTY, 0),
                Reverse(spans.iter().map(|span| span.1.since(span.0)).sum()),
                hull.0,
            )
        };
        Some(Candidate { reason, marker, name, count, thread, order, is_main })
    }

    /// The steps of one thread, each of which is issued in one of `issued`. `own` is the work that counts as theirs.
    fn steps(&self, thread: ThreadId, issued: Spans, own: &[Submission]) -> impl Iterator<Item = Step> {
        let process = self.timeline.process_of(thread);
        // The first may be queued behind earlier work.
        let backlog = issued.first().and_then(|&first| {
            let earlier =
                within(self.of_process(thread), (Nanos(i64::MIN), first.0)).last().map(|last| last.end);
            let own_times = || within(own, first).iter();
            let inherited = self
                .inherited
                .get(&process)
                .copied()
                .min(own_times().map(|submission| submission.start).max());
            earlier.min(own_times().map(|submission| submission.start).min()).max(inherited)
        });
        let mut done = backlog.unwrap_or(Nanos(i64::MIN));
        issued.into_iter().map(move |issued| {
            let start = issued.0.max(done);
            done = within(own, issued)
                .iter()
                .map(|submission| submission.end)
                .fold(issued.1.max(start), Nanos::max);
            Step { process, thread: Some(thread), start, end: done, issued, is_on_gpu: false }
        })
    }
}

fn best(mut candidates: Vec<Candidate>) -> Option<Candidate> {
    // What comes more often than the optimizer's step is a part of a step, whatever its name.
    let optimizer = candidates
        .iter()
        .filter(|candidate| candidate.reason == Reason::Optimizer)
        .map(|candidate| candidate.count)
        .max();
    candidates.retain(|candidate| {
        candidate.reason != Reason::Name || optimizer.is_none_or(|count| candidate.count <= count + 1)
    });
    candidates.into_iter().min_by_key(|candidate| {
        (!candidate.is_main, candidate.reason, candidate.order, candidate.name, candidate.thread)
    })
}

/// With `like`, only that marker will do.
pub fn find(timeline: &Timeline, like: Option<&Marker>) -> Option<(Marker, Vec<Step>)> {
    let has_launches = timeline.thread_tracks.iter().any(|track| track.launches > 0);
    let search = Search {
        timeline,
        submissions: submissions(timeline),
        inherited: inherited(timeline),
        has_launches,
        like,
    };
    let is_eligible =
        |thread| timeline.is_chosen(thread) && (!has_launches || !search.of_process(thread).is_empty());
    let mut wanted = None;
    let threads: Vec<_> = timeline
        .threads()
        .filter(|&(thread, _)| is_eligible(thread))
        .map(|(thread, _)| (thread, instances(timeline, thread, &mut wanted)))
        .collect();
    let all = threads
        .iter()
        .flat_map(|(thread, names)| names.iter().map(move |(name, found)| (*thread, *name, found)));
    let chosen = best(
        all.filter_map(|(thread, name, (class, spans))| search.consider(thread, name, *class, spans))
            .collect(),
    )?;
    let marker = match chosen.marker {
        Marker::RangeCycle(name)
            if chosen.reason == Reason::Regular && serves_requests(timeline, chosen.thread) =>
        {
            Marker::Range(name)
        }
        marker @ (Marker::Range(_)
        | Marker::RangeCycle(_)
        | Marker::RangeEnd(_)
        | Marker::WorkCycle(_)
        | Marker::Frames) => marker,
    };

    let fewest = if matches!(chosen.reason, Reason::Name | Reason::Regular) { FEWEST } else { 1 };
    let stepping = threads.iter().filter_map(|(thread, names)| Some((*thread, &names.get(&chosen.name)?.1)));
    let stepping: Vec<(ThreadId, &Spans)> = stepping.filter(|(_, spans)| spans.len() >= fewest).collect();
    let (mut steps, mut thread_counts) = (Vec::new(), BTreeMap::<u32, usize>::new());
    for &(thread, _) in &stepping {
        *thread_counts.entry(timeline.process_of(thread)).or_default() += 1;
    }
    let by_thread = OnceCell::new();
    for &(thread, spans) in &stepping {
        // With one stepping thread, what its helpers launch is its own, as in PyTorch's backward pass.
        let own = if thread_counts[&timeline.process_of(thread)] == 1 {
            search.of_process(thread)
        } else {
            by_thread
                .get_or_init(|| of_each_thread(&search.submissions))
                .get(&thread)
                .map_or(&[][..], Vec::as_slice)
        };
        let mut issued: Spans = match marker {
            Marker::RangeCycle(_) => spans.windows(2).map(|pair| (pair[0].0, pair[1].0)).collect(),
            Marker::RangeEnd(_) => spans.windows(2).map(|pair| (pair[0].1, pair[1].1)).collect(),
            Marker::Range(_) | Marker::WorkCycle(_) | Marker::Frames => spans.clone(),
        };
        // A profiler that is stopped right after its last `step()` leaves a stub.
        if let [.., before, last] = issued[..]
            && chosen.reason == Reason::Profiler
            && last.1.since(last.0) < before.1.since(before.0) / 20
        {
            issued.pop();
        }
        steps.extend(search.steps(thread, issued, own));
    }
    Some((marker, steps))
}
