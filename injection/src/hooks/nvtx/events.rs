//! Marks and ranges, in every case. [`super::quick`] takes the usual pushes and pops before they come here.
//!
//! Runs in NVTX calls, without heap, lock or system call, except at the edge of a capture range.

use core::ffi::c_int;
use core::sync::atomic::AtomicU64;

use cutrace_ffi::Text;
use cutrace_ffi::nvtx::{NO_DEPTH, POP_FAILED};
use cutrace_ffi::wire::kept::KeptRange;
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::record::{Annotation, Kind, MAX_SHORT_DEPTH};
use cutrace_ffi::wire::session::Source;
use cutrace_ffi::wire::window::Holder;

use super::domain::Domain;
use super::message::EventDescription;
use crate::hooks::control;
use crate::runtime::thread::{RangeStack, Thread};
use crate::runtime::writer::Writer;
use crate::runtime::{current, notify_once};

/// A fork inherits the counter, so a child's ranges cannot be taken for those that its parent started.
static RANGE_IDS: AtomicU64 = AtomicU64::new(0);
/// Set in the id that the program gets for a start/end range that holds a window open.
const HOLDS_WINDOW: u64 = 1 << 62;

/// # Safety
/// `description` is as the program passed it.
#[inline(always)]
pub(super) unsafe fn annotation_in(
    domain: Domain,
    description: impl EventDescription,
    writer: Writer,
) -> Option<Annotation> {
    // SAFETY: the caller's promise.
    Some(Annotation { domain: domain.name(writer)?.into(), ..unsafe { description.annotation(writer) }? })
}

pub unsafe extern "C" fn mark<T: EventDescription>(description: T) {
    // SAFETY: the program's own argument.
    unsafe { mark_in(Domain::DEFAULT, description) }
}

/// # Safety
/// `description` is as the program passed it.
#[inline(always)]
pub unsafe fn mark_in<T: EventDescription>(domain: Domain, description: T) {
    let Some(thread) = current::thread().filter(|thread| thread.is_capturing() && domain.is_recorded(thread))
    else {
        return;
    };
    thread.write(Source::Nvtx, |writer| {
        // SAFETY: the program's own argument.
        let annotation = unsafe { annotation_in(domain, description, writer) }?;
        description.write(writer, Kind::Mark, &annotation)
    });
}

/// Opens a window, if this is the capture range.
///
/// # Safety
/// `description` is as the program passed it.
#[inline(never)]
unsafe fn hold_window(
    thread: &Thread,
    domain: Domain,
    description: impl EventDescription,
    ticket: i32,
) -> bool {
    let mut is_capture_range = false;
    if thread.session().awaits(Holder::NvtxRange) && domain.has_capture_range(thread) {
        thread.write(Source::Tracer, |writer| {
            // SAFETY: the caller's promise.
            is_capture_range = writer.is_capture_name(unsafe { description.annotation(writer) }?.name);
            Some(())
        });
    }
    is_capture_range && control::hold_window(ticket)
}

pub unsafe extern "C" fn start<T: EventDescription>(description: T) -> u64 {
    // SAFETY: the program's own argument.
    unsafe { start_in(Domain::DEFAULT, description) }
}

/// A start/end range is written even outside a capture: any thread may end it, so none can keep it.
///
/// # Safety
/// `description` is as the program passed it.
#[inline(always)]
pub unsafe fn start_in<T: EventDescription>(domain: Domain, description: T) -> u64 {
    let Some(thread) = current::thread() else { return 0 };
    let range_id = thread.range_ids.next(&RANGE_IDS);
    // SAFETY: the program's own argument.
    let flag = if thread.has_nvtx_filter()
        && unsafe { hold_window(thread, domain, description, Holder::NvtxRange.ticket(true, range_id)) }
    {
        HOLDS_WINDOW
    } else {
        0
    };
    if !domain.is_recorded(thread) {
        return range_id | flag;
    }
    thread.write(Source::Nvtx, |writer| {
        // SAFETY: the program's own argument.
        let annotation = unsafe { annotation_in(domain, description, writer) }?;
        description.write(writer, Kind::RangeStart, &Annotation { range_id, ..annotation })
    });
    range_id | flag
}

/// Whatever comes with the end of a range.
pub trait RangeEnd: Copy {
    fn write_pop(self, writer: Writer, domain: u16, depth: u32, ticks: u64) -> Option<()>;
    fn write_end(self, writer: Writer, id: u64, ticks: u64) -> Option<()>;
}

#[derive(Clone, Copy)]
struct PlainEnd;

impl RangeEnd for PlainEnd {
    #[inline(always)]
    fn write_pop(self, writer: Writer, domain: u16, depth: u32, ticks: u64) -> Option<()> {
        writer.short(Kind::Pop, domain, depth, || ticks)
    }

    #[inline(always)]
    fn write_end(self, writer: Writer, id: u64, ticks: u64) -> Option<()> {
        writer.fields(Kind::RangeEnd, ticks, &[id])
    }
}

pub extern "C" fn end(flagged_id: u64) {
    end_range(flagged_id, PlainEnd);
}

#[inline(always)]
pub fn end_range(flagged_id: u64, end: impl RangeEnd) {
    let id = flagged_id & !HOLDS_WINDOW;
    if let Some(thread) = current::thread().filter(|_| id != 0) {
        let now = thread.now();
        thread.write(Source::Tracer, |writer| end.write_end(writer, id, now));
    }
    if flagged_id != id {
        control::release_window(Holder::NvtxRange.ticket(true, id));
    }
}

pub extern "C" fn end_in(_: Domain, id: u64) {
    end(id);
}

/// A depth alone would pair a push with a later range's pop, if all between them were dropped.
#[inline(always)]
fn report_lost_pops(domain: Domain, ranges: &RangeStack, thread: &Thread, writer: Writer) -> Option<()> {
    ranges
        .pops_lost_from
        .get()
        .checked_sub(1)
        .map_or(Some(()), |depth| write_lost_pops(domain, depth, thread, writer))
}

#[cold]
#[inline(never)]
fn write_lost_pops(domain: Domain, depth: u32, thread: &Thread, writer: Writer) -> Option<()> {
    writer.short(Kind::PopsLost, domain.name(writer)?, depth, || thread.now())?;
    domain.ranges(thread).pops_lost_from.set(0);
    Some(())
}

/// # Safety
/// `description` is as the program passed it.
#[inline(always)]
unsafe fn open_range(
    domain: Domain,
    description: impl EventDescription,
    write: impl FnOnce(Writer, u32) -> Option<()>,
) -> c_int {
    let Some(thread) = current::thread() else { return NO_DEPTH };
    let ranges = domain.ranges(thread);
    let depth = ranges.depth.replace(ranges.depth.get().saturating_add(1));
    if depth >= MAX_SHORT_DEPTH {
        thread.write(Source::Nvtx, |writer| nested_too_deep(depth, writer));
    } else if thread.is_fast_path() {
        thread.write(
            Source::Nvtx,
            #[inline(always)]
            |writer| {
                report_lost_pops(domain, ranges, thread, writer)?;
                write(writer, depth)
            },
        );
    } else {
        // SAFETY: the caller's promise.
        unsafe { open_range_slow(thread, domain, depth, description) };
    }
    depth as c_int
}

/// # Safety
/// `description` is as the program passed it.
#[inline(never)]
unsafe fn open_range_slow(thread: &Thread, domain: Domain, depth: u32, description: impl EventDescription) {
    let position = thread.ring_position();
    if thread.has_nvtx_filter() {
        if thread.holding_range.get() == [0; 2]
            // SAFETY: the caller's promise.
            && unsafe { hold_window(thread, domain, description, thread.ticket()) }
        {
            thread.holding_range.set([domain.index() as u32, depth + 1]);
        }
        if !domain.is_recorded(thread) {
            return;
        }
    }
    thread.write(Source::Nvtx, |writer| {
        report_lost_pops(domain, domain.ranges(thread), thread, writer)?;
        // SAFETY: the caller's promise.
        let annotation = unsafe { annotation_in(domain, description, writer) }?;
        // A range with a new name is written, so that the collector can list the ranges that there were.
        let may_keep = !thread.is_capturing() && thread.ring_position() == position;
        if may_keep && writer.keep(KeptRange::new(annotation.name as u16, annotation.domain as u16, depth)) {
            return Some(());
        }
        writer.spill_kept();
        description.write(writer, Kind::Push, &Annotation { depth: depth.into(), ..annotation })
    });
}

#[inline(never)]
pub unsafe extern "C" fn push_text(text: Text) -> c_int {
    // SAFETY: the program's own argument.
    unsafe {
        open_range(Domain::DEFAULT, text, |writer, depth| {
            writer.short(Kind::Push, writer.name_of(text)?, depth, || writer.now())
        })
    }
}

pub unsafe extern "C" fn push<T: EventDescription>(description: T) -> c_int {
    // SAFETY: the program's own argument.
    unsafe { push_in(Domain::DEFAULT, description) }
}

/// # Safety
/// `description` is as the program passed it.
#[inline(always)]
pub unsafe fn push_in<T: EventDescription>(domain: Domain, description: T) -> c_int {
    // SAFETY: the program's own argument.
    unsafe {
        open_range(
            domain,
            description,
            #[inline(always)]
            |writer, depth| {
                let annotation = annotation_in(domain, description, writer)?;
                description.write(writer, Kind::Push, &Annotation { depth: depth.into(), ..annotation })
            },
        )
    }
}

#[inline(always)]
pub fn close_range(domain: Domain, end: impl RangeEnd) -> c_int {
    let Some(thread) = current::thread() else { return NO_DEPTH };
    let ranges = domain.ranges(thread);
    let Some(depth) = ranges.depth.get().checked_sub(1) else { return unbalanced_pop() };
    ranges.depth.set(depth);
    if depth < MAX_SHORT_DEPTH {
        if thread.is_fast_path() {
            write_pop(thread, domain, depth, end);
        } else {
            close_range_slow(thread, domain, depth, end);
        }
    }
    depth as c_int
}

#[inline(always)]
fn write_pop(thread: &Thread, domain: Domain, depth: u32, end: impl RangeEnd) {
    let (now, ranges) = (thread.now(), domain.ranges(thread));
    let written = thread.write(
        Source::Tracer,
        #[inline(always)]
        |writer| {
            report_lost_pops(domain, ranges, thread, writer)?;
            end.write_pop(writer, domain.name(writer)?, depth, now)
        },
    );
    if !written && !(1..=depth).contains(&ranges.pops_lost_from.get()) {
        ranges.pops_lost_from.set(depth + 1);
    }
}

#[inline(never)]
fn close_range_slow(thread: &Thread, domain: Domain, depth: u32, end: impl RangeEnd) {
    if domain.is_recorded(thread) {
        let mut was_kept = false;
        thread.write(Source::Tracer, |writer| {
            if thread.is_capturing() {
                writer.spill_kept();
            }
            was_kept = writer.forget_kept(domain.name(writer)?, depth);
            Some(())
        });
        if !was_kept {
            write_pop(thread, domain, depth, end);
        }
    }
    if thread.holding_range.get() == [domain.index() as u32, depth + 1] {
        thread.holding_range.take();
        control::release_window(thread.ticket());
    }
}

/// Always `None`, so that the range is counted as lost.
#[cold]
fn nested_too_deep(depth: u32, writer: Writer) -> Option<()> {
    if depth == MAX_SHORT_DEPTH {
        writer.notice(NoticeKind::NestedTooDeep, 0, b"", writer.now());
    }
    None
}

#[cold]
fn unbalanced_pop() -> c_int {
    // After a late start, the range has only been pushed before we came.
    if !crate::sys::symbols::is_loaded_late() {
        notify_once!(UnbalancedPop, 0, b"");
    }
    POP_FAILED
}

#[inline(never)]
pub extern "C" fn pop() -> c_int {
    close_range(Domain::DEFAULT, PlainEnd)
}

#[inline(never)]
pub extern "C" fn pop_in(domain: Domain) -> c_int {
    close_range(domain, PlainEnd)
}
