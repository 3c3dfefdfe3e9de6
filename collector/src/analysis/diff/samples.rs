//! How much time each kernel, range and call takes in one run, and how much that varies within it.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use serde::Serialize;

use crate::analysis::spelling::Spelling;
use crate::analysis::steps::{Step, Steps};
use crate::analysis::timeline::{Timeline, WorkName};
use crate::clock::Nanos;
use crate::model::NameId;

/// A run is cut into this many parts, which show the noise. A stall spoils only one of them.
const PARTS: usize = 10;
const FEWEST_PARTS: usize = 4;
/// From a median absolute deviation to the standard error of a median, for a normal distribution.
const MAD_TO_ERROR: f64 = 1.4826 * 1.2533;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Step,
    Kernel,
    Memory,
    Range,
    CudaCall,
    OsCall,
}

#[derive(Clone, Copy, Default)]
pub struct Measured {
    /// For each step, or else for the whole run.
    pub nanos: f64,
    pub count: f64,
    /// The standard error of `nanos`, unless there are too few parts to tell.
    pub error: Option<f64>,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

impl Measured {
    /// Each part is an estimate of the whole.
    fn of(parts: Vec<f64>, count: f64) -> Self {
        let (len, is_known) = (parts.len() as f64, parts.len() >= FEWEST_PARTS);
        // The median of something rare would be 0.
        if parts.iter().filter(|&&part| part == 0.0).count() > parts.len() / 5 || !is_known {
            let mean = parts.iter().sum::<f64>() / len;
            let variance = parts.iter().map(|part| (part - mean).powi(2)).sum::<f64>() / (len - 1.0);
            return Self { nanos: mean, count, error: is_known.then(|| (variance / len).sqrt()) };
        }
        let middle = median(parts.clone());
        let deviation = median(parts.iter().map(|part| (part - middle).abs()).collect());
        Self { nanos: middle, count, error: Some(MAD_TO_ERROR * deviation / len.sqrt()) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Work(WorkName),
    Host(Category, NameId),
}

pub type Run = BTreeMap<(Category, String), Measured>;

/// With steps, only what is issued during those of the process that has the most.
pub fn measure(timeline: &Timeline, steps: Option<&Steps>) -> Run {
    let trace = timeline.trace;
    let mut by_key: HashMap<Key, Vec<(Nanos, u64)>> = HashMap::new();
    for work in
        timeline.lanes.values().flat_map(|lane| &lane.works).filter(|work| timeline.has_process(work.process))
    {
        by_key
            .entry(Key::Work(work.name))
            .or_default()
            .push((work.launch.map_or(work.start, |launch| launch.start), work.end.since(work.start)));
    }
    for (_, line) in timeline.threads().filter(|&(thread, _)| timeline.is_chosen(thread)) {
        let calls = line.calls.iter().map(|call| {
            (
                if call.is_cuda { Category::CudaCall } else { Category::OsCall },
                call.name,
                call.start,
                call.end,
            )
        });
        let ranges = line
            .ranges
            .iter()
            .filter(|range| range.is_whole)
            .map(|range| (Category::Range, range.name, range.start, range.end));
        calls.chain(ranges).for_each(|(category, name, start, end)| {
            by_key.entry(Key::Host(category, name)).or_default().push((start, end.since(start)))
        });
    }
    let mut by_name: BTreeMap<(Category, String), Vec<(Nanos, u64)>> = BTreeMap::new();
    for (key, instances) in by_key {
        let name = match key {
            Key::Work(name @ WorkName::Other(text)) if text != crate::model::WHOLE_GRAPH => {
                (Category::Memory, name.text(trace))
            }
            Key::Work(name) => (Category::Kernel, name.text(trace)),
            Key::Host(category, name) => (
                category,
                if category == Category::Range { Spelling::Stem } else { Spelling::Unversioned }
                    .of(trace, name),
            ),
        };
        by_name.entry(name).or_default().extend(instances);
    }
    let lead = steps.and_then(|steps| steps.by_process().max_by_key(|steps| steps.len()));
    let mut run: Run = by_name
        .into_iter()
        .filter_map(|(name, instances)| {
            Some((
                name,
                lead.map_or_else(|| Some(in_all(instances.clone())), |lead| by_step(&instances, lead))?,
            ))
        })
        .collect();
    if let Some(lead) = lead {
        let parts = parts_of(lead)
            .map(|part| part.iter().map(|step| step.nanos() as f64).sum::<f64>() / part.len() as f64);
        run.insert((Category::Step, String::new()), Measured::of(parts.collect(), 1.0));
    }
    run
}

fn parts_of<T>(all: &[T]) -> impl Iterator<Item = &[T]> {
    let count = PARTS.min(all.len());
    (0..count).map(move |part| &all[all.len() * part / count..all.len() * (part + 1) / count])
}

fn in_all(mut instances: Vec<(Nanos, u64)>) -> Measured {
    instances.sort_unstable();
    let count = instances.len() as f64;
    let parts = parts_of(&instances)
        .map(|part| part.iter().map(|instance| instance.1 as f64).sum::<f64>() / part.len() as f64 * count);
    let measured = Measured::of(parts.collect(), count);
    // The parts of a run with no steps may do different work, and then only the true total will do.
    let total: f64 = instances.iter().map(|instance| instance.1 as f64).sum();
    if measured.error.is_some_and(|error| error > measured.nanos / 10.0) {
        Measured { nanos: total, ..measured }
    } else {
        measured
    }
}

fn by_step(instances: &[(Nanos, u64)], steps: &[Step]) -> Option<Measured> {
    let parts: Vec<&[Step]> = parts_of(steps).collect();
    let (mut totals, mut count) = (vec![0.0; parts.len()], 0u64);
    for &(time, nanos) in instances.iter().filter(|instance| instance.0 < steps[steps.len() - 1].issued.1) {
        if let Some(part) = parts.partition_point(|part| part[0].issued.0 <= time).checked_sub(1) {
            totals[part] += nanos as f64 / parts[part].len() as f64;
            count += 1;
        }
    }
    (count > 0).then(|| Measured::of(totals, count as f64 / steps.len() as f64))
}
