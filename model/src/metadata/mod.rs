//! What is known about a run besides its events.

pub mod gpus;
pub mod names;
mod packed_texts;
mod payloads;
pub mod stacks;
pub mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use cutrace_format::notes::describe_losses;

use crate::{Gpus, ImageId, Names, Nanos, Session, Severity, Source, Stacks, ThreadId, Window};

/// The code of the diagnostic that says how the clocks of a merged trace were matched.
pub(crate) const ALIGNMENT: &str = "merged";
pub(crate) const TORCH_PROFILER: &str = "torch.profiler";
/// The code of the diagnostic that every trace with counters of kernels has.
pub(crate) const COUNTERS_STARTED: &str = "counters-started";
pub(crate) const CUT_SHORT: &str = "json-cut-short";
pub(crate) const OTHER_PROFILER: &str = "a profiler with Chrome's format";

/// One program in one process. An exec starts a new image in the same process.
#[derive(Clone, Debug, Default)]
pub struct Image {
    /// The number of its process, which is unique in the trace. A pid is not.
    pub process: u32,
    /// The pid, as the collector saw it.
    pub pid: u32,
    /// The pid of its parent, or 0.
    pub parent_pid: u32,
    /// The machine's name. It is empty if an export does not say.
    pub host: String,
    /// The program's name, without its directory.
    pub name: String,
    /// The command line.
    pub command: Vec<String>,
    /// Its rank in a distributed job.
    pub rank: Option<u32>,
    /// When it began to be traced.
    pub start: Nanos,
    /// When it exited or called exec, if that was seen.
    pub end: Option<Nanos>,
    /// Added to its correlation ids, which start again after an exec.
    pub(crate) correlation_base: u64,
}

impl Image {
    pub(crate) fn correlation(&self, stored: u64) -> u64 {
        if stored == 0 { 0 } else { stored.wrapping_add(self.correlation_base) }
    }
}

/// One thread of one image.
#[derive(Debug)]
pub struct Thread {
    /// The image that it ran in.
    pub image: ImageId,
    /// The kernel's id for it. That is 0 where an export names only the process.
    pub tid: u32,
    /// Its scheduling priority, which only Nsight Systems records.
    pub priority: Option<i64>,
}

/// A line of the recording's log.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    /// When it was logged.
    pub time: Nanos,
    /// How much it matters.
    pub severity: Severity,
    /// A short name that stays the same when the words change.
    pub code: String,
    /// The words for the user.
    pub text: String,
    /// The name of the source whose lack of events this explains.
    pub explains: Option<String>,
    /// The image that it is about.
    pub image: Option<ImageId>,
}

/// All that is known about a run besides its events, and what the ids in those stand for.
#[derive(Default)]
pub struct Metadata {
    /// Where, when and with which options it was recorded.
    pub session: Session,
    /// The program and its version, if this is read from a SQLite export or from another profiler's file.
    pub exported_by: Option<String>,
    /// The trace's start. That is 0, except in an export of Nsight Systems, where it is the first event's.
    pub start: Nanos,
    /// The file's own time at time 0. Only [`Trace::counted_from_start`](crate::Trace::counted_from_start) moves it from 0.
    pub zero_in_file: Nanos,
    /// The time of the trace's end.
    pub duration: Nanos,
    /// CLOCK_MONOTONIC_RAW at time 0.
    pub system_clock_nanos: u64,
    /// The part of the run that was captured.
    pub window: Window,
    /// Whether its file has no end, because it is still being written or was cut short.
    pub is_open_ended: bool,
    /// The programs that ran, by [`ImageId`].
    pub images: Vec<Image>,
    /// Their threads, by [`ThreadId`].
    pub threads: Vec<Thread>,
    /// The texts that events refer to.
    pub names: Names,
    /// The stacks of samples and backtraces.
    pub stacks: Stacks,
    /// The GPUs that the programs could see.
    pub gpus: Gpus,
    /// The recording's log.
    pub diagnostics: Vec<Diagnostic>,
    /// How many events were issued and not recorded, by the name of their source.
    pub lost: BTreeMap<String, u64>,
    /// The program's wait status, if `cutrace profile` ran it. A merged trace has the first that is a failure.
    pub wait_status: Option<i32>,
}

impl fmt::Debug for Metadata {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { session, duration, images, .. } = self;
        out.debug_struct("Metadata")
            .field("session", session)
            .field("duration", duration)
            .field("images", images)
            .finish_non_exhaustive()
    }
}

impl Metadata {
    /// The program that the thread ran in.
    #[inline]
    pub fn process_of(&self, thread: ThreadId) -> &Image {
        self.image(self.thread(thread).image)
    }

    /// The image with this id.
    #[inline]
    pub fn image(&self, id: ImageId) -> &Image {
        &self.images[id.0 as usize]
    }

    /// The thread with this id.
    #[inline]
    pub fn thread(&self, id: ThreadId) -> &Thread {
        &self.threads[id.0 as usize]
    }

    /// The time of day at time 0, unless an export does not say.
    pub fn start_time(&self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_nanosecond(self.session.start_unix_nanos.into())
            .ok()
            .filter(|time| !time.is_zero())
    }

    /// Whether it is from a JSON file whose end is missing. The GPU's work may then be missing at any time.
    pub fn is_from_cut_json(&self) -> bool {
        self.diagnostics.iter().any(|entry| entry.code == CUT_SHORT)
    }

    /// Whether its log says that the hardware counters of kernels were read. If not, it has none.
    pub fn may_have_kernel_counters(&self) -> bool {
        self.diagnostics.iter().any(|entry| entry.code == COUNTERS_STARTED)
    }

    /// Whether it was read from a database.
    pub fn is_an_export(&self) -> bool {
        self.exported_by.as_deref().is_some_and(|by| ![TORCH_PROFILER, OTHER_PROFILER].contains(&by))
    }

    /// Whether torch.profiler recorded it.
    pub fn is_from_torch_profiler(&self) -> bool {
        self.window.opened_by.as_deref() == Some(TORCH_PROFILER)
    }

    /// The names of the machines, each once and in order.
    pub fn hosts(&self) -> Vec<&str> {
        self.images.iter().map(|image| image.host.as_str()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// If the trace was merged from several: how their clocks were matched, and how well.
    pub fn alignment(&self) -> Option<&str> {
        self.diagnostics.iter().find(|entry| entry.code == ALIGNMENT).map(|entry| entry.text.as_str())
    }

    /// The last program that each process ran, by [`Image::process`].
    pub fn processes(&self) -> BTreeMap<u32, &Image> {
        self.images.iter().map(|image| (image.process, image)).collect()
    }

    /// Why the trace has no events of this source, if the collector knew.
    pub fn why_empty(&self, source: Source) -> Option<&str> {
        let explains = |diagnostic: &&Diagnostic| diagnostic.explains.as_deref() == Some(source.name());
        match self.diagnostics.iter().rfind(explains) {
            Some(diagnostic) => Some(&diagnostic.text),
            None if source == Source::Gpu => self.why_empty(Source::Cuda),
            None => None,
        }
    }

    /// What the recording itself says that it lacks.
    pub(crate) fn gaps(&self) -> Vec<String> {
        let mut gaps = Vec::new();
        if !self.lost.is_empty() {
            gaps.push(format!(
                "Lost while recording: {}. `cutrace info` says why.",
                describe_losses(&self.lost)
            ));
        }
        let is_a_gap = |entry: &&Diagnostic| entry.severity == Severity::Error && entry.explains.is_none();
        gaps.extend(self.diagnostics.iter().filter(is_a_gap).map(|entry| entry.text.clone()));
        gaps
    }

    /// For a trace that no collector has logged, says that it has the counters of kernels.
    pub(crate) fn note_kernel_counters(&mut self, text: &str) {
        if !self.may_have_kernel_counters() {
            let (time, severity, code, text) =
                (Nanos(0), Severity::Info, COUNTERS_STARTED.into(), text.into());
            self.diagnostics.push(Diagnostic { time, severity, code, text, explains: None, image: None });
        }
    }

    pub(crate) fn add_thread(&mut self, image: ImageId, tid: u32) -> ThreadId {
        self.threads.push(Thread { image, tid, priority: None });
        ThreadId(self.threads.len() as u32 - 1)
    }

    pub(crate) fn add_loss(&mut self, source: String, count: u64) {
        let lost = self.lost.entry(source).or_default();
        *lost = lost.saturating_add(count);
    }
}
