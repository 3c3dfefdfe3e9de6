//! The usual push and pop, which are the hottest path of the library: the names are known, the chunk has room, and
//! nothing is filtered or left to report. These make no call. In any other case they change nothing, and jump to the
//! functions of [`super::events`].
//!
//! Runs in NVTX calls.

use core::ffi::c_int;

use cutrace_ffi::Text;
use cutrace_ffi::nvtx::{EventAttributes, MessageType};
use cutrace_ffi::wire::kept::KeptRange;
use cutrace_ffi::wire::record::{Annotation, Kind, MAX_SHORT_DEPTH};

use super::domain::Domain;
use super::events::{self, annotation_in};
use super::message::{EventDescription, Registered};
use super::payload;
use crate::runtime::current;
use crate::runtime::writer::Writer;

/// The record that a push becomes.
#[derive(Clone, Copy)]
enum Form {
    Short,
    /// All but a payload.
    WithAttributes,
}

#[inline(always)]
fn write_push(writer: Writer, form: Form, range: Annotation) -> Option<()> {
    let Annotation { name, depth, domain, registered, color, category, .. } = range;
    match form {
        Form::Short => writer.short(Kind::Push, name as u16, depth as u32, || writer.now()),
        Form::WithAttributes => {
            writer.record(Kind::Push, writer.now(), &[name, depth, domain, registered, color, category])
        }
    }
}

/// Returns the range's depth.
///
/// # Safety
/// `description` is as the program passed it.
#[inline(always)]
unsafe fn try_push(domain: Domain, description: impl EventDescription, form: Form) -> Option<c_int> {
    let thread = current::active()?;
    let ranges = domain.ranges(thread);
    let depth = ranges.depth.get();
    if depth >= MAX_SHORT_DEPTH || ranges.pops_lost_from.get() != 0 {
        return None;
    }
    thread.write_quickly(
        #[inline(always)]
        |writer| {
            // SAFETY: the caller's promise.
            let range =
                Annotation { depth: depth.into(), ..unsafe { annotation_in(domain, description, writer) }? };
            if thread.is_only_idle() {
                writer.keep(KeptRange::new(range.name as u16, range.domain as u16, depth)).then_some(())?;
            } else if thread.records_quickly() {
                write_push(writer, form, range)?;
            } else {
                return None;
            }
            ranges.depth.set(depth + 1);
            Some(())
        },
    )?;
    Some(thread.after_quick_write(depth as c_int))
}

/// Returns the range's depth.
#[inline(always)]
fn try_pop(domain: Domain) -> Option<c_int> {
    let thread = current::active()?;
    let ranges = domain.ranges(thread);
    let depth = ranges.depth.get().wrapping_sub(1);
    thread.write_quickly(
        #[inline(always)]
        |writer| {
            let name = domain.name(writer)?;
            if thread.is_only_idle() {
                writer.forget_last_kept(name, depth).then_some(())?;
            } else if thread.records_quickly() && depth < MAX_SHORT_DEPTH && ranges.pops_lost_from.get() == 0
            {
                writer.short(Kind::Pop, name, depth, || writer.now())?;
            } else {
                return None;
            }
            ranges.depth.set(depth);
            Some(())
        },
    )?;
    Some(thread.after_quick_write(depth as c_int))
}

pub unsafe extern "C" fn push_text(text: Text) -> c_int {
    // SAFETY: the program's own argument.
    unsafe { try_push(Domain::DEFAULT, text, Form::Short).unwrap_or_else(|| events::push_text(text)) }
}

pub unsafe extern "C" fn push_attributes(attributes: *const EventAttributes) -> c_int {
    // SAFETY: the program's own argument.
    unsafe { push_attributes_in(Domain::DEFAULT, attributes) }
}

pub unsafe extern "C" fn push_attributes_in(domain: Domain, attributes: *const EventAttributes) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe {
        // Comparing a text takes registers that a registered string need not save.
        match attributes.as_ref().filter(|it| it.message_type == MessageType::Registered as u32) {
            Some(attributes) => try_push(domain, Registered(attributes), Form::WithAttributes)
                .unwrap_or_else(|| payload::events::push_attributes_in(domain, attributes)),
            None => push_other_attributes(domain, attributes),
        }
    }
}

/// # Safety
/// The arguments are as the program passed them.
#[inline(never)]
unsafe extern "C" fn push_other_attributes(domain: Domain, attributes: *const EventAttributes) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        try_push(domain, attributes, Form::WithAttributes)
            .unwrap_or_else(|| payload::events::push_attributes_in(domain, attributes))
    }
}

pub extern "C" fn pop() -> c_int {
    try_pop(Domain::DEFAULT).unwrap_or_else(|| events::pop())
}

pub extern "C" fn pop_in(domain: Domain) -> c_int {
    try_pop(domain).unwrap_or_else(|| events::pop_in(domain))
}
