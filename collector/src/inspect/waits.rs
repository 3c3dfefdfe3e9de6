//! The waits that threads were in before an attach. No hook has seen them begin.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use super::blocked::BlockedCall;
use crate::observe::proc::{self, StatusFile};

/// A thread that blocks more often between two looks is looping, and has not only been paused for its stack.
const MOST_PAUSES: u64 = 8;

pub struct EarlierWait {
    pub tid: u32,
    /// A name from the table of OS calls.
    pub name: &'static str,
    /// The address of its mutex or futex, and the tid that holds the mutex, or 0.
    pub object: u64,
    pub holder: u32,
    call: BlockedCall,
    /// How often the thread had blocked at the last look.
    times_blocked: Option<u64>,
}

fn times_blocked(tid: u32) -> Option<u64> {
    StatusFile::read(tid)?.number("voluntary_ctxt_switches")
}

/// The tid in a contended pthread mutex, as its process numbers it. `None` if the futex is something else.
fn mutex_holder(memory: &File, call: &BlockedCall) -> Option<u32> {
    const CONTENDED: u32 = 2;
    let mut words = [0u32; 4];
    memory.read_exact_at(bytemuck::cast_slice_mut(&mut words), call.arguments[0]).ok()?;
    let [state, _, holder, users] = words;
    (!call.is_plain_wait() && call.arguments[2] as u32 == CONTENDED && state == CONTENDED && users > 0)
        .then_some(holder)
}

impl EarlierWait {
    /// Call before any thread is paused, which would hide the names of some calls.
    pub fn all_of(pid: u32) -> Vec<Self> {
        let memory = proc::live_thread(pid).and_then(|via| File::open(format!("/proc/{via}/mem")).ok());
        let tids = proc::tids_by_own_number(pid);
        let describe = |tid| {
            let call = BlockedCall::of(pid, tid)?;
            let mut wait = Self { tid, name: call.name()?, object: 0, holder: 0, call, times_blocked: None };
            if call.number == libc::SYS_futex {
                wait.object = call.arguments[0];
                if let Some(&holder) =
                    memory.as_ref().and_then(|memory| tids.get(&mutex_holder(memory, &call)?))
                {
                    (wait.name, wait.holder) = ("pthread_mutex_lock", holder);
                }
            }
            Some(wait)
        };
        let is_programs =
            |&tid: &u32| proc::status(pid, Some(tid)).is_some_and(|status| !status.is_our_thread());
        proc::threads(pid).into_iter().filter(is_programs).filter_map(describe).collect()
    }

    /// Whether the thread is still in it. One that has just been paused gets until `deadline` to fall asleep again.
    pub fn goes_on(&mut self, pid: u32, deadline: Instant) -> bool {
        let can_run = || proc::status(pid, Some(self.tid)).is_some_and(|status| status.can_run);
        while can_run() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
        }
        let before = std::mem::replace(&mut self.times_blocked, times_blocked(self.tid));
        let is_same = |now: BlockedCall| now.arguments == self.call.arguments && now.stack == self.call.stack;
        BlockedCall::of(pid, self.tid).is_some_and(is_same)
            && before.is_none_or(|before| self.times_blocked <= Some(before + MOST_PAUSES))
    }
}
