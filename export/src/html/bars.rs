//! Bars that are split into parts: a GPU's time, a rank's step, the critical path and a usual frame.

use super::text::{clipped, prose, time};
use cutrace_analysis::diagnosis::{CriticalPath, FrameReport, GpuTime, StepSplit};
use cutrace_analysis::steps::Step;

/// Causes under this percentage of the time are shown together.
const SMALL: f64 = 0.5;

pub struct Part {
    /// A variable of the style sheet.
    pub colour: String,
    /// What its colour means.
    pub kind: &'static str,
    pub label: String,
    pub time: String,
    pub percent: f64,
}

impl Part {
    fn new(colour: &str, kind: &'static str, nanos: u64, whole: u64) -> Self {
        let percent = percent(nanos, whole);
        Self { colour: colour.into(), kind, label: kind.into(), time: time(nanos), percent }
    }

    /// Those of `parts` that have any time. Each is a colour, a label and a time.
    fn all(parts: &[(&str, &'static str, u64)], whole: u64) -> Vec<Self> {
        let part = |&(colour, kind, nanos): &(&str, _, _)| Self::new(colour, kind, nanos, whole);
        parts.iter().filter(|part| part.2 > 0).map(part).collect()
    }

    pub fn of_path(path: &CriticalPath) -> Vec<Self> {
        let count = path.count as u64;
        let parts = path.parts.iter().filter(|part| percent(part.time_ns, path.time_ns) >= SMALL);
        parts
            .map(|part| Self::new(&part.kind, part.label, part.time_ns / count, path.time_ns / count))
            .collect()
    }

    pub fn of_frame(frames: &FrameReport) -> Vec<Self> {
        let usual = &frames.usual;
        let parts = [
            ("host_code", "on the CPU", usual.cpu_ns),
            ("synchronisation", "waiting for the GPU", usual.gpu_wait_ns),
            ("presenting", "presenting", usual.presenting_ns),
            ("library", "in other calls of OpenGL", usual.opengl_ns),
            ("sleep", "asleep or waiting for others", usual.waiting_ns),
        ];
        Self::all(&parts, parts.iter().map(|part| part.2).sum())
    }
}

fn percent(nanos: u64, whole: u64) -> f64 {
    100.0 * nanos as f64 / whole.max(1) as f64
}

/// Each colour of some bars, once, with what it means.
pub fn legend<'a>(parts: impl Iterator<Item = &'a Part>) -> Vec<(String, &'static str)> {
    let mut legend = Vec::new();
    for entry in parts.map(|part| (part.colour.clone(), part.kind)) {
        if !legend.contains(&entry) {
            legend.push(entry);
        }
    }
    legend
}

pub struct GpuBar {
    pub title: String,
    pub name: String,
    pub whole: String,
    pub idle_percent: f64,
    pub parts: Vec<Part>,
}

impl GpuBar {
    pub fn new(gpu: &GpuTime) -> Self {
        let whole = gpu.wall_ns;
        let busy =
            [("compute", gpu.compute_ns), ("communication", gpu.communication_ns), ("copies", gpu.copies_ns)];
        let mut parts = Part::all(&busy.map(|(name, nanos)| (name, name, nanos)), whole);
        let (mut large, small): (Vec<_>, Vec<_>) =
            gpu.idle_causes.iter().partition(|cause| percent(cause.time_ns, whole) >= SMALL);
        large.sort_by_key(|cause| cause.cause.is_set_apart());
        parts.extend(large.into_iter().map(|idle| {
            let range = idle.range.as_ref().map_or(String::new(), |range| format!(" in {range}"));
            let part = Part::new(&idle.cause.name(), idle.cause.label(), idle.time_ns, whole);
            Part { label: prose(&format!("{}{range}", part.kind)), ..part }
        }));
        let rest = small.iter().map(|cause| cause.time_ns).sum();
        parts.extend(Part::all(&[("within_error", "smaller causes", rest)], whole));
        Self {
            title: gpu.title(),
            name: clipped(&gpu.name, 80),
            whole: time(whole),
            idle_percent: percent(gpu.idle_ns, whole),
            parts,
        }
    }
}

pub struct RankBar {
    pub title: String,
    pub host: String,
    pub step: Step,
    /// Its length, as a percentage of the longest bar.
    pub percent: f64,
    /// Communication is last, so that the ranks' own times can be compared by eye.
    pub parts: Vec<Part>,
    pub own_ns: u64,
    /// Whether its own time is the longest, and over 5% more than that of the median rank.
    pub is_slowest: bool,
}

impl RankBar {
    const MOST: usize = 32;

    /// The slowest ranks, in the order of their numbers. `splits` has the slowest first.
    pub fn all(splits: &[StepSplit]) -> Vec<Self> {
        let mut shown: Vec<&StepSplit> = splits.iter().take(Self::MOST).collect();
        let longest = shown.iter().map(|split| split.step.nanos()).max().unwrap_or(0);
        shown.sort_by_key(|split| (split.rank.rank, split.rank.pid));
        let bar = |StepSplit { rank, step, busy_ns }: &StepSplit| {
            let whole = step.nanos();
            let parts = match *busy_ns {
                Some([compute, communication, copies]) => vec![
                    ("compute", "compute", compute),
                    ("copies", "copies", copies),
                    ("host_code", "GPU idle", whole.saturating_sub(compute + communication + copies)),
                    ("communication", "communication, with no compute beside it", communication),
                ],
                None => vec![
                    ("socket", "own time on the host", rank.own_ns),
                    ("requests", "waiting on the host", whole.saturating_sub(rank.own_ns)),
                ],
            };
            Self {
                title: rank.rank.map_or(format!("Process {}", rank.pid), |number| format!("Rank {number}")),
                host: clipped(&rank.host, 80),
                step: *step,
                percent: percent(whole, longest),
                parts: Part::all(&parts, whole),
                own_ns: rank.own_ns,
                is_slowest: rank.process == splits[0].rank.process
                    && percent(rank.own_ns, splits[splits.len() / 2].rank.own_ns) > 105.0,
            }
        };
        shown.into_iter().map(bar).collect()
    }
}
