//! Managed memory that moves when it is touched, while whoever touched it waits.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use cutrace_model::{MigrationCause, Nanos};
use cutrace_text::{counted, duration};

use super::finding::{Finding, matters};
use crate::cause::Cause;
use crate::diagnosis::Site;
use crate::diagnosis::blame::Shares;
use crate::diagnosis::facts::{Facts, Subject};
use crate::diagnosis::savings::Cure;
use crate::diagnosis::words;
use crate::intervals::IntervalSet;
use crate::timeline::{GpuTrack, Work, WorkKind};

const PREFETCH: &str = "Prefetch it to where it is needed next, with cudaMemPrefetchAsync, or use cudaMalloc and explicit copies.";
const FIT: &str = "The managed memory in use does not fit on the GPU. Work on a part that fits at a time, and prefetch the next part.";

/// What one GPU's migrations on demand cost in the steady state.
struct Migrations<'a> {
    subject: &'a Subject<'a>,
    gpu_track: &'a GpuTrack,
    works: Vec<&'a Work>,
    fault_count: u64,
    /// When pages were moving, or the GPU was waiting for its faults to be handled. A kernel that runs meanwhile is
    /// what waits, so unlike a copy's, this time counts beside computing too.
    time: IntervalSet,
}

impl<'a> Migrations<'a> {
    fn of(facts: &Facts, subject: &'a Subject<'a>) -> Option<Self> {
        let (gpu_track, from, to) = (subject.gpu?.1, facts.explainer.steady_from, facts.timeline.end);
        let is_steady = |start: Nanos, end: Nanos| end > from && start < to;
        let on_demand =
            |work: &&Work| work.kind == WorkKind::MigrationOnDemand && is_steady(work.start, work.end);
        let works: Vec<&Work> = gpu_track.works.iter().filter(on_demand).collect();
        let faults = gpu_track.faults.iter().filter(|&&(start, end, _)| is_steady(start, end));
        let times = works
            .iter()
            .map(|work| (work.start, work.end))
            .chain(faults.clone().map(|&(start, end, _)| (start, end)));
        let time = IntervalSet::new(times.map(|(start, end)| (start.max(from), end.min(to))).collect());
        let fault_count = faults.fold(0u64, |count, fault| count.saturating_add(fault.2));
        Some(Self { subject, gpu_track, works, fault_count, time })
    }

    fn bytes(&self, is_counted: impl Fn(&Work) -> bool) -> u64 {
        self.works
            .iter()
            .filter(|work| is_counted(work))
            .fold(0, |bytes, work| bytes.saturating_add(work.bytes))
    }

    fn directions(&self, facts: &Facts) -> Vec<String> {
        let mut by_name: BTreeMap<_, (u64, u64, u64)> = BTreeMap::new();
        for work in &self.works {
            let (bytes, count, nanos) = by_name.entry(work.name).or_default();
            (*bytes, *count) = (bytes.saturating_add(work.bytes), *count + 1);
            *nanos = nanos.saturating_add(work.end.since(work.start));
        }
        let describe = |(name, (bytes, count, nanos)): (crate::timeline::WorkName, (u64, u64, u64))| {
            let (name, size) = (name.text(facts.timeline.trace), ByteSize(bytes).display().si());
            format!(
                "{name}: {size} in {}, which took {}.",
                counted(count, "migration"),
                duration(nanos as i64)
            )
        };
        by_name.into_iter().rev().map(describe).collect()
    }

    fn stalled_kernels(&self, facts: &Facts) -> Option<String> {
        let mut kernels = Shares::default();
        for work in self.gpu_track.works.iter().filter(|work| work.kind == WorkKind::Compute) {
            let nanos = self.time.within(work.start, work.end);
            kernels.add((nanos > 0).then_some(work.name), nanos);
        }
        let all = self.time.total().max(kernels.total());
        words::shares(&kernels, all, |name| words::work(facts.timeline.trace, name))
            .map(|kernels| format!("While running {kernels}."))
    }
}

pub fn find(facts: &Facts) -> Option<Finding> {
    let all = facts.subjects.iter().filter_map(|subject| Migrations::of(facts, subject));
    let worst = all.max_by_key(|migrations| migrations.time.total())?;
    let between = worst.subject.blames.nanos(|cause| cause == Cause::Migration);
    let times = (worst.time.total(), worst.subject.steady_nanos);
    if !matters(times.0, times.1) {
        return None;
    }
    // A replay has no place for the host's page faults between migrations.
    let cure = if between > 0 {
        Cure::Known { saving: worst.time.total() + between, step: None }
    } else {
        Cure::Stalls(worst.time.clone())
    };
    let evicted = worst.bytes(|work| work.migration == Some(MigrationCause::Eviction));
    // When the GPU is full, each page that comes in pushes one out.
    let remedy = if evicted > worst.bytes(|_| true) / 10 { FIT } else { PREFETCH };
    let longest = worst.time.spans().map(|(start, end)| (end.since(start), start)).max()?;
    let evidence = [
        (evicted > 0)
            .then(|| format!("{} of that was evicted from a full GPU.", ByteSize(evicted).display().si())),
        (worst.fault_count > 0).then(|| format!("The GPU had {}.", counted(worst.fault_count, "page fault"))),
        worst.stalled_kernels(facts),
        words::launching_code(
            facts.timeline,
            worst.gpu_track.works.iter().filter(|work| worst.time.within(work.start, work.end) > 0),
        ),
        matters(between, times.1).then(|| {
            format!(
                "The GPU was idle for {} more between migrations, as the memory was worked through.",
                duration(between as i64)
            )
        }),
    ];
    Some(
        Finding::new(
            "unified_memory",
            "Unified memory moved on demand, page by page".into(),
            times,
            longest,
            remedy,
        )
        .at(Site::of(worst.subject.gpu_id(), None))
        .with(worst.directions(facts))
        .with(evidence.into_iter().flatten())
        .cured_by(cure),
    )
}
