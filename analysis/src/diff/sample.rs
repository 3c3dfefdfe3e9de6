//! What a stretch of a run says of one kernel, range or call, in a form that the stretches of a long run can join.

use super::measurement::{Measurement, Median, PARTS};

#[derive(Default)]
pub struct Sample {
    /// For each of its parts, in order: the time in a step, or with no steps, the time of an instance.
    pub parts: Vec<f64>,
    /// The instances in a step, or with no steps, in all.
    pub count: f64,
    /// The time of all instances, and the share of it that the gate does not hold against the program.
    pub total: f64,
    pub excused: f64,
    pub instance: Option<Median>,
}

/// A sample, and where it lies in the whole run: its start and its length, as shares of that.
pub type Placed = (Sample, f64, f64);

impl Sample {
    pub fn per_step(self) -> Measurement {
        let is_excused = self.excused > 0.9 * self.total;
        Measurement { is_excused, instance: self.instance, ..Measurement::of(self.parts, self.count) }
    }

    pub fn in_all(self) -> Measurement {
        let parts = self.parts.iter().map(|nanos| nanos * self.count).collect();
        let measured =
            Measurement { mean: self.total, instance: self.instance, ..Measurement::of(parts, self.count) };
        // The parts of a run with no steps may do different work, and then only the true total can judge it.
        if measured.error.is_some_and(|error| error > measured.nanos / 10.0) {
            Measurement { nanos: measured.mean, ..measured }
        } else {
            measured
        }
    }

    /// Cuts the whole run into `count` parts again. A stretch that has no sample counts as 0. The result's `count` is
    /// the mean of the samples'.
    pub fn join(samples: Vec<Placed>, count: usize) -> Self {
        let (count, mut medians) = (count.clamp(1, PARTS), Vec::new());
        let mut whole = Self { parts: vec![0.0; count], ..Self::default() };
        for (sample, start, length) in samples {
            let edge =
                |part: usize| (start + length * part as f64 / sample.parts.len() as f64) * count as f64;
            for (own, nanos) in sample.parts.iter().enumerate() {
                for (at, part) in whole.parts.iter_mut().enumerate() {
                    *part += nanos * (edge(own + 1).min(at as f64 + 1.0) - edge(own).max(at as f64)).max(0.0);
                }
            }
            whole.count += sample.count * length;
            (whole.total, whole.excused) = (whole.total + sample.total, whole.excused + sample.excused);
            medians.extend(sample.instance);
        }
        Self { instance: Median::of_stretches(&medians), ..whole }
    }
}
