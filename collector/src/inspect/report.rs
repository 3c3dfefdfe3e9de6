//! What every thread of some processes is doing now, for `cutrace stacks` and for the dump of a hang.

use std::io;
use std::sync::Arc;

use cutrace_ffi::python::MODULE;
use serde::{Deserialize, Serialize};

use super::process::Inspected;
use super::refusal::why_refused;
use crate::observe::python::{self, Interpreter, PythonReadings};
use crate::observe::stacks::Tools;
use crate::observe::{Frame, proc};

/// `cutrace stacks -f json` prints these, so the names of their fields stay.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProcessReport {
    pub pid: u32,
    pub name: String,
    pub rank: Option<u32>,
    pub threads: Vec<ThreadReport>,
    /// The GPU work that has been launched and not seen to end, by stream. `None` unless such work is being timed.
    pub pending_gpu_work: Option<Vec<PendingWork>>,
    /// Why something is missing, and what to do about it.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ThreadReport {
    pub tid: u32,
    pub name: String,
    /// Such as `running` or `sleeping`.
    pub state: String,
    /// The innermost first, with Python's frames in the place of its interpreter's.
    pub frames: Vec<FrameReport>,
    /// The recorded calls that it is in, and its open ranges, the outermost first.
    pub calls: Vec<Scope>,
    pub ranges: Vec<Scope>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FrameReport {
    pub function: String,
    /// A file, or `[python]`.
    pub module: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scope {
    pub name: String,
    /// `None` if it began while nothing was being captured.
    pub duration_ns: Option<u64>,
    /// The thread that holds the mutex for which the call waits.
    pub holder_tid: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PendingWork {
    /// The stream's handle.
    pub stream: u64,
    pub count: u64,
    /// The names of the oldest and of the newest.
    pub first: String,
    pub last: String,
    /// Since the oldest was launched.
    pub duration_ns: u64,
}

impl FrameReport {
    pub fn is_python(&self) -> bool {
        self.module == MODULE
    }
}

impl ProcessReport {
    /// What /proc tells of a process. `None` if it has ended.
    pub fn of(pid: u32) -> Option<Self> {
        let via = proc::live_thread(pid)?;
        Some(Self { pid, name: proc::status(pid, None)?.name, rank: proc::rank(via), ..Self::default() })
    }

    pub(crate) fn thread_mut(&mut self, tid: u32) -> &mut ThreadReport {
        let at = self.threads.iter().position(|thread| thread.tid == tid).unwrap_or_else(|| {
            self.threads.push(ThreadReport { tid, ..ThreadReport::default() });
            self.threads.len() - 1
        });
        &mut self.threads[at]
    }
}

/// Reads the stacks of processes, and keeps what it has learnt of their files.
#[derive(Default)]
pub struct StackReader(Tools);

impl StackReader {
    /// Gives the report each live thread with its stack.
    pub fn add_stacks(&mut self, report: &mut ProcessReport) {
        self.add_stacks_with(report, None);
    }

    /// `sampled` is what the session's own sampler has just read of the process's Python.
    pub(crate) fn add_stacks_with(&mut self, report: &mut ProcessReport, sampled: Option<PythonReadings>) {
        let pid = report.pid;
        let mut refusal = None;
        let mut process = Inspected::open(pid).map_err(|error| refusal = Some(error)).ok();
        let mut interpreter = process
            .as_ref()
            .and_then(|process| Interpreter::find(process.via).transpose())
            .and_then(|found| {
                found.map_err(|why| report.warnings.push(format!("It has no Python stacks: {why}."))).ok()
            });
        let python_threads = interpreter.as_mut().and_then(Interpreter::threads).unwrap_or_default();
        for tid in proc::threads(pid) {
            let Some(status) =
                proc::status(pid, Some(tid)).filter(|status| !status.has_ended() && !status.is_our_thread())
            else {
                continue;
            };
            let native = process.as_mut().and_then(|process| {
                process.stack(tid, &mut self.0).map_err(|error| refusal = Some(error)).ok()
            });
            let own = python_threads
                .iter()
                .find(|thread| thread.tid == tid)
                .and_then(|&thread| interpreter.as_mut()?.read(thread));
            let mut frames = native.map(|stack| stack.frames).unwrap_or_default();
            if let Some(reading) = own.or_else(|| sampled.as_ref()?.get(&tid).cloned()) {
                frames = python::merged(frames, &reading);
            }
            let describe = |frame: &Arc<Frame>| FrameReport {
                function: frame.function[..].into(),
                module: frame.module[..].into(),
            };
            let thread = report.thread_mut(tid);
            thread.frames = frames.iter().map(describe).collect();
            (thread.state, thread.name) = (status.state_name().into(), status.name);
        }
        // A ring outlives its thread.
        report.threads.retain(|thread| !thread.state.is_empty());
        report.threads.sort_by_key(|thread| thread.tid);
        match refusal.map(|error| error.kind()) {
            Some(io::ErrorKind::PermissionDenied) => {
                report.warnings.push(format!("Stacks are missing, because {}.", why_refused(pid)))
            }
            Some(io::ErrorKind::TimedOut) => {
                report.warnings.push("A thread has no native stack, because it did not stop in time.".into())
            }
            _ => {}
        }
    }
}
