//! Compares the measurements of two runs. Users' scripts read the names of the fields here.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cutrace_model::{Filter, Trace};
use serde::Serialize;

use super::measurement::Measurement;
use super::memory::{self, PeakChange};
use super::parts::{self, Part};
use super::samples::{self, Category, Identity, Key, Run};
use super::stalls::{self, Stalls, Usual};
use crate::counters;
use crate::diagnosis::{Use, split};
use crate::memory::Clues;
use crate::steps::Steps;
use crate::timeline::Timeline;

/// The change that counts, in standard errors. It is high because many things are compared at once.
const NOISE: f64 = 4.0;
/// One part varies about this much more than the median of all.
const NOISE_OF_ONE_PART: f64 = 2.5;
/// Two runs differ by this much for reasons that no single run shows, such as clocks and placement.
const LEAST_CHANGE: f64 = 0.02;
/// An effect under this share of a step, or of the run, is not listed.
const LISTED_FROM: f64 = 0.002;
/// A change of the mean by this share is listed even if it is within the noise.
const ALWAYS_LISTED: f64 = 0.2;
/// An effect under this share does not fail the gate.
const GATED_FROM: f64 = 0.01;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Slower,
    Faster,
    Appeared,
    Vanished,
    /// It differs, but came too seldom for its noise to be known, or only in a moment of the run.
    Unsure,
    Same,
}

#[derive(Serialize)]
pub struct Change {
    pub category: Category,
    pub name: String,
    pub verdict: Verdict,
    pub a_ns: i64,
    pub b_ns: i64,
    pub change_ns: i64,
    /// `None` if it has appeared.
    pub change_percent: Option<f64>,
    /// The change that it takes to count. `None` if that is not known.
    pub noise_ns: Option<i64>,
    pub a_count: f64,
    pub b_count: f64,
    pub fails: bool,
    /// It would fail the gate, if it were sure.
    pub may_fail: bool,
}

#[derive(Serialize)]
pub struct Side {
    pub duration_ns: u64,
    /// Of one process: the one with the most.
    pub steps: Option<usize>,
    pub step_marker: Option<String>,
    /// Whether its trace tells how much memory it took.
    pub has_memory: bool,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Diff {
    pub a: Side,
    pub b: Side,
    /// Times and counts are for one step. Otherwise they are for the whole run.
    pub per_step: bool,
    /// What stands for a step may be only a layer of one.
    pub is_repeat: bool,
    #[serde(skip)]
    pub(super) steps_are_frames: bool,
    pub step: Option<Change>,
    /// They add up to the mean step with the time until the next, or else to the run. The largest change is first.
    pub parts: Vec<Part>,
    /// All kernels that compute, together.
    pub kernels: Option<Change>,
    /// All of Vulkan's, together. In JSON it is there only if a run has some.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_buffers: Option<Change>,
    /// The largest effect first.
    pub changes: Vec<Change>,
    pub unchanged: usize,
    /// Empty unless both traces tell how much memory they took, and one took some.
    pub memory: Vec<PeakChange>,
    pub fail_above_percent: Option<f64>,
    pub fail_memory_above_percent: Option<f64>,
    /// Whether either gate has failed.
    pub failed: bool,
}

/// What a change is judged against.
#[derive(Clone, Copy)]
struct Scale {
    /// The first run's step, or else its length.
    base: f64,
    /// The gate's percentage.
    limit: Option<f64>,
    per_step: bool,
}

/// By how much the instances of these kernels have become slower, if that is beyond their noise. This shows even where
/// the parts of a run do different work. Each pair is one kernel in both runs.
fn shift_of_instances(kernels: impl Iterator<Item = (Measurement, Measurement)>) -> Option<f64> {
    let (mut before, mut shift, mut variance) = (0.0, 0.0, 0.0);
    for (count, old, new) in kernels.filter_map(|(old, new)| Some((old.count, old.instance?, new.instance?)))
    {
        before += count * old.nanos;
        shift += count * (new.nanos - old.nanos);
        variance += (count * old.error.hypot(new.error)).powi(2);
    }
    (shift.abs().floor() > (NOISE * variance.sqrt()).max(LEAST_CHANGE * before).ceil()).then_some(shift)
}

/// The change has no name yet. `shift` is from [`shift_of_instances`].
fn compare(
    category: Category,
    [a, b]: [Option<Measurement>; 2],
    shift: Option<f64>,
    Scale { base, limit, per_step }: Scale,
) -> Change {
    let (old, new) = (a.unwrap_or_default(), b.unwrap_or_default());
    let noise = old
        .error
        .zip(new.error)
        .map(|(old, new)| NOISE * old.hypot(new))
        .map(|noise| noise.max(LEAST_CHANGE * old.nanos));
    let differs = |of: fn(&Measurement) -> f64, times: f64| {
        (of(&new) - of(&old)).abs() > times * noise.unwrap_or(LEAST_CHANGE * old.nanos)
    };
    // What changes in under half of the run leaves the median as it was, and shows in the mean.
    let is_partial = !differs(|run| run.nanos, 1.0);
    let is_lasting =
        differs(|run| run.high, NOISE_OF_ONE_PART) && (new.high > old.high) == (new.mean > old.mean);
    // The instances must account for most of what the mean says.
    let has_shifted = shift.is_some_and(|shift| (0.5..=2.0).contains(&(shift / (new.mean - old.mean))));
    let is_same = is_partial
        && !differs(|run| run.mean, 1.0)
        && !has_shifted
        && (new.mean - old.mean).abs() < ALWAYS_LISTED * base;
    let agrees_with_total = per_step || is_partial || (new.nanos > old.nanos) == (new.mean > old.mean);
    let is_sure = has_shifted || noise.is_some() && (!is_partial || is_lasting) && agrees_with_total;
    let is_by_mean = !per_step || is_partial && !is_same;
    let [old, new] =
        [old, new].map(|run| if is_by_mean { Measurement { nanos: run.mean, ..run } } else { run });
    let change = new.nanos - old.nanos;
    // A kernel's time does not double by chance, however seldom it runs.
    let has_doubled = category.is_on_gpu() && new.nanos >= 2.0 * old.nanos;
    let verdict = match (a, b) {
        (None, _) => Verdict::Appeared,
        (_, None) => Verdict::Vanished,
        _ if is_same => Verdict::Same,
        _ if !is_sure && !has_doubled => Verdict::Unsure,
        _ if change > 0.0 => Verdict::Slower,
        _ => Verdict::Faster,
    };
    // Calls mostly wait for something else, and an idle thread's waits grow when all is well.
    let is_gated =
        !matches!(category, Category::CudaCall | Category::VulkanCall | Category::OsCall) && !new.is_excused;
    let is_over = is_gated
        && change >= GATED_FROM * base
        && limit.is_some_and(|limit| change > limit / 100.0 * old.nanos);
    let rounded = |value: f64| (value * 100.0).round() / 100.0;
    Change {
        category,
        name: String::new(),
        verdict,
        a_ns: old.nanos as i64,
        b_ns: new.nanos as i64,
        change_ns: change as i64,
        change_percent: (old.nanos > 0.0).then(|| rounded(100.0 * change / old.nanos)),
        noise_ns: noise.map(|noise| noise as i64),
        a_count: rounded(old.count),
        b_count: rounded(new.count),
        // What has appeared may be old work under a new name, so the time of the step decides for it.
        fails: is_over && verdict == Verdict::Slower,
        may_fail: is_over && verdict == Verdict::Unsure,
    }
}

fn of_stalls(Stalls { count, nanos, doing }: Stalls, Scale { base, limit, .. }: Scale) -> Change {
    Change {
        category: Category::Stalls,
        name: format!("{count} stalls{}", doing.map_or(String::new(), |doing| format!(", mostly {doing}"))),
        verdict: Verdict::Slower,
        a_ns: 0,
        b_ns: nanos as i64,
        change_ns: nanos as i64,
        change_percent: None,
        noise_ns: None,
        a_count: 0.0,
        b_count: count as f64,
        fails: limit.is_some_and(|limit| nanos > limit / 100.0 * base),
        may_fail: false,
    }
}

fn shift_of(runs: [&Run; 2], identity: &Identity) -> Option<f64> {
    let pair = |identity: &Identity| Some((runs[0].get(identity)?.1, runs[1].get(identity)?.1));
    if let Some(members) = identity.0.members() {
        shift_of_instances(runs[0].keys().filter(|identity| identity.0 == members).filter_map(pair))
    } else {
        shift_of_instances(pair(identity).into_iter())
    }
}

/// One run, as far as it is compared.
pub(super) struct Measured<'a> {
    pub trace: &'a Trace,
    pub filter: Option<&'a Filter>,
    pub clues: Clues,
    pub duration: u64,
    /// Those that are not the trace's own.
    pub caveats: Vec<String>,
    pub steps: Option<Steps>,
    pub run: Run,
    pub split: BTreeMap<Use, f64>,
}

impl<'a> Measured<'a> {
    /// With no figures yet.
    pub fn outline(timeline: &Timeline<'a>, other: &Timeline) -> Self {
        Self {
            trace: timeline.trace,
            filter: timeline.filter,
            clues: timeline.memory.clone(),
            duration: timeline.end.since(timeline.start),
            caveats: Vec::from_iter(super::vulkan_detail::caveat(timeline, other)),
            steps: None,
            run: Run::new(),
            split: BTreeMap::new(),
        }
    }
}

impl Diff {
    /// `limit` is a percentage.
    pub fn of(timelines: [&Timeline; 2], limit: Option<f64>) -> Self {
        let (mut steps, [a, b]) =
            (alike_steps(timelines).map_or([None, None], |steps| steps.map(Some)), timelines);
        let stalls = steps[0].as_ref().zip(steps[1].as_ref()).and_then(|(of_a, of_b)| {
            let usual = Usual::of(of_a, of_a.are_served(a) || of_b.are_served(b));
            stalls::worst(stalls::tally(b, of_b, &usual), &usual)
        });
        let uneven_layers = samples::uneven_layers(timelines);
        let sides = [0, 1].map(|side| {
            let (timeline, steps) = (timelines[side], steps[side].take());
            let (run, split) =
                (samples::measure(timeline, steps.as_ref(), &uneven_layers), split(timeline, steps.as_ref()));
            Measured { steps, run, split, ..Measured::outline(timeline, timelines[1 - side]) }
        });
        Self::of_measured(sides, stalls, limit)
    }

    pub(super) fn of_measured(sides: [Measured; 2], stalls: Option<Stalls>, limit: Option<f64>) -> Self {
        let (runs, steps) =
            (sides.each_ref().map(|side| &side.run), sides.each_ref().map(|side| side.steps.as_ref()));
        let per_step = steps[0].is_some();
        let step = runs[0].get(&Key::Step.identity(sides[0].trace));
        let base = step.map_or(sides[0].duration as f64, |(_, step)| step.nanos);
        let scale = Scale { base, limit, per_step };
        let is_listed = |change: &Change| {
            change.verdict != Verdict::Same && change.change_ns.unsigned_abs() as f64 >= LISTED_FROM * base
        };
        let change_of = |identity: &Identity| {
            let [a, b] = runs.map(|run| run.get(identity).map(|&(_, measurement)| measurement));
            let mut change = compare(identity.0, [a, b], shift_of(runs, identity), scale);
            // Names can be long, and most are never shown.
            if is_listed(&change) || identity.0.members().is_some() {
                let side = usize::from(a.is_none());
                change.name = runs[side][identity].0.name(sides[side].trace);
            }
            change
        };
        let identities: BTreeSet<&Identity> = runs.iter().flat_map(|run| run.keys()).collect();
        let mut changes: Vec<Change> = identities.into_iter().map(change_of).collect();
        let step = changes.extract_if(.., |change| change.category == Category::Step).next();
        let kernels = changes.extract_if(.., |change| change.category == Category::AllKernels).next();
        let command_buffers =
            changes.extract_if(.., |change| change.category == Category::AllCommandBuffers).next();
        changes.extend(stalls.map(|stalls| of_stalls(stalls, scale)));
        let only_repeats_the_step = |change: &Change| {
            step.as_ref().is_some_and(|step| {
                (change.change_ns.abs_diff(step.change_ns) as f64) < GATED_FROM * base
                    && (step.fails || !change.fails)
            })
        };
        changes.retain(|change| {
            change.category != Category::Cycle
                || change.a_count == change.b_count && !only_repeats_the_step(change)
        });
        if !per_step && let Some(limit) = limit {
            fail_for_new_work(&mut changes, base, limit);
        }
        let count = changes.len();
        changes.retain(is_listed);
        let rank = |change: &Change| (Reverse(change.change_ns.unsigned_abs()), change.category);
        changes.sort_by(|one, other| (rank(one), &one.name).cmp(&(rank(other), &other.name)));
        let [a, b] = sides.each_ref().map(|side| Side {
            duration_ns: side.duration,
            steps: side.steps.as_ref().map(Steps::count),
            step_marker: side.steps.as_ref().map(|steps| steps.marker.to_string()),
            has_memory: side.clues.tell_the_peak(side.trace),
            warnings: side
                .trace
                .caveats()
                .into_iter()
                .chain(counters::caveat(side.trace))
                .chain(side.caveats.clone())
                .collect(),
        });
        let failed =
            changes.iter().chain(&step).chain(&kernels).chain(&command_buffers).any(|change| change.fails);
        Self {
            memory: if a.has_memory && b.has_memory {
                memory::compare(sides.each_ref().map(|side| (side.trace, side.filter, &side.clues)))
            } else {
                Vec::new()
            },
            a,
            b,
            per_step,
            is_repeat: steps.iter().flatten().any(|steps| steps.is_repeat),
            steps_are_frames: steps.iter().flatten().any(|steps| steps.are_frames()),
            step,
            parts: parts::compare(sides.each_ref().map(|side| &side.split)),
            kernels,
            command_buffers,
            unchanged: count - changes.len(),
            changes,
            fail_above_percent: limit,
            fail_memory_above_percent: None,
            failed,
        }
    }

    /// Also fails if a peak of memory is higher by more than `limit`, which is a percentage.
    pub fn gate_memory(&mut self, limit: f64) {
        self.fail_memory_above_percent = Some(limit);
        for peak in &mut self.memory {
            peak.judge(limit);
            self.failed |= peak.fails;
        }
    }

    pub(super) fn is_too_slow(&self) -> bool {
        self.changes
            .iter()
            .chain(&self.step)
            .chain(&self.kernels)
            .chain(&self.command_buffers)
            .any(|change| change.fails)
    }
}

/// Each run may prefer another range, but a step can only be compared with its like.
fn alike_steps([a, b]: [&Timeline; 2]) -> Option<[Steps; 2]> {
    match [a, b].map(Steps::find) {
        [Some(of_a), Some(of_b)] if of_a.marker == of_b.marker => Some([of_a, of_b]),
        [of_a, of_b] => {
            if let Some(like_a) = of_a.as_ref().and_then(|of_a| Steps::find_like(b, of_a)) {
                Some([of_a?, like_a])
            } else if let Some(like_b) = of_b.as_ref().and_then(|of_b| Steps::find_like(a, of_b)) {
                Some([like_b, of_b?])
            } else {
                Some([of_a?, of_b?]).filter(|[a, b]| come_as_often(a, b))
            }
        }
    }
}

/// A step whose first kernel has another name comes as often as before.
pub(super) fn come_as_often(a: &Steps, b: &Steps) -> bool {
    a.count().abs_diff(b.count()) <= 1 + a.count() / 10
}

/// With no step to tell, work that has appeared fails if the GPU's time as a whole has grown past the limit.
fn fail_for_new_work(changes: &mut [Change], base: f64, limit: f64) {
    let is_work = |change: &Change| {
        matches!(change.category, Category::Kernel | Category::CommandBuffer | Category::Memory)
    };
    let total = |nanos: fn(&Change) -> i64| {
        changes.iter().filter(|change| is_work(change)).map(|change| nanos(change) as f64).sum::<f64>()
    };
    if total(|change| change.change_ns) > limit / 100.0 * total(|change| change.a_ns) {
        let new = changes.iter_mut().filter(|change| is_work(change) && change.verdict == Verdict::Appeared);
        for change in new {
            change.fails = change.change_ns as f64 >= GATED_FROM * base;
        }
    }
}
