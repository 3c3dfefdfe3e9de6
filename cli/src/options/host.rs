//! The options for scheduling, stacks, Python and the GPUs' metrics.

use anyhow::{Result, bail};
use clap::{ArgAction, ValueEnum, value_parser};
use cutrace_ffi::wire::session::{Backtraced, Source};

use super::values;
use cutrace_collector::options::{Metrics, Options};

pub const SAMPLES_PER_SECOND: u32 = 1000;
const PYTHON_SAMPLES_PER_SECOND: u32 = 100;
pub(super) const GAUGES_PER_SECOND: u32 = 10;
const OS_BACKTRACE_NANOS: u64 = 80_000;
const CUDA_BACKTRACE_NANOS: u64 = 1000;
const CUDA_CALLS: [(&str, Backtraced); 4] = [
    ("kernel", Backtraced::Kernel),
    ("memory", Backtraced::Memory),
    ("sync", Backtraced::Sync),
    ("other", Backtraced::OtherCudaCall),
];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Scope {
    /// The program and its descendants
    #[value(aliases = ["cpu", "true"])]
    ProcessTree,
    #[value(hide = true)]
    SystemWide,
    #[value(alias = "false")]
    None,
}

impl Scope {
    /// `option` is the one that has it as its value.
    pub(super) fn is_on(self, option: &str, warnings: &mut Vec<String>) -> bool {
        if self == Self::SystemWide {
            warnings.push(format!("--{option}=system-wide is ignored: cutrace records the process tree"));
        }
        self != Self::None
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "The CPU, and the GPUs' gauges")]
pub struct HostOptions {
    /// Record when each thread runs, is preempted and is blocked [default: process-tree, but only as totals while switches
    /// are very frequent]
    #[arg(long, value_name = "WHOSE", value_enum, ignore_case = true)]
    cpuctxsw: Option<Scope>,

    /// Sample the stacks of running threads. `cpu` means process-tree
    #[arg(short, long, value_name = "WHOSE", value_enum, ignore_case = true, default_value_t = Scope::None)]
    sample: Scope,

    /// Samples for each second that a thread runs [default: 1000, or with only --python, 100]
    #[arg(long, alias = "python-sampling-frequency", value_name = "HZ", value_parser = value_parser!(u32).range(1..=20_000))]
    sampling_frequency: Option<u32>,

    /// Record the callers of OS calls that take this many nanoseconds [default: 80000 with --sample, else of none]
    #[arg(long, value_name = "NS")]
    osrt_backtrace_threshold: Option<u64>,

    /// Record the callers of CUDA calls: all, or any of kernel, memory, sync and other, each perhaps with :NS [default: 1000]
    #[arg(long, value_name = "KINDS", default_value = "none", hide_default_value = true)]
    cudabacktrace: String,

    /// Record Python's stacks, with their lines, and PyTorch's operators and modules. This includes --python-annotate
    #[arg(long, value_name = "true|false", default_value_t = false, action = ArgAction::Set, value_parser = values::boolean)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    python: bool,

    /// As in nsys. Any value but `false` or `none` means --python
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "true")]
    python_sampling: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "true")]
    python_backtrace: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "true")]
    pytorch: Option<String>,

    /// Add ranges for PyTorch's DataLoaders, backward passes and optimizers and for garbage collection, and name the GIL
    #[arg(long, value_name = "true|false", default_value_t = false, action = ArgAction::Set, value_parser = values::boolean)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    python_annotate: bool,

    /// Sample the utilisation, memory, power, clocks, temperature and throttling of these GPUs: all, or their numbers. Also
    /// their SM activity, occupancy, and tensor and DRAM activity, which are not yet proved on a GPU
    #[arg(long, alias = "gpu-metrics-device", value_name = "GPUS", default_value = "none")]
    gpu_metrics_devices: String,

    /// Those samples in each second
    #[arg(long, value_name = "HZ", default_value_t = GAUGES_PER_SECOND, value_parser = value_parser!(u32).range(1..))]
    gpu_metrics_frequency: u32,

    /// Where NVML lacks those activities, as before Hopper, take them from CUPTI. No other profiler can read counters meanwhile
    #[arg(long, value_name = "true|false", default_value_t = true, action = ArgAction::Set, value_parser = values::boolean)]
    gpu_metrics_pm_sampling: bool,
}

impl HostOptions {
    pub fn add_to(&self, options: &mut Options, warnings: &mut Vec<String>) -> Result<()> {
        options.keeps_switches_exact = self.cpuctxsw.is_some();
        for (name, scope, source) in [
            ("cpuctxsw", self.cpuctxsw.unwrap_or(Scope::ProcessTree), Source::Sched),
            ("sample", self.sample, Source::Sample),
        ] {
            if scope.is_on(name, warnings) {
                options.sources |= source.bit();
            }
        }
        let usual =
            if options.records(Source::Sample) { SAMPLES_PER_SECOND } else { PYTHON_SAMPLES_PER_SECOND };
        options.samples_per_second = self.sampling_frequency.unwrap_or(usual);
        let of_os_calls =
            self.osrt_backtrace_threshold.or(options.records(Source::Sample).then_some(OS_BACKTRACE_NANOS));
        options.backtrace_nanos[Backtraced::OsCall as usize] =
            of_os_calls.filter(|_| options.records(Source::Osrt));
        for word in values::list(&self.cudabacktrace).iter().filter(|word| *word != "false") {
            let (kind, nanos) = word
                .split_once(':')
                .map_or((&word[..], Ok(CUDA_BACKTRACE_NANOS)), |(kind, nanos)| (kind, nanos.parse()));
            let kinds: Vec<_> =
                CUDA_CALLS.iter().filter(|known| ["all", "true", known.0].contains(&kind)).collect();
            let (Ok(nanos), false) = (nanos, kinds.is_empty()) else {
                bail!(
                    "--cudabacktrace has no `{word}`; give all, kernel, memory, sync or other, such as sync:50000"
                );
            };
            for &(_, calls) in kinds {
                options.backtrace_nanos[calls as usize] = Some(nanos);
            }
        }
        // An allocation's backtrace tells which library took the memory.
        let of_allocations = options.memory_usage && options.records(Source::Cuda);
        if of_allocations || options.backtrace_nanos.iter().any(Option::is_some) {
            options.sources |= Source::Backtrace.bit();
        }
        let is_on = |value: &String| !["false", "none"].contains(&value.to_lowercase().as_str());
        let python = self.python
            || [&self.python_sampling, &self.python_backtrace, &self.pytorch]
                .into_iter()
                .flatten()
                .any(is_on);
        if python {
            options.sources |= Source::Python.bit() | Source::Sample.bit();
        }
        options.annotates_python = python || self.python_annotate;
        if options.annotates_python && !options.records(Source::Nvtx) {
            options.sources |= Source::Nvtx.bit();
            let option = if python { "--python" } else { "--python-annotate" };
            warnings.push(format!("nvtx is added to --trace, because {option} makes ranges"));
        }
        options.metrics = metrics(&self.gpu_metrics_devices, self.gpu_metrics_frequency, warnings)?;
        options.allows_pm_sampling = self.gpu_metrics_pm_sampling;
        if options.metrics.is_some() {
            options.sources |= Source::Metric.bit();
        }
        for (is_given, option, source, needed) in [
            (
                self.sampling_frequency.is_some_and(|given| given != SAMPLES_PER_SECOND),
                "sampling-frequency",
                Source::Sample,
                "--sample=cpu",
            ),
            (
                self.gpu_metrics_frequency != GAUGES_PER_SECOND,
                "gpu-metrics-frequency",
                Source::Metric,
                "--gpu-metrics-devices",
            ),
            (
                self.osrt_backtrace_threshold.is_some(),
                "osrt-backtrace-threshold",
                Source::Osrt,
                "osrt in --trace",
            ),
        ] {
            if is_given && !options.records(source) {
                warnings.push(format!("--{option} is ignored without {needed}"));
            }
        }
        Ok(())
    }
}

pub(super) fn metrics(devices: &str, frequency: u32, warnings: &mut Vec<String>) -> Result<Option<Metrics>> {
    const MOST_PER_SECOND: u32 = 1000;
    let devices = match &values::list(devices)[..] {
        [] => return Ok(None),
        [word] if word == "false" => return Ok(None),
        [word] if ["all", "cuda-visible"].contains(&word.as_str()) => Vec::new(),
        words => match words.iter().map(|word| word.parse()).collect() {
            Ok(numbers) => numbers,
            Err(_) => {
                bail!("give --gpu-metrics-devices `all`, or numbers as `nvidia-smi -L` has them, such as 0,2")
            }
        },
    };
    if frequency > MOST_PER_SECOND {
        warnings.push(format!(
            "--gpu-metrics-frequency is lowered to {MOST_PER_SECOND}: the driver's gauges change no faster"
        ));
    }
    Ok(Some(Metrics { devices, per_second: frequency.min(MOST_PER_SECOND) }))
}
