//! The roofline: each operator's or measured kernel's rate against its FLOPs for each byte, under the GPU's peaks. Both scales are logarithmic.

use std::collections::BTreeSet;

use cutrace_analysis::arithmetic::Family;
use cutrace_analysis::counters::{MemoryLevel, RooflinePoint, roofline_points};
use cutrace_analysis::flops::{FlopSums, Row, RowKey};
use cutrace_analysis::hardware::{DataType, Peaks};
use cutrace_analysis::spelling::Spelling;
use cutrace_analysis::table::shorten_apart;
use cutrace_analysis::timeline::Timeline;
use cutrace_model::Trace;

use super::text::{LONGEST_WHOLE_NAME, clipped, time};

/// The edges of the plot, as percentages of its size, so that it can stretch while its texts do not.
const LEFT: f64 = 0.0;
const RIGHT: f64 = 100.0;
const TOP: f64 = 0.0;
const BOTTOM: f64 = 100.0;
const NAME_WIDTH: usize = 72;
const MOST_POINTS: usize = 200;
const LARGEST_RADIUS: f64 = 14.0;
/// With more, a few tiny operators would squeeze all that matters into a corner.
const MOST_DECADES: f64 = 6.0;

pub struct Roofline {
    pub points: Vec<Point>,
    pub roofs: Vec<Roof>,
    /// The place and the label of each power of ten, across and upwards.
    pub ticks: [Vec<(f64, String)>; 2],
    pub legend: BTreeSet<Kind>,
    pub remarks: Vec<String>,
}

/// A label, and the name of its colour.
pub type Kind = (&'static str, &'static str);

pub struct Point {
    pub x: f64,
    pub y: f64,
    pub radius: f64,
    pub colour: &'static str,
    pub name: String,
    pub whole_name: String,
    pub figures: String,
}

pub struct Roof {
    /// The corners of its line.
    pub corners: String,
    pub label: String,
    pub label_y: f64,
}

/// What one point stands for.
struct Sample {
    name: String,
    kind: Kind,
    flops: f64,
    bytes: f64,
    nanos: f64,
}

impl Sample {
    fn of_row((key, row): (&RowKey, &Row)) -> Option<Self> {
        let kind = match key.family {
            Family::Gemm => ("GEMM", "communication"),
            Family::Convolution => ("convolution", "compute"),
            Family::Attention => ("attention", "synchronisation"),
            Family::Elementwise | Family::Copy | Family::Pass => ("elementwise", "wait"),
        };
        let name = format!("{} of {}, {}", key.operator, key.shape, key.data_type?.name());
        Some(Self { name, kind, flops: row.flops?, bytes: row.bytes?, nanos: row.nanos as f64 })
    }

    fn of_counters(trace: &Trace, point: &RooflinePoint) -> Option<Self> {
        let kind = match point.bytes_level? {
            MemoryLevel::Dram => ("kernel, by its counters", "file"),
            MemoryLevel::L2 => ("kernel, by its counters, with the bytes of L2", "lock"),
        };
        let name = Spelling::Demangled.of(trace, point.kernel);
        Some(Self { name, kind, flops: point.flops, bytes: point.bytes?, nanos: point.nanos? })
    }

    /// FLOPs for each byte, and TFLOP/s.
    fn place(&self) -> [f64; 2] {
        [self.flops / self.bytes, self.flops / self.nanos / 1e3]
    }
}

/// From one power of ten to another.
struct Axis {
    powers: [f64; 2],
    edges: [f64; 2],
}

impl Axis {
    fn around(values: impl Iterator<Item = f64>, edges: [f64; 2]) -> Self {
        let (least, most) =
            values.fold((f64::MAX, 0.0f64), |(least, most), value| (least.min(value), most.max(value)));
        let top = (1.5 * most).log10().ceil();
        Self { powers: [(least / 1.2).log10().floor().max(top - MOST_DECADES), top], edges }
    }

    fn place(&self, value: f64) -> f64 {
        let share = ((value.log10() - self.powers[0]) / (self.powers[1] - self.powers[0])).clamp(0.0, 1.0);
        (10.0 * (self.edges[0] + share * (self.edges[1] - self.edges[0]))).round() / 10.0
    }

    fn least(&self) -> f64 {
        10f64.powf(self.powers[0])
    }

    fn ticks(&self) -> Vec<(f64, String)> {
        let tick = |power: i32| {
            (self.place(10f64.powi(power)), format!("{:.*}", (-power).max(0) as usize, 10f64.powi(power)))
        };
        (self.powers[0] as i32..=self.powers[1] as i32).map(tick).collect()
    }
}

#[derive(Default, PartialEq)]
struct Ceilings {
    /// In TB/s.
    bandwidth: Option<f64>,
    /// Each rate in TFLOP/s, after the types that have it.
    rates: Vec<(String, f64)>,
}

/// `None` unless all GPUs have the same.
fn ceilings(peaks: impl Iterator<Item = Peaks>, types: &BTreeSet<DataType>) -> Option<Ceilings> {
    let mut all = peaks.map(|peaks| {
        let mut rates: Vec<(String, f64)> = Vec::new();
        for (name, rate) in types.iter().filter_map(|&own| Some((own.name(), peaks.flops(Some(own))? / 1e3)))
        {
            match rates.iter_mut().find(|known| known.1 == rate) {
                Some(known) => known.0 = format!("{}, {name}", known.0),
                None => rates.push((name.into(), rate)),
            }
        }
        Ceilings { bandwidth: peaks.bandwidth.map(|rate| rate / 1e3), rates }
    });
    all.next().filter(|first| !first.rates.is_empty() && all.all(|other| other == *first))
}

impl Roofline {
    /// `None` if nothing has both FLOPs and bytes.
    pub fn of(timeline: &Timeline, sums: &FlopSums) -> Option<Self> {
        let rows = sums.rows();
        let mut samples: Vec<Sample> = rows.iter().copied().filter_map(Sample::of_row).collect();
        let measured = roofline_points(timeline.trace, timeline.filter);
        samples.extend(measured.iter().filter_map(|point| Sample::of_counters(timeline.trace, point)));
        samples.retain(|sample| sample.place().iter().all(|value| value.is_normal()));
        samples.sort_by(|one, other| other.nanos.total_cmp(&one.nanos));
        let (count, longest) = (samples.len(), samples.first()?.nanos);
        samples.truncate(MOST_POINTS);
        let multiplied = rows
            .iter()
            .filter(|(key, _)| key.family.multiplies_matrices())
            .filter_map(|(key, _)| key.data_type);
        // The counters' FLOPs are of any type, so they are shown with the usual two roofs.
        let usual = [DataType::Fp32].into_iter().chain((!measured.is_empty()).then_some(DataType::Fp16));
        let gpus = timeline.gpu_tracks.keys().copied().chain(measured.iter().map(|point| point.gpu));
        let peaks = BTreeSet::from_iter(gpus)
            .into_iter()
            .map(|gpu| timeline.hardware.peaks(timeline.trace.gpus.get(gpu)));
        let ceilings = ceilings(peaks, &multiplied.chain(usual).collect());
        let remarks = [
            ceilings.is_none().then(|| "There is no roof, since the GPUs differ or their peaks are not known. `--gpu-model` gives them.".into()),
            (count > MOST_POINTS).then(|| format!("These are the longest {MOST_POINTS} of {count} points.")),
        ];
        let Ceilings { bandwidth, rates } = ceilings.unwrap_or_default();
        let ridges = rates.iter().filter_map(|(_, rate)| Some(rate / bandwidth?));
        let across =
            Axis::around(samples.iter().map(|sample| sample.place()[0]).chain(ridges), [LEFT, RIGHT]);
        let upwards = Axis::around(
            samples.iter().map(|sample| sample.place()[1]).chain(rates.iter().map(|rate| rate.1)),
            [BOTTOM, TOP],
        );
        let roof = |(types, rate): &(String, f64)| {
            // The slope of memory enters the plot at its left edge, or at its bottom.
            let slope = bandwidth.map(|bandwidth| {
                let first = across.least().max(upwards.least() / bandwidth);
                [(first, first * bandwidth), (rate / bandwidth, *rate)]
            });
            let corners =
                slope.unwrap_or([(across.least(), *rate); 2]).into_iter().chain([(f64::MAX, *rate)]);
            Roof {
                corners: corners.map(|(x, y)| format!("{},{} ", across.place(x), upwards.place(y))).collect(),
                label: format!(
                    "{types}: {rate:.*} TFLOP/s",
                    if *rate < 10.0 { 2 } else { usize::from(*rate < 100.0) }
                ),
                label_y: upwards.place(*rate),
            }
        };
        let names = shorten_apart(&Vec::from_iter(samples.iter().map(|sample| &sample.name)), NAME_WIDTH);
        let point = |(sample, name): (&Sample, String)| {
            let [intensity, rate] = sample.place();
            Point {
                x: across.place(intensity),
                y: upwards.place(rate),
                radius: (LARGEST_RADIUS * (sample.nanos / longest).sqrt()).round().max(3.0),
                colour: sample.kind.1,
                name: clipped(&name, 2 * NAME_WIDTH),
                whole_name: clipped(&sample.name, LONGEST_WHOLE_NAME),
                figures: format!(
                    "{rate:.2} TFLOP/s, {intensity:.2} FLOPs a byte, {} in all",
                    time(sample.nanos as u64)
                ),
            }
        };
        let slope = bandwidth.map(|rate| format!("The slope is the peak of memory, {rate:.2} TB/s."));
        let is_outside =
            |sample: &Sample| sample.place()[0] < across.least() || sample.place()[1] < upwards.least();
        let outside =
            samples.iter().any(is_outside).then(|| "A point beyond a scale is drawn at its edge.".into());
        Some(Self {
            points: samples.iter().zip(names).map(point).collect(),
            roofs: rates.iter().map(roof).collect(),
            ticks: [across.ticks(), upwards.ticks()],
            legend: samples.iter().map(|sample| sample.kind).collect(),
            remarks: slope.into_iter().chain(outside).chain(remarks.into_iter().flatten()).collect(),
        })
    }
}
