//! Time on the GPU by kernel, and time and bytes by memory operation.

use super::Report;
use crate::analysis::spelling::{self, Alike, Spelling, WHOLE_GRAPH};
use crate::analysis::summary::{Measure, Summary};
use crate::analysis::table::Table;
use crate::model::{Detail, Event, GpuWork, NameId, Operation, Timing, Trace};
use crate::text::{counted, duration};

pub const NAME_ARGUMENTS: &[&str] = &["base", "mangled", "nvtx-name"];

/// How the report's arguments ask for kernels to be named.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Naming {
    pub spelling: Spelling,
    with_range: bool,
}

impl Naming {
    pub fn new(arguments: &[String]) -> Self {
        let has = |wanted| arguments.iter().any(|argument| argument == wanted);
        let spelling = if has("mangled") {
            Spelling::Mangled
        } else if has("base") {
            Spelling::Base
        } else {
            Spelling::Demangled
        };
        Self { spelling, with_range: has("nvtx-name") }
    }
}

/// What a kernel, or a whole graph, is called in a row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct KernelName {
    naming: Naming,
    range: Option<NameId>,
    kernel: Option<NameId>,
}

impl KernelName {
    /// `None` for a memory operation.
    pub fn of(work: &GpuWork, naming: Naming) -> Option<Self> {
        let kernel = match work.operation {
            Operation::Kernel(kernel) => Some(kernel.name),
            Operation::Graph => None,
            _ => return None,
        };
        Some(Self {
            naming,
            range: work.launch.and_then(|launch| launch.range).filter(|_| naming.with_range),
            kernel,
        })
    }

    pub fn text(&self, trace: &Trace) -> String {
        let name =
            self.kernel.map_or(WHOLE_GRAPH.into(), |kernel| self.naming.spelling.of(trace.names.get(kernel)));
        self.range.map_or(name.clone(), |range| format!("{}/{name}", trace.names.get(range)))
    }
}

/// Adds to a report what its reader must know about the work in it.
pub struct WithCaveats {
    report: Box<dyn Report>,
    concerns: fn(&Operation) -> bool,
    is_first_reading: bool,
    approximate: u64,
    graphs: u64,
    graph_nanos: u64,
}

impl WithCaveats {
    pub fn boxed(concerns: fn(&Operation) -> bool, report: Box<dyn Report>) -> Box<dyn Report> {
        Box::new(Self { report, concerns, is_first_reading: true, approximate: 0, graphs: 0, graph_nanos: 0 })
    }
}

impl Report for WithCaveats {
    fn observe(&mut self, trace: &Trace, event: &Event) {
        let Detail::GpuWork(work) = &event.detail else { return };
        self.report.observe(trace, event);
        if self.is_first_reading {
            self.approximate += u64::from(work.timing == Timing::Events && (self.concerns)(&work.operation));
            if matches!(work.operation, Operation::Graph) {
                self.graphs += 1;
                self.graph_nanos = self.graph_nanos.saturating_add(event.duration().unwrap_or(0));
            }
        }
    }

    fn needs_another_reading(&mut self) -> bool {
        self.is_first_reading = false;
        self.report.needs_another_reading()
    }

    fn table(self: Box<Self>, trace: &Trace) -> Table {
        let mut table = self.report.table(trace);
        if self.approximate > 0 {
            table.remarks.push(format!(
                "Approximate: {}, taken with CUDA events. `cutrace info` gives the error.",
                counted(self.approximate, "time")
            ));
        }
        if self.graphs > 0 {
            let (time, launches) = (duration(self.graph_nanos as i64), counted(self.graphs, "graph launch"));
            table.remarks.push(format!(
                "Hidden in whole graphs: the kernels and copies of {launches}, {time} in all. CUPTI with --cuda-graph-trace=node shows them."
            ));
        }
        table
    }
}

fn work_of(event: &Event) -> Option<&GpuWork> {
    if let Detail::GpuWork(work) = &event.detail { Some(work) } else { None }
}

fn is_memory_operation(operation: &Operation) -> bool {
    spelling::memory_operation(operation).is_some()
}

pub fn kernels(arguments: &[String]) -> Box<dyn Report> {
    let (naming, mut alike) = (Naming::new(arguments), Alike::default());
    let select = move |trace: &Trace, event: &Event| {
        let name = KernelName::of(work_of(event)?, naming)?;
        Some(KernelName {
            kernel: name.kernel.map(|kernel| alike.first(trace, kernel, naming.spelling)),
            ..name
        })
    };
    let summary =
        Summary::boxed(Measure::Time, "Instances", &["Name"], select, |trace, name| vec![name.text(trace)]);
    WithCaveats::boxed(|operation| !is_memory_operation(operation), summary)
}

fn by_memory_operation(measure: Measure) -> Box<dyn Report> {
    let select = |_: &Trace, event: &Event| spelling::memory_operation(&work_of(event)?.operation);
    Summary::boxed(measure, "Count", &["Operation"], select, |_, &operation| vec![operation.into()])
}

pub fn memory_time() -> Box<dyn Report> {
    WithCaveats::boxed(is_memory_operation, by_memory_operation(Measure::Time))
}

pub fn memory_size() -> Box<dyn Report> {
    WithCaveats::boxed(|_| false, by_memory_operation(Measure::Size))
}
