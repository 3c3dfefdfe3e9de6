//! One figure of a run, with what the run's parts say about its noise.

/// A run is cut into this many parts, which show the noise. A stall spoils only one or two of them.
pub const PARTS: usize = 10;
const SPOILED_BY_A_STALL: usize = 2;
const FEWEST_PARTS: usize = 4;
/// From a median absolute deviation to the standard error of a median, for a normal distribution.
const MAD_TO_ERROR: f64 = 1.4826 * 1.2533;

#[derive(Clone, Copy, Default)]
pub struct Measurement {
    /// For each step, or else for the whole run. It is that of the median part, where that stands for the others.
    pub nanos: f64,
    pub mean: f64,
    /// Of the slowest part that no single stall explains.
    pub high: f64,
    pub count: f64,
    /// The standard error of `nanos`, unless there are too few parts to tell.
    pub error: Option<f64>,
    /// It cannot fail the gate, for it nearly only waits, or is a framework's own host code.
    pub is_excused: bool,
    /// For a kernel that ran often enough.
    pub instance: Option<Median>,
}

#[derive(Clone, Copy)]
pub struct Median {
    pub nanos: f64,
    /// Its standard error.
    pub error: f64,
}

impl Median {
    pub fn of(mut values: Vec<f64>) -> Option<Self> {
        values.get(FEWEST_PARTS - 1)?;
        values.sort_unstable_by(f64::total_cmp);
        let nanos = median(&values);
        values.iter_mut().for_each(|value| *value = (*value - nanos).abs());
        values.sort_unstable_by(f64::total_cmp);
        Some(Self { nanos, error: MAD_TO_ERROR * median(&values) / (values.len() as f64).sqrt() })
    }

    /// Stands for the median of a run of which only each stretch's is known. It is no surer than they agree.
    pub fn of_stretches(medians: &[Self]) -> Option<Self> {
        let mut values = Vec::from_iter(medians.iter().map(|median| median.nanos));
        values.sort_unstable_by(f64::total_cmp);
        let nanos = values.first().map(|_| median(&values))?;
        let within =
            medians.iter().map(|median| median.error.powi(2)).sum::<f64>().sqrt() / medians.len() as f64;
        Some(Self { nanos, error: Self::of(values).map_or(within, |across| across.error.max(within)) })
    }
}

fn median(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

impl Measurement {
    /// Each part is an estimate of the whole.
    pub fn of(mut parts: Vec<f64>, count: f64) -> Self {
        parts.sort_by(f64::total_cmp);
        let (len, is_known) = (parts.len() as f64, parts.len() >= FEWEST_PARTS);
        let (mean, high) =
            (parts.iter().sum::<f64>() / len, parts[parts.len().saturating_sub(1 + SPOILED_BY_A_STALL)]);
        // The median of something rare would be 0.
        let is_rare = parts.iter().filter(|&&part| part == 0.0).count() > parts.len() / 5;
        let variance = parts.iter().map(|part| (part - mean).powi(2)).sum::<f64>() / (len - 1.0);
        let Median { nanos, error } = Median::of(parts)
            .filter(|_| !is_rare)
            .unwrap_or(Median { nanos: mean, error: (variance / len).sqrt() });
        Self { nanos, mean, high, count, error: is_known.then_some(error), is_excused: false, instance: None }
    }
}
