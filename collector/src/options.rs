//! What a session is asked to do. `cutrace profile` and `start` send these to the collector as JSON.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use cutrace_ffi::calls::Library;
use cutrace_ffi::wire::counters::CounterChoices;
use cutrace_ffi::wire::gpu::Timing;
use cutrace_ffi::wire::session::{Backtraced, Settings, Source};
use cutrace_ffi::wire::window::{Holder, NvtxChoices, Texts};
use serde::{Deserialize, Serialize};

use crate::function_choice::Pattern;
use crate::sampler::Sampler;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Options {
    pub name: String,
    /// The [`Source::bit`] of each that is on.
    pub sources: u32,
    pub osrt_threshold_nanos: u64,
    /// Scheduling does not go coarse when switches are frequent.
    pub keeps_switches_exact: bool,
    /// How long a thread whose ring is full waits for a stalled collector. `None` if it never waits.
    pub overflow_timeout: Option<Duration>,
    /// How many bytes all rings together may borrow. `None` for the default.
    pub ring_budget: Option<u64>,
    /// The session goes on until the program's descendants have ended too.
    pub waits_for_all: bool,
    /// Under `cutrace profile`, what it is about to run.
    pub program: String,
    /// The libtrace.so that a launcher preloads.
    pub library: Option<PathBuf>,
    /// The [`Timing::bit`] of each way in which GPU work may be timed.
    pub gpu_timings: u32,
    pub whole_graphs: bool,
    /// A [`cutrace_ffi::wire::vulkan::Workload`].
    pub vulkan_workload: u64,
    pub memory_usage: bool,
    /// The [`cutrace_ffi::wire::gpu::UnifiedActivity::bit`] of each that is recorded.
    pub unified_memory: u32,
    pub driver_overhead: bool,
    pub names_files: bool,
    /// The [`cutrace_ffi::calls::Library::bit`] of each whose calls are recorded.
    pub libraries: u32,
    /// From `--trace-library`, and from the presets among `libraries`.
    pub function_patterns: Vec<Pattern>,
    pub annotates_python: bool,
    pub samples_per_second: u32,
    /// By [`Backtraced`]: from how many nanoseconds on a call gets a backtrace.
    pub backtrace_nanos: [Option<u64>; Backtraced::ALL.len()],
    pub metrics: Option<Metrics>,
    /// The metrics of a GPU that has no GPM may come from CUPTI's PM sampling.
    pub allows_pm_sampling: bool,
    pub kernel_counters: Option<KernelCounters>,
    /// The program is not the starter's descendant.
    pub is_for_front_end: bool,
    /// The program is running already.
    pub attach: Option<Attach>,
    /// No process tells us of its Python, so each is searched for one.
    pub finds_python: bool,
    /// Hooks read the system's clock even where the CPU's counter is trusted.
    pub system_clock: bool,
    pub capture_range: Option<RangeName>,
    pub domains: Vec<String>,
    pub includes_domains: bool,
    /// For the captures and dumps that name no file of their own.
    pub delivery: Delivery,
    /// `None` if the first capture is to be asked for later.
    pub plan: Option<Plan>,
    pub flight: Option<Flight>,
    /// What the program is sent when a capture shuts it down.
    pub kill: Option<i32>,
    /// Where the session's live figures are served. That is for whoever starts the collector to do.
    pub prometheus: Option<SocketAddr>,
    /// Warnings about the options, for the trace's log.
    pub ignored: Vec<String>,
}

impl Options {
    pub fn records(&self, source: Source) -> bool {
        self.sources & source.bit() != 0
    }

    pub fn times_cuda_work(&self) -> bool {
        self.records(Source::Cuda) && self.gpu_timings != 0
    }

    pub fn times_vulkan_work(&self) -> bool {
        self.records(Source::Vulkan) && self.vulkan_workload != 0
    }

    /// The limit of the trigger on a slow frame.
    pub(crate) fn slow_frame_limit(&self) -> Option<Duration> {
        Trigger::limit_for(&self.flight.as_ref()?.triggers, &Condition::SlowFrame)
    }

    pub(crate) fn source_list(&self) -> Vec<Source> {
        Source::ALL.iter().copied().filter(|&source| self.records(source)).collect()
    }

    pub(crate) fn timing_list(&self) -> Vec<Timing> {
        Timing::ALL.iter().copied().filter(|timing| self.gpu_timings & timing.bit() != 0).collect()
    }

    /// A program that our starter does not start inherits no perf events, and must be given its own.
    pub(crate) fn adopts(&self) -> bool {
        (self.is_for_front_end || self.attach.is_some())
            && (self.records(Source::Sched) || self.records(Source::Sample))
    }

    /// Whether both ask the same of what is seen from outside the program.
    pub(crate) fn observes_like(&self, other: &Self) -> bool {
        (self.sources ^ other.sources) & SourceChoice::OBSERVED == 0
            && self.keeps_switches_exact == other.keeps_switches_exact
            && (self.samples_per_second, &self.metrics) == (other.samples_per_second, &other.metrics)
    }

    /// `first_pid` is 0 unless the library has started the collector.
    pub(crate) fn settings(&self, sampler: &Sampler, first_pid: u32, is_under_yama: bool) -> Settings {
        // An export or a summary is worth a longer wait than a file is. So is the GPU's work, for a dump.
        let has_extras =
            self.delivery.extras.as_ref().is_some_and(|extras| extras.stats || !extras.exports.is_empty());
        let has_stacks = self.records(Source::Sample) || self.records(Source::Backtrace);
        let goodbye_seconds = if has_extras {
            120
        } else if self.flight.is_some() || has_stacks {
            10
        } else {
            2
        };
        Settings {
            version: cutrace_ffi::version::WIRE_VERSION,
            sources: self.sources,
            osrt_threshold_ticks: sampler.ticks_in(Duration::from_nanos(self.osrt_threshold_nanos)),
            tick_source: sampler.source as u32,
            overflow_millis: self
                .overflow_timeout
                .map_or(0, |time| time.as_millis().clamp(1, u32::MAX.into()) as u32),
            first_pid,
            goodbye_seconds,
            ticks_per_milli: sampler.ticks_in(Duration::from_millis(1)) as u32,
            gpu_timings: self.gpu_timings,
            whole_graphs: self.whole_graphs.into(),
            memory_usage: self.memory_usage.into(),
            unified_memory: self.unified_memory,
            driver_overhead: self.driver_overhead.into(),
            names_files: (self.names_files && self.records(Source::Osrt)).into(),
            libraries: self.libraries
                | if self.function_patterns.is_empty() { 0 } else { Library::Other.bit() },
            annotates_python: self.annotates_python.into(),
            // An attached thread is held up for as short a time as can be.
            adopts: (self.adopts() && self.attach.is_none()).into(),
            follows_forks: self.attach.is_some_and(|attach| attach.children).into(),
            invites_collector: (self.attach.is_none() && is_under_yama).into(),
            backtrace_ticks: self
                .backtrace_nanos
                .map(|nanos| nanos.map_or(u64::MAX, |nanos| sampler.ticks_in(Duration::from_nanos(nanos)))),
            vulkan_workload: self.vulkan_workload,
            slow_frame_ticks: self.slow_frame_limit().map_or(0, |limit| sampler.ticks_in(limit).max(1)),
        }
    }

    /// `None` if the list of metrics is too long.
    pub(crate) fn counter_choices(&self) -> Option<CounterChoices> {
        let KernelCounters { metrics, skip, count, .. } = self.kernel_counters.clone().unwrap_or_default();
        CounterChoices::new(&metrics, skip, count.unwrap_or(u64::MAX))
    }

    /// `None` if the names are too long.
    pub(crate) fn nvtx_choices(&self) -> Option<NvtxChoices> {
        let capture_range: Vec<_> =
            self.capture_range.iter().flat_map(|range| [&range.name, &range.domain]).collect();
        Some(NvtxChoices {
            capture_range: Texts::new(&capture_range)?,
            domains: Texts::new(&self.domains)?,
            lists_included: self.includes_domains.into(),
        })
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Attach {
    pub pid: u32,
    /// Its descendants are recorded too, and those that it starts later.
    pub children: bool,
    /// No process is entered, so only what the kernel tells is recorded.
    pub from_outside: bool,
    pub ignores_seccomp: bool,
    /// The command that has started the collector. The session ends with it.
    pub launcher: u32,
}

/// How the sources of a capture differ from those of its session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceChoice {
    /// The [`Source::bit`] of each that is switched on, and of each that is switched off.
    pub on: u32,
    pub off: u32,
    /// The [`cutrace_ffi::calls::Library::bit`] of each that is named.
    pub libraries: u32,
    pub samples_per_second: Option<u32>,
    pub metrics: Option<Metrics>,
}

impl SourceChoice {
    /// The sources that need nothing from the program, and so can be switched on at any time.
    pub const OBSERVED: u32 =
        Source::Sched.bit() | Source::Sample.bit() | Source::Metric.bit() | Source::Python.bit();

    /// A warning for each part of it that the session cannot follow.
    pub(crate) fn ignored_by(&self, session: &Options) -> Vec<&'static str> {
        let needs_hooks =
            self.on & !Self::OBSERVED & !session.sources != 0 || self.libraries & !session.libraries != 0;
        let robs_recorder = self.off & session.sources != 0 && session.flight.is_some();
        let warnings = [
            (
                needs_hooks,
                "a source in --trace is ignored: the session was started without it, so only the others that you name are recorded; give it to `cutrace launch`",
            ),
            (robs_recorder, "no source is left out: the session's flight recorder needs them all"),
        ];
        warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)).collect()
    }

    pub(crate) fn applied_to(&self, session: &Options) -> Options {
        let (on, off) = (self.on & Self::OBSERVED, if session.flight.is_some() { 0 } else { self.off });
        let is_new = |source: Source| on & source.bit() != 0 && !session.records(source);
        Options {
            sources: (session.sources | on) & !off,
            keeps_switches_exact: session.keeps_switches_exact || on & Source::Sched.bit() != 0,
            samples_per_second: self.samples_per_second.unwrap_or(session.samples_per_second),
            metrics: self
                .metrics
                .clone()
                .or(session.metrics.clone())
                .filter(|_| off & Source::Metric.bit() == 0),
            finds_python: session.finds_python || is_new(Source::Python),
            ..session.clone()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    /// As nvidia-smi numbers them. Empty for all.
    pub devices: Vec<u32>,
    pub per_second: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KernelCounters {
    /// Presets and metrics, with commas between them.
    pub metrics: String,
    /// A regular expression.
    pub kernel_name: Option<String>,
    /// The launches to skip, and the most measurements, in each process.
    pub skip: u64,
    pub count: Option<u64>,
}

/// The domain may be `default`, or `*` for any.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RangeName {
    pub name: String,
    pub domain: String,
}

impl RangeName {
    /// A range as users type it after `--nvtx-capture`: NAME, or outside the default domain NAME@DOMAIN.
    pub(crate) fn shown(name: &[u8], domain: Option<&[u8]>) -> String {
        let name = String::from_utf8_lossy(name);
        match domain {
            Some(domain) => format!("{name}@{}", String::from_utf8_lossy(domain)),
            None => name.into(),
        }
    }
}

/// What becomes of a capture. Whatever is `None` is as the session has it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Delivery {
    pub naming: Option<Naming>,
    pub extras: Option<Extras>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Naming {
    /// What a relative name starts from.
    pub directory: OsString,
    /// The name, with the program's pid between any two. Empty for report1, report2 and so on.
    pub parts: Vec<OsString>,
    pub overwrite: bool,
    /// cutrace was called as `nsys`, by a tool that will look for that extension.
    pub as_nsys: bool,
}

impl Naming {
    pub(crate) fn needs_pid(&self) -> bool {
        self.parts.len() > 1
    }
}

/// What is made from a trace once it is finished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extras {
    pub stats: bool,
    /// The names of formats.
    pub exports: Vec<String>,
    pub overwrite: bool,
}

/// When to capture.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    pub delivery: Delivery,
    pub delay: Duration,
    pub duration: Option<Duration>,
    /// The end of the duration shuts the program down.
    pub duration_shuts_down: bool,
    pub range: Option<CaptureRange>,
    /// The capture stays open after the program has ended.
    pub outlives_program: bool,
    pub sources: SourceChoice,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CaptureRange {
    pub extent: RangeExtent,
    pub end: RangeEnd,
}

/// What a capture range lasts for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RangeExtent {
    ProfilerApi,
    Nvtx,
    Frames(Frames),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frames {
    /// If the program is past it, the next frame is the first.
    pub first: u64,
    pub count: Option<u64>,
}

impl CaptureRange {
    pub(crate) fn holder(self) -> Holder {
        match self.extent {
            RangeExtent::ProfilerApi => Holder::ProfilerApi,
            RangeExtent::Nvtx => Holder::NvtxRange,
            RangeExtent::Frames(_) => Holder::Frames,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RangeEnd {
    pub closes: bool,
    /// The files are NAME.1, NAME.2 and so on.
    pub repeats: bool,
    /// How many windows there are to be.
    pub count: Option<u32>,
    pub shuts_down: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Flight {
    pub span: Duration,
    pub most_bytes: u64,
    pub triggers: Vec<Trigger>,
    /// The least time from one dump that nobody asked for to the next.
    pub interval: Duration,
    pub most_dumps: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    pub condition: Condition,
    pub limit: Duration,
}

/// What must not last longer than a trigger's limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Condition {
    Range(RangeName),
    GpuIdle,
    SlowFrame,
    Hang,
}

impl Trigger {
    /// The shortest limit among those for this condition.
    pub(crate) fn limit_for(triggers: &[Self], condition: &Condition) -> Option<Duration> {
        triggers.iter().filter(|trigger| trigger.condition == *condition).map(|trigger| trigger.limit).min()
    }
}
