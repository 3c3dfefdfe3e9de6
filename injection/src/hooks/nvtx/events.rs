//! Marks and ranges: the hottest path of the library.
//!
//! Runs in NVTX calls, without heap, lock or system call.

use core::ffi::c_int;
use core::sync::atomic::AtomicU64;

use cutrace_ffi::Text;
use cutrace_ffi::nvtx::{NO_DEPTH, POP_FAILED};
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::record::{Annotation, Kind, MAX_SHORT_DEPTH};
use cutrace_ffi::wire::session::Source;

use super::handles::Domain;
use super::message::Described;
use crate::runtime::thread::{RangeStack, Thread};
use crate::runtime::writer::Writer;
use crate::runtime::{current, notify_once};

/// A fork inherits the counter, so a child's ranges cannot be taken for those that its parent started.
static RANGE_IDS: AtomicU64 = AtomicU64::new(0);

/// # Safety
/// `described` is as the program passed it.
#[inline(always)]
unsafe fn annotation_in(domain: Domain, described: impl Described, writer: Writer) -> Option<Annotation> {
    // SAFETY: the caller's promise.
    Some(Annotation { domain: domain.name(writer)?.into(), ..unsafe { described.annotation(writer) }? })
}

pub unsafe extern "C" fn mark<T: Described>(described: T) {
    // SAFETY: the program's own argument.
    unsafe { mark_in(Domain::DEFAULT, described) }
}

pub unsafe extern "C" fn mark_in<T: Described>(domain: Domain, described: T) {
    let Some(thread) = current::thread() else { return };
    thread.write(Source::Nvtx, |writer| {
        // SAFETY: the program's own argument.
        let annotation = unsafe { annotation_in(domain, described, writer) }?;
        writer.record(Kind::Mark, thread.now(), &annotation)
    });
}

pub unsafe extern "C" fn start<T: Described>(described: T) -> u64 {
    // SAFETY: the program's own argument.
    unsafe { start_in(Domain::DEFAULT, described) }
}

pub unsafe extern "C" fn start_in<T: Described>(domain: Domain, described: T) -> u64 {
    let Some(thread) = current::thread() else { return 0 };
    let range_id = thread.range_ids.next(&RANGE_IDS);
    thread.write(Source::Nvtx, |writer| {
        // SAFETY: the program's own argument.
        let annotation = unsafe { annotation_in(domain, described, writer) }?;
        writer.record(Kind::RangeStart, thread.now(), &Annotation { range_id, ..annotation })
    });
    range_id
}

pub extern "C" fn end(id: u64) {
    if let Some(thread) = current::thread().filter(|_| id != 0) {
        let now = thread.now();
        thread.write(Source::Tracer, |writer| writer.fields(Kind::RangeEnd, now, &[id]));
    }
}

pub extern "C" fn end_in(_: Domain, id: u64) {
    end(id);
}

/// A depth alone would pair a push with a later range's pop, if all between them were dropped.
#[inline(always)]
fn report_lost_pops(domain: Domain, ranges: &RangeStack, thread: &Thread, writer: Writer) -> Option<()> {
    if let Some(depth) = ranges.pops_lost_from.get().checked_sub(1) {
        writer.short(Kind::PopsLost, domain.name(writer)?, depth, || thread.now())?;
        ranges.pops_lost_from.set(0);
    }
    Some(())
}

#[inline(always)]
fn open_range(domain: Domain, write: impl FnOnce(&Thread, Writer, u32) -> Option<()>) -> c_int {
    let Some(thread) = current::thread() else { return NO_DEPTH };
    let ranges = domain.ranges(thread);
    let depth = ranges.depth.replace(ranges.depth.get().saturating_add(1));
    thread.write(Source::Nvtx, |writer| {
        if depth >= MAX_SHORT_DEPTH {
            return nested_too_deep(depth, writer);
        }
        report_lost_pops(domain, ranges, thread, writer)?;
        write(thread, writer, depth)
    });
    depth as c_int
}

pub unsafe extern "C" fn push_text(text: Text) -> c_int {
    open_range(Domain::DEFAULT, |thread, writer, depth| {
        // SAFETY: the program's own argument.
        writer.short(Kind::Push, unsafe { writer.name_of(text) }?, depth, || thread.now())
    })
}

pub unsafe extern "C" fn push<T: Described>(described: T) -> c_int {
    // SAFETY: the program's own argument.
    unsafe { push_in(Domain::DEFAULT, described) }
}

pub unsafe extern "C" fn push_in<T: Described>(domain: Domain, described: T) -> c_int {
    open_range(domain, |thread, writer, depth| {
        // SAFETY: the program's own argument.
        let annotation = unsafe { annotation_in(domain, described, writer) }?;
        writer.record(Kind::Push, thread.now(), &Annotation { depth: depth.into(), ..annotation })
    })
}

#[inline(always)]
fn close_range(domain: Domain) -> c_int {
    let Some(thread) = current::thread() else { return NO_DEPTH };
    let now = thread.now();
    let ranges = domain.ranges(thread);
    let Some(depth) = ranges.depth.get().checked_sub(1) else { return unbalanced_pop() };
    ranges.depth.set(depth);
    if depth >= MAX_SHORT_DEPTH {
        return depth as c_int;
    }
    let written = thread.write(Source::Tracer, |writer| {
        report_lost_pops(domain, ranges, thread, writer)?;
        writer.short(Kind::Pop, domain.name(writer)?, depth, || now)
    });
    if !written && !(1..=depth).contains(&ranges.pops_lost_from.get()) {
        ranges.pops_lost_from.set(depth + 1);
    }
    depth as c_int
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
    notify_once!(UnbalancedPop, 0, b"");
    POP_FAILED
}

pub extern "C" fn pop() -> c_int {
    close_range(Domain::DEFAULT)
}

pub extern "C" fn pop_in(domain: Domain) -> c_int {
    close_range(domain)
}
