//! What only /proc tells: the threads' times where perf events are refused, and who else wants the CPUs.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use cutrace_ffi::wire::ticks::system_nanos;
use cutrace_format::observed::{CompetingThread, Usage};
use hashbrown::HashMap;

use super::observation::Observation;
use super::proc;
use super::shared::Shared;
use crate::diagnostics::observing;

const INTERVAL: Duration = Duration::from_millis(100);
/// With many threads or processes it looks less often, so as to rest this many times as long as it works.
const REST_FACTOR: u32 = 300;
const LONGEST_REST: Duration = Duration::from_secs(5);
/// Competing threads are looked for once threads have been kept from a CPU for one part in this many of the time.
const PRESSURE: u64 = 20;
const MOST_COMPETITORS: usize = 64;

pub(super) fn watch_threads(shared: &Shared, observations: &Sender<Observation>, is_coarse: bool) {
    if is_coarse && proc::run_and_wait(std::process::id(), std::process::id()).is_none() {
        let _ = observations.send(Observation::Finding(observing::no_thread_times()));
        return;
    }
    let (mut times, mut cpu_times, mut last, mut next_search) =
        (HashMap::new(), HashMap::new(), system_nanos(), Instant::now());
    shared.poller.get_or_init(std::thread::current);
    while !shared.is_over.load(Relaxed) {
        let is_calm = || !is_coarse && shared.preempted_nanos.load(Relaxed) == 0;
        if is_calm() && shared.rest_while(is_calm) {
            last = system_nanos() - INTERVAL.as_nanos() as u64;
        }
        if shared.is_off() && shared.rest_while(|| shared.is_off()) {
            (times, last) = (HashMap::new(), system_nanos());
        }
        let (began, now) = (Instant::now(), system_nanos());
        if is_coarse {
            times = read_times(shared, observations, &times, (last, now));
        }
        let rest = (began.elapsed() * REST_FACTOR).clamp(INTERVAL, LONGEST_REST);
        let elapsed = now - std::mem::replace(&mut last, now);
        if shared.preempted_nanos.swap(0, Relaxed) > elapsed / PRESSURE && began >= next_search {
            cpu_times = find_rivals(observations, &cpu_times);
            next_search = began + (began.elapsed() * REST_FACTOR / 3).min(LONGEST_REST);
        }
        std::thread::sleep(rest);
    }
}

fn read_times(
    shared: &Shared,
    observations: &Sender<Observation>,
    before: &HashMap<u32, [u64; 2]>,
    (start, end): (u64, u64),
) -> HashMap<u32, [u64; 2]> {
    let (pids, mut all) = (shared.pids.lock().clone(), HashMap::new());
    for (pid, tid) in
        pids.into_iter().flat_map(|pid| proc::threads(pid).into_iter().map(move |tid| (pid, tid)))
    {
        let Some(times) = proc::run_and_wait(pid, tid) else { continue };
        all.insert(tid, times);
        if let Some(old) = before.get(&tid).filter(|&old| *old != times) {
            let [running, waiting] = [0, 1].map(|at| times[at].saturating_sub(old[at]));
            shared.preempted_nanos.fetch_add(waiting, Relaxed);
            let usage = Usage { pid: pid.into(), tid: tid.into(), duration: end - start, running, waiting };
            let _ = observations.send(Observation::Usage(start, usage));
        }
    }
    all
}

/// Returns each process's time on a CPU. Those whose time has grown are searched for threads that want one now.
fn find_rivals(observations: &Sender<Observation>, before: &HashMap<u32, u64>) -> HashMap<u32, u64> {
    let (mut all, mut count) = (HashMap::new(), 0);
    for (pid, process) in
        proc::processes().into_iter().filter_map(|pid| Some((pid, proc::status(pid, None)?)))
    {
        all.insert(pid, process.cpu_time);
        if pid == std::process::id()
            || before.get(&pid).map_or(!process.can_run, |&old| old == process.cpu_time)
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
