//! Flame graphs: each function or range under its caller, as wide as its share of the samples or of the time.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::text::{clipped, time};
use cutrace_analysis::call_tree::{CallTree, Times};
use cutrace_analysis::table::shorten;
use cutrace_analysis::timeline::Timeline;
use cutrace_model::StackId;
use thousands::Separable;

const LONGEST_NAME: usize = 100;
const DEEPEST: usize = 80;

/// A weight, and its stack from the innermost outwards. Each frame is a name and a module.
type Stack<'a> = (Vec<[&'a str; 2]>, u64);

pub struct Flame {
    /// What its whole width is, such as "All 1,200 samples".
    pub title: String,
    pub total: u64,
    pub depth: usize,
    /// A function comes before those that it calls.
    pub boxes: Vec<FlameBox>,
    /// The least weight that gets a box.
    pub least: u64,
}

pub struct FlameBox {
    pub name: String,
    pub module: String,
    pub depth: usize,
    /// Its offset and its width, in the unit of the weights.
    pub left: u64,
    pub width: u64,
}

impl Flame {
    /// At most `most_across` boxes are on a level. `None` if nothing has any weight.
    fn new(stacks: &[Stack], most_across: usize, title: impl Fn(u64) -> String) -> Option<Self> {
        let total = Some(stacks.iter().fold(0, |all: u64, stack| all.saturating_add(stack.1)))
            .filter(|&total| total > 0)?;
        let mut flame = Self {
            title: title(total),
            total,
            depth: 0,
            boxes: Vec::new(),
            least: total.div_ceil(most_across as u64),
        };
        flame.add(stacks.iter().map(|(frames, weight)| (&frames[..], *weight)).collect(), 0, 0);
        Some(flame)
    }

    pub fn of_samples(timeline: &Timeline, most_across: usize) -> Option<Self> {
        let (trace, mut counts) = (timeline.trace, HashMap::<StackId, u64>::new());
        for (_, track) in timeline.threads().filter(|&(thread, _)| timeline.is_chosen(thread)) {
            for &(_, stack) in &track.cpu.samples {
                *counts.entry(stack).or_default() += 1;
            }
        }
        let frames = |stack| {
            trace
                .stacks
                .get(stack)
                .iter()
                .map(|frame| [frame.function, frame.module].map(|name| trace.names.get(name)))
        };
        let stacks: Vec<Stack> =
            counts.into_iter().map(|(stack, count)| (frames(stack).collect(), count)).collect();
        Self::new(&stacks, most_across, |total| format!("All {} samples", total.separate_with_commas()))
    }

    /// By the GPU's time, and by its idle time.
    pub fn of_gpus(tree: &CallTree, most_across: usize) -> Vec<Self> {
        let by = |what: &str, weight: fn(Times) -> u64| {
            let nodes = tree.nodes().iter().filter(|node| weight(node.own) > 0);
            let stacks = nodes.map(|node| {
                (tree.stack(node).map(|node| [&tree.names[node.name][..], ""]).collect(), weight(node.own))
            });
            Self::new(&stacks.collect::<Vec<Stack>>(), most_across, |total| {
                format!("{what}: {}", time(total))
            })
        };
        [by("GPU time", |times| times.gpu), by("GPU idle time", |times| times.idle)]
            .into_iter()
            .flatten()
            .collect()
    }

    fn add(&mut self, stacks: Vec<(&[[&str; 2]], u64)>, depth: usize, mut left: u64) {
        if depth >= DEEPEST {
            return;
        }
        let mut by_outermost = BTreeMap::<_, Vec<_>>::new();
        for (frames, weight) in stacks {
            if let Some((&outermost, rest)) = frames.split_last() {
                by_outermost.entry(outermost).or_default().push((rest, weight));
            }
        }
        for ([function, module], inner) in by_outermost {
            let width = inner.iter().fold(0, |all: u64, stack| all.saturating_add(stack.1));
            if width >= self.least {
                let [name, module] =
                    [&shorten(function, LONGEST_NAME), module.rsplit('/').next().unwrap_or(module)]
                        .map(|text| clipped(text, LONGEST_NAME));
                self.boxes.push(FlameBox { name, module, depth, left, width });
                self.depth = self.depth.max(depth + 1);
                self.add(inner, depth + 1, left);
            }
            left = left.saturating_add(width);
        }
    }

    pub fn percent(&self, weight: &u64) -> String {
        format!("{:.1}", 100.0 * *weight as f64 / self.total as f64)
    }
}
