//! Writes the Python stack of the calling thread. That needs no GIL, since only a thread itself changes its frames.
//!
//! Runs in any hook.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32};
use core::time::Duration;
use std::sync::OnceLock;

use bytemuck::Pod;
use cutrace_ffi::python::{GENERATIONS, Interpreter, Layout, MOST_FRAMES, Memory, bucket_of};
use cutrace_ffi::wire::record::Kind;
use cutrace_ffi::wire::session::Source;

use super::python_lines::{Key, KnownLines};
use super::thread::Thread;
use super::writer::Writer;
use crate::sys::own_memory::{self, Direct};
use crate::sys::{self, kernel, mappings};

/// How often the exit looks for the walks in progress to end, at intervals of a millisecond.
const LOOKS_AT_EXIT: u32 = 1000;

pub struct Python {
    pub interpreter: Interpreter,
    pub layout: &'static Layout,
    /// `PyGILState_GetThisThreadState`, which only reads thread-local storage.
    pub this_thread: unsafe extern "C" fn() -> u64,
}

#[repr(align(4096))]
pub struct Generations(pub [AtomicU32; GENERATIONS]);

pub static FREED: Generations = Generations([const { AtomicU32::new(0) }; GENERATIONS]);
static PYTHON: OnceLock<Python> = OnceLock::new();
static IS_ON: AtomicBool = AtomicBool::new(false);
static IS_GUARDED: AtomicBool = AtomicBool::new(false);
/// The walks in progress that use plain loads.
static DIRECT_WALKS: AtomicU32 = AtomicU32::new(0);

/// Where a hook may have been called from.
#[derive(Clone, Copy)]
pub enum Caller {
    /// Code that Python has called, so that the frames are in order.
    Extension,
    /// Perhaps a signal's handler, or the interpreter itself while it changes its frames.
    Anything,
}

/// Returns false if this process has had another interpreter before.
pub fn start(python: Python) -> bool {
    let is_first = PYTHON.set(python).is_ok();
    IS_ON.store(is_first, SeqCst);
    is_first
}

/// After a late start nothing tells us of the interpreter's end, so frames are never read with plain loads.
pub fn start_late(python: Python) {
    IS_GUARDED.store(true, SeqCst);
    PYTHON.get_or_init(|| python);
    IS_ON.store(true, SeqCst);
}

pub fn switch_off() {
    IS_ON.store(false, SeqCst);
}

pub fn python() -> Option<&'static Python> {
    PYTHON.get().filter(|_| IS_ON.load(SeqCst))
}

/// Call before the interpreter frees the frames of its daemon threads, which may still be inside hooks.
pub fn stop() {
    // A walk counts itself and then reads this, so either we wait for it or it does not begin.
    IS_ON.store(false, SeqCst);
    for _ in (0..LOOKS_AT_EXIT).take_while(|_| DIRECT_WALKS.load(SeqCst) != 0) {
        kernel::sleep(Duration::from_millis(1));
    }
}

/// The threads that were walking do not exist in the child of a fork.
pub fn forget_other_threads() {
    DIRECT_WALKS.store(0, SeqCst);
}

/// Writes a record of `fields`, the number of frames, and their lines' numbers. Without frames it is written only if
/// `is_needed_anyway`.
#[inline(never)]
pub fn write(
    thread: &Thread,
    caller: Caller,
    kind: Kind,
    ticks: u64,
    fields: &impl Pod,
    is_needed_anyway: bool,
) {
    if !IS_ON.load(Relaxed) && !is_needed_anyway {
        return;
    }
    thread.write(Source::Python, |writer| {
        let mut numbers = [0; 4 + MOST_FRAMES];
        let count = match caller {
            Caller::Extension if !IS_GUARDED.load(Relaxed) => {
                DIRECT_WALKS.fetch_add(1, SeqCst);
                // SAFETY: the layout has been proved, the frames are in order, and `stop` waits for us.
                let count = walk(writer, &mut unsafe { Direct::new() }, &mut numbers[4..]);
                DIRECT_WALKS.fetch_sub(1, SeqCst);
                count
            }
            Caller::Extension | Caller::Anything => {
                walk(writer, &mut own_memory::guarded(), &mut numbers[4..])
            }
        }?;
        if count == 0 && !is_needed_anyway {
            return Some(());
        }
        numbers[0] = count as u16;
        let fields = bytemuck::cast_slice(core::slice::from_ref(fields));
        writer.fields_and_text(kind, ticks, fields, bytemuck::cast_slice(&numbers[..4 + count]))
    });
}

/// Fills `numbers`, and returns how many frames there are. That is 0 if they cannot be read, and `None` if there is no room.
#[inline(always)]
fn walk(writer: Writer, memory: &mut impl Memory, numbers: &mut [u16]) -> Option<usize> {
    let Some(Python { interpreter, layout, this_thread }) = python() else { return Some(0) };
    // SAFETY: the interpreter has not ended.
    let state @ 1.. = (unsafe { this_thread() }) else { return Some(0) };
    // SAFETY: the guard of `writer` makes this the table's only user.
    let lines = unsafe { &mut *known_lines(writer.thread)? };
    lines.make_room();
    let (mut count, mut is_full) = (0, false);
    let walked = layout.walk(memory, state, |memory, frame| {
        *numbers.get_mut(count)? = lines.number_of(
            Key::new(frame, FREED.0[bucket_of(frame.code)].load(Relaxed)),
            |mut text| layout.describe(interpreter, memory, frame, &mut text),
            |number, text| {
                let sent =
                    writer.fields_and_text(Kind::PythonLine, 0, &[number.into(), text.len() as u64], text);
                is_full = sent.is_none();
                sent
            },
        )?;
        count += 1;
        Some(())
    });
    (!is_full).then_some(if walked.is_some() { count } else { 0 })
}

#[inline(always)]
fn known_lines(thread: &Thread) -> Option<*mut KnownLines> {
    if thread.python_lines.get().is_null() {
        sys::out_of_line(|| {
            mappings::check_room(size_of::<KnownLines>(), true).ok()?;
            thread.python_lines.set(mappings::map_private(size_of::<KnownLines>()).ok()?.cast());
            Some(())
        })?;
    }
    Some(thread.python_lines.get())
}
