//! Starts the observing threads, tells them which processes to watch, and stores what they send.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use cutrace_ffi::wire::record::Backtrace;
use cutrace_ffi::wire::session::Source;
use cutrace_ffi::wire::ticks::system_nanos;
use cutrace_format::observed::{self, Switch, ThreadState};
use hashbrown::HashMap;
use parking_lot::Mutex;

use super::observation::Encoder;
use super::observation::Observation;
use super::python;
use super::python_stack::PythonStack;
use super::shared::Shared;
use super::stacks::{self, Job, Snapshot};
use super::switches::{self, Events};
use super::{metrics, poller, proc};
use crate::diagnostics;
use crate::options::Options;
use crate::stream::Stream;

/// Each job holds up to 32 kB of a stack.
const QUEUED_JOBS: usize = 1000;
/// Native samples may come more often, and each brings a Python stack too.
const MOST_PYTHON_HZ: u32 = 1000;
/// How long to wait for the stacks that are still queued when a capture ends.
const UNWIND_TIMEOUT: Duration = Duration::from_millis(1500);

pub struct Observer {
    shared: Arc<Shared>,
    events: Option<Arc<Mutex<Events>>>,
    jobs: Option<Sender<Job>>,
    threads: Vec<std::thread::Thread>,
    /// See [`Options::adopts`].
    adopts: bool,
    /// The processes were running before their perf events were opened, so none has inherited its parent's.
    is_late: bool,
    /// The interpreters that processes have told us of while Python is not among the sources.
    unsampled: HashMap<u32, python::Interpreter>,
    /// The processes whose mappings have been read in this pass.
    mapped: BTreeSet<u32>,
    sender: Sender<Observation>,
    observations: Receiver<Observation>,
    encoder: Encoder,
}

impl Observer {
    /// The program is, or will descend from, `ancestor`, which is waiting for us.
    pub fn start(options: &Options, ancestor: u32) -> std::io::Result<Self> {
        match options.attach {
            Some(attach) => Self::new(options, attach.pid, true),
            None => Self::new(options, ancestor, false),
        }
    }

    /// Goes on with other sources, for the processes that are running.
    pub fn restart(
        &mut self,
        options: &Options,
        pids: impl Iterator<Item = u32>,
        stream: &mut Stream,
    ) -> std::io::Result<()> {
        let mut old = std::mem::replace(self, Self::new(options, std::process::id(), true)?);
        self.set_enabled(old.shared.is_on.load(Relaxed));
        old.set_enabled(false);
        old.catch_up(stream);
        old.shared.is_over.store(true, Relaxed);
        old.wake_threads();
        self.encoder = std::mem::take(&mut old.encoder);
        let mut interpreters = std::mem::take(&mut old.unsampled);
        interpreters
            .extend(old.shared.python.get().into_iter().flat_map(|sampler| sampler.lock().take_all()));
        for pid in pids {
            if let Some(interpreter) = interpreters.remove(&pid) {
                self.sample_python(pid, interpreter);
            }
            self.add_process(pid, 0, false);
        }
        Ok(())
    }

    /// If it `is_late`, `pid` is only tried, to learn which perf events are permitted.
    fn new(options: &Options, pid: u32, is_late: bool) -> std::io::Result<Self> {
        let ((sender, observations), shared) = (crossbeam_channel::unbounded(), Arc::<Shared>::default());
        let mut threads = Vec::new();
        let mut spawn = |name: &str, work: Box<dyn FnOnce() + Send>| {
            std::thread::Builder::new()
                .name(name.into())
                .spawn(work)
                .map(|handle| threads.push(handle.thread().clone()))
        };
        let (jobs, queue) = crossbeam_channel::bounded(QUEUED_JOBS);
        let has_python = options.records(Source::Python);
        if has_python {
            shared.python.get_or_init(|| Mutex::new(python::Sampler::new(sender.clone())));
        }
        let mut events = Events::new(options, shared.clone(), sender.clone(), jobs.clone());
        for finding in events.open_first(pid, options.is_for_front_end || is_late) {
            let _ = sender.send(Observation::Finding(finding));
        }
        let has_switches = events.has_switches();
        shared.is_coarse.store(options.records(Source::Sched) && !has_switches, Relaxed);
        let has_stacks = events.has_samples() || options.records(Source::Backtrace);
        if let Some(sampler) = shared.python.get() {
            sampler.lock().finds_python = options.finds_python;
            sampler.lock().makes_cpu_samples = options.records(Source::Sample) && !events.has_samples();
            let (shared, interval) = (
                shared.clone(),
                Duration::from_secs(1) / options.samples_per_second.clamp(1, MOST_PYTHON_HZ),
            );
            spawn(
                "python",
                Box::new(move || {
                    python::keep_sampling(shared.python.wait(), &shared.is_on, &shared.is_over, interval)
                }),
            )?;
        }
        let events = (events.has_switches() || events.has_samples()).then(|| Arc::new(Mutex::new(events)));
        if let Some(events) = events.clone() {
            spawn("perf", Box::new(move || switches::keep_reading(&events)))?;
        }
        if has_stacks {
            let sender = sender.clone();
            spawn("stacks", Box::new(move || stacks::unwind_all(&queue, &sender, !has_python)))?;
        }
        if options.records(Source::Sched) {
            let (shared, sender) = (shared.clone(), sender.clone());
            spawn("poller", Box::new(move || poller::watch_threads(&shared, &sender, has_switches)))?;
        }
        if let Some(wanted) = options.metrics.clone() {
            let (shared, sender) = (shared.clone(), sender.clone());
            // The hardware's counters serve one profiler at a time.
            let may_sample = options.allows_pm_sampling && options.kernel_counters.is_none();
            spawn("metrics", Box::new(move || metrics::watch(&wanted, may_sample, &shared, &sender)))?;
        }
        let (jobs, adopts) = (has_stacks.then_some(jobs), options.adopts() || is_late);
        Ok(Self {
            shared,
            events,
            jobs,
            threads,
            adopts,
            is_late,
            unsampled: HashMap::new(),
            mapped: BTreeSet::new(),
            sender,
            observations,
            encoder: Encoder::default(),
        })
    }

    /// While observing is off, the program pays nothing.
    pub fn set_enabled(&mut self, is_on: bool) {
        if self.shared.is_on.swap(is_on, Relaxed) == is_on {
            return;
        }
        if is_on {
            // What was mapped meanwhile has not been reported.
            let pids = self.shared.pids.lock().clone();
            self.mapped.clear();
            for pid in pids {
                self.read_mappings(pid);
            }
            self.wake_threads();
        }
        let before = system_nanos();
        if let Some(events) = &self.events {
            events.lock().set_enabled(is_on);
        }
        let pids = self.shared.pids.lock().clone();
        for pid in pids {
            self.note_threads(pid, before);
        }
    }

    /// For a process that was already running: the kernel reports only changes, and a thread may never make a call.
    /// `since` is from before the process's events were switched on.
    fn note_threads(&self, pid: u32, since: u64) {
        if !self.is_late || !self.shared.is_on.load(Relaxed) {
            return;
        }
        let has_switches = self.events.as_ref().is_some_and(|events| events.lock().has_switches())
            && !self.shared.is_coarse.load(Relaxed);
        for tid in proc::threads(pid) {
            let Some(status) =
                proc::status(pid, Some(tid)).filter(|status| !status.has_ended() && !status.is_our_thread())
            else {
                continue;
            };
            self.send(Observation::Thread { time: since, pid, tid, name: status.name });
            if has_switches {
                let state = if status.can_run { ThreadState::Running } else { ThreadState::Blocked };
                let switch =
                    Switch { pid: pid.into(), tid: tid.into(), cpu: status.cpu, state: state as u64 };
                self.send(Observation::Switches(vec![(since, switch)]));
            }
        }
    }

    pub fn begin_pass(&mut self) {
        self.mapped.clear();
    }

    pub fn add_process(&mut self, pid: u32, parent: u32, is_fork: bool) {
        let mut pids = self.shared.pids.lock();
        let has_traced_parent = pids.contains(&parent);
        let is_new = pids.insert(pid);
        drop(pids);
        if let Some(sampler) = self.shared.python.get() {
            sampler.lock().search(pid);
            self.wake_threads();
        }
        if has_traced_parent && (is_fork || !self.is_late) || !is_new {
            return;
        }
        self.read_mappings(pid);
        // A fork has inherited the events, even if its parent has ended.
        if let Some(events) = &self.events
            && self.adopts
            && !is_fork
        {
            let before = system_nanos();
            for (source, error) in events.lock().open(pid) {
                self.send(Observation::Finding(diagnostics::observing::unobserved(pid, source, &error)));
            }
            self.note_threads(pid, before);
        }
    }

    pub fn send(&self, observation: Observation) {
        let _ = self.sender.send(observation);
    }

    pub fn remove_process(&mut self, pid: u32) {
        self.shared.pids.lock().remove(&pid);
        self.unsampled.remove(&pid);
        if let Some(sampler) = self.shared.python.get() {
            sampler.lock().remove(pid);
        }
        if let Some(jobs) = &self.jobs {
            let _ = jobs.try_send(Job::Ended(pid));
        }
    }

    fn read_mappings(&mut self, pid: u32) {
        if let Some(jobs) = &self.jobs
            && self.mapped.insert(pid)
        {
            let _ = jobs.try_send(Job::Mapped(pid, proc::code_mappings(pid)));
        }
    }

    /// See [`cutrace_ffi::wire::record::Kind::CallSite`].
    pub fn add_call_site(&mut self, pid: u32, inner_return: u64, caller: u64) {
        if let Some(jobs) = &self.jobs {
            let _ = jobs.try_send(Job::CallSite { pid, inner_return, caller });
        }
    }

    pub fn add_backtrace(&mut self, (pid, tid): (u32, u32), ticks: u64, record: &Backtrace, words: &[u64]) {
        if words.is_empty() {
            self.send(Observation::Finding(diagnostics::observing::backtraces_refused()));
            return;
        }
        self.read_mappings(pid);
        let call = cutrace_ffi::calls::by_wire_name(record.name).map(|call| call.1);
        let stack =
            observed::Stack { pid: pid.into(), tid: tid.into(), name: 0, duration: record.duration, cpu: 0 };
        let job = Job::Unwind(Snapshot {
            time: ticks,
            stack,
            call,
            registers: record.registers,
            words: words.into(),
            python: None,
        });
        if self.jobs.as_ref().is_some_and(|jobs| jobs.try_send(job).is_err()) {
            self.send(Observation::Lost(0, Source::Backtrace, 1));
        }
    }

    /// Samples a process's Python from now on. `about` is the text of its request, and `memory` its /proc/self/mem.
    pub fn add_python(&mut self, pid: u32, about: &[u8], memory: OwnedFd) {
        let about = bytemuck::try_pod_read_unaligned(about).ok();
        if let Some(interpreter) = about.and_then(|about| python::Interpreter::new(pid, about, memory.into()))
        {
            self.sample_python(pid, interpreter);
        }
    }

    fn sample_python(&mut self, pid: u32, interpreter: python::Interpreter) {
        match self.shared.python.get() {
            Some(sampler) => sampler.lock().add(pid, interpreter),
            None => _ = self.unsampled.insert(pid, interpreter),
        }
        self.wake_threads();
    }

    /// Call just before a capture ends, so that it has the line that each thread has only just reached.
    pub fn sample_python_now(&self) {
        if let Some(sampler) = self.shared.python.get() {
            sampler.lock().sample_all();
        }
    }

    /// `None` unless the process's Python is being sampled.
    pub fn python_now(&self, pid: u32) -> Option<python::PythonReadings> {
        self.shared.python.get()?.lock().read_now(pid)
    }

    pub fn add_python_call(
        &mut self,
        ticks: u64,
        record: observed::PythonStack,
        stack: &PythonStack,
        stream: &mut Stream,
    ) {
        self.encoder.add_python(observed::Kind::PythonCall, ticks, record, stack, stream);
    }

    fn wake_threads(&self) {
        for thread in &self.threads {
            thread.unpark();
        }
    }

    /// Stores the observations that have arrived.
    pub fn store(&mut self, stream: &mut Stream) {
        // The count is taken first, because more may arrive all the while.
        for observation in self.observations.try_iter().take(self.observations.len()) {
            self.encoder.add(observation, stream);
        }
    }

    pub fn flush(&mut self, stream: &mut Stream) {
        self.encoder.flush(stream);
    }

    /// Stores all that can be had without waiting for another thread.
    pub fn store_pending(&mut self, stream: &mut Stream) {
        if let Some(mut events) = self.events.as_ref().and_then(|events| events.try_lock()) {
            events.read(true);
        }
        if let Some(mut sampler) = self.shared.python.get().and_then(Mutex::try_lock) {
            sampler.flush();
        }
        self.store(stream);
    }

    /// Waits for the threads to report all that has happened so far, and stores it.
    pub fn catch_up(&mut self, stream: &mut Stream) {
        if let Some(events) = &self.events {
            let mut events = events.lock();
            events.read(true);
            if let Some(finding) = events.check_cpus() {
                self.send(Observation::Finding(finding));
            }
        }
        if let Some(sampler) = self.shared.python.get() {
            sampler.lock().flush();
        }
        let (done, wait) = crossbeam_channel::bounded(0);
        if let Some(jobs) = &self.jobs
            && (jobs.send_timeout(Job::Then(done), UNWIND_TIMEOUT).is_err()
                || wait.recv_timeout(UNWIND_TIMEOUT).is_err_and(|error| error.is_timeout()))
        {
            self.send(Observation::Finding(diagnostics::observing::stacks_late()));
        }
        self.store(stream);
    }
}
