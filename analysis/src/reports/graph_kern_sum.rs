//! The kernels of CUDA graphs, by where each was captured.

use std::cmp::Reverse;

use cutrace_model::{Detail, Event, Flat, GraphNode, ImageId, NameId, Operation, Trace};
use cutrace_text::layer_path;
use hashbrown::HashMap;

use super::report::{Aggregator, Report, merge_groups};
use crate::python::Function;
use crate::spelling::Spelling;
use crate::table::{Cell, Table};

#[derive(Clone, Default)]
struct GraphKernels {
    places: HashMap<(ImageId, u64), GraphNode>,
    /// The nanoseconds and the count, by node and kernel.
    runs: HashMap<((ImageId, u64), NameId), [u64; 2]>,
}

pub fn start(_: &[String]) -> Box<dyn Report> {
    Box::new(GraphKernels::default())
}

fn add(sums: &mut [u64; 2], more: [u64; 2]) {
    *sums = [0, 1].map(|at| sums[at].saturating_add(more[at]));
}

/// The innermost range, the operator that the program called, the innermost module, and the innermost line of the user's own.
fn describe(trace: &Trace, node: &GraphNode) -> [String; 4] {
    let [ranges, operators, modules, stack] =
        [node.ranges, node.operators, node.modules, node.stack].map(|name| trace.names.text(name));
    let module = modules.lines().next_back().map(layer_path);
    let line = stack.lines().rfind(|line| Function::is_users_frame(line)).or(stack.lines().next_back());
    [ranges.lines().next_back(), operators.lines().next(), module.as_deref(), line]
        .map(|text| text.unwrap_or_default().into())
}

impl Aggregator for GraphKernels {
    fn observe(&mut self, trace: &Trace, event: &Event) {
        let image = trace.thread(event.thread).image;
        if let Detail::Flat(Flat::GraphNode(node)) = event.detail {
            self.places.insert((image, node.node), node);
        } else if let Some((work, nanos)) = event.gpu_work().zip(event.duration())
            && let (Operation::Kernel(kernel), Some(node)) = (work.operation, work.graph_node)
        {
            add(self.runs.entry(((image, node), kernel.name)).or_default(), [nanos, 1]);
        }
    }

    fn merge(&mut self, other: Self) {
        self.places.extend(other.places);
        merge_groups(&mut self.runs, other.runs, add);
    }

    fn table(self, trace: &Trace) -> Table<'_> {
        let mut groups = HashMap::<([String; 4], NameId), [u64; 2]>::new();
        for (&(node, kernel), &sums) in self.runs.iter().filter(|_| !self.places.is_empty()) {
            let place = self.places.get(&node).map(|node| describe(trace, node)).unwrap_or_default();
            add(groups.entry((place, kernel)).or_default(), sums);
        }
        let whole: f64 = groups.values().map(|sums| sums[0] as f64).sum();
        let named = groups
            .into_iter()
            .map(|((place, kernel), sums)| (Reverse(sums), place, Spelling::Demangled.of(trace, kernel)));
        let mut rows: Vec<_> = named.collect();
        rows.sort_unstable();
        let rows = rows.into_iter().map(|(Reverse([nanos, count]), place, kernel)| {
            let figures =
                [Cell::Decimal(100.0 * nanos as f64 / whole.max(1.0), 1), nanos.into(), count.into()];
            figures.into_iter().chain(place.into_iter().chain([kernel]).map(Cell::from)).collect()
        });
        Table::new("Time (%),Total Time (ns),Instances,Range,Operator,Module,Line,Name", rows.collect())
    }
}
