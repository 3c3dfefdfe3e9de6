//! The options of a recording, which `profile` and CUTRACE_OPTIONS share.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::{ArgAction, Parser, ValueEnum};
use cutrace_ffi::wire::gpu::Timing;
use cutrace_ffi::wire::session::{OPTIONS_VARIABLE, Source};

use super::{first_line, parse_boolean};
use crate::capture;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Overflow {
    /// Wait while the collector makes progress; drop and count once it stalls
    Wait,
    /// Never wait; drop and count
    Drop,
}

#[derive(Clone, Copy, ValueEnum)]
enum GpuTiming {
    /// CUPTI where it works, else events
    Auto,
    /// Exact times, the nodes of graphs, and the runtime's calls; needs libcupti
    Cupti,
    /// Approximate times, from the driver alone
    Events,
    /// Record only the calls that launch the work
    None,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum GraphTrace {
    /// Time each launch of a graph as a whole, which costs less
    Graph,
    /// Time each kernel, copy and memset in it
    Node,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum HostClock {
    /// The CPU's counter where the kernel trusts it, else the system's clock
    Auto,
    /// CLOCK_MONOTONIC_RAW, which is slower to read
    System,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Wait {
    /// The program, and every process that it has started
    All,
    /// The program alone
    Primary,
}

#[derive(Clone)]
struct Sources(Vec<Source>);

fn parse_sources(list: &str) -> Result<Sources, String> {
    const KNOWN: [Source; 3] = [Source::Cuda, Source::Nvtx, Source::Osrt];
    let names: Vec<String> =
        list.split(',').map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty()).collect();
    match names.iter().find(|&name| name != "none" && KNOWN.iter().all(|source| source.name() != name)) {
        Some(unknown) => {
            Err(format!("there is no source `{unknown}`; choose from cuda, nvtx and osrt, or none"))
        }
        None => Ok(Sources(
            KNOWN.into_iter().filter(|source| names.iter().any(|name| name == source.name())).collect(),
        )),
    }
}

#[derive(Parser)]
#[command(name = OPTIONS_VARIABLE, args_override_self = true, about = None, long_about = None)]
pub struct RecordOptions {
    /// Write NAME.cutrace [default: report1, report2, ...]
    #[arg(short, long, value_name = "NAME")]
    output: Option<PathBuf>,

    /// Replace an existing trace, instead of taking the next free name
    #[arg(short, long, value_name = "true|false", default_value_t = false, action = ArgAction::Set)]
    #[arg(value_parser = parse_boolean)]
    force_overwrite: bool,

    /// What to record: any of cuda, nvtx and osrt, or none
    #[arg(short, long, value_name = "SOURCES", default_value = "cuda,nvtx,osrt", value_parser = parse_sources)]
    trace: Sources,

    /// Print the default reports on stderr when the program has ended
    #[arg(long, value_name = "true|false", default_value_t = false, action = ArgAction::Set)]
    #[arg(value_parser = parse_boolean)]
    pub stats: bool,

    /// How to time kernels and copies on the GPU
    #[arg(long, value_name = "SOURCE", value_enum, ignore_case = true, default_value_t = GpuTiming::Auto)]
    gpu_timing: GpuTiming,

    /// How CUPTI times a CUDA graph
    #[arg(long, value_name = "LEVEL", value_enum, ignore_case = true, default_value_t = GraphTrace::Node)]
    cuda_graph_trace: GraphTrace,

    /// Record each allocation of device, pinned and managed memory, and its end
    #[arg(long, value_name = "true|false", default_value_t = false, action = ArgAction::Set)]
    #[arg(value_parser = parse_boolean)]
    cuda_memory_usage: bool,

    /// Leave out OS calls that take less than this many nanoseconds
    #[arg(long, value_name = "NS", default_value_t = 1000)]
    osrt_threshold: u64,

    /// Whose end finishes the trace
    #[arg(long, value_name = "WHO", value_enum, ignore_case = true, default_value_t = Wait::All)]
    wait: Wait,

    /// What a thread does when its ring is full
    #[arg(long, value_name = "POLICY", value_enum, default_value_t = Overflow::Wait)]
    overflow: Overflow,

    /// What stamps the host's events
    #[arg(long, value_name = "CLOCK", value_enum, ignore_case = true, default_value_t = HostClock::Auto)]
    host_clock: HostClock,
}

impl RecordOptions {
    pub fn from_environment() -> Result<Self> {
        let text = std::env::var_os(OPTIONS_VARIABLE).unwrap_or_default();
        let invalid = |problem: &str| {
            anyhow!("{OPTIONS_VARIABLE}: {problem}; it takes the options of `cutrace profile --help`")
        };
        let words = shell_words::split(&text.to_string_lossy().replace('\r', " "))
            .map_err(|error| invalid(&error.to_string()))?;
        Self::try_parse_from([OPTIONS_VARIABLE.to_owned()].into_iter().chain(words))
            .map_err(|error| invalid(&first_line(&error)))
    }

    pub fn to_capture_options(&self) -> capture::Options {
        // No shell expands a tilde inside CUTRACE_OPTIONS, or after `--output=`.
        let expand = |path: &PathBuf| match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.clone(),
        };
        capture::Options {
            output: self.output.as_ref().map(expand),
            overwrite: self.force_overwrite,
            sources: self.trace.0.clone(),
            osrt_threshold_nanos: self.osrt_threshold,
            never_wait: self.overflow == Overflow::Drop,
            gpu_timings: match self.gpu_timing {
                GpuTiming::Auto => vec![Timing::Cupti, Timing::Events],
                GpuTiming::Cupti => vec![Timing::Cupti],
                GpuTiming::Events => vec![Timing::Events],
                GpuTiming::None => Vec::new(),
            },
            whole_graphs: self.cuda_graph_trace == GraphTrace::Graph,
            memory_usage: self.cuda_memory_usage,
            system_clock: self.host_clock == HostClock::System,
            waits_for_all: self.wait == Wait::All,
            program: String::new(),
            summarise: None,
        }
    }
}
