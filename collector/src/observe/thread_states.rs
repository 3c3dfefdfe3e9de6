//! Each thread's latest context switch.

use cutrace_format::observed::{Switch, ThreadState};
use hashbrown::HashMap;

#[derive(Default)]
pub struct ThreadStates {
    /// By tid, each with its time.
    latest: HashMap<u64, (u64, Switch)>,
    running: u64,
}

impl ThreadStates {
    /// How many threads are on a CPU.
    pub fn running(&self) -> u64 {
        self.running
    }

    /// Returns for how long the thread was preempted, if that has just ended.
    pub fn add(&mut self, time: u64, switch: Switch) -> Option<u64> {
        let is_running = |switch: &Switch| u64::from(switch.state == ThreadState::Running as u64);
        self.running += is_running(&switch);
        let (since, before) = if switch.state == ThreadState::Ended as u64 {
            self.latest.remove(&switch.tid)
        } else {
            self.latest.insert(switch.tid, (time, switch))
        }?;
        self.running -= is_running(&before);
        (before.state == ThreadState::Preempted as u64).then(|| time.saturating_sub(since))
    }

    /// Each thread's state once more, which tells a reader that it has lasted until this time.
    pub fn confirmed_at(self, time: u64) -> Vec<(u64, Switch)> {
        self.latest.into_values().map(|(_, switch)| (time, switch)).collect()
    }
}
