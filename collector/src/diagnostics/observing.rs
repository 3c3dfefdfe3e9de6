//! The messages about scheduling, stacks, libraries and metrics.

use std::io;
use std::time::Duration;

use cutrace_ffi::wire::session::Source;
use cutrace_format::notes::Severity::{Error, Info, Warning};
use cutrace_text::cause;

use super::finding::{Finding, finding, title};
use crate::perf;

/// Scheduling is on unasked, so in Docker this must not be a warning on every run.
fn coarse(why: &str) -> Finding {
    finding!(
        Info,
        "scheduling-coarse",
        "Scheduling is coarse, from each thread's totals in /proc, because {why}"
    )
}

pub fn kernel_too_old() -> Finding {
    coarse("Linux before 4.17 does not say why a thread left its CPU.")
}

pub fn switches_too_frequent(least_time: Duration) -> Finding {
    finding!(
        Info,
        "switches-too-frequent",
        "Scheduling is coarse, from each thread's totals in /proc, for as long as the program switches threads more often than \
         every {} µs, because recording each switch would slow it down. To record them all, give --cpuctxsw=process-tree.",
        least_time.as_micros()
    )
}

pub fn switches_not_resumed(error: &io::Error) -> Finding {
    coarse(&format!(
        "switches were very frequent, and their perf events could not be opened again afterwards ({}). \
         To record every switch, give --cpuctxsw=process-tree.",
        cause(error)
    ))
}

fn why_refused(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::OutOfMemory => "this user may lock no more memory for perf events. Raise `ulimit -l`, or kernel.perf_event_mlock_kb.".into(),
        _ => format!("perf_event_open is refused ({}). {}", cause(error), perf::remedy()),
    }
}

pub fn unobserved(pid: u32, source: Source, error: &io::Error) -> Finding {
    finding!(
        Warning,
        "process-unobserved",
        "Process {pid} and its children have no {} events, because {}",
        title(source),
        why_refused(error)
    )
}

pub fn refused(source: Source, error: &io::Error, has_python: bool) -> Finding {
    let why = why_refused(error);
    match source {
        Source::Sched => coarse(&why),
        _ if has_python => super::python::sampled_from_outside(&why),
        _ => finding!(Error, "sampling-refused", "No CPU samples, because {why}").explaining(Source::Sample),
    }
}

pub fn stacks_shortened(bytes: usize) -> Finding {
    finding!(
        Warning,
        "stacks-shortened",
        "Samples have only the innermost {} kB of each stack, because this user may lock little memory for perf events, \
         and all of the user's collectors share that. Raise `ulimit -l`, or trace the whole job with one cutrace.",
        bytes >> 10
    )
}

pub fn cpu_unobserved(cpu: u32) -> Finding {
    finding!(
        Warning,
        "cpu-unobserved",
        "CPU {cpu} was added to the machine after the session started, so scheduling and samples lack what ran on it. \
         Start a new session."
    )
}

pub fn no_thread_times() -> Finding {
    finding!(
        Info,
        "scheduling-unavailable",
        "No scheduling: /proc has no `schedstat` here either. Permit perf_event_open."
    )
    .explaining(Source::Sched)
}

pub fn backtraces_refused() -> Finding {
    finding!(Error, "backtraces-refused", "No backtraces: the program may not read its own stack with process_vm_readv. Allow that call in the filter of system calls.")
        .explaining(Source::Backtrace)
}

pub fn stacks_late() -> Finding {
    finding!(
        Warning,
        "stacks-late",
        "The last stacks are missing, because their symbols were still being read when the capture ended. Capture for longer."
    )
}

pub fn lost(source: Source) -> Finding {
    let remedy = match source {
        Source::Sched => "Raise `ulimit -l`, or use --cpuctxsw=none",
        Source::Sample => "Lower --sampling-frequency",
        _ => "Raise the threshold for backtraces",
    };
    finding!(
        Warning,
        "observations-lost",
        "Some {} events came faster than they could be read, and are counted as lost. {remedy}, or give the collector a free core.",
        title(source)
    )
}

pub fn no_metrics(why: &str) -> Finding {
    finding!(
        Error,
        "gpu-metrics-unavailable",
        "GPU metrics are missing: {why}. Check that `nvidia-smi -L` lists it; in Docker, add `--gpus all`."
    )
    .explaining(Source::Metric)
}

pub fn no_library_calls() -> Finding {
    finding!(Info, "libraries-never-called", "No library calls: the program made none of those that are recorded, has the library linked in statically, or reaches it through pointers or virtual functions. cuBLAS, cuDNN, NCCL, MPI and OpenGL are also missed in a plugin that was opened after the last dlsym. Link the library or the plugin dynamically.")
        .explaining(Source::Library)
}

pub fn library_call_unhooked(name: &str) -> Finding {
    finding!(
        Warning,
        "library-call-unhooked",
        "Some calls of {name} are not recorded, because its address could not be replaced. Please report this."
    )
}

pub fn library_call_ambiguous(name: &str) -> Finding {
    finding!(
        Warning,
        "library-call-ambiguous",
        "Some calls of {name} are not recorded: they are bound lazily, and only the loader can tell to which library. Run with LD_BIND_NOW=1."
    )
    .explaining(Source::Library)
}
