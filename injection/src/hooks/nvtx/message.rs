//! The forms in which NVTX passes a name, and how each becomes fields of a record.
//!
//! Runs in NVTX calls.

use core::ffi::CStr;

use cutrace_ffi::nvtx::{COLOR_ARGB, EventAttributes, MessageType, PayloadType};
use cutrace_ffi::wire::record::{Annotation, Kind};
use cutrace_ffi::{Ptr, Text};

use crate::runtime::interned::Interned;
use crate::runtime::names::wide_characters;
use crate::runtime::writer::Writer;

pub type Wide = *const u32;

/// Whatever describes a mark or a range.
pub trait EventDescription: Copy {
    /// # Safety
    /// `self` is as the program passed it.
    unsafe fn annotation(self, writer: Writer) -> Option<Annotation>;

    /// Writes the event, stamped with the present time.
    #[inline(always)]
    fn write(self, writer: Writer, kind: Kind, annotation: &Annotation) -> Option<()> {
        writer.record(kind, writer.now(), annotation)
    }
}

/// A string of either width.
pub trait PlainText: EventDescription {
    /// # Safety
    /// `self` is as the program passed it.
    unsafe fn to_utf8(self) -> Vec<u8>;
}

fn named(name: u16) -> Annotation {
    Annotation { name: name.into(), ..Annotation::default() }
}

impl EventDescription for Text {
    #[inline(always)]
    unsafe fn annotation(self, writer: Writer) -> Option<Annotation> {
        // SAFETY: the caller's promise.
        unsafe { writer.name_of(self) }.map(named)
    }
}

impl PlainText for Text {
    unsafe fn to_utf8(self) -> Vec<u8> {
        // SAFETY: the caller's promise.
        if self.is_null() { Vec::new() } else { unsafe { CStr::from_ptr(self) }.to_bytes().to_vec() }
    }
}

impl EventDescription for Wide {
    unsafe fn annotation(self, writer: Writer) -> Option<Annotation> {
        // SAFETY: the caller's promise.
        unsafe { writer.name_of_wide(self) }.map(named)
    }
}

impl PlainText for Wide {
    unsafe fn to_utf8(self) -> Vec<u8> {
        if self.is_null() {
            Vec::new()
        } else {
            // SAFETY: the caller's promise.
            unsafe { wide_characters(self) }.collect::<String>().into_bytes()
        }
    }
}

/// NVTX's tagged union of a string of either width and a registered one.
#[derive(Clone, Copy)]
pub struct Message(pub u32, pub Ptr);

impl EventDescription for Message {
    #[inline(always)]
    unsafe fn annotation(self, writer: Writer) -> Option<Annotation> {
        let Self(message_type, message) = self;
        // SAFETY: the tag says what the pointer is, and a registered string's handle is our own.
        unsafe {
            // A `match` would become a table of jumps, which costs more than these comparisons.
            if message.is_null() {
                Some(Annotation::default())
            } else if message_type == MessageType::Registered as u32 {
                let name = writer.name_of_constant(&(*message.cast::<Interned<()>>()).text)?;
                Some(Annotation { registered: 1, ..named(name) })
            } else if message_type == MessageType::Ascii as u32 {
                (message as Text).annotation(writer)
            } else if writer.is_quick {
                None
            } else if message_type == MessageType::Wide as u32 {
                (message as Wide).annotation(writer)
            } else {
                Some(Annotation::default())
            }
        }
    }
}

impl EventDescription for *const EventAttributes {
    #[inline(always)]
    unsafe fn annotation(self, writer: Writer) -> Option<Annotation> {
        // SAFETY: the caller's promise. Every version of the struct has these fields.
        let Some(attributes) = (unsafe { self.as_ref() }) else { return Some(Annotation::default()) };
        // SAFETY: as above.
        unsafe { describe(attributes, attributes.message_type, writer) }
    }
}

/// Attributes whose message is known to be a registered string.
#[derive(Clone, Copy)]
pub struct Registered<'a>(pub &'a EventAttributes);

impl EventDescription for Registered<'_> {
    #[inline(always)]
    unsafe fn annotation(self, writer: Writer) -> Option<Annotation> {
        // SAFETY: the caller's promise.
        unsafe { describe(self.0, MessageType::Registered as u32, writer) }
    }
}

/// # Safety
/// `attributes` is as the program passed it, and has this type of message.
#[inline(always)]
unsafe fn describe(attributes: &EventAttributes, message_type: u32, writer: Writer) -> Option<Annotation> {
    // SAFETY: the caller's promise.
    let mut annotation = unsafe { Message(message_type, attributes.message).annotation(writer) }?;
    annotation.category = attributes.category.into();
    if attributes.color_type == COLOR_ARGB {
        annotation.color = 1 << 32 | u64::from(attributes.color);
    }
    if writer.is_quick {
        return (attributes.payload_type == 0).then_some(annotation);
    }
    if let Some(payload_type) = PayloadType::from_number(attributes.payload_type.into()) {
        let is_narrow = matches!(payload_type, PayloadType::U32 | PayloadType::I32 | PayloadType::F32);
        annotation.payload_type = payload_type as u64;
        annotation.payload = if is_narrow { attributes.payload & 0xffff_ffff } else { attributes.payload };
    }
    Some(annotation)
}
