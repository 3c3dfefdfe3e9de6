//! The collector proper: it drains the rings of one process tree into one file, until the tree has ended.

mod arena;
mod diagnostics;
mod directory;
pub mod executable;
mod gpu;
mod image;
mod output;
mod processes;
mod recording;
mod requests;
mod ring;
mod sampler;

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use cutrace_ffi::wire::gpu::Timing;
use cutrace_ffi::wire::session::{RequestKind, Settings, Source};
use rustix::thread::futex;
use serde::{Deserialize, Serialize};

use self::directory::SessionDirectory;
use self::image::Image;
use self::output::Output;
use self::processes::Processes;
use self::recording::Recording;
pub use self::requests::send;
use self::requests::{Incoming, Requests};
use self::sampler::Sampler;
use crate::store::notes::Note;

const IDLE_SLEEP: Duration = Duration::from_millis(50);
/// With the sleep on top, an event is in the file within 250 ms.
const WRITE_INTERVAL: Duration = Duration::from_millis(180);
/// After a goodbye the end is near, and somebody may be waiting to read the file.
const EAGER_SLEEP: Duration = Duration::from_millis(1);
const EAGER_FOR: Duration = Duration::from_millis(300);
const GOODBYE_SECONDS: u32 = 2;
/// A summary is worth a longer wait than a file is.
const GOODBYE_SECONDS_WITH_SUMMARY: u32 = 120;

#[derive(Debug, Default)]
pub struct Options {
    pub output: Option<PathBuf>,
    pub overwrite: bool,
    pub sources: Vec<Source>,
    pub osrt_threshold_nanos: u64,
    pub never_wait: bool,
    /// The trace goes on until the program's descendants have ended too.
    pub waits_for_all: bool,
    /// Under `cutrace profile`, what it is about to run.
    pub program: String,
    /// The ways in which GPU work may be timed.
    pub gpu_timings: Vec<Timing>,
    pub whole_graphs: bool,
    pub memory_usage: bool,
    /// Hooks read the system's clock even where the CPU's counter is trusted.
    pub system_clock: bool,
    /// Under a bare preload, makes the summary that the first process prints as it exits.
    pub summarise: Option<fn(&Path) -> String>,
}

/// The process that started the collector.
#[derive(Clone, Copy)]
pub enum Starter {
    /// The first traced process, under a bare preload.
    Program(u32),
    /// `cutrace profile`, which is not traced itself.
    Launcher(u32),
}

/// What `cutrace profile` is told when the trace is finished.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub path: std::ffi::OsString,
    pub message: String,
}

#[derive(PartialEq)]
enum Ending {
    Finish,
    Abandon,
}

pub struct Collector {
    directory: SessionDirectory,
    requests: Requests,
    output: Output,
    recording: Recording,
    processes: Processes,
    images: Vec<Image>,
    starter: Starter,
    program: String,
    waits_for_all: bool,
    summarise: Option<fn(&Path) -> String>,
    /// Connections that get the closing message when the trace is finished.
    waiting: Vec<(RequestKind, UnixStream)>,
    summaries: Vec<JoinHandle<()>>,
    ending: Option<Ending>,
    flushes_seen: u32,
    last_write: Instant,
    eager_until: Instant,
}

impl Collector {
    pub fn start(options: &Options, starter: Starter) -> Result<Self> {
        let sampler = Sampler::start(options.system_clock);
        let output = Output::claim(options.output.as_deref(), options.overwrite)?;
        let recording = Recording::start(&output, options, sampler)?;
        let (Starter::Program(pid) | Starter::Launcher(pid)) = starter;
        let settings = Settings {
            version: cutrace_ffi::wire::VERSION,
            sources: options.sources.iter().fold(0, |bits, source| bits | source.bit()),
            osrt_threshold_ticks: recording.sampler.ticks_in(options.osrt_threshold_nanos),
            tick_source: recording.sampler.source as u32,
            never_wait: options.never_wait.into(),
            first_pid: if matches!(starter, Starter::Program(_)) { pid } else { 0 },
            goodbye_seconds: if options.summarise.is_some() {
                GOODBYE_SECONDS_WITH_SUMMARY
            } else {
                GOODBYE_SECONDS
            },
            ticks_per_milli: recording.sampler.ticks_in(1_000_000) as u32,
            gpu_timings: options.gpu_timings.iter().fold(0, |bits, timing| bits | timing.bit()),
            whole_graphs: options.whole_graphs.into(),
            memory_usage: options.memory_usage.into(),
        };
        let (directory, listener) = SessionDirectory::create(&settings)?;
        let mut processes = Processes::default();
        processes.watch(pid);
        Ok(Self {
            directory,
            requests: Requests::new(listener),
            output,
            recording,
            processes,
            images: Vec::new(),
            starter,
            program: options.program.clone(),
            waits_for_all: options.waits_for_all,
            summarise: options.summarise,
            waiting: Vec::new(),
            summaries: Vec::new(),
            ending: None,
            flushes_seen: 0,
            last_write: Instant::now(),
            eager_until: Instant::now(),
        })
    }

    pub fn session_directory(&self) -> &Path {
        self.directory.path()
    }

    /// What the user should know before the program starts.
    pub fn opening_message(&self) -> String {
        match (self.output.taken_name(), self.starter) {
            (Some(taken), _) => {
                format!(
                    "cutrace: {taken} exists, so recording to {}; `-f true` overwrites instead\n",
                    self.output.shown()
                )
            }
            (None, Starter::Program(_)) => format!("cutrace: recording to {}\n", self.output.shown()),
            (None, Starter::Launcher(_)) => String::new(),
        }
    }

    pub fn run(mut self) {
        while self.ending.is_none() {
            let control = self.directory.control();
            // Read before the pass, so that a ring of the bell during it cuts the sleep short.
            let doorbell = control.doorbell.load(SeqCst);
            // The order matters: whoever held the lifeline when it was last seen has connected or announced
            // a child by now, and the pass will find that.
            let was_deserted = self.processes.is_empty() && self.directory.lifeline_is_free();
            let is_busy = self.pass();
            if self.processes.is_empty() && self.requests.is_empty() && was_deserted && !is_busy {
                break;
            }
            if !is_busy && self.ending.is_none() {
                let sleep = if Instant::now() < self.eager_until { EAGER_SLEEP } else { IDLE_SLEEP };
                let timeout = futex::Timespec { tv_sec: 0, tv_nsec: sleep.subsec_nanos().into() };
                let _ = futex::wait(&control.doorbell, futex::Flags::empty(), doorbell, Some(&timeout));
            }
        }
        self.finish();
    }

    /// Looks at everything once. Returns whether to look again without sleeping.
    fn pass(&mut self) -> bool {
        let control = self.directory.control();
        let flushes_asked = control.flushes_asked.load(SeqCst);
        // A process that had ended before its rings were drained has nothing more to say.
        self.processes.notice_endings();
        let mut goodbyes = Vec::new();
        for incoming in self.requests.receive() {
            self.handle(incoming, &mut goodbyes);
        }
        let mut is_busy = false;
        for image in &mut self.images {
            is_busy |= image.drain(&mut self.recording, &mut self.processes, &control.heartbeat);
        }
        let ended = self.processes.take_ended(&mut self.recording);
        if matches!(self.starter, Starter::Program(pid) if !self.waits_for_all && ended.contains(&pid)) {
            self.ending = Some(Ending::Finish);
        }
        self.recording.unattached =
            (control.unattached.load(SeqCst), control.attach_errno.load(Relaxed) as i32);
        for image in self.images.extract_if(.., |image| image.is_replaced || ended.contains(&image.pid)) {
            image.close(&mut self.recording);
        }

        if flushes_asked != self.flushes_seen
            || !goodbyes.is_empty()
            || self.last_write.elapsed() >= WRITE_INTERVAL
        {
            self.write_out(flushes_asked);
        }
        goodbyes.into_iter().for_each(|goodbye| self.answer_goodbye(goodbye));
        control.heartbeat.fetch_add(1, Relaxed);
        is_busy || !ended.is_empty()
    }

    fn handle(&mut self, incoming: Incoming, goodbyes: &mut Vec<Incoming>) {
        let Some(kind) = incoming.kind else {
            return self.recording.log(None, diagnostics::other_version(incoming.pid));
        };
        match kind {
            RequestKind::Attach => self.attach(incoming),
            RequestKind::ProgramStarted => {
                self.commit_output();
                self.processes.expect(incoming.value as u32, std::mem::take(&mut self.program), 0);
            }
            RequestKind::ProgramEnded => {
                self.recording.writer.note(&Note::ProgramEnd { wait_status: incoming.value });
                self.processes.forget(incoming.pid);
                self.waiting.push((kind, incoming.connection));
                self.eager_until = Instant::now() + EAGER_FOR;
                if !self.waits_for_all {
                    self.ending = Some(Ending::Finish);
                }
            }
            RequestKind::WhoRemains => answer(
                incoming.connection,
                &self.processes.describe_all_but(incoming.pid).unwrap_or_default(),
            ),
            RequestKind::Goodbye if self.waits_for_all => goodbyes.push(incoming),
            RequestKind::Goodbye | RequestKind::Finish => {
                self.ending = Some(Ending::Finish);
                self.processes.forget(incoming.pid);
                self.waiting.push((kind, incoming.connection));
            }
            RequestKind::Abandon => self.ending = Some(Ending::Abandon),
        }
    }

    fn attach(&mut self, incoming: Incoming) {
        self.commit_output();
        let pid = incoming.pid;
        match Image::attach(pid, incoming.file, &mut self.recording, &mut self.processes) {
            Ok(image) => {
                self.images.iter_mut().filter(|old| old.pid == pid).for_each(|old| old.is_replaced = true);
                self.images.push(image);
            }
            Err(error) => self.recording.log(None, diagnostics::arena_refused(pid, &error)),
        }
    }

    fn commit_output(&mut self) {
        if let Err(error) = self.output.commit() {
            self.recording.log(None, diagnostics::not_overwritten(&error));
        }
    }

    fn write_out(&mut self, flushes_asked: u32) {
        self.last_write = Instant::now();
        self.images.iter_mut().for_each(|image| image.write_out(&mut self.recording));
        self.recording.sample_clock();
        self.recording.writer.flush();
        if std::mem::replace(&mut self.flushes_seen, flushes_asked) != flushes_asked {
            let done = &self.directory.control().flushes_done;
            self.recording.writer.when_written(move || {
                // Pairs with the Acquire of the thread that waits for the flush.
                done.store(flushes_asked, Release);
                let _ = futex::wake(done, futex::Flags::empty(), i32::MAX as u32);
            });
        }
    }

    fn answer_goodbye(&mut self, goodbye: Incoming) {
        self.eager_until = Instant::now() + EAGER_FOR;
        self.recording.writer.wait_until_written();
        if let Some(others) = self.processes.describe_all_but(goodbye.pid) {
            let message =
                format!("cutrace: recording to {} goes on until these end: {others}\n", self.output.shown());
            return self.answer_program(goodbye.connection, message);
        }
        if self.output.is_deleted() {
            // Only a finished trace can be put back.
            self.ending = Some(Ending::Finish);
            self.processes.forget(goodbye.pid);
            return self.waiting.push((RequestKind::Finish, goodbye.connection));
        }
        self.answer_program(goodbye.connection, self.recording.closing_message(&self.output));
    }

    /// A summary is made on another thread, because the program may still be recording.
    fn answer_program(&mut self, mut connection: UnixStream, message: String) {
        let _ = connection.write_all(message.as_bytes());
        if let Some(summarise) = self.summarise {
            let path = self.output.path().to_owned();
            self.summaries.push(std::thread::spawn(move || answer(connection, &summarise(&path))));
        }
    }

    fn finish(mut self) {
        if self.ending == Some(Ending::Abandon) {
            return;
        }
        // The request to finish may have come after this pass had looked for processes that ended.
        self.pass();
        self.commit_output();
        if let Some(running) = self.processes.describe_all_but(0) {
            self.recording.log(None, diagnostics::ended_early(&running));
        }
        std::mem::take(&mut self.images).into_iter().for_each(|image| image.close(&mut self.recording));
        self.recording.finish();
        let restored = self.output.restore_if_deleted();
        self.output.release();
        self.directory.remove();
        let message = match restored {
            Ok(remark) => self.recording.closing_message(&self.output) + remark,
            Err(error) => format!("cutrace: the trace was deleted while it was recorded, and {error}\n"),
        };
        for (kind, connection) in std::mem::take(&mut self.waiting) {
            if kind == RequestKind::ProgramEnded {
                let outcome = Outcome { path: self.output.path().into(), message: message.clone() };
                answer(connection, &serde_json::to_string(&outcome).unwrap_or_default());
            } else if matches!(self.starter, Starter::Program(_)) {
                self.answer_program(connection, message.clone());
            }
        }
        self.summaries.drain(..).for_each(|summary| _ = summary.join());
    }
}

/// Writes a trace of one arena as it stands, with no session. This is the way in for fuzzing.
pub fn drain_once(arena: OwnedFd, path: &Path) -> Result<()> {
    let mut output = Output::claim(Some(path), false)?;
    output.commit()?;
    let mut recording = Recording::start(&output, &Options::default(), Sampler::start(true))?;
    let mut processes = Processes::default();
    let mut image = Image::attach(std::process::id(), Some(arena), &mut recording, &mut processes)?;
    image.drain(&mut recording, &mut processes, &0.into());
    image.close(&mut recording);
    recording.finish();
    output.release();
    Ok(())
}

/// A peer that has gone needs no answer.
fn answer(mut connection: UnixStream, text: &str) {
    let _ = connection.write_all(text.as_bytes());
}
