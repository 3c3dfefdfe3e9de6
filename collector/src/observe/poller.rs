//! What only /proc tells: the threads' times while scheduling is coarse, and who else wants the CPUs.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use cutrace_ffi::wire::ticks::system_nanos;
use cutrace_format::observed::{CompetingThread, Usage};
use hashbrown::HashMap;

use super::observation::Observation;
use super::pace::{Calm, LEAST_TIME_PER_SWITCH};
use super::proc::{self, SchedulerTotals};
use super::shared::Shared;
use crate::diagnostics::observing;

const INTERVAL: Duration = Duration::from_millis(100);
/// With many threads or processes it looks less often, so as to rest this many times as long as it works.
const REST_FACTOR: u32 = 300;
const LONGEST_REST: Duration = Duration::from_secs(5);
/// Competing threads are looked for once threads have been kept from a CPU for one part in this many of the time.
const PRESSURE: u64 = 20;
const MOST_COMPETITORS: usize = 64;
/// A process may be competing if it has run this long since the last search, or before the first one, in [`FIRST_WATCH`].
const BUSY_NANOS: u64 = 500_000;
const FIRST_WATCH: Duration = Duration::from_millis(10);

/// It `has_switches` unless perf events are refused.
pub(super) fn watch_threads(shared: &Shared, observations: &Sender<Observation>, has_switches: bool) {
    if !has_switches && proc::scheduler_totals(std::process::id(), std::process::id()).is_none() {
        let _ = observations.send(Observation::Finding(observing::no_thread_times()));
        return;
    }
    let (mut usage, mut cpu_times, mut last, mut next_search) =
        (UsageReader::default(), HashMap::new(), system_nanos(), Instant::now());
    shared.poller.get_or_init(std::thread::current);
    let is_coarse = || shared.is_coarse.load(Relaxed);
    while !shared.is_over.load(Relaxed) {
        let is_needless = || !is_coarse() && shared.preempted_nanos.load(Relaxed) == 0;
        if is_needless() && shared.rest_while(is_needless) {
            last = system_nanos() - INTERVAL.as_nanos() as u64;
        }
        if shared.is_off() && shared.rest_while(|| shared.is_off()) {
            (usage, last) = (UsageReader::default(), system_nanos());
        }
        // Asking before and after the time is read keeps each interval clear of exact scheduling.
        let (was_coarse, began, now) = (is_coarse(), Instant::now(), system_nanos());
        let was_coarse = was_coarse && is_coarse();
        if !was_coarse {
            usage = UsageReader::default();
        } else if let Some(is_calm) = usage.read(shared, observations, (last, now)).filter(|_| has_switches) {
            if is_calm {
                shared.is_calm.store(true, Relaxed);
                usage = UsageReader::default();
            }
            // A dump of the flight recorder has only the messages from its own time.
            let _ = observations
                .send(Observation::Finding(observing::switches_too_frequent(LEAST_TIME_PER_SWITCH)));
        }
        let rest = (began.elapsed() * REST_FACTOR).clamp(INTERVAL, LONGEST_REST);
        let elapsed = now - std::mem::replace(&mut last, now);
        if shared.preempted_nanos.swap(0, Relaxed) > elapsed / PRESSURE && began >= next_search {
            if cpu_times.is_empty() {
                cpu_times = cpu_times_now();
                std::thread::sleep(FIRST_WATCH);
            }
            let worked = own_cpu_time();
            cpu_times = find_rivals(observations, &cpu_times);
            next_search = began + ((own_cpu_time() - worked) * REST_FACTOR).min(LONGEST_REST);
        }
        // The totals must be read as soon as the switches end.
        let deadline = Instant::now() + rest;
        while (was_coarse || !is_coarse())
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            std::thread::park_timeout(left);
        }
    }
}

#[derive(Default)]
struct UsageReader {
    /// By tid.
    before: HashMap<u32, SchedulerTotals>,
    calm: Calm,
}

impl UsageReader {
    /// Sends each thread's times since the last reading. Returns whether switches have become rare, or `None` for the first.
    fn read(
        &mut self,
        shared: &Shared,
        observations: &Sender<Observation>,
        (start, end): (u64, u64),
    ) -> Option<bool> {
        let (pids, before) = (shared.pids.lock().clone(), std::mem::take(&mut self.before));
        let (mut all_running, mut all_switches) = (0, 0);
        for (pid, tid) in
            pids.into_iter().flat_map(|pid| proc::threads(pid).into_iter().map(move |tid| (pid, tid)))
        {
            let Some(totals) = proc::scheduler_totals(pid, tid) else { continue };
            self.before.insert(tid, totals);
            if let Some(&old) = before.get(&tid).filter(|&&old| old != totals) {
                let SchedulerTotals { running, waiting, switches } = totals.since(old);
                all_running += running;
                all_switches += switches;
                shared.preempted_nanos.fetch_add(waiting, Relaxed);
                let usage =
                    Usage { pid: pid.into(), tid: tid.into(), duration: end - start, running, waiting };
                let _ = observations.send(Observation::Usage(start, usage));
            }
        }
        (!before.is_empty()).then(|| self.calm.add(end - start, all_running, all_switches))
    }
}

/// On a crowded machine, the time that passes says little about how much this thread has worked.
fn own_cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Each process's nanoseconds on a CPU.
fn cpu_times_now() -> HashMap<u32, u64> {
    proc::processes().into_iter().filter_map(|pid| Some((pid, proc::cpu_nanos(pid)?))).collect()
}

/// Searches the processes that have been busy since `before` for threads that want a CPU now. Returns the new times.
fn find_rivals(observations: &Sender<Observation>, before: &HashMap<u32, u64>) -> HashMap<u32, u64> {
    let (all, mut count) = (cpu_times_now(), 0);
    for (&pid, &nanos) in &all {
        if pid == std::process::id()
            || nanos.saturating_sub(before.get(&pid).copied().unwrap_or(0)) < BUSY_NANOS
        {
            continue;
        }
        for (tid, thread) in
            proc::threads(pid).into_iter().filter_map(|tid| Some((tid, proc::status(pid, Some(tid))?)))
        {
            count += usize::from(thread.can_run);
            if thread.can_run && count <= MOST_COMPETITORS {
                let rival = CompetingThread { pid: pid.into(), tid: tid.into(), cpu: thread.cpu, name: 0 };
                let _ = observations.send(Observation::CompetingThread(system_nanos(), rival, thread.name));
            }
        }
    }
    all
}
