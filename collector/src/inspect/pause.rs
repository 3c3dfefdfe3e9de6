//! Pauses one thread of another process, so that the program notices nothing but the delay.

use std::io;
use std::time::Duration;

use super::arch::Registers;
use super::blocked::BlockedCall;
use super::ptrace::{Stop, Tracee};

/// The thread goes on when this is dropped.
pub struct Paused {
    pub tid: u32,
    pub tracee: Tracee,
    pub stop: Stop,
    pub registers: Registers,
    /// The call that the pause has cut short, which goes on afterwards.
    pub interrupted: Option<BlockedCall>,
}

impl Paused {
    /// A thread that sleeps where no signal wakes it does not stop, so call this [on a thread of its own](on_own_thread).
    pub fn new(pid: u32, tid: u32) -> io::Result<Self> {
        let tracee = Tracee::seize(tid)?;
        let before = BlockedCall::of(pid, tid);
        tracee.interrupt()?;
        let stop = tracee.wait()?;
        let registers = Registers::read(&tracee).inspect_err(|_| release(&tracee, stop))?;
        let mut paused = Self { tid, tracee, stop, registers, interrupted: None };
        // What SIGSTOP has done to a call is none of our doing.
        if stop != Stop::Suspended {
            paused.interrupted = paused.registers.restart_call(before, stop != Stop::Interrupted);
            if paused.interrupted.is_some() {
                paused.registers.write(&paused.tracee)?;
            }
        }
        Ok(paused)
    }
}

fn release(tracee: &Tracee, stop: Stop) {
    // Only a thread that has been killed refuses. An exec in its process would wait until we have taken note of that.
    if tracee.detach(if let Stop::Signal(signal) = stop { signal } else { 0 }).is_err() {
        let _ = tracee.wait();
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        release(&self.tracee, self.stop);
    }
}

/// Returns what `work` does, or `None` if that takes longer than `patience`. It is then left to finish by itself.
pub fn on_own_thread<T: Send + 'static>(
    patience: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (sender, result) = crossbeam_channel::bounded(1);
    std::thread::Builder::new().name("tracer".into()).spawn(move || sender.send(work()).ok()).ok()?;
    result.recv_timeout(patience).ok()
}
