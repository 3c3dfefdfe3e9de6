//! Compares traces of any length. One that is too long for a timeline is measured part by part, on many threads.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use super::compare::{Diff, Measured, come_as_often};
use super::sample::{Placed, Sample};
use super::samples::{self, Identity, Key, Run};
use super::stalls::{self, Tally, Usual};
use crate::diagnosis::{Use, split};
use crate::memory::Clues;
use crate::steps::Steps;
use crate::texts::Digest;
use crate::timeline::{Parts, Timeline};
use cutrace_model::{Filter, Trace};

/// One of the two runs.
pub struct Subject<'a> {
    /// The whole run, or else the part in its middle, which tells what its layers are called.
    pub timeline: Timeline<'a>,
    /// `None` if the timeline is the whole run.
    parts: Option<Parts<'a>>,
}

impl<'a> Subject<'a> {
    pub fn read(
        trace: &'a Trace,
        filter: Option<&'a Filter>,
        step_name: Option<String>,
        most_works: u64,
    ) -> Self {
        let parts = Parts::new(trace, filter, most_works);
        let (mut timeline, parts) = match (parts.count() > 1).then(|| parts.get(parts.count() / 2)).flatten()
        {
            Some(middle) => (middle, Some(parts)),
            None => (parts.into_first(), None),
        };
        timeline.step_name = step_name;
        Self { timeline, parts }
    }
}

/// Which steps a run is measured by.
#[derive(Clone, Copy)]
enum Stepping<'a> {
    Own,
    Like(&'a Steps),
    None,
}

/// What the parts of a run are measured by.
#[derive(Clone, Copy)]
struct Method<'a> {
    stepping: Stepping<'a>,
    uneven_layers: &'a BTreeSet<Digest>,
    /// Those of the first run, while the second is measured.
    usual: Option<&'a Usual>,
}

struct Stretch {
    steps: Option<Steps>,
    are_served: bool,
    samples: Vec<(Identity, Key, Sample)>,
    split: BTreeMap<Use, f64>,
    stalls: Vec<Tally>,
}

impl Stretch {
    /// `None` if the part lacks the steps that are wanted, as one of the start-up may.
    fn of(timeline: &Timeline, Method { stepping, uneven_layers, usual }: Method) -> Option<Self> {
        let steps = match stepping {
            Stepping::Own => Some(Steps::find(timeline)?),
            Stepping::Like(like) => Some(
                Steps::find_like(timeline, like)
                    .or_else(|| Steps::find(timeline).filter(|own| own.is_like(like)))?,
            ),
            Stepping::None => None,
        };
        let tally = |(steps, usual)| stalls::tally(timeline, steps, usual);
        Some(Self {
            are_served: steps.as_ref().is_some_and(|steps| steps.are_served(timeline)),
            samples: samples::sample(timeline, steps.as_ref(), uneven_layers).collect(),
            split: split(timeline, steps.as_ref()),
            stalls: steps.as_ref().zip(usual).map(tally).unwrap_or_default(),
            steps,
        })
    }

    fn step_count(&self) -> Option<f64> {
        Some(self.steps.as_ref()?.count() as f64)
    }
}

/// A run's stretches, joined.
struct Whole<'a> {
    measured: Measured<'a>,
    are_served: bool,
    stalls: Vec<Tally>,
}

impl Whole<'_> {
    fn steps(&self) -> Option<&Steps> {
        self.measured.steps.as_ref()
    }
}

impl Diff {
    /// `limit` is a percentage.
    pub fn of_subjects([a, b]: [Subject; 2], limit: Option<f64>) -> Self {
        let timelines = [&a.timeline, &b.timeline];
        if a.parts.is_none() && b.parts.is_none() {
            return Self::of(timelines, limit);
        }
        let uneven_layers = &samples::uneven_layers(timelines);
        let [outline_of_a, outline_of_b] =
            [0, 1].map(|side| Measured::outline(timelines[side], timelines[1 - side]));
        let (a, b) = (Unmeasured::of(a, outline_of_a), Unmeasured::of(b, outline_of_b));
        let against = |of_a: &Whole, stepping: Stepping| {
            let usual = of_a.steps().map(|steps| Usual::of(steps, of_a.are_served));
            let of_b = b.measure(Method { stepping, uneven_layers, usual: usual.as_ref() })?;
            Some((of_b.measured, usual.and_then(|usual| stalls::worst(of_b.stalls, &usual))))
        };
        let by = |stepping| Method { stepping, uneven_layers, usual: None };
        let compare = |of_a: Whole, (of_b, stalls)| Self::of_measured([of_a.measured, of_b], stalls, limit);

        // This goes as `alike_steps` does. Nearly always the first run's own steps serve, and each run is read once.
        let own_of_a = a.measure(by(Stepping::Own));
        if let Some(of_b) = own_of_a.as_ref().and_then(|of_a| against(of_a, Stepping::Like(of_a.steps()?))) {
            return compare(own_of_a.expect("it has just been used"), of_b);
        }
        let own_of_b = b.measure(by(Stepping::Own));
        if let Some(steps) = own_of_b.as_ref().and_then(Whole::steps)
            && let Some(of_a) = (a.measure(by(Stepping::Like(steps))))
                .or(own_of_a.filter(|of_a| of_a.steps().is_some_and(|own| come_as_often(own, steps))))
            && let Some(of_b) = against(&of_a, Stepping::Own)
        {
            return compare(of_a, of_b);
        }
        let of_a = a.measure(by(Stepping::None)).expect("every part can be measured without steps");
        let of_b = against(&of_a, Stepping::None).expect("every part can be measured without steps");
        compare(of_a, of_b)
    }
}

enum Held<'a> {
    Whole(Box<Timeline<'a>>),
    /// With the name that the user has given to the step.
    InParts(Parts<'a>, Option<String>),
}

/// A subject that has let go of its middle part.
struct Unmeasured<'a> {
    held: Held<'a>,
    outline: Measured<'a>,
}

impl<'a> Unmeasured<'a> {
    fn of(Subject { timeline, parts }: Subject<'a>, mut outline: Measured<'a>) -> Self {
        let held = match parts {
            Some(parts) => {
                outline.duration = parts.time().1.since(parts.time().0);
                Held::InParts(parts, timeline.step_name)
            }
            None => Held::Whole(Box::new(timeline)),
        };
        Self { held, outline }
    }

    /// One for each part. `clues` gets those of each.
    fn stretches(&self, method: Method, clues: &mut Clues) -> Vec<Option<Stretch>> {
        let (parts, step_name) = match &self.held {
            Held::Whole(timeline) => return vec![Stretch::of(timeline, method)],
            Held::InParts(parts, step_name) => (parts, step_name),
        };
        let clues = Mutex::new(clues);
        let measure = |places: &[usize], method: Method| {
            parts.map_some(places, |mut part| {
                clues.lock().merge(part.memory.clone());
                part.step_name.clone_from(step_name);
                Stretch::of(&part, method)
            })
        };
        let mut all = measure(&Vec::from_iter(0..parts.count()), method);
        let steps_of = |at: usize| all[at].as_ref()?.steps.as_ref();
        let alike = Steps::most_alike((0..all.len()).map(steps_of));
        if let (Stepping::Own, Some(like)) = (method.stepping, alike.first().and_then(|&at| steps_of(at))) {
            // A part that prefers other steps may have these too.
            let others =
                Vec::from_iter((0..all.len()).filter(|at| all[*at].is_some() && !alike.contains(at)));
            let again = measure(&others, Method { stepping: Stepping::Like(like), ..method });
            for (at, stretch) in others.into_iter().zip(again) {
                all[at] = stretch;
            }
        }
        all
    }

    /// `None` if no part has the steps that are wanted.
    fn measure(&self, method: Method) -> Option<Whole<'a>> {
        let (mut clues, mut split) = (self.outline.clues.clone(), BTreeMap::<Use, f64>::new());
        let all = self.stretches(method, &mut clues);
        let (count, mut stretches) = (all.len(), Vec::from_iter(all.into_iter().flatten()));
        let all_steps = stretches
            .first()?
            .steps
            .is_some()
            .then(|| stretches.iter().filter_map(Stretch::step_count).sum::<f64>());
        for stretch in &stretches {
            let share = stretch.step_count().zip(all_steps).map_or(1.0, |(count, all)| count / all);
            for (used, nanos) in &stretch.split {
                *split.entry(used.clone()).or_default() += nanos * share;
            }
        }
        let in_parts = (count > 1 && all_steps.is_some()).then(|| {
            format!(
                "To bound memory, the run was measured in {count} parts. Its steps are from {} of them, less any that crosses from one to the next.",
                stretches.len()
            )
        });
        let (run, are_served) =
            (join(&mut stretches, all_steps), stretches.iter().any(|stretch| stretch.are_served));
        let stalls = stretches.iter_mut().flat_map(|stretch| stretch.stalls.drain(..)).collect();
        let steps = Steps::join(stretches.into_iter().filter_map(|stretch| stretch.steps).collect());
        let caveats = self.outline.caveats.iter().cloned().chain(in_parts).collect();
        Some(Whole {
            measured: Measured { clues, caveats, steps, run, split, ..self.outline },
            are_served,
            stalls,
        })
    }
}

/// With steps, a stretch weighs as much as its steps. With none, its sample of a thing weighs as much as its instances.
fn join(stretches: &mut [Stretch], all_steps: Option<f64>) -> Run {
    let (mut by_identity, mut steps_before) = (BTreeMap::<Identity, (Key, Vec<Placed>)>::new(), 0.0);
    for stretch in stretches {
        let steps = stretch.step_count();
        for (identity, key, sample) in stretch.samples.drain(..) {
            let samples = &mut by_identity.entry(identity).or_insert((key, Vec::new())).1;
            let instances_before = samples.last().map_or(0.0, |last| last.1 + last.2);
            let (start, length) =
                steps.map_or((instances_before, sample.count), |steps| (steps_before, steps));
            samples.push((sample, start, length));
        }
        steps_before += steps.unwrap_or(0.0);
    }
    let measure = |(identity, (key, samples)): (Identity, (Key, Vec<Placed>))| {
        let all = all_steps.unwrap_or_else(|| samples.iter().map(|placed| placed.2).sum());
        let shares = samples.into_iter().map(|(sample, start, length)| (sample, start / all, length / all));
        let whole = Sample::join(shares.collect(), all as usize);
        (
            identity,
            (
                key,
                if all_steps.is_some() { whole.per_step() } else { Sample { count: all, ..whole }.in_all() },
            ),
        )
    };
    by_identity.into_iter().map(measure).collect()
}
