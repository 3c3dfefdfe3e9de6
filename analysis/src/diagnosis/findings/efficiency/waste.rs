//! Makes a finding of the pieces of work that a rule has found slower than they could be.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use cutrace_model::{GpuId, NameId};
use cutrace_text::{counted, duration};
use hashbrown::HashMap;

use crate::dependencies::WorkId;
use crate::diagnosis::Site;
use crate::diagnosis::blame::Places;
use crate::diagnosis::facts::Facts;
use crate::diagnosis::findings::finding::{Finding, reaches};
use crate::diagnosis::savings::Cure;
use crate::diagnosis::words;
use crate::hardware::{Limits, Peaks};
use crate::timeline::{Form, GpuTrack, Timeline, Work, WorkName};

const GROUPS_LISTED: usize = 3;
/// About this much of any kernel's or copy's time is latency, which nothing removes.
const LATENCY_NANOS: f64 = 4000.0;

/// One GPU, with its work in the steady state.
pub struct Device<'a> {
    pub timeline: &'a Timeline<'a>,
    pub track: &'a GpuTrack,
    pub limits: Option<Limits>,
    pub peaks: Peaks,
    /// By start.
    pub runs: Vec<Run<'a>>,
    steady_nanos: u64,
}

#[derive(Clone, Copy)]
pub struct Run<'a> {
    id: WorkId,
    pub work: &'a Work,
    pub form: &'a Form,
}

impl Run<'_> {
    pub fn nanos(&self) -> u64 {
        self.work.end.since(self.work.start)
    }

    /// Whether it lasts at least this long, and much longer than the error of its times.
    pub fn lasts(&self, nanos: u64) -> bool {
        self.nanos() >= nanos.max(4 * u64::from(self.work.error))
    }
}

impl<'a> Device<'a> {
    pub fn all(facts: &Facts<'a>) -> Vec<Self> {
        let (timeline, mut runs) = (facts.timeline, BTreeMap::<GpuId, Vec<Run>>::new());
        for id in facts.graph.work_ids() {
            let (work, form) = (facts.graph.work(id), timeline.forms.get(facts.graph.work(id).form));
            let is_steady =
                work.start >= facts.explainer.steady_from.max(timeline.start) && work.end <= timeline.end;
            if let Some(gpu) = form.gpu.filter(|_| is_steady) {
                runs.entry(gpu).or_default().push(Run { id, work, form });
            }
        }
        let device = |(gpu, steady_nanos): (GpuId, u64)| {
            let (described, mut runs) = (timeline.trace.gpus.get(gpu), runs.remove(&gpu)?);
            runs.sort_by_key(|run| run.work.start);
            let (limits, peaks) = (timeline.hardware.limits(described), timeline.hardware.peaks(described));
            Some(Self { timeline, track: &timeline.gpu_tracks[&gpu], limits, peaks, runs, steady_nanos })
        };
        facts
            .subjects
            .iter()
            .filter_map(|subject| Some((subject.gpu?.0, subject.steady_nanos)))
            .filter_map(device)
            .collect()
    }
}

/// What the pieces of work that share a line of evidence have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Group<'a> {
    /// A name, and a number of the rule's own.
    Work(WorkName, u64),
    /// A place in [`Timeline::calculations`].
    Calculation(u32),
    /// Kernels that follow each other.
    Chain(Rc<[Link<'a>]>),
}

/// The best name that the trace has for one kernel of a chain.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Link<'a> {
    Operator(&'a str),
    Range(NameId),
    Kernel(WorkName),
}

/// A piece of work that could take only `factor` of its time.
pub struct Waste<'a> {
    pub run: Run<'a>,
    pub factor: f64,
    pub group: Group<'a>,
}

impl<'a> Waste<'a> {
    /// It keeps its latency.
    pub fn new(run: Run<'a>, factor: f64, group: Group<'a>) -> Self {
        Self { run, factor: factor.max(LATENCY_NANOS / run.nanos().max(1) as f64).min(1.0), group }
    }

    fn nanos(&self) -> u64 {
        (self.run.nanos() as f64 * (1.0 - self.factor)).round() as u64
    }
}

fn wasted<'a>(wastes: impl IntoIterator<Item = &'a Waste<'a>>) -> u64 {
    wastes.into_iter().map(Waste::nanos).fold(0, u64::saturating_add)
}

pub fn total_nanos(wastes: &[&Waste]) -> u64 {
    wastes.iter().map(|waste| waste.run.nanos()).fold(0, u64::saturating_add)
}

/// Such as "12 runs, 1.5 ms in all".
pub fn runs_and_time(wastes: &[&Waste], noun: &str) -> String {
    format!("{}, {} in all", counted(wastes.len(), noun), duration(total_nanos(wastes) as i64))
}

pub struct Rule {
    pub kind: &'static str,
    pub title: &'static str,
    pub remedy: &'static str,
    pub least_percent: u64,
    /// What one piece of its work is called.
    pub noun: &'static str,
    pub wastes: for<'a> fn(&Device<'a>) -> Vec<Waste<'a>>,
    /// One line of evidence, for the wastes of one group.
    pub describe: fn(&Device, &[&Waste]) -> String,
    /// What the time at stake rests on.
    pub basis: fn(&Device) -> String,
}

impl Rule {
    /// The evidence is from the GPU that loses most, and the cure is for all.
    pub fn find(&self, facts: &Facts, devices: &[Device]) -> Option<Finding> {
        let all: Vec<Vec<Waste>> = devices.iter().map(self.wastes).collect();
        let (device, wastes) = devices.iter().zip(&all).max_by_key(|(_, wastes)| wasted(*wastes))?;
        let nanos = wasted(wastes);
        if !reaches(nanos, device.steady_nanos, self.least_percent) {
            return None;
        }
        let (mut groups, mut places) = (HashMap::<&Group, Vec<&Waste>>::new(), Places::default());
        for waste in wastes {
            groups.entry(&waste.group).or_default().push(waste);
            places.add_launch(facts.timeline, waste.run.work, waste.nanos());
        }
        let mut groups: Vec<Vec<&Waste>> = groups.into_values().collect();
        groups.sort_by_cached_key(|group| (Reverse(wasted(group.iter().copied())), group[0].run.id));
        let rest = groups.split_off(groups.len().min(GROUPS_LISTED)).concat();
        let others =
            (!rest.is_empty()).then(|| format!("Others of this kind: {}.", runs_and_time(&rest, self.noun)));
        let longest = wastes.iter().max_by_key(|waste| waste.nanos())?.run;
        let finding = Finding::new(
            self.kind,
            self.title.into(),
            (nanos, device.steady_nanos),
            (longest.nanos(), longest.work.start),
            self.remedy,
        )
        .at(Site::of_work(longest.form.gpu, longest.work))
        .mattering_from(self.least_percent)
        .with(groups.iter().map(|group| (self.describe)(device, group)))
        .with(others)
        .with(words::places(facts.timeline.trace, &places, nanos, None))
        .with([(self.basis)(device)]);
        Some(
            finding.cured_by(Cure::Faster(
                all.iter().flatten().map(|waste| (waste.run.id, waste.factor)).collect(),
            )),
        )
    }
}
