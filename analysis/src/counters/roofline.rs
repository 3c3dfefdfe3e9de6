//! Each measured kernel's operations and bytes, which place it on a roofline.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use cutrace_ffi::cupti::metrics::{ALL_DRAM_BYTES, DRAM_BYTES, DURATION, L2_BYTES, flops_per_count};
use cutrace_model::{Detail, Filter, Flat, GpuId, NameId, Selection, Trace};

/// Where bytes were counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemoryLevel {
    Dram,
    /// The chip has no counter for DRAM. What the cache served is counted too, so the figure is no less.
    L2,
}

/// The sums over one kernel's measurements on one GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RooflinePoint {
    pub gpu: GpuId,
    pub kernel: NameId,
    /// How many launches the sums stand for. A measurement counts as one, however many passes it took.
    pub launches: u64,
    /// Floating-point operations, with those of tensor cores. A fused multiply-add counts as two.
    pub flops: f64,
    /// `None` unless every measurement counted them, and at the same level.
    pub bytes: Option<f64>,
    /// Where `bytes` were counted, if they were.
    pub bytes_level: Option<MemoryLevel>,
    /// The GPU's own count of the kernel's time. `None` unless every measurement has it.
    pub nanos: Option<f64>,
}

/// The values of one measurement that matter here.
#[derive(Default)]
struct Measurement {
    flops: Option<f64>,
    /// Read, and written.
    dram_bytes: [Option<f64>; 2],
    all_dram_bytes: Option<f64>,
    l2_bytes: Option<f64>,
    nanos: Option<f64>,
}

impl Measurement {
    fn add(&mut self, metric: &str, value: f64) {
        if let Some(weight) = flops_per_count(metric) {
            *self.flops.get_or_insert(0.0) += weight * value;
            return;
        }
        let direction = DRAM_BYTES.iter().find_map(|pair| pair.iter().position(|&name| name == metric));
        let slot = match (metric, direction) {
            (_, Some(direction)) => &mut self.dram_bytes[direction],
            (ALL_DRAM_BYTES, _) => &mut self.all_dram_bytes,
            (L2_BYTES, _) => &mut self.l2_bytes,
            (DURATION, _) => &mut self.nanos,
            _ => return,
        };
        *slot = value.is_finite().then_some(value);
    }

    /// `None` unless it has counted operations, and each of those counters has a value.
    fn point(&self, gpu: GpuId, kernel: NameId) -> Option<RooflinePoint> {
        let [read, written] = self.dram_bytes;
        let dram = read.zip(written).map(|(read, written)| read + written).or(self.all_dram_bytes);
        let (bytes, bytes_level) = dram
            .map(|bytes| (bytes, MemoryLevel::Dram))
            .or(self.l2_bytes.map(|bytes| (bytes, MemoryLevel::L2)))
            .unzip();
        let flops = self.flops.filter(|flops| flops.is_finite())?;
        Some(RooflinePoint { gpu, kernel, launches: 1, flops, bytes, bytes_level, nanos: self.nanos })
    }
}

impl RooflinePoint {
    fn add(&mut self, more: Self) {
        let sum = |own: Option<f64>, more: Option<f64>| Some(own? + more?);
        self.launches += more.launches;
        self.flops += more.flops;
        self.bytes_level = self.bytes_level.filter(|&level| Some(level) == more.bytes_level);
        self.bytes = self.bytes_level.and(sum(self.bytes, more.bytes));
        self.nanos = sum(self.nanos, more.nanos);
    }
}

/// A point for each kernel and GPU whose floating-point operations were counted, the most operations first. A trace
/// that cannot have counters is not read.
pub fn roofline_points(trace: &Trace, filter: Option<&Filter>) -> Vec<RooflinePoint> {
    if !trace.may_have_kernel_counters() {
        return Vec::new();
    }
    let mut measurements: BTreeMap<_, Measurement> = BTreeMap::new();
    let _: ControlFlow<()> = trace.read(&Selection::of(cutrace_model::Kinds::OTHERS), |event| {
        if let Detail::Flat(Flat::KernelCounter(counter)) = event.detail
            && filter.is_none_or(|filter| filter.passes(trace, event))
        {
            let image = trace.thread(event.thread).image;
            let kernel = (trace.gpus.id_of(image, counter.device), counter.kernel);
            let measurement =
                measurements.entry((kernel, image, event.start, counter.correlation)).or_default();
            measurement.add(&trace.names.text(counter.metric), counter.value.get());
        }
        ControlFlow::Continue(())
    });
    let mut points: Vec<RooflinePoint> = Vec::new();
    for point in measurements.iter().filter_map(|(&((gpu, kernel), ..), values)| values.point(gpu, kernel)) {
        match points.last_mut().filter(|last| (last.gpu, last.kernel) == (point.gpu, point.kernel)) {
            Some(last) => last.add(point),
            None => points.push(point),
        }
    }
    points.sort_by(|one, other| other.flops.total_cmp(&one.flops));
    points
}
