//! Findings about a GPU that is busy, but not computing.

use bytesize::ByteSize;

use super::finding::{Finding, LEAST_PERCENT, reaches};
use crate::diagnosis::Site;
use crate::diagnosis::blame::{Places, Shares};
use crate::diagnosis::facts::{Facts, Subject, busy_time};
use crate::diagnosis::savings::Cure;
use crate::diagnosis::words;
use crate::intervals::IntervalSet;
use crate::timeline::{Work, WorkKind};
use cutrace_model::Nanos;
use cutrace_text::{counted, duration, percent};

/// Some copying and communication is unavoidable, so they must cost more to count.
const LEAST_PERCENT_IF_SOUND: u64 = 20;

/// Work of one kind on one GPU.
struct Exposed<'a> {
    subject: &'a Subject<'a>,
    works: Vec<&'a Work>,
    /// In the steady state, and with no computing beside it.
    nanos: u64,
}

impl Exposed<'_> {
    fn longest(&self) -> (u64, Nanos) {
        self.works.iter().map(|work| (work.end.since(work.start), work.start)).max().unwrap_or_default()
    }

    /// That of the longest work.
    fn site(&self) -> Site {
        let longest = self.works.iter().max_by_key(|work| (work.end.since(work.start), work.start));
        longest.map(|work| Site::of_work(self.subject.gpu_id(), work)).unwrap_or_default()
    }
}

fn exposed<'a>(facts: &'a Facts<'a>, kind: WorkKind) -> impl Iterator<Item = Exposed<'a>> {
    let (start, end) = (facts.explainer.steady_from, facts.timeline.end);
    facts.subjects.iter().filter_map(move |subject| {
        let gpu_track = subject.gpu?.1;
        let computing = busy_time(gpu_track, |kind| kind == WorkKind::Compute);
        // What is copied before the first kernel is the program's start-up.
        let start = computing
            .hull()
            .filter(|_| !gpu_track.began_earlier && facts.timeline.trace.exported_by.is_none())
            .map_or(start, |hull| hull.0.max(start));
        let works: Vec<&Work> = gpu_track
            .works
            .iter()
            .filter(|work| {
                work.kind == kind && work.end > start && work.end.since(work.start) > work.error.into()
            })
            .collect();
        let own =
            IntervalSet::new(works.iter().map(|work| (work.start.max(start), work.end.min(end))).collect());
        let nanos =
            own.total().saturating_sub(own.spans().map(|(start, end)| computing.within(start, end)).sum());
        Some(Exposed { subject, works, nanos })
    })
}

pub fn copies(facts: &Facts) -> Vec<Finding> {
    let kinds = [
        (
            WorkKind::PageableCopy,
            "pageable_copies",
            "The GPU waited for copies from or to pageable memory",
            "Use pinned memory (cudaMallocHost, or pin_memory=True in PyTorch), and copy asynchronously on a stream of its own.",
        ),
        (
            WorkKind::SynchronousCopy,
            "synchronous_copies",
            "The GPU waited for synchronous copies",
            "Use cudaMemcpyAsync (non_blocking=True in PyTorch) on a stream of its own, so that copying and computing overlap.",
        ),
        (
            WorkKind::OtherCopy,
            "copies",
            "The GPU spent its time on copies, with no kernel beside them",
            "Keep the data on the GPU, or copy the next part on another stream while this one is computed.",
        ),
    ];
    let trace = facts.timeline.trace;
    let find = |(work_kind, kind, title, remedy): (WorkKind, _, &str, _)| {
        let worst = exposed(facts, work_kind).max_by_key(|exposed| exposed.nanos)?;
        let (nanos, steady) = (worst.nanos, worst.subject.steady_nanos);
        let least = if work_kind == WorkKind::OtherCopy { LEAST_PERCENT_IF_SOUND } else { LEAST_PERCENT };
        if !reaches(nanos, steady, least) {
            return None;
        }
        let mut by_name: std::collections::BTreeMap<String, (u64, u64, u64)> = Default::default();
        let (mut calls, mut places, mut all) = (Shares::default(), Places::default(), 0u64);
        for work in &worst.works {
            let (totals, nanos) =
                (by_name.entry(work.name.text(trace)).or_default(), work.end.since(work.start));
            *totals = (totals.0.saturating_add(nanos), totals.1 + 1, totals.2.saturating_add(work.bytes));
            calls.add(work.launch.map(|launch| launch.name), nanos);
            places.add_launch(facts.timeline, work, nanos);
            all = all.saturating_add(nanos);
        }
        let mut by_name: Vec<_> = by_name.into_iter().filter(|(_, totals)| totals.0 >= all / 20).collect();
        by_name.sort_by_key(|(_, totals)| std::cmp::Reverse(*totals));
        let describe = |(name, (nanos, count, bytes)): (String, (u64, u64, u64))| {
            let rate = bytes as f64 / nanos.max(1) as f64;
            format!(
                "{name}: {}, {} in {}, at {rate:.1} GB/s.",
                counted(count, "time"),
                ByteSize(bytes).display().si(),
                duration(nanos as i64)
            )
        };
        let finding = Finding::new(kind, title.into(), (nanos, steady), worst.longest(), remedy)
            .at(worst.site())
            .mattering_from(least)
            .with(by_name.into_iter().map(describe));
        let finding = finding.with(
            words::shares(&calls, all, |name| words::call(trace, name))
                .map(|calls| format!("Launched by {calls}.")),
        );
        let unknown = all - calls.total();
        let unknown = (unknown > all / 20).then(|| {
            format!("{} of it was launched by calls that are not in the trace.", percent(unknown, all))
        });
        Some(
            finding
                .with(words::places(trace, &places, all, None))
                .with(unknown)
                .cured_by(Cure::Works(work_kind)),
        )
    };
    kinds.into_iter().filter_map(find).collect()
}

/// The GPU with the least has waited for no other, so its time is that of the communication itself.
pub fn communication(facts: &Facts) -> Option<Finding> {
    let least = exposed(facts, WorkKind::Communication)
        .filter(|exposed| !exposed.works.is_empty())
        .min_by_key(|exposed| exposed.nanos)?;
    let times = (least.nanos, least.subject.steady_nanos);
    if !reaches(times.0, times.1, LEAST_PERCENT_IF_SOUND) {
        return None;
    }
    let remedy = "Overlap it with computing, as DDP's buckets and FSDP's prefetch do, or send less: accumulate gradients, or use a smaller type.";
    let is_alone = facts.communication.len() == 1;
    let which = if is_alone { "" } else { ", which is the one with the least" };
    let evidence =
        format!("{} on GPU {}{which}.", counted(least.works.len(), "kernel"), least.subject.gpu?.0.0);
    let meetings = &facts.graph.meetings;
    let unmatched = meetings.iter().filter(|meeting| meeting.arrivals.len() == 1).count();
    let alone = (2 * unmatched > meetings.len()).then(|| "This includes its waits for ranks that are not in the trace. Read them together to tell the two apart.".into());
    Some(
        Finding::new(
            "communication",
            "The GPU spent its time communicating, with no computing beside it".into(),
            times,
            least.longest(),
            remedy,
        )
        .at(least.site())
        .mattering_from(LEAST_PERCENT_IF_SOUND)
        .with([evidence])
        .with(words::launching_code(facts.timeline, least.works.iter().copied()))
        .with(alone)
        .cured_by(Cure::Works(WorkKind::Communication)),
    )
}
