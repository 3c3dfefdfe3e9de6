//! The reports of `cutrace stats`. To add one, write its file and give it a row in [`REPORTS`].

mod calls;
mod gpu;
mod gpu_trace;
mod nvtx;

use super::table::Table;
use crate::model::{Event, Source, Trace};

/// Sees every event, perhaps more than once, and then makes its table.
pub trait Report {
    fn observe(&mut self, trace: &Trace, event: &Event);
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
    /// What may follow its name, after colons.
    pub arguments: &'static [&'static str],
    start: fn(&[String]) -> Box<dyn Report>,
}

const fn report(
    name: &'static str,
    title: &'static str,
    is_default: bool,
    source: Source,
    start: fn(&[String]) -> Box<dyn Report>,
) -> Definition {
    Definition { name, title, is_default, source, arguments: &[], start }
}

impl Definition {
    const fn taking(self, arguments: &'static [&'static str]) -> Self {
        Self { arguments, ..self }
    }
}

/// A report as it was asked for.
#[derive(Clone, Debug)]
pub struct Request {
    pub definition: &'static Definition,
    pub arguments: Vec<String>,
}

pub const REPORTS: &[Definition] = &[
    report("nvtx_sum", "NVTX Range Summary", true, Source::Nvtx, |_| nvtx::all()),
    report("nvtx_pushpop_sum", "NVTX Push/Pop Range Summary", false, Source::Nvtx, |_| nvtx::push_pop()),
    report("nvtx_startend_sum", "NVTX Start/End Range Summary", false, Source::Nvtx, |_| nvtx::start_end()),
    report("osrt_sum", "OS Runtime Summary", true, Source::Osrt, |_| calls::os()),
    report("cuda_api_sum", "CUDA API Summary", true, Source::Cuda, |_| calls::cuda()),
    report("cuda_gpu_kern_sum", "CUDA GPU Kernel Summary", true, Source::Gpu, gpu::kernels)
        .taking(gpu::NAME_ARGUMENTS),
    report("cuda_gpu_mem_time_sum", "CUDA GPU Memory Operations by Time", true, Source::Gpu, |_| {
        gpu::memory_time()
    }),
    report("cuda_gpu_mem_size_sum", "CUDA GPU Memory Operations by Size", true, Source::Gpu, |_| {
        gpu::memory_size()
    }),
    report("cuda_gpu_trace", "CUDA GPU Trace", false, Source::Gpu, gpu_trace::start)
        .taking(gpu::NAME_ARGUMENTS),
];

/// Makes the tables together, so that they share each reading of the trace.
pub fn run(trace: &Trace, requests: &[Request]) -> Vec<Table> {
    let mut reports: Vec<Box<dyn Report>> =
        requests.iter().map(|request| (request.definition.start)(&request.arguments)).collect();
    let mut reading: Vec<&mut Box<dyn Report>> = reports.iter_mut().collect();
    while !reading.is_empty() {
        trace.for_each_event(|event| reading.iter_mut().for_each(|report| report.observe(trace, event)));
        reading.retain_mut(|report| report.needs_another_reading());
    }
    reports.into_iter().map(|report| report.table(trace)).collect()
}
