//! From a GPU's clock to the trace's, with a bound on the error.
//!
//! The two differ by an offset and by a drift that wanders with temperature, so the fit is a chain of short
//! straight lines. Each sample is known only to lie in a window of host time.

use super::{Nanos, SHORTEST_SEGMENT_NANOS};

/// Assumed until two samples show the drift. Crystals are sold as better than this.
const WORST_DRIFT: f64 = 500e-6;
/// Covers the error of the host's own conversion from ticks.
const HOST_ERROR_NANOS: f64 = 100.0;
/// Both clocks count whole nanoseconds. Outside two close samples, that error grows with the distance.
const ROUNDING_NANOS: f64 = 2.0;

#[derive(Clone, Copy, Debug)]
pub struct GpuSample {
    pub nanos: u64,
    pub earliest: Nanos,
    pub latest: Nanos,
}

#[derive(Clone, Copy)]
struct Knot {
    gpu: u64,
    host: i64,
    half_width: f64,
}

/// Host nanoseconds for each of the GPU's.
fn slope(from: &Knot, to: &Knot) -> f64 {
    to.host.saturating_sub(from.host) as f64 / (to.gpu - from.gpu) as f64
}

/// From one knot to the next.
struct Segment {
    rate: f64,
    /// A change of drift inside a segment shows as a difference from the segments beside it.
    wander: f64,
}

pub struct GpuClock {
    /// At least one, and strictly in order on both clocks.
    knots: Vec<Knot>,
    segments: Vec<Segment>,
}

impl GpuClock {
    /// `None` without a sample.
    pub fn fit(samples: &[GpuSample]) -> Option<Self> {
        let width = |sample: &GpuSample| sample.latest.since(sample.earliest);
        let mut widths: Vec<u64> = samples.iter().map(width).collect();
        widths.sort_unstable();
        // A sample taken while its thread was preempted is worse than none.
        let widest = widths.get(widths.len().checked_sub(1)? / 2)?.saturating_mul(4).saturating_add(5000);

        let mut knots: Vec<Knot> = Vec::new();
        for sample in samples.iter().filter(|sample| width(sample) <= widest) {
            let host = sample.earliest.0.midpoint(sample.latest.0);
            let knot = Knot { gpu: sample.nanos, host, half_width: width(sample) as f64 / 2.0 };
            match knots[..] {
                [.., last] if knot.gpu <= last.gpu || knot.host <= last.host => {}
                [.., before, ref mut last] if last.gpu - before.gpu < SHORTEST_SEGMENT_NANOS => *last = knot,
                _ => knots.push(knot),
            }
        }
        if let [_, .., before, last] = knots[..]
            && last.gpu - before.gpu < SHORTEST_SEGMENT_NANOS
        {
            knots.remove(knots.len() - 2);
        }
        let rates: Vec<f64> = knots.windows(2).map(|pair| slope(&pair[0], &pair[1])).collect();
        let segments = rates.iter().enumerate().map(|(index, &rate)| {
            let beside = [index.wrapping_sub(1), index + 1].into_iter().filter_map(|at| rates.get(at));
            Segment { rate, wander: beside.map(|other| (other - rate).abs()).sum() }
        });
        Some(Self { segments: segments.collect(), knots })
    }

    /// The time, and the most by which it can be wrong, in nanoseconds.
    pub fn convert(&self, gpu: u64) -> (Nanos, u64) {
        self.convert_near(gpu, &mut 0)
    }

    /// [`Self::convert`], for times that come nearly in order. `near` is the knot that the last one used.
    #[inline]
    pub fn convert_near(&self, gpu: u64, near: &mut usize) -> (Nanos, u64) {
        let knots = &self.knots[..];
        let after = |knot: &Knot| gpu.wrapping_sub(knot.gpu) as i64 as f64;
        if !knots.get(*near..*near + 2).is_some_and(|pair| (pair[0].gpu..pair[1].gpu).contains(&gpu)) {
            *near = knots
                .partition_point(|knot| knot.gpu <= gpu)
                .saturating_sub(1)
                .min(knots.len().saturating_sub(2));
        }
        let index = *near;
        let from = &knots[index];
        let without_drift = (1.0, from.half_width + after(from).abs() * WORST_DRIFT);
        let (rate, error) = self.segments.get(index).map_or(without_drift, |&Segment { rate, wander }| {
            let to = &knots[index + 1];
            let length = (to.gpu - from.gpu) as f64;
            let [to_start, to_end] = [after(from).abs(), after(to).abs()];
            let error = (from.half_width * to_end + to.half_width * to_start) / length
                + ROUNDING_NANOS * ((to_start + to_end) / length - 1.0)
                + wander * to_start.min(to_end);
            // Two samples close together say little about the drift far outside them.
            if to_start.max(to_end) > 2.0 * length && without_drift.1 < error {
                without_drift
            } else {
                (rate, error)
            }
        });
        (Nanos(from.host.saturating_add((after(from) * rate) as i64)), (error + HOST_ERROR_NANOS) as u64)
    }
}

#[cfg(test)]
mod tests;
