//! Which processes are entered, and when.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use cutrace_ffi::wire::session::{CONTROL_FILE, Control, RequestKind};
use cutrace_text::cause;
use parking_lot::Mutex;

use super::door::Doors;
use super::failure::{Failure, refuse};
use super::library::Library;
use super::target::Target;
use crate::diagnostics::{Finding, attach};
use crate::inspect::{EarlierWait, on_own_thread};
use crate::observe::proc;
use crate::observe::stacks::Tools;
use crate::options::Attach;
use crate::session::client::ring_doorbell;
use crate::session::requests::Incoming;

/// How often new children and new programs are looked for. One that lives for less is left alone.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A thread that we have sent on a detour may be waiting for another. After this long it is left to return by itself.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long the processes get to hand over their arenas, and to load CUPTI.
const START_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the thread that we have used gets to fall asleep again.
const SETTLING_TIME: Duration = Duration::from_millis(50);

pub enum News {
    Request(Incoming),
    /// This process is to be watched without being entered.
    Outside(u32),
    /// The waits that the threads of this process are still in, now that it has been entered.
    Waiting(u32, Vec<EarlierWait>),
    Log(Finding),
    /// The processes that were running at the start are being recorded, or the error says why the first cannot be.
    Ready(Result<(), String>),
}

/// One program in one process. The kernel gives each program its own auxiliary vector.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Program {
    pid: u32,
    start_time: u64,
    auxiliary_vector: Vec<u8>,
}

impl Program {
    fn of(pid: u32) -> Option<Self> {
        let auxiliary_vector =
            std::fs::read(format!("/proc/{}/auxv", proc::live_thread(pid)?)).unwrap_or_default();
        Some(Self { pid, start_time: proc::status(pid, None)?.start_time, auxiliary_vector })
    }
}

pub struct Worker {
    wanted: Attach,
    library: Arc<Library>,
    doors: Arc<Doors>,
    control: &'static Control,
    news: Sender<News>,
    is_over: Arc<AtomicBool>,
    tools: Arc<Mutex<Tools>>,
    /// The start time of each process that has joined, by itself or not.
    joined: Arc<Mutex<BTreeMap<u32, u64>>>,
    /// What has been entered, has joined by itself, or was given up.
    handled: BTreeSet<Program>,
}

impl Worker {
    pub fn new(
        wanted: Attach,
        library: &Path,
        directory: &Path,
        control: &'static Control,
        news: Sender<News>,
        is_over: Arc<AtomicBool>,
    ) -> io::Result<Self> {
        let joined = Arc::<Mutex<BTreeMap<u32, u64>>>::default();
        let (sender, arrivals) = (news.clone(), joined.clone());
        let doors = Doors::new(directory.canonicalize()?.join(CONTROL_FILE), move |incoming: Incoming| {
            let arrival = (incoming.kind == Some(RequestKind::Attach)).then_some(incoming.pid);
            let _ = sender.send(News::Request(incoming));
            arrivals.lock().extend(arrival.and_then(|pid| Some((pid, proc::status(pid, None)?.start_time))));
            ring_doorbell(control);
        });
        let (library, (tools, handled)) = (Arc::new(Library::read(library)?), Default::default());
        Ok(Self { wanted, library, doors, control, news, is_over, tools, joined, handled })
    }

    /// Returns a line for the user about each process that could not be left.
    pub fn run(mut self) -> Vec<String> {
        let started = self.start();
        let is_running = started.is_ok();
        self.tell(News::Ready(started));
        let mut seen_before = BTreeSet::new();
        while is_running && !self.is_over.load(SeqCst) {
            std::thread::park_timeout(LOOK_EVERY);
            let running = self.running();
            self.handled.retain(|program| running.contains(program));
            for program in running.intersection(&seen_before) {
                self.add_if_new(program);
            }
            seen_before = running;
        }
        self.leave_all()
    }

    fn tell(&self, news: News) {
        let _ = self.news.send(news);
        ring_doorbell(self.control);
    }

    fn start(&mut self) -> Result<(), String> {
        let pid = self.wanted.pid;
        let first = Program::of(pid).ok_or_else(|| attach::no_such_process(pid))?;
        self.add(&first).map_err(|failure| match failure {
            Failure::Refused(why) => attach::refusal(&label(pid), &why),
            Failure::Gone | Failure::Cancelled => {
                format!("process {pid} ended, or began another program, while it was being attached to")
            }
        })?;
        self.tell(News::Log(if self.wanted.from_outside {
            attach::from_outside()
        } else {
            attach::late_start()
        }));
        for program in self.running() {
            self.add_if_new(&program);
        }
        self.wait_until(|| self.control.late_starts.load(SeqCst) == 0);
        Ok(())
    }

    fn wait_until(&self, condition: impl Fn() -> bool) {
        let began = Instant::now();
        while !condition() && began.elapsed() < START_TIMEOUT && !self.is_over.load(SeqCst) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// What is to be recorded now. A child that has lost its parent stays.
    fn running(&mut self) -> BTreeSet<Program> {
        let is_same = |&pid: &u32, &mut start_time: &mut u64| {
            proc::status(pid, None).is_some_and(|status| status.start_time == start_time)
        };
        self.joined.lock().retain(is_same);
        self.doors.admitted.lock().retain(|&pid| proc::live_thread(pid).is_some());
        let mut pids: BTreeSet<u32> = self.joined.lock().keys().copied().collect();
        pids.extend(
            self.handled
                .iter()
                .filter(|old| is_same(&old.pid, &mut old.start_time.clone()))
                .map(|old| old.pid),
        );
        if self.wanted.children {
            // The user may have named the shell that runs us.
            pids = proc::trees(pids, &[std::process::id(), self.wanted.launcher]).into_iter().collect();
        }
        pids.into_iter().filter_map(Program::of).collect()
    }

    fn add_if_new(&mut self, program: &Program) {
        if !self.handled.contains(program)
            && let Err(Failure::Refused(why)) = self.add(program)
        {
            self.tell(News::Log(attach::watched_from_outside(&label(program.pid), &why)));
            self.tell(News::Outside(program.pid));
        }
    }

    fn add(&mut self, program: &Program) -> Result<(), Failure> {
        let pid = program.pid;
        self.handled.insert(program.clone());
        if self.wanted.from_outside {
            self.tell(News::Outside(pid));
            return Ok(());
        }
        if self.joined.lock().contains_key(&pid) && self.doors.has_joined(pid) {
            return Ok(());
        }
        self.joined.lock().remove(&pid);
        let (library, doors, is_over) = (self.library.clone(), self.doors.clone(), self.is_over.clone());
        let (checks_filters, mut waits) = (!self.wanted.ignores_seccomp, EarlierWait::all_of(pid));
        self.with_target(pid, move |target, tools| {
            if checks_filters {
                target.check_filters()?;
            }
            if let Err(error) = doors.open_for(target.process.via) {
                return refuse(format!("no socket can be opened in its network namespace ({}); use sudo, or run cutrace in its container", cause(&error)));
            }
            doors.admitted.lock().insert(pid);
            library.attach(target, &doors.name, tools, &is_over)
        })
        // An exec makes any step fail, each in its own way.
        .map_err(|failure| if Program::of(pid).as_ref() == Some(program) { failure } else { Failure::Gone })?;
        self.wait_until(|| {
            self.joined.lock().contains_key(&pid) || Program::of(pid).as_ref() != Some(program)
        });
        // It must be left again, even if the session has ended before its arena came.
        self.joined.lock().insert(pid, program.start_time);
        let deadline = Instant::now() + SETTLING_TIME;
        waits.retain_mut(|wait| wait.goes_on(pid, deadline));
        self.tell(News::Waiting(pid, waits));
        Ok(())
    }

    fn with_target(
        &mut self,
        pid: u32,
        work: impl FnOnce(&mut Target, &mut Tools) -> Result<(), Failure> + Send + 'static,
    ) -> Result<(), Failure> {
        let tools = self.tools.clone();
        on_own_thread(PATIENCE, move || work(&mut Target::open(pid)?, &mut tools.lock())).unwrap_or_else(|| {
            self.tools = Arc::default();
            refuse("a thread has not answered, perhaps because its process is frozen; it will go on by itself")
        })
    }

    fn leave_all(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        // A process may fork until it has been left.
        while let Some((pid, start_time)) = { self.joined.lock().pop_first() } {
            let library = self.library.clone();
            if proc::status(pid, None).is_some_and(|status| status.start_time == start_time)
                && self.doors.has_joined(pid)
                && let Err(Failure::Refused(why)) =
                    self.with_target(pid, move |target, tools| library.detach(target, tools))
            {
                lines.push(attach::still_hooked(&label(pid), &why));
            }
        }
        lines
    }
}

/// Such as "process 12 (python3)".
fn label(pid: u32) -> String {
    proc::status(pid, None)
        .map_or(format!("process {pid}"), |status| format!("process {pid} ({})", status.name))
}
