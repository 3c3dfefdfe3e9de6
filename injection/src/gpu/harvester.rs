//! Our one thread in a process that uses CUDA. It alone waits for the GPU, so the program's threads can give up
//! on it, and need no lock to ask.
//!
//! `ask` runs in any hook.

use core::ptr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use cutrace_ffi::Ptr;
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::ticks::system_nanos;
use rustix::thread::futex;

use super::{Timer, cupti, driver, events, wait_until};
use crate::runtime::thread::Thread;
use crate::runtime::{current, process};
use crate::sys::kernel;

const INTERVAL: Duration = Duration::from_millis(200);
/// How long a thread of the program waits for ours.
const PATIENCE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// A thread needs the events of work that has finished.
    PoolEmpty,
    /// All that has finished must be written, since the program may be killed next.
    ProfilerStop,
    ContextEnd,
    HandOver,
    /// The exec may fail, so nothing is given up for it.
    Exec,
    Exit,
}

impl Occasion {
    /// How long to wait for work that is running. A kernel may run for ever, and untraced, the end of a
    /// process would not wait at all.
    pub(super) fn grace(self) -> Duration {
        Duration::from_millis(if matches!(self, Self::Exec | Self::Exit) { 500 } else { 3000 })
    }
}

/// Those that call for more than the usual harvest.
const OCCASIONS: [Occasion; 5] =
    [Occasion::ProfilerStop, Occasion::ContextEnd, Occasion::HandOver, Occasion::Exec, Occasion::Exit];
const TIMERS: [&dyn Timer; 2] = [&cupti::CuptiTimer, &events::EventTimer];

/// A bit for each occasion that has been asked for.
static WANTED: AtomicU32 = AtomicU32::new(0);
/// Two futexes: the last ticket that was taken, and the last that was served.
static ASKED: AtomicU32 = AtomicU32::new(0);
static SERVED: AtomicU32 = AtomicU32::new(0);

/// Returns the error number if there can be no thread.
pub(super) fn start() -> Result<(), i32> {
    let mut handle = 0;
    // The thread inherits the mask, and so never takes one of the program's signals.
    // SAFETY: `run` has a thread's signature and ignores its argument.
    match kernel::without_signals(|| unsafe {
        libc::pthread_create(&mut handle, ptr::null(), run, ptr::null_mut())
    }) {
        0 => Ok(()),
        errno => Err(errno),
    }
}

/// Has a harvest start soon.
pub(super) fn hurry() -> u32 {
    let ticket = ASKED.fetch_add(1, SeqCst).wrapping_add(1);
    let _ = futex::wake(&ASKED, futex::Flags::PRIVATE, 1);
    ticket
}

pub(super) fn ask(occasion: Occasion) {
    WANTED.fetch_or(1 << occasion as u32, SeqCst);
    let (ticket, deadline) = (hurry(), system_nanos() + PATIENCE.as_nanos() as u64);
    while let served = SERVED.load(SeqCst)
        && (served.wrapping_sub(ticket) as i32) < 0
        && system_nanos() < deadline
    {
        let _ = futex::wait(&SERVED, futex::Flags::PRIVATE, served, Some(&kernel::timespec(INTERVAL)));
    }
}

extern "C" fn run(_: Ptr) -> Ptr {
    let _ = rustix::thread::set_name(c"cutrace-gpu");
    kernel::leave_real_time();
    let thread = current::thread();
    let deadlines = || thread.map_or(0, |thread| thread.session().gpu_deadlines());
    let mut deadlines_seen = deadlines();
    loop {
        let ticket = ASKED.load(SeqCst);
        let wanted = WANTED.swap(0, SeqCst);
        // After the exit handler, the driver may be gone. After a failure, only a hand-over matters.
        let is_needed =
            super::timing().is_some() && !process::is_off() || cupti::is_subscribed() && wanted != 0;
        if let Some(thread) = thread.filter(|_| is_needed) {
            let is_overdue = core::mem::replace(&mut deadlines_seen, deadlines()) != deadlines_seen;
            current::hidden(|| driver::beside_captures(|| serve(thread, wanted, is_overdue)));
        }
        SERVED.store(ticket, SeqCst);
        let _ = futex::wake(&SERVED, futex::Flags::PRIVATE, i32::MAX as u32);
        let _ = futex::wait(&ASKED, futex::Flags::PRIVATE, ticket, Some(&kernel::timespec(INTERVAL)));
    }
}

fn serve(thread: &Thread, wanted: u32, is_overdue: bool) {
    cupti::follow_gate(thread);
    if is_overdue {
        cupti::force_out_overdue(thread);
    }
    for occasion in OCCASIONS.into_iter().filter(|&occasion| wanted & 1 << occasion as u32 != 0) {
        if occasion == Occasion::HandOver {
            cupti::stop_timing(thread);
        }
        let arose_at = thread.now();
        for timer in TIMERS {
            wait_until(occasion.grace(), || {
                timer.harvest(thread).is_none() || !timer.must_wait(occasion, arose_at)
            });
            timer.conclude(thread, occasion, arose_at);
        }
    }
    let start = thread.now();
    let all_read_before = TIMERS.iter().filter_map(|timer| timer.harvest(thread)).fold(start, u64::min);
    thread.notify(NoticeKind::GpuWorkRead, 0, b"", all_read_before);
}
