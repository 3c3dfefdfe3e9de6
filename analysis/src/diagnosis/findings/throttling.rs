//! A GPU whose clock was held down while it worked.

use std::collections::BTreeMap;

use super::finding::{Finding, matters};
use crate::diagnosis::Site;
use crate::diagnosis::blame::Shares;
use crate::diagnosis::facts::{Facts, busy_time};
use crate::timeline::GpuTrack;
use cutrace_model::{GpuId, Quantity};
use cutrace_text::percent;

/// NVML's bits. The others mean idleness, or a clock that the user has chosen.
const REASONS: [(u64, &str); 5] = [
    (0x4, "its power limit"),
    (0x8, "a slowdown by the hardware"),
    (0x20, "heat"),
    (0x40, "heat"),
    (0x80, "the power supply's brake"),
];

fn of_gpu(facts: &Facts, gpu: GpuId, gpu_track: &GpuTrack) -> Option<Finding> {
    let (timeline, trace) = (facts.timeline, facts.timeline.trace);
    let host = &trace
        .images
        .iter()
        .rfind(|image| gpu_track.works.first().is_some_and(|work| work.process == image.process))?
        .host;
    // Every rank of a host may have read the same gauges. One's readings are enough.
    let mut by_reader = BTreeMap::<_, Vec<_>>::new();
    for &(time, reader, metric) in
        timeline.machines.metrics.iter().filter(|reading| trace.process_of(reading.1).host == *host)
    {
        let uuid = trace.names.get(metric.uuid);
        if uuid.is_empty() || trace.gpus.get(gpu).uuid.as_deref() == Some(uuid) {
            by_reader.entry(reader).or_default().push((time, metric));
        }
    }
    let (readings, busy) = (by_reader.into_values().max_by_key(Vec::len)?, busy_time(gpu_track, |_| true));
    let of = |quantity| {
        readings
            .iter()
            .filter(move |reading| reading.1.quantity == quantity)
            .map(|reading| (reading.0, reading.1.value))
    };
    let (mut reasons, mut longest) = (Shares::default(), Default::default());
    for ((start, bits), (end, _)) in of(Quantity::Throttle).zip(of(Quantity::Throttle).skip(1)) {
        if let Some(&(_, reason)) = REASONS.iter().rfind(|reason| reason.0 & bits != 0) {
            reasons.add(Some(reason), busy.within(start, end));
            longest = std::cmp::max(longest, (busy.within(start, end), start));
        }
    }
    let nanos = Some(reasons.total()).filter(|&nanos| matters(nanos, facts.steady_nanos()))?;
    let reasons: Vec<String> = reasons
        .ranked()
        .into_iter()
        .map(|(reason, share)| format!("{reason} ({})", percent(share, nanos)))
        .collect();
    let clocks = || {
        of(Quantity::Clock)
            .filter(|reading| busy.hull().is_some_and(|hull| (hull.0..=hull.1).contains(&reading.0)))
            .map(|reading| reading.1)
    };
    let clock = clocks()
        .min()
        .zip(clocks().max())
        .map(|(least, most)| format!("Its clock ran from {least} to {most} MHz."));
    let remedy = "Improve its cooling, or raise its limit: `nvidia-smi -pl`, or on a Jetson `nvpmodel`.";
    let finding = Finding::new(
        "throttled",
        format!("GPU {} was throttled while it worked", gpu.0),
        (nanos, facts.steady_nanos()),
        longest,
        remedy,
    )
    .at(Site::of(Some(gpu), None));
    Some(
        finding
            .with([format!(
                "By {}. The time is that of the work, of which only a part was lost.",
                reasons.join(", ")
            )])
            .with(clock),
    )
}

pub fn find(facts: &Facts) -> Option<Finding> {
    let gpu_tracks = facts.timeline.gpu_tracks.iter().filter(|_| !facts.timeline.machines.metrics.is_empty());
    gpu_tracks
        .filter_map(|(&gpu, gpu_track)| of_gpu(facts, gpu, gpu_track))
        .max_by_key(|finding| finding.time_ns)
}
