//! The reports of `cutrace stats`. To add one, write its file and give it a row in [`REPORTS`].

mod calls;
mod nvtx;

use super::table::Table;
use crate::model::{Event, Source, Trace};

/// Sees every event, perhaps more than once, and then makes its table.
pub trait Report {
    fn observe(&mut self, event: &Event);
    /// Called after each reading of the trace.
    fn needs_another_reading(&mut self) -> bool;
    fn table(self: Box<Self>, trace: &Trace) -> Table;
}

#[derive(Debug)]
pub struct Definition {
    pub name: &'static str,
    pub title: &'static str,
    pub is_default: bool,
    /// Where to look for the reason if it comes out empty.
    pub source: Source,
    start: fn() -> Box<dyn Report>,
}

const fn report(
    name: &'static str,
    title: &'static str,
    is_default: bool,
    source: Source,
    start: fn() -> Box<dyn Report>,
) -> Definition {
    Definition { name, title, is_default, source, start }
}

pub const REPORTS: &[Definition] = &[
    report("nvtx_sum", "NVTX Range Summary", true, Source::Nvtx, nvtx::all),
    report("nvtx_pushpop_sum", "NVTX Push/Pop Range Summary", false, Source::Nvtx, nvtx::push_pop),
    report("nvtx_startend_sum", "NVTX Start/End Range Summary", false, Source::Nvtx, nvtx::start_end),
    report("osrt_sum", "OS Runtime Summary", true, Source::Osrt, calls::os),
    report("cuda_api_sum", "CUDA API Summary", true, Source::Cuda, calls::cuda),
];

/// Makes the tables together, so that they share each reading of the trace.
pub fn run(trace: &Trace, definitions: &[&Definition]) -> Vec<Table> {
    let mut reports: Vec<Box<dyn Report>> =
        definitions.iter().map(|definition| (definition.start)()).collect();
    let mut reading: Vec<&mut Box<dyn Report>> = reports.iter_mut().collect();
    while !reading.is_empty() {
        trace.for_each_event(|event| reading.iter_mut().for_each(|report| report.observe(event)));
        reading.retain_mut(|report| report.needs_another_reading());
    }
    reports.into_iter().map(|report| report.table(trace)).collect()
}
