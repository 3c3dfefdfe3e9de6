//! The chart of memory over time.

use std::fmt::Write;

use cutrace_analysis::diagnosis::Diagnosis;
use cutrace_analysis::memory::{Curve, Label, Part, size};
use cutrace_analysis::timeline::Timeline;
use cutrace_text::duration;

use super::text::{clipped, embedded_json, prose};

const MOST_PLOTS: usize = 8;
/// The style sheet has a colour for each.
const NAMED_LAYERS: usize = 6;
/// The size of a drawing in its own units. Each unit of its width is a column.
const WIDTH: usize = 400;
const HEIGHT: usize = 1000;

pub struct MemoryChart {
    pub plots: Vec<Plot>,
    /// How many have no plot.
    pub left_out: usize,
    pub start: String,
    pub end: String,
    /// Whether the program went on after the capture.
    pub ends_early: bool,
    pub notes: Vec<String>,
}

/// One GPU's memory, or one kind of a host's.
pub struct Plot {
    pub title: String,
    /// The size at the top of the drawing.
    pub top: String,
    pub peak: String,
    /// The time that a link to the peak shows.
    pub around_peak: (i64, i64),
    /// Where the peak is, as a percentage of the width.
    pub peak_percent: f64,
    pub never_freed: Option<String>,
    /// From the top down. Each is drawn down to the axis, and those after it cover its lower part.
    pub layers: Vec<Layer>,
    /// As JSON, for each column: its time, the total, and the bytes of each of `layers`.
    pub readings: String,
}

pub struct Layer {
    pub class: String,
    pub label: String,
    pub at_peak: String,
    pub path: String,
}

impl MemoryChart {
    pub const VIEW: (usize, usize) = (WIDTH, HEIGHT);

    pub fn of(timeline: &Timeline, diagnosis: &Diagnosis) -> Option<Self> {
        let (report, trace) = (diagnosis.memory.as_ref()?, timeline.trace);
        // The peaks are those of all the chosen time, even where the timeline holds only its start.
        let (start, end) =
            (timeline.start, if timeline.is_shortened { trace.duration } else { timeline.end });
        let margin = (end.since(start) / 100) as i64;
        let plot = |place: usize| {
            let (peak, account) = (&report.peaks[place], &report.usage.accounts[place]);
            let curve = account.curve((start, end), WIDTH, NAMED_LAYERS);
            let top = curve.columns.iter().map(|column| height(column)).fold(1, i64::max);
            let layer = |(at, &(label, at_peak)): (usize, &(Option<_>, i64))| {
                let (class, label) = match label {
                    None => ("others".into(), "smaller holders".into()),
                    Some(label @ Label { part: Part::Unused, .. }) => ("unused".into(), label.words(trace)),
                    Some(label) => (format!("holder{at}"), label.words(trace)),
                };
                Layer { class, label: prose(&label), at_peak: size(at_peak), path: outline(&curve, at, top) }
            };
            let reading = |(x, column): (usize, &Vec<i64>)| {
                let time = start.0.saturating_add((end.since(start) as f64 * x as f64 / WIDTH as f64) as i64);
                let sizes = [height(column)].into_iter().chain(column.iter().rev().copied()).map(size);
                Vec::from_iter([duration(time)].into_iter().chain(sizes))
            };
            Plot {
                readings: embedded_json(&Vec::from_iter(curve.columns.iter().enumerate().map(reading))),
                title: clipped(&peak.title, 80),
                top: size(top),
                peak: peak.summary(),
                around_peak: (peak.time_ns.saturating_sub(margin), peak.time_ns.saturating_add(margin)),
                peak_percent: (100.0 * account.peak.time.since(start) as f64
                    / end.since(start).max(1) as f64)
                    .min(100.0),
                never_freed: (peak.never_freed_bytes > 0).then(|| size(peak.never_freed_bytes)),
                layers: curve.layers.iter().enumerate().rev().map(layer).collect(),
            }
        };
        let plots: Vec<Plot> = report.fullest(MOST_PLOTS).into_iter().map(plot).collect();
        Some(Self {
            left_out: report.peaks.len() - plots.len(),
            plots,
            start: duration(start.0),
            end: duration(end.0),
            ends_early: trace.window.closed.is_some(),
            notes: report.notes.clone(),
        })
    }
}

fn height(layers: &[i64]) -> i64 {
    layers.iter().copied().fold(0, i64::saturating_add)
}

/// The path of the area under a layer's upper edge. A level that stays the same costs no text.
fn outline(curve: &Curve, layer: usize, top: i64) -> String {
    let (mut path, mut last) = (format!("M0 {HEIGHT}"), HEIGHT);
    for (x, column) in curve.columns.iter().enumerate() {
        let share = (height(&column[..=layer]) as f64 / top as f64).clamp(0.0, 1.0);
        let y = HEIGHT - (share * HEIGHT as f64).round() as usize;
        if std::mem::replace(&mut last, y) != y {
            write!(path, "H{x}V{y}").expect("a string takes any text");
        }
    }
    path + &format!("H{WIDTH}V{HEIGHT}Z")
}
