//! The calls in progress on a thread, mirrored in its ring's header so that one that never returns is seen.
//!
//! Cancellation, exceptions and `siglongjmp` can all leave a hook without passing its end. So nothing
//! here has a destructor, and an abandoned call is recognised later by its stack pointer.
//!
//! Runs in any hook.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use cutrace_ffi::calls;
use cutrace_ffi::wire::functions;
use cutrace_ffi::wire::record::{Kind, UnfinishedCall};
use cutrace_ffi::wire::ring::{Awaited, MAX_OPEN_CALLS};
use cutrace_ffi::wire::session::Source;

use super::current;
use super::thread::Thread;
use crate::sys::{self, kernel};

/// Traced functions leave the rest of the header to the calls inside them, which say more about a hang.
const MAX_OPEN_FUNCTIONS: usize = MAX_OPEN_CALLS - 4;

/// A call that has been entered.
#[derive(Clone, Copy)]
pub struct ActiveCall {
    pub thread: &'static Thread,
    /// The ticks at which the call began, or 0 if nothing was being captured.
    pub start: u64,
    pub nesting: usize,
}

/// `None` if the call is not to be recorded.
#[inline(always)]
pub fn enter(source: Source, name: u16) -> Option<ActiveCall> {
    enter_from(sys::stack_pointer(), source, name)
}

#[inline(always)]
pub fn enter_from(frame: usize, source: Source, name: u16) -> Option<ActiveCall> {
    let thread = current::thread().filter(|thread| thread.records(source))?;
    let calls = &thread.open_calls;
    if calls.depth.get() != 0 {
        thread.abandon_calls_below(frame);
    }
    let (nesting, start) = (calls.depth.get(), if thread.is_capturing() { thread.now() } else { 0 });
    Some(ActiveCall { thread, start, nesting }.publish(frame, name))
}

/// The calling thread's state, if it records this source and has no call open.
#[inline(always)]
pub fn thread_outside_calls(source: Source) -> Option<&'static Thread> {
    current::active().filter(|thread| thread.records(source) && thread.open_calls.depth.get() == 0)
}

/// A short cut for [`enter`], if nothing is being captured and no other call is open.
#[inline(always)]
pub fn enter_if_idle(source: Source, name: u16) -> Option<ActiveCall> {
    let thread = thread_outside_calls(source).filter(|thread| !thread.is_capturing())?;
    Some(ActiveCall { thread, start: 0, nesting: 0 }.publish(sys::stack_pointer(), name))
}

/// A short cut for [`enter`] during a capture, for a thread from [`thread_outside_calls`].
#[inline(always)]
pub fn enter_outermost(thread: &'static Thread, name: u16) -> ActiveCall {
    ActiveCall { thread, start: thread.now(), nesting: 0 }.publish(sys::stack_pointer(), name)
}

/// [`enter_from`] for a traced function. One that lies too deep is timed, and not listed.
#[inline(always)]
pub fn enter_function(thread: &'static Thread, frame: usize, name: u16) -> ActiveCall {
    if thread.open_calls.depth.get() != 0 {
        thread.abandon_calls_below(frame);
    }
    let depth = thread.open_calls.depth.get();
    let nesting = if depth < MAX_OPEN_FUNCTIONS { depth } else { MAX_OPEN_CALLS };
    let start = if thread.is_capturing() { thread.now() } else { 0 };
    ActiveCall { thread, start, nesting }.publish(frame, name)
}

/// [`ActiveCall::leave`] for a traced function. A switch of stacks may have given its place to another call.
#[inline(always)]
pub fn leave_function(thread: &'static Thread, frame: usize, start: u64, nesting: usize) -> Option<u64> {
    let calls = &thread.open_calls;
    let is_listed = nesting < calls.depth.get() && calls.frames.get(nesting).map(Cell::get) == Some(frame);
    ActiveCall { thread, start, nesting: if is_listed { nesting } else { MAX_OPEN_CALLS } }.leave()
}

impl ActiveCall {
    /// Whether it runs inside no other call, apart from those of traced functions.
    pub fn is_outermost(self) -> bool {
        let mut outer = self.thread.ring.header().open_calls.iter().take(self.nesting);
        outer.all(|call| functions::index_of(call.name.load(Relaxed)).is_some())
    }

    #[inline(always)]
    fn publish(self, frame: usize, name: u16) -> Self {
        if let Some(shared) = self.thread.ring.header().open_calls.get(self.nesting) {
            self.thread.open_calls.frames[self.nesting].set(frame);
            self.thread.open_calls.depth.set(self.nesting + 1);
            shared.start_ticks.store(self.start, Relaxed);
            shared.name.store(name.into(), Relaxed);
        }
        self
    }

    /// Says on what the call `name` is about to wait, in case it never returns.
    #[inline(always)]
    pub fn note_awaited(self, name: u16, object: usize, holder: u32) {
        let (awaited, tag) = (&self.thread.ring.header().awaited, Awaited::tag(name, self.nesting));
        awaited.object.store(object as u64, Relaxed);
        awaited.holder_and_tag.store(u64::from(holder) << 32 | u64::from(tag), Relaxed);
    }

    #[inline(always)]
    fn retract(self) {
        if let Some(shared) = self.thread.ring.header().open_calls.get(self.nesting) {
            shared.name.store(0, Relaxed);
            self.thread.open_calls.depth.set(self.nesting);
        }
    }

    /// Leaves a call from [`enter_if_idle`]. Returns false if anything has changed, and
    /// [`Self::leave`] must be called after all.
    #[inline(always)]
    pub fn leave_if_idle(self) -> bool {
        let thread = self.thread;
        let is_idle =
            !thread.is_capturing() && thread.is_in_this_process() && thread.open_calls.depth.get() == 1;
        if is_idle {
            self.retract();
        }
        is_idle
    }

    /// Returns the call's length in ticks, or `None` if no capture saw either end, or it has returned in the
    /// child of a fork or after a detach.
    #[inline(always)]
    pub fn leave(self) -> Option<u64> {
        let thread = self.thread;
        let end = (self.start != 0 || thread.is_capturing()).then(|| thread.now());
        if !thread.is_in_this_process() {
            thread.open_calls.depth.set(self.nesting.min(MAX_OPEN_CALLS));
            return None;
        }
        if thread.open_calls.depth.get() > self.nesting + 1 {
            thread.abandon_calls_to(self.nesting + 1);
        }
        self.retract();
        Some(end?.saturating_sub(self.start))
    }
}

impl Thread {
    /// Whether the innermost call in progress is of this source.
    pub fn is_inside(&self, source: Source) -> bool {
        let innermost =
            self.open_calls.depth.get().checked_sub(1).and_then(|at| self.ring.header().open_calls.get(at));
        innermost
            .and_then(|call| calls::by_wire_name(call.name.load(Relaxed)))
            .is_some_and(|call| call.0 == source)
    }

    /// [`Self::is_inside`], without the calls that were left by a jump.
    #[inline(always)]
    pub fn is_still_inside(&self, source: Source) -> bool {
        self.abandon_calls_below(sys::stack_pointer());
        self.is_inside(source)
    }

    /// A call that is really in progress has its frame above ours, or on another stack.
    #[inline(never)]
    fn abandon_calls_below(&self, frame: usize) {
        let open = self.open_calls.frames.iter().take(self.open_calls.depth.get()).map(Cell::get);
        self.abandon_calls_to(
            open.take_while(|&open| open > frame || kernel::is_beyond_signal_stack(open)).count(),
        );
    }

    pub(super) fn abandon_all_calls(&self) {
        self.abandon_calls_to(0);
        self.function_calls.clear();
    }

    #[inline(never)]
    fn abandon_calls_to(&self, depth: usize) {
        let open = self.ring.header().open_calls.iter().enumerate();
        for (nesting, shared) in open.take(self.open_calls.depth.replace(depth)).skip(depth) {
            let name = shared.name.swap(0, Relaxed);
            if let Some(source) = calls::source_by_wire_name(name) {
                let (number, nesting) = (source as u64, nesting as u64);
                let module = functions::module_of(name);
                let call = UnfinishedCall {
                    name,
                    source: number,
                    nesting,
                    is_abandoned: 1,
                    object: 0,
                    holder: 0,
                    module,
                };
                self.write(source, |writer| {
                    writer.record(Kind::UnfinishedCall, shared.start_ticks.load(Relaxed), &call)
                });
            }
        }
    }
}
