//! The program's perf events: one a CPU for its context switches, and one for its samples. Children inherit them.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::Sender;
use cutrace_ffi::wire::record::Registers;
use cutrace_ffi::wire::session::Source;
use cutrace_ffi::wire::ticks::system_nanos;
use cutrace_format::observed::{self, Switch, ThreadState};
use parking_lot::Mutex;
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Resource, getrlimit};

use super::allowance::{self, Sizes};
use super::observation::Observation;
use super::pace::{LEAST_TIME_PER_SWITCH, Pace};
use super::proc::{self, Mapping};
use super::reporters::{Reporter, Reporters};
use super::shared::Shared;
use super::stacks::{Job, Snapshot};
use super::thread_states::ThreadStates;
use crate::diagnostics::{Finding, observing};
use crate::options::Options;
use crate::perf::{self, Buffer};

/// Another CPU may still be writing a record that is this old.
const SETTLING_NANOS: u64 = 2_000_000;
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Far fewer records than the unwinding thread can have queued.
const MOST_HELD: usize = 200;
/// The frame pointer, on aarch64 the link, the stack pointer and the instruction pointer, as the kernel numbers them.
const REGISTERS: u64 = if cfg!(target_arch = "x86_64") { 0b111 << 6 } else { 0b1111 << 29 };
/// The first kernel that tells a preemption from a block.
const LEAST_KERNEL: [u32; 2] = [4, 17];

enum Record {
    Switch(Switch),
    Job(Job),
    /// Each a pid and a tid.
    Forked {
        parent: (u32, u32),
        child: (u32, u32),
    },
    Lost(u64),
}

struct Report {
    time: u64,
    tid: u32,
    reporter: Reporter,
    record: Record,
}

type Kind = (Source, perf_event_attr);

pub struct Events {
    /// What is to be opened for a process.
    kinds: Vec<Kind>,
    /// Chosen once, since children inherit only the events that exist when they start.
    cpus: BTreeSet<u32>,
    /// How many bytes all buffers together should lock at most.
    budget: usize,
    buffers: Vec<(Reporter, Buffer)>,
    unsettled: Vec<Report>,
    reporters: Reporters,
    states: ThreadStates,
    /// `None` if every switch is to be recorded, however frequent they are.
    pace: Option<Pace>,
    copy: Vec<u64>,
    shared: Arc<Shared>,
    observations: Sender<Observation>,
    jobs: Sender<Job>,
}

fn inherited(software_event: u32) -> perf_event_attr {
    let mut event = perf::attributes(software_event);
    (event.sample_type, event.clockid) =
        ((sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME).into(), libc::CLOCK_MONOTONIC_RAW);
    event.set_use_clockid(1);
    event.set_inherit(1);
    event.set_sample_id_all(1);
    event.set_task(1);
    event
}

impl Events {
    pub(super) fn new(
        options: &Options,
        shared: Arc<Shared>,
        observations: Sender<Observation>,
        jobs: Sender<Job>,
    ) -> Self {
        let mut kinds = Vec::new();
        if options.records(Source::Sched) {
            let mut event = inherited(sys::PERF_COUNT_SW_DUMMY);
            event.set_context_switch(1);
            kinds.push((Source::Sched, event));
        }
        if options.records(Source::Sample) {
            let mut event = inherited(sys::PERF_COUNT_SW_CPU_CLOCK);
            event.__bindgen_anon_1.sample_period =
                1_000_000_000 / u64::from(options.samples_per_second.max(1));
            event.sample_type |= u64::from(sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER);
            event.sample_regs_user = REGISTERS;
            // A sample's Python stack must be read at once.
            event.__bindgen_anon_2.wakeup_events = options.records(Source::Python).into();
            event.set_mmap(1);
            event.set_comm(1);
            event.set_comm_exec(1);
            kinds.push((Source::Sample, event));
        }
        let (buffers, unsettled, reporters, states, copy) = Default::default();
        let (cpus, budget) = (proc::cpus(), 0);
        Self {
            kinds,
            cpus,
            budget,
            buffers,
            unsettled,
            reporters,
            states,
            pace: (!options.keeps_switches_exact).then(Pace::default),
            copy,
            shared,
            observations,
            jobs,
        }
    }

    pub fn has_switches(&self) -> bool {
        self.kinds.iter().any(|kind| kind.0 == Source::Sched)
    }

    pub fn has_samples(&self) -> bool {
        self.kinds.iter().any(|kind| kind.0 == Source::Sample)
    }

    /// Gives up each kind that is refused, and says why. If it `is_only_a_try`, nothing stays open.
    pub fn open_first(&mut self, pid: u32, is_only_a_try: bool) -> Vec<Finding> {
        let mut refusals = Vec::new();
        if self.has_switches() && !proc::kernel_is_at_least(LEAST_KERNEL) {
            refusals.push(observing::kernel_too_old());
            self.kinds.retain(|kind| kind.0 != Source::Sched);
        }
        let failures = match if self.kinds.is_empty() { Ok(()) } else { perf::check_survival() } {
            Ok(()) => {
                self.budget = allowance::budget(self.largest_sizes(&self.kinds), self.cpus.len());
                self.open(pid)
            }
            Err(error) => {
                self.kinds.iter().map(|kind| (kind.0, io::Error::other(error.to_string()))).collect()
            }
        };
        self.kinds.retain(|kind| failures.iter().all(|failure| failure.0 != kind.0));
        if is_only_a_try {
            self.buffers.clear();
        }
        let has_python = self.shared.python.get().is_some();
        refusals
            .extend(failures.iter().map(|(source, error)| observing::refused(*source, error, has_python)));
        refusals
    }

    fn largest_sizes(&self, kinds: &[Kind]) -> Sizes {
        let has = |source| kinds.iter().any(|kind| kind.0 == source);
        Sizes::largest(has(Source::Sched), has(Source::Sample), self.cpus.len())
    }

    fn open_kind(&self, (source, mut event): Kind, tids: &[u32], sizes: Sizes) -> io::Result<Vec<Buffer>> {
        let mut bytes = sizes.switches;
        if source == Source::Sample {
            (bytes, event.sample_stack_user) = (sizes.samples, sizes.stack_bytes() as u32);
        }
        self.cpus.iter().filter_map(|&cpu| Buffer::open(event, tids, cpu, bytes).transpose()).collect()
    }

    /// Opens each kind, with the largest buffers that are within the budget and that the kernel grants.
    fn open_kinds(&self, kinds: &[Kind], tids: &[u32]) -> (Sizes, Vec<io::Result<Vec<Buffer>>>) {
        let left =
            self.budget.saturating_sub(self.buffers.iter().map(|(_, buffer)| buffer.locked_bytes()).sum());
        let each = left / self.cpus.len().max(1);
        let mut sizes = self.largest_sizes(kinds);
        loop {
            let smaller = sizes.and_smaller().nth(1);
            if smaller.is_none() || sizes.locked_bytes(rustix::param::page_size()) <= each {
                let opened: Vec<_> = kinds.iter().map(|&kind| self.open_kind(kind, tids, sizes)).collect();
                let is_too_large = |opened: &io::Result<_>| {
                    opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::OutOfMemory)
                };
                if smaller.is_none() || !opened.iter().any(is_too_large) {
                    return (sizes, opened);
                }
            }
            sizes = smaller.unwrap_or(sizes);
        }
    }

    /// Returns the kinds that could not be opened.
    pub fn open(&mut self, pid: u32) -> Vec<(Source, io::Error)> {
        let is_coarse = self.shared.is_coarse.load(Relaxed);
        self.open_for(pid, &proc::threads(pid), |source| !is_coarse || source != Source::Sched)
    }

    fn open_for(
        &mut self,
        root: u32,
        tids: &[u32],
        is_wanted: impl Fn(Source) -> bool,
    ) -> Vec<(Source, io::Error)> {
        let kinds: Vec<Kind> = self.kinds.iter().copied().filter(|kind| is_wanted(kind.0)).collect();
        let ((sizes, opened), mut failures) = (self.open_kinds(&kinds, tids), Vec::new());
        for (&(source, _), opened) in kinds.iter().zip(opened) {
            for &tid in tids {
                self.reporters.forget(source, tid);
            }
            if source == Source::Sample && opened.is_ok() && sizes.shortens_stacks() {
                let _ = self
                    .observations
                    .send(Observation::Finding(observing::stacks_shortened(sizes.stack_bytes())));
            }
            let reporter = Reporter { source, root };
            match opened {
                Ok(buffers) => self.buffers.extend(buffers.into_iter().map(|buffer| (reporter, buffer))),
                Err(error) => failures.push((source, error)),
            }
        }
        if self.shared.is_on.load(Relaxed) {
            for (_, buffer) in &self.buffers {
                buffer.set_enabled(true);
            }
        }
        failures
    }

    /// A warning, if a CPU has been plugged in since the session started.
    pub fn check_cpus(&self) -> Option<Finding> {
        proc::online_cpus().into_iter().find(|cpu| !self.cpus.contains(cpu)).map(observing::cpu_unobserved)
    }

    pub fn set_enabled(&mut self, is_on: bool) {
        // The threads that begin while it is off are not reported.
        if is_on {
            self.reporters.forget_all();
            self.states = ThreadStates::default();
            self.pace = self.pace.take().map(|_| Pace::default());
        }
        for (_, buffer) in &self.buffers {
            buffer.set_enabled(is_on);
        }
    }

    /// Leaves scheduling to the poller, if switches have become too frequent.
    fn go_coarse_if_due(&mut self) {
        if !self.pace.as_ref().is_some_and(Pace::is_too_fast) || self.shared.is_off() {
            return;
        }
        for (_, buffer) in self.buffers.iter().filter(|(reporter, _)| reporter.source == Source::Sched) {
            buffer.set_enabled(false);
        }
        let now = system_nanos();
        self.read(true);
        // An event that is only switched off still has over a third of its cost.
        self.buffers.retain(|(reporter, _)| reporter.source != Source::Sched);
        let _ =
            self.observations.send(Observation::Switches(std::mem::take(&mut self.states).confirmed_at(now)));
        let _ = self.observations.send(Observation::Gap(now));
        let _ = self
            .observations
            .send(Observation::Finding(observing::switches_too_frequent(LEAST_TIME_PER_SWITCH)));
        self.pace = Some(Pace::default());
        self.shared.is_coarse.store(true, Relaxed);
        self.shared.wake_poller();
    }

    /// Records every switch again, with new events for all threads. If those cannot be had, scheduling stays coarse for good.
    fn go_exact(&mut self) {
        if !self.has_switches() || !self.shared.is_coarse.load(Relaxed) || self.shared.is_off() {
            return;
        }
        let roots = self.shared.pids.lock().clone();
        let pids = BTreeSet::from_iter(proc::trees(roots, &[std::process::id()]));
        let tids: Vec<u32> = pids.into_iter().flat_map(proc::threads).collect();
        // The collector must keep descriptors for the processes that join.
        let has_room = getrlimit(Resource::Nofile)
            .current
            .is_none_or(|limit| 2 * tids.len() * self.cpus.len() <= limit as usize);
        self.shared.is_coarse.store(false, Relaxed);
        let failure = if has_room {
            self.open_for(0, &tids, |source| source == Source::Sched).pop().map(|failure| failure.1)
        } else {
            Some(io::Error::from_raw_os_error(libc::EMFILE))
        };
        if let Some(error) = failure {
            self.kinds.retain(|kind| kind.0 != Source::Sched);
            let _ = self.observations.send(Observation::Finding(observing::switches_not_resumed(&error)));
            self.shared.is_coarse.store(true, Relaxed);
            self.shared.wake_poller();
        }
    }

    /// Passes on the records in the order of time. Unless `is_last`, it holds back the newest.
    pub fn read(&mut self, is_last: bool) {
        let settled = if is_last { u64::MAX } else { system_nanos() - SETTLING_NANOS };
        for (reporter, buffer) in &mut self.buffers {
            let cpu = buffer.cpu.into();
            buffer.read(&mut self.copy, |kind, flags, words| {
                let mut report = parse(*reporter, cpu, kind, flags.into(), words);
                if let Some(Report { record: Record::Job(Job::Unwind(sample)), tid, time, .. }) = &mut report
                    && let Some(python) = self.shared.python.get()
                {
                    sample.python = python.lock().beside_native(sample.stack.pid as u32, *tid, *time);
                }
                self.unsettled.extend(report)
            });
        }
        // With Python, each sample wakes this thread. Waking the others as often would cost the program more than the samples do.
        let oldest = self.unsettled.first().map_or(settled, |report| report.time);
        let can_wait = settled.saturating_sub(oldest) < LOOK_EVERY.as_nanos() as u64 / 2
            && self.unsettled.len() < MOST_HELD;
        if can_wait && !is_last && self.shared.python.get().is_some() {
            return;
        }
        self.unsettled.sort_by_key(|report| report.time);
        let mut switches = Vec::new();
        let send = |observation| _ = self.observations.send(observation);
        let queue = |job, time| {
            if self.jobs.try_send(job).is_err() {
                send(Observation::Lost(time, Source::Sample, 1));
            }
        };
        for Report { time, tid, reporter, record } in
            self.unsettled.drain(..self.unsettled.partition_point(|report| report.time <= settled))
        {
            match record {
                Record::Lost(count) => {
                    if reporter.source == Source::Sched {
                        self.states = ThreadStates::default();
                    }
                    send(Observation::Switches(std::mem::take(&mut switches)));
                    send(Observation::Lost(time, reporter.source, count));
                }
                _ if !self.reporters.speaks_for(reporter, tid) => {}
                Record::Switch(switch) => {
                    if let Some(pace) = &mut self.pace {
                        pace.add(time, self.states.running(), switch.state == ThreadState::Running as u64);
                    }
                    if let Some(nanos) = self.states.add(time, switch)
                        && self.shared.preempted_nanos.fetch_add(nanos, Relaxed) == 0
                    {
                        self.shared.wake_poller();
                    }
                    switches.push((time, switch));
                }
                Record::Job(job) => queue(job, time),
                Record::Forked { parent, child } => {
                    self.reporters.forget(reporter.source, child.1);
                    if reporter.source == Source::Sample {
                        queue(Job::Forked { parent, child }, time);
                    }
                }
            }
        }
        if !switches.is_empty() {
            send(Observation::Switches(switches));
        }
    }
}

fn halves(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}

fn text(words: &[u64]) -> &[u8] {
    bytemuck::cast_slice(words).split(|&byte| byte == 0).next().unwrap_or_default()
}

/// perf_event_open(2) has the layouts. All but a sample end with the thread and the time.
fn parse(reporter: Reporter, cpu: u64, kind: u32, flags: u32, words: &[u64]) -> Option<Report> {
    if kind == sys::PERF_RECORD_SAMPLE {
        return parse_sample(reporter, cpu, words);
    }
    let [ref own @ .., thread, time] = *words else { return None };
    let (pid, tid) = halves(thread);
    let switch =
        |state| Record::Switch(Switch { pid: pid.into(), tid: tid.into(), cpu, state: state as u64 });
    let record = match (kind, own) {
        (sys::PERF_RECORD_SWITCH, _) if flags & sys::PERF_RECORD_MISC_SWITCH_OUT == 0 => {
            switch(ThreadState::Running)
        }
        (sys::PERF_RECORD_SWITCH, _) if flags & sys::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0 => {
            switch(ThreadState::Preempted)
        }
        (sys::PERF_RECORD_SWITCH, _) => switch(ThreadState::Blocked),
        (sys::PERF_RECORD_EXIT, _) if reporter.source == Source::Sched => switch(ThreadState::Ended),
        (sys::PERF_RECORD_FORK, &[pids, tids, ..]) => Record::Forked {
            parent: (halves(pids).1, halves(tids).1),
            child: (halves(pids).0, halves(tids).0),
        },
        (sys::PERF_RECORD_COMM, [named, name @ ..]) => Record::Job(Job::Named {
            thread: halves(*named),
            name: String::from_utf8_lossy(text(name)).into(),
            is_exec: flags & sys::PERF_RECORD_MISC_COMM_EXEC != 0,
        }),
        (sys::PERF_RECORD_MMAP, &[_, start, len, offset, ref path @ ..]) => {
            Record::Job(Job::Mapped(pid, vec![Mapping::of_code(start..start + len, offset, text(path))]))
        }
        (sys::PERF_RECORD_LOST, &[_, count]) => Record::Lost(count),
        _ => return None,
    };
    Some(Report { time, tid, reporter, record })
}

fn parse_sample(reporter: Reporter, cpu: u64, words: &[u64]) -> Option<Report> {
    let [thread, time, abi, ref rest @ ..] = *words else { return None };
    if abi != u64::from(sys::PERF_SAMPLE_REGS_ABI_64) {
        return None;
    }
    let (registers, [_, stack @ .., used]) = rest.split_at_checked(REGISTERS.count_ones() as usize)? else {
        return None;
    };
    let registers = match *registers {
        [frame, link, stack, instruction] => Registers { instruction, stack, frame, link },
        [frame, stack, instruction] => Registers { instruction, stack, frame, link: 0 },
        _ => return None,
    };
    let ((pid, tid), words) = (halves(thread), stack.get(..*used as usize / 8)?.into());
    let stack = observed::Stack { pid: pid.into(), tid: tid.into(), name: 0, duration: 0, cpu };
    let record =
        Record::Job(Job::Unwind(Snapshot { time, stack, call: None, registers, words, python: None }));
    Some(Report { time, tid, reporter, record })
}

pub fn keep_reading(events: &Mutex<Events>) {
    let timeout = Timespec { tv_sec: 0, tv_nsec: LOOK_EVERY.as_nanos() as _ };
    let shared = events.lock().shared.clone();
    while !shared.is_over.load(Relaxed) {
        let was_off = shared.is_off();
        if was_off {
            std::thread::park();
        }
        if shared.is_calm.swap(false, Relaxed) || was_off {
            events.lock().go_exact();
        }
        let descriptors: Vec<i32> =
            events.lock().buffers.iter().map(|(_, buffer)| buffer.event.as_raw_fd()).collect();
        let borrow = |&descriptor| {
            // SAFETY: from now on, only this thread closes any.
            PollFd::from_borrowed_fd(unsafe { BorrowedFd::borrow_raw(descriptor) }, PollFlags::IN)
        };
        let mut polls: Vec<PollFd> = descriptors.iter().map(borrow).collect();
        let _ = rustix::event::poll(&mut polls, Some(&timeout));
        // Its thread and all descendants have ended.
        let mut is_over =
            polls.iter().map(|poll| poll.revents().contains(PollFlags::HUP)).collect::<Vec<_>>().into_iter();
        let mut events = events.lock();
        events.read(false);
        events.buffers.retain_mut(|(_, buffer)| is_over.next() != Some(true) || buffer.follow_another());
        events.go_coarse_if_due();
    }
}
