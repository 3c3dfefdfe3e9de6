//! Flame graphs: each function or range under its caller, as wide as its share of the samples or of the time.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;

use super::text::{LONGEST_WHOLE_NAME, clipped, time};
use cutrace_analysis::call_tree::{CallTree, NameKind, Times};
use cutrace_analysis::table::shorten_apart;
use cutrace_analysis::timeline::Timeline;
use cutrace_model::StackId;
use cutrace_text::counted;

const NAME_WIDTH: usize = 72;
const DEEPEST: usize = 80;

/// What a box stands for, and the name of its colour.
type Kind = (&'static str, &'static str);
/// A name, a module and a kind.
type Frame<'a> = (&'a str, &'a str, Kind);
/// A weight, and its stack from the innermost outwards.
type Stack<'a> = (Vec<Frame<'a>>, u64);

const PYTHON: Kind = ("Python", "host_code");

fn kind_in_tree(kind: NameKind) -> Kind {
    match kind {
        NameKind::Range => ("range", "within_error"),
        NameKind::Python => PYTHON,
        NameKind::Module => ("module", "other_cuda_call"),
        NameKind::Operator => ("operator", "presenting"),
        NameKind::GpuWork => ("work on the GPU", "compute"),
        NameKind::Call => ("call", "socket"),
        NameKind::IdleCause => ("cause, outside any range", "other_os_call"),
    }
}

pub struct Flame {
    /// What its whole width is, such as "All 1,200 samples".
    pub title: String,
    pub total: u64,
    /// A weight in words.
    amount: fn(u64) -> String,
    pub depth: usize,
    /// A function comes before those that it calls.
    pub boxes: Vec<FlameBox>,
    /// The least weight that gets a box.
    least: u64,
}

pub struct FlameBox {
    pub name: String,
    pub whole_name: String,
    pub module: String,
    pub kind: Kind,
    pub depth: usize,
    /// Its offset and its width, in the unit of the weights.
    pub left: u64,
    pub width: u64,
}

impl Flame {
    /// At most `most_across` boxes are on a level. `None` if nothing has any weight.
    fn new(stacks: &[Stack], most_across: usize, title: &str, amount: fn(u64) -> String) -> Option<Self> {
        let total = Some(stacks.iter().fold(0, |all: u64, stack| all.saturating_add(stack.1)))
            .filter(|&total| total > 0)?;
        let mut flame = Self {
            title: format!("{title} {}", amount(total)),
            total,
            amount,
            depth: 0,
            boxes: Vec::new(),
            least: total.div_ceil(most_across as u64),
        };
        flame.add(stacks.iter().map(|(frames, weight)| (&frames[..], *weight)).collect(), 0, 0);
        let names: Vec<&String> = flame.boxes.iter().map(|part| &part.whole_name).collect();
        for (short, part) in shorten_apart(&names, NAME_WIDTH).iter().zip(&mut flame.boxes) {
            part.name = clipped(short, 2 * NAME_WIDTH);
        }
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
            trace.stacks.get(stack).iter().map(|frame| {
                let [function, module] = [frame.function, frame.module].map(|name| trace.names.get(name));
                (function, module, if module == "[python]" { PYTHON } else { ("native code", "socket") })
            })
        };
        let stacks: Vec<Stack> =
            counts.into_iter().map(|(stack, count)| (frames(stack).collect(), count)).collect();
        Self::new(&stacks, most_across, "All", |count| counted(count as usize, "sample"))
    }

    /// By the GPU's time, and by its idle time.
    pub fn of_gpus(tree: &CallTree, most_across: usize) -> Vec<Self> {
        let by = |what: &str, weight: fn(Times) -> u64| {
            let nodes = tree.nodes().iter().filter(|node| weight(node.own) > 0);
            let frame = |name: usize| (&tree.names[name][..], "", kind_in_tree(tree.kinds[name]));
            let stacks =
                nodes.map(|node| (tree.stack(node).map(|node| frame(node.name)).collect(), weight(node.own)));
            Self::new(&stacks.collect::<Vec<Stack>>(), most_across, what, time)
        };
        [by("GPU time:", |times| times.gpu), by("GPU idle time:", |times| times.idle)]
            .into_iter()
            .flatten()
            .collect()
    }

    fn add(&mut self, stacks: Vec<(&[Frame], u64)>, depth: usize, mut left: u64) {
        if depth >= DEEPEST {
            return;
        }
        let mut by_outermost = BTreeMap::<_, Vec<_>>::new();
        for (frames, weight) in stacks {
            if let Some((&outermost, rest)) = frames.split_last() {
                by_outermost.entry(outermost).or_default().push((rest, weight));
            }
        }
        for ((function, module, kind), inner) in by_outermost {
            let width = inner.iter().fold(0, |all: u64, stack| all.saturating_add(stack.1));
            if width >= self.least {
                self.boxes.push(FlameBox {
                    name: String::new(),
                    whole_name: clipped(function, LONGEST_WHOLE_NAME),
                    module: clipped(module.rsplit('/').next().unwrap_or(module), NAME_WIDTH),
                    kind,
                    depth,
                    left,
                    width,
                });
                self.depth = self.depth.max(depth + 1);
                self.add(inner, depth + 1, left);
            }
            left = left.saturating_add(width);
        }
    }

    /// Such as "In app: 100 samples, 25.0% of 400 samples".
    pub fn figures(&self, part: &FlameBox) -> String {
        let place = if part.module.is_empty() { String::new() } else { format!("In {}: ", part.module) };
        let percent = 100.0 * part.width as f64 / self.total as f64;
        format!("{place}{}, {percent:.1}% of {}", (self.amount)(part.width), (self.amount)(self.total))
    }

    /// The least weight that gets a box, in words. `None` if any weight does.
    pub fn threshold(&self) -> Option<String> {
        (self.least > 1).then(|| (self.amount)(self.least))
    }

    pub fn legend(&self) -> BTreeSet<Kind> {
        self.boxes.iter().map(|part| part.kind).collect()
    }
}
