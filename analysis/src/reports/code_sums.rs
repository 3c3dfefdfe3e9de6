//! Host time, GPU time and the GPU's idle time, by operator, by module and by Python function.

use std::cmp::Reverse;

use cutrace_model::{Event, Trace};
use hashbrown::HashMap;

use super::report::{Aggregator, Report};
use crate::call_tree::{CallTree, Node, Scope, Times};
use crate::table::{Cell, Table};

pub const OWN: &str = "own";
const FIGURES: &str =
    "Calls,Host (ns),Self Host (ns),GPU (ns),Self GPU (ns),GPU Idle (ns),Self GPU Idle (ns)";

/// Idle time needs a timeline, which reads the trace by itself.
#[derive(Clone)]
struct CodeSum(Scope);

pub fn operators(_: &[String]) -> Box<dyn Report> {
    Box::new(CodeSum(Scope::Operators))
}

pub fn modules(_: &[String]) -> Box<dyn Report> {
    Box::new(CodeSum(Scope::Modules))
}

pub fn python_lines(arguments: &[String]) -> Box<dyn Report> {
    let is_own = arguments.iter().any(|word| word == OWN);
    Box::new(CodeSum(if is_own { Scope::OwnPython } else { Scope::PythonFunctions }))
}

#[derive(Default)]
struct Row {
    calls: u64,
    total: Times,
    own: Times,
}

/// A module that is known only by its class gets the classes around it as its path.
fn path_of(tree: &CallTree, node: &Node) -> String {
    let mut names = Vec::new();
    for name in tree.stack(node).map(|node| tree.names[node.name].as_str()) {
        names.push(name);
        if !name.starts_with(|first: char| first.is_uppercase() || first == '_') || name.contains('.') {
            break;
        }
    }
    names.reverse();
    names.join("/")
}

impl Aggregator for CodeSum {
    fn observe(&mut self, _: &Trace, _: &Event) {}

    fn merge(&mut self, _: Self) {}

    fn table(self, trace: &Trace) -> Table<'_> {
        code_sum(&CallTree::of_trace(trace, self.0), self.0)
    }
}

/// The code that has the most GPU time and idle time of its own is first.
pub fn code_sum(tree: &CallTree, scope: Scope) -> Table<'static> {
    let mut rows = HashMap::<String, Row>::new();
    let name_of = |node: &Node| {
        if scope == Scope::Modules { path_of(tree, node) } else { tree.names[node.name].clone() }
    };
    for (node, total) in tree.nodes().iter().zip(tree.totals()) {
        let name = name_of(node);
        let is_in_itself =
            tree.stack(node).skip(1).any(|outer| outer.name == node.name && name_of(outer) == name);
        let row = rows.entry(name).or_default();
        row.calls += node.calls;
        row.own.add(node.own);
        row.total.add(if is_in_itself { Times::default() } else { total });
    }
    let mut rows: Vec<(String, Row)> = rows.into_iter().collect();
    let weight = |row: &Row| Reverse((row.own.gpu.saturating_add(row.own.idle), row.own.host));
    rows.sort_by(|one, other| (weight(&one.1), &one.0).cmp(&(weight(&other.1), &other.0)));
    let cells = |(name, Row { calls, total, own }): (String, Row)| {
        let figures = [calls, total.host, own.host, total.gpu, own.gpu, total.idle, own.idle];
        figures.map(Cell::from).into_iter().chain([name.into()]).collect()
    };
    let last = match scope {
        Scope::Operators => "Operator",
        Scope::Modules => "Module",
        Scope::PythonFunctions | Scope::OwnPython => "Line",
        Scope::Everything => "Name",
    };
    Table::new(&format!("{FIGURES},{last}"), rows.into_iter().map(cells).collect())
}
