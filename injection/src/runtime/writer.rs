//! Writing records: the re-entry guard, and what happens when the ring is full.
//!
//! Runs in any hook.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;
use core::time::Duration;

use bytemuck::Pod;
use cutrace_ffi::wire::notice::{Notice, NoticeKind};
use cutrace_ffi::wire::record::{self, Head, Kind, MAX_NAME_BYTES, OsCall, Overhead, PackedLaunch};
use cutrace_ffi::wire::session::Source;
use cutrace_ffi::wire::ticks::{TickSource, system_nanos};

use super::arena::Shortage;
use super::failure;
use super::thread::Thread;
use crate::sys::{self, kernel};

const WAKE_BACKLOG_BYTES: u64 = 512 << 10;
/// A thread that waits for room looks ever less often, or hundreds of them would keep the collector off the CPU.
const FIRST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// Routine work of ours is recorded as overhead if it takes this long.
const NOTICEABLE: Duration = Duration::from_micros(100);
/// Ends a wait on a collector that is alive but never drains this ring.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// The kernel's signal frame is larger than this on both architectures.
const SIGNAL_FRAME_BYTES: usize = 768;

const LINE_WORDS: usize = 8;
const MAX_LINES_AHEAD: usize = 3;
const WORDS_AHEAD: usize = 16 * LINE_WORDS;

/// Proof that the re-entry guard is held. Its methods return `None` when the ring has no room.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub(super) thread: &'a Thread,
    /// See [`Thread::write_quickly`]. It is a constant wherever a writer is inlined.
    pub is_quick: bool,
}

impl Thread {
    /// Runs `records` under the guard. If they cannot all be written, counts one loss for `source`.
    #[inline(always)]
    pub fn write(&self, source: Source, records: impl FnOnce(Writer) -> Option<()>) -> bool {
        let frame = sys::stack_pointer();
        if self.is_interrupted() {
            self.count_loss(source);
            return false;
        }
        self.writing.set(frame);
        compiler_fence(SeqCst);
        let written = records(Writer { thread: self, is_quick: false }).is_some();
        compiler_fence(SeqCst);
        self.writing.set(0);
        if !written {
            self.count_loss(source);
        }
        compiler_fence(SeqCst);
        if self.postponed_count.get() != 0 {
            self.write_postponed();
        }
        written
    }

    /// [`Self::write`] for the usual case, in which no function need be called and so no register saved. The writer gives
    /// `None` for a new name or a full chunk. Nothing is lost then: the caller starts again, with `write`.
    ///
    /// Its `now` is the CPU's counter, and so is right only if [`Self::records_quickly`].
    #[inline(always)]
    pub fn write_quickly(&self, record: impl FnOnce(Writer) -> Option<()>) -> Option<()> {
        if self.writing.get() != 0 {
            return None;
        }
        self.writing.set(sys::stack_pointer());
        compiler_fence(SeqCst);
        let outcome = record(Writer { thread: self, is_quick: true });
        compiler_fence(SeqCst);
        self.writing.set(0);
        compiler_fence(SeqCst);
        outcome
    }

    /// Must follow a quick write that has succeeded. It passes the hook's result on, so that its rare call is a jump.
    #[inline(always)]
    pub fn after_quick_write<T>(&self, result: T) -> T {
        if self.postponed_count.get() == 0 {
            return result;
        }
        sys::out_of_line(move || {
            self.write_postponed();
            core::hint::black_box(result)
        })
    }

    pub fn notify(&self, kind: NoticeKind, value: u64, text: &[u8], ticks: u64) {
        self.write(Source::Tracer, |writer| writer.notice(kind, value, text, ticks));
    }

    /// Whether this is a signal handler that cannot write.
    #[inline(always)]
    pub fn is_interrupted(&self) -> bool {
        self.writing.get() != 0 && self.interrupts_a_write(sys::stack_pointer())
    }

    /// Tells a signal handler inside a write from a write that `siglongjmp` left behind.
    #[cold]
    fn interrupts_a_write(&self, frame: usize) -> bool {
        let holder = self.writing.get();
        frame + SIGNAL_FRAME_BYTES < holder || kernel::is_beyond_signal_stack(holder)
    }

    /// Keeps an OS call that a signal handler made inside a write, which adds it when it ends. A shell's handler
    /// of SIGCHLD does this all the time.
    #[cold]
    pub fn postpone(&self, start: u64, call: OsCall) {
        kernel::without_signals(|| match self.postponed.get(self.postponed_count.get() as usize) {
            Some(slot) => {
                slot.set((start, call));
                self.set_postponed_count(self.postponed_count.get() + 1);
            }
            None => self.count_loss(Source::Osrt),
        });
    }

    #[cold]
    #[inline(never)]
    fn write_postponed(&self) {
        // The child of a fork inside a handler must leave the postponed calls to its parent.
        if !self.is_in_this_process() {
            return;
        }
        kernel::without_signals(|| {
            let calls = self.postponed.iter().take(self.postponed_count.get() as usize);
            self.set_postponed_count(0);
            for (start, call) in calls.map(Cell::get) {
                self.write(Source::Osrt, |writer| writer.record(Kind::OsCall, start, &call));
            }
        });
    }

    fn set_postponed_count(&self, count: u32) {
        self.postponed_count.set(count);
        self.ring.header().postponed_count.store(count, Relaxed);
    }

    #[cold]
    pub(super) fn count_loss(&self, source: Source) {
        self.ring.header().dropped[source as usize].fetch_add(1, Relaxed);
    }
}

impl Writer<'_> {
    #[inline(always)]
    pub fn now(self) -> u64 {
        if self.is_quick { TickSource::CpuCounter.now() } else { self.thread.now() }
    }

    /// A record of 16 bytes. `ticks` is read once there is room, so that a wait is not part of a range.
    #[inline(always)]
    pub fn short(self, kind: Kind, a: u16, b: u32, ticks: impl FnOnce() -> u64) -> Option<()> {
        let room = self.reserve(2)?;
        // SAFETY: two words were reserved.
        unsafe { room.cast::<[u64; 2]>().write([Head::short(kind, a, b).0, ticks()]) };
        self.thread.ring.commit(2);
        Some(())
    }

    /// A record's trailing zeros are written too, though not committed, because a copy of a known size needs no call.
    #[inline(always)]
    pub fn record<Record: Pod>(self, kind: Kind, ticks: u64, record: &Record) -> Option<()> {
        self.record_under(Head::new(kind, 2 + record::to_fields(record).len()), ticks, record)
    }

    #[inline(always)]
    pub fn packed_launch(self, kind: Kind, ticks: u64, launch: &PackedLaunch) -> Option<()> {
        self.record_under(Head::of_packed_launch(kind), ticks, launch)
    }

    #[inline(always)]
    fn record_under<Record: Pod>(self, head: Head, ticks: u64, record: &Record) -> Option<()> {
        let room = self.reserve(2 + size_of::<Record>() / 8)?;
        // SAFETY: that many words were reserved, and a record is made of words.
        unsafe {
            room.cast::<[u64; 2]>().write([head.0, ticks]);
            room.add(2).cast::<Record>().write(*record);
        }
        self.thread.ring.commit(head.words());
        Some(())
    }

    #[inline(always)]
    pub fn fields(self, kind: Kind, ticks: u64, fields: &[u64]) -> Option<()> {
        self.fields_and_text(kind, ticks, fields, &[])
    }

    pub fn notice(self, kind: NoticeKind, value: u64, text: &[u8], ticks: u64) -> Option<()> {
        let text = &text[..text.len().min(MAX_NAME_BYTES)];
        let notice = Notice { kind: kind as u64, value, text_len: text.len() as u64 };
        self.fields_and_text(Kind::Notice, ticks, bytemuck::cast_slice(&[notice]), text)
    }

    /// Records that we have held the thread up since `start`.
    pub(super) fn overhead(self, cause: Overhead, start: u64) -> Option<()> {
        self.fields(Kind::Overhead, start, &[self.now().wrapping_sub(start), cause as u64])
    }

    pub(super) fn overhead_if_long(self, cause: Overhead, start: u64) -> Option<()> {
        let is_long = self.now().wrapping_sub(start) >= self.thread.ticks_in(NOTICEABLE);
        if is_long { self.overhead(cause, start) } else { Some(()) }
    }

    #[inline(always)]
    pub(super) fn fields_and_text(self, kind: Kind, ticks: u64, fields: &[u64], text: &[u8]) -> Option<()> {
        let words = 2 + fields.len() + text.len().div_ceil(8);
        let room = self.reserve(words)?;
        // SAFETY: that many words were reserved.
        unsafe {
            room.cast::<[u64; 2]>().write([Head::new(kind, words).0, ticks]);
            room.add(2).copy_from_nonoverlapping(fields.as_ptr(), fields.len());
            room.add(2 + fields.len()).cast::<u8>().copy_from_nonoverlapping(text.as_ptr(), text.len());
        }
        self.thread.ring.commit(words);
        Some(())
    }

    /// A record that ends with up to `most` words, of which `fill` writes some and returns how many.
    pub(super) fn record_and_words(
        self,
        kind: Kind,
        ticks: u64,
        record: &impl Pod,
        most: usize,
        fill: impl FnOnce(*mut u64) -> usize,
    ) -> Option<()> {
        let fields: &[u64] = bytemuck::cast_slice(core::slice::from_ref(record));
        let room = self.reserve(2 + fields.len() + most)?;
        // SAFETY: that many words were reserved.
        unsafe {
            let words = 2 + fields.len() + fill(room.add(2 + fields.len())).min(most);
            room.cast::<[u64; 2]>().write([Head::new(kind, words).0, ticks]);
            room.add(2).copy_from_nonoverlapping(fields.as_ptr(), fields.len());
            self.thread.ring.commit(words);
        }
        Some(())
    }

    #[inline(always)]
    fn reserve(self, words: usize) -> Option<*mut u64> {
        let room = match self.thread.ring.reserve(words) {
            Some(room) => room,
            None if self.is_quick => return None,
            None => self.reserve_slowly(words)?,
        };
        // The collector's core has these lines. Otherwise the program's next lock would wait for our stores to get them.
        for line in 0..words.div_ceil(LINE_WORDS).min(MAX_LINES_AHEAD) {
            sys::prepare_to_write(room.wrapping_add(WORDS_AHEAD + line * LINE_WORDS));
        }
        Some(room)
    }

    #[cold]
    #[inline(never)]
    fn reserve_slowly(self, words: usize) -> Option<*mut u64> {
        failure::shielded(|| self.reserve_in_next_chunk(words))?
    }

    fn reserve_in_next_chunk(self, words: usize) -> Option<*mut u64> {
        let thread = self.thread;
        let tail = thread.ring.tail().max(1);
        if tail == thread.gave_up_at.get() || !thread.is_in_this_process() {
            return None;
        }
        let start = self.now();
        if let Err(cause) = self.next_chunk() {
            let can_wait = self.can_wait();
            if !can_wait || !self.wait_for_room() {
                thread.gave_up_at.set(tail);
                if can_wait {
                    thread.unrecorded_wait.set([start, self.now().wrapping_sub(start)]);
                }
                if thread.is_in_this_process() {
                    thread.image.session.wake_collector();
                }
                return None;
            }
            self.overhead(cause, start)?;
        } else {
            if thread.ring.backlog_bytes() > WAKE_BACKLOG_BYTES {
                thread.image.session.wake_collector();
            }
            self.overhead_if_long(Overhead::RingGrowth, start)?;
        }
        if let [start @ (1..), duration] = thread.unrecorded_wait.take() {
            self.fields(Kind::Overhead, start, &[duration, Overhead::RingFull as u64])?;
        }
        thread.ring.reserve(words)
    }

    /// The error is what a wait for room would be charged to.
    fn next_chunk(self) -> Result<(), Overhead> {
        let (image, mut cause) = (self.thread.image, Overhead::RingFull);
        let has_room = self.thread.ring.next_chunk(|backlog| {
            let borrowed = image.arena.borrow(image.session.ring_budget(), backlog, || self.can_wait());
            if matches!(borrowed, Err(Shortage::Growing)) {
                cause = Overhead::RingGrowth;
            }
            borrowed.ok()
        });
        if has_room { Ok(()) } else { Err(cause) }
    }

    fn can_wait(self) -> bool {
        self.thread.settings().overflow_millis != 0 && !kernel::thread_is_real_time()
    }

    /// Returns whether there is room now.
    fn wait_for_room(self) -> bool {
        let session = self.thread.image.session;
        let stall = Duration::from_millis(session.settings.overflow_millis.into());
        let deadline = system_nanos() + MAX_WAIT.max(stall).as_nanos() as u64;
        let mut pause = FIRST_PAUSE;
        session.wait_on_collector(stall, || {
            kernel::sleep(pause);
            pause = LONGEST_PAUSE.min(pause + pause / 4);
            // A signal handler may have forked while we slept.
            if !self.thread.is_in_this_process() {
                Some(false)
            } else if self.next_chunk().is_ok() {
                Some(true)
            } else {
                (session.is_drained() || system_nanos() > deadline).then_some(false)
            }
        })
    }
}
