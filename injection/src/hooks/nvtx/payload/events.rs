//! The marks and ranges that carry structured payloads.
//!
//! Runs in NVTX calls, without the heap.

use core::ffi::c_int;
use core::fmt::Error;

use cutrace_ffi::nvtx::payload::{Data, Encoding, SchemaEntry};
use cutrace_ffi::nvtx::{EventAttributes, PAYLOAD_STRUCTURED};
use cutrace_ffi::wire::notice::MAX_FIELDS_BYTES;
use cutrace_ffi::wire::record::{AmendedEnd, Annotation, AnnotationWithFields, Kind};

use super::json::{Json, for_each_character};
use super::number::bits_of;
use super::schema::{Schema, Type};
use super::values::{Payloads, Value};
use crate::hooks::nvtx::domain::Domain;
use crate::hooks::nvtx::events::{self, RangeEnd};
use crate::hooks::nvtx::message::EventDescription;
use crate::runtime::writer::Writer;
use crate::runtime::{current, failure};
use crate::sys;

/// What payloads say about the event itself. A later value replaces an earlier one.
#[derive(Default)]
struct Attributes<'a> {
    message: Option<Value<'a>>,
    color: Option<u32>,
    category: Option<u32>,
}

impl<'a> Attributes<'a> {
    fn of(payloads: Payloads<'a>) -> Self {
        let mut attributes = Self::default();
        for value in payloads.all.iter().filter_map(|data| payloads.value_of(data)) {
            attributes.take(payloads, value, false);
        }
        attributes
    }

    fn take(&mut self, payloads: Payloads<'a>, value: Value<'a>, is_message: bool) {
        match value.element {
            Type::Schema(schema) if !value.is_array && (schema.has_attributes || is_message) => {
                self.take_entries(payloads, schema, value, is_message)
            }
            Type::Predefined(Encoding::Color, _) => self.color = Some(bits_of(value.bytes) as u32),
            Type::Predefined(Encoding::Category, _) => self.category = Some(bits_of(value.bytes) as u32),
            _ if is_message && (value.text().is_some() || value.registered().is_some()) => {
                self.message = Some(value)
            }
            _ => {}
        }
    }

    fn take_entries(
        &mut self,
        payloads: Payloads<'a>,
        schema: &'static Schema,
        value: Value<'a>,
        is_message: bool,
    ) {
        for (_, entry, value) in payloads.entries(schema, value) {
            if let Ok(value) = value {
                self.take(payloads, value, is_message || entry.has(SchemaEntry::MESSAGE));
            }
        }
    }

    fn apply(self, writer: Writer, mut annotation: Annotation) -> Option<Annotation> {
        if let Some(message) = self.message {
            annotation.name = name_of(message, writer)?.into();
            annotation.registered = message.registered().is_some().into();
        }
        annotation.color = self.color.map_or(annotation.color, |color| 1 << 32 | u64::from(color));
        annotation.category = self.category.map_or(annotation.category, u64::from);
        Some(annotation)
    }
}

/// The number of a string of any kind, as a name.
#[inline(never)]
fn name_of(string: Value, writer: Writer) -> Option<u16> {
    match string.text() {
        None => writer.name_of_constant(string.registered().unwrap_or_default()),
        Some((units, 1)) => writer.name_of_bytes(units),
        Some((units, size)) => {
            let (mut buffer, mut len) = ([0; MAX_FIELDS_BYTES], 0);
            // What does not fit is cut.
            let _ = for_each_character(units, size, |character| {
                len += character
                    .encode_utf8(buffer.get_mut(len..len + character.len_utf8()).ok_or(Error)?)
                    .len();
                Ok(())
            });
            writer.name_of_bytes(buffer.get(..len)?)
        }
    }
}

/// The number of the JSON of the fields, as a name. Outside a capture they are left out, as a range's colour is.
#[inline(never)]
fn fields_of(payloads: Payloads, message: Option<usize>, writer: Writer) -> Option<u64> {
    if !current::active().is_none_or(|thread| thread.is_capturing()) {
        return Some(0);
    }
    let mut buffer = [0; MAX_FIELDS_BYTES];
    let mut json = Json::new(payloads, &mut buffer);
    let name = failure::shielded(|| match json.spell(message) {
        [] => Some(0),
        text => writer.name_of_bytes(text),
    })??;
    json.ignored.write(writer)?;
    Some(name.into())
}

/// An event with payloads. `attributes` is null if it has come through a function of the extension.
#[derive(Clone, Copy)]
struct Structured<'a> {
    attributes: *const EventAttributes,
    payloads: Payloads<'a>,
}

impl Structured<'_> {
    /// # Safety
    /// The arguments are as the program passed them.
    unsafe fn new(domain: Domain, first: *const Data, count: usize) -> Self {
        // SAFETY: the caller's promise.
        Self { attributes: core::ptr::null(), payloads: unsafe { Payloads::new(domain, first, count) } }
    }

    /// # Safety
    /// `attributes` is as the program passed it, and has structured payloads.
    unsafe fn attached(domain: Domain, attributes: *const EventAttributes) -> Self {
        // SAFETY: the caller's promise. A negative count is no count.
        unsafe {
            let count = usize::try_from((*attributes).payload_count as i32).unwrap_or(0);
            Self { attributes, ..Self::new(domain, (*attributes).payload as *const Data, count) }
        }
    }

    /// The index of the payload that names the event for lack of a message: the first that is only a string.
    fn naming_payload(self) -> Option<usize> {
        // SAFETY: the attributes are the program's own argument.
        let has_message =
            unsafe { self.attributes.as_ref() }.is_some_and(|attributes| attributes.message_type != 0);
        let is_string = |value: Value| value.element.is(Encoding::String) || value.registered().is_some();
        let payloads = Some(self.payloads).filter(|_| !has_message)?;
        let index = payloads.all.iter().position(|data| payloads.value_of(data).is_some_and(is_string))?;
        Attributes::of(payloads).message.is_none().then_some(index)
    }

    /// The name of an event that has no message.
    fn other_name(self, writer: Writer) -> Option<u16> {
        let payloads = self.payloads;
        if let Some(string) =
            self.naming_payload().and_then(|index| payloads.value_of(payloads.all.get(index)?))
        {
            return name_of(string, writer);
        }
        let name = payloads.all.iter().find_map(|data| match payloads.value_of(data)?.element {
            Type::Schema(schema) if !schema.name.is_empty() => Some(schema.name),
            _ => None,
        });
        name.map_or(Some(0), |name| writer.name_of_constant(name))
    }
}

impl EventDescription for Structured<'_> {
    unsafe fn annotation(self, writer: Writer) -> Option<Annotation> {
        // SAFETY: the caller's promise.
        let plain = unsafe { self.attributes.annotation(writer) }?;
        failure::shielded(|| match Attributes::of(self.payloads).apply(writer, plain)? {
            nameless if nameless.name == 0 => {
                Some(Annotation { name: self.other_name(writer)?.into(), ..nameless })
            }
            annotation => Some(annotation),
        })?
    }

    fn write(self, writer: Writer, kind: Kind, &annotation: &Annotation) -> Option<()> {
        let fields = fields_of(self.payloads, self.naming_payload(), writer)?;
        writer.record(kind, writer.now(), &AnnotationWithFields { annotation, fields })
    }
}

impl RangeEnd for Payloads<'_> {
    fn write_pop(self, writer: Writer, domain: u16, depth: u32, ticks: u64) -> Option<()> {
        write_amended(self, writer, Kind::Pop, [domain.into(), depth.into()], ticks)
    }

    fn write_end(self, writer: Writer, id: u64, ticks: u64) -> Option<()> {
        write_amended(self, writer, Kind::RangeEnd, [id, 0], ticks)
    }
}

fn write_amended(payloads: Payloads, writer: Writer, kind: Kind, range: [u64; 2], ticks: u64) -> Option<()> {
    let Annotation { name, registered, color, category, .. } =
        failure::shielded(|| Attributes::of(payloads).apply(writer, Annotation::default()))??;
    let fields = fields_of(payloads, None, writer)?;
    writer.record(kind, ticks, &AmendedEnd { range, name, fields, registered, color, category })
}

/// Defines the functions that take attributes in a domain. An event that has no structured payload pays one comparison.
macro_rules! with_attributes {
    ($($name:ident = $record:ident -> $result:ty;)*) => {$(
        #[inline(never)]
        pub unsafe extern "C" fn $name(domain: Domain, attributes: *const EventAttributes) -> $result {
            // SAFETY: the program's own arguments.
            unsafe {
                if attributes.as_ref().is_some_and(|attributes| attributes.payload_type == PAYLOAD_STRUCTURED) {
                    return sys::out_of_line(move || events::$record(domain, Structured::attached(domain, attributes)));
                }
                events::$record(domain, attributes)
            }
        }
    )*};
}
with_attributes! {
    mark_attributes_in = mark_in -> ();
    push_attributes_in = push_in -> c_int;
    start_attributes_in = start_in -> u64;
}

pub unsafe extern "C" fn mark_attributes(attributes: *const EventAttributes) {
    // SAFETY: the program's own argument.
    unsafe { mark_attributes_in(Domain::DEFAULT, attributes) }
}

pub unsafe extern "C" fn start_attributes(attributes: *const EventAttributes) -> u64 {
    // SAFETY: the program's own argument.
    unsafe { start_attributes_in(Domain::DEFAULT, attributes) }
}

pub unsafe extern "C" fn mark(domain: Domain, first: *const Data, count: usize) {
    // SAFETY: the program's own arguments.
    unsafe { events::mark_in(domain, Structured::new(domain, first, count)) }
}

pub unsafe extern "C" fn push(domain: Domain, first: *const Data, count: usize) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { events::push_in(domain, Structured::new(domain, first, count)) }
}

pub unsafe extern "C" fn start(domain: Domain, first: *const Data, count: usize) -> u64 {
    // SAFETY: the program's own arguments.
    unsafe { events::start_in(domain, Structured::new(domain, first, count)) }
}

pub unsafe extern "C" fn pop(domain: Domain, first: *const Data, count: usize) -> c_int {
    // SAFETY: the program's own arguments.
    events::close_range(domain, unsafe { Payloads::new(domain, first, count) })
}

pub unsafe extern "C" fn end(domain: Domain, id: u64, first: *const Data, count: usize) {
    // SAFETY: the program's own arguments.
    events::end_range(id, unsafe { Payloads::new(domain, first, count) });
}
