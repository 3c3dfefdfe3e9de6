//! Writes packets, and each text the first time that it is used.

use std::io::{self, Write};

use hashbrown::HashMap;
use prost::Message;
use serde_json::Value as Json;

use super::output::Output;
use super::proto::{self, Argument, ArgumentValue, Interned, InternedText, Packet, Track};
use super::wire::{put_fixed, put_nested, put_number};
use crate::fields::{StoredName, Value};
use cutrace_analysis::texts::Digest;
use cutrace_model::{NameId, Nanos};

/// What an event has besides its description.
#[derive(Clone, Copy, Default)]
pub struct Placement<'a> {
    pub kind: i32,
    pub track: u64,
    pub counter_value: Option<i64>,
    pub real_counter_value: Option<f64>,
    pub flows: &'a [u64],
}

#[derive(Clone, Copy)]
pub enum TextKind {
    Category,
    Name,
    ArgumentName,
    ArgumentValue,
}

pub struct Packets<'a> {
    output: Output<'a>,
    interned: [HashMap<Digest, u64>; 4],
    /// The ids of the texts that are in our own code, by their addresses, and their lengths and kinds.
    constants: HashMap<u128, u64>,
    /// The ids of the trace's names among the interned values of arguments.
    argument_values: HashMap<NameId, u64>,
    /// The last shape of a grid and of a block, each with its text.
    shapes: [([u32; 3], String); 2],
    track_count: u64,
    /// The time that becomes Perfetto's 0, since it has no negative times.
    pub origin: Nanos,
}

impl<'a> Packets<'a> {
    pub fn new(out: &'a mut dyn Write, threads: usize) -> io::Result<Self> {
        let (interned, constants, argument_values, shapes) = Default::default();
        let output = Output::new(out, threads);
        let mut packets =
            Self { output, interned, constants, argument_values, shapes, track_count: 0, origin: Nanos(0) };
        packets.write(Packet { flags: proto::STARTS_INTERNING, ..Packet::default() })?;
        Ok(packets)
    }

    pub fn finish(self) -> io::Result<()> {
        self.output.finish()
    }

    fn write(&mut self, packet: Packet) -> io::Result<()> {
        self.output.packet(|bytes| Packet { sequence: 1, ..packet }.encode_raw(bytes))
    }

    #[inline(always)]
    fn intern_constant(&mut self, kind: TextKind, text: &'static str) -> io::Result<u64> {
        let key = (text.as_ptr().addr() as u128) << 64 | (text.len() << 2 | kind as usize) as u128;
        if let Some(&id) = self.constants.get(&key) {
            return Ok(id);
        }
        let id = self.intern(kind, text)?;
        self.constants.insert(key, id);
        Ok(id)
    }

    pub fn intern(&mut self, kind: TextKind, text: &str) -> io::Result<u64> {
        let (known, digest) = (&mut self.interned[kind as usize], Digest::of(text));
        if let Some(&id) = known.get(&digest) {
            return Ok(id);
        }
        let id = known.len() as u64 + 1;
        known.insert(digest, id);
        let mut interned = Interned::default();
        let slot = match kind {
            TextKind::Category => &mut interned.category,
            TextKind::Name => &mut interned.name,
            TextKind::ArgumentName => &mut interned.argument_name,
            TextKind::ArgumentValue => &mut interned.argument_value,
        };
        *slot = Some(InternedText { id, text: text.into() });
        self.write(Packet { interned: Some(interned), flags: proto::USES_INTERNING, ..Packet::default() })?;
        Ok(id)
    }

    fn intern_value(&mut self, name: StoredName) -> io::Result<u64> {
        if let Some(&id) = self.argument_values.get(&name.id) {
            return Ok(id);
        }
        let id = self.intern(TextKind::ArgumentValue, &name.text())?;
        self.argument_values.insert(name.id, id);
        Ok(id)
    }

    /// Puts all of an event but its place in `bytes`, as a part of a `TrackEvent`. `name` is interned.
    pub fn describe(
        &mut self,
        category: &'static str,
        name: u64,
        fields: &[(&'static str, Value)],
        bytes: &mut Vec<u8>,
    ) -> io::Result<()> {
        bytes.clear();
        put_number(bytes, 3, self.intern_constant(TextKind::Category, category)?);
        for &(field, value) in fields {
            let name = self.intern_constant(TextKind::ArgumentName, field)?;
            // The number of the field of an `Argument` that holds the value, and that value.
            let (number, value) = match value {
                Value::Count(address) if matches!(field, "object" | "color" | "address" | "instruction") => {
                    put_text_argument(bytes, name, &format!("{address:#x}"));
                    continue;
                }
                Value::Shape(shape) => {
                    let (last, text) = &mut self.shapes[usize::from(field == "block")];
                    if std::mem::replace(last, shape) != shape || text.is_empty() {
                        *text = format!("{}, {}, {}", shape[0], shape[1], shape[2]);
                    }
                    put_text_argument(bytes, name, text);
                    continue;
                }
                Value::Real(number) => {
                    put_argument(bytes, name, |bytes| put_fixed(bytes, 5, number.to_bits()));
                    continue;
                }
                Value::Structured(fields) => {
                    let nested = self.nested(fields.to_json())?;
                    put_argument(bytes, name, |bytes| nested.encode_raw(bytes));
                    continue;
                }
                Value::Flag(flag) => (2, flag.into()),
                Value::Count(number) => (3, number),
                Value::Signed(number) => (4, number.cast_unsigned()),
                Value::Text(text) => (17, self.intern(TextKind::ArgumentValue, text)?),
                Value::Name(name) => (17, self.intern_value(name)?),
                Value::Stack(functions) => (
                    17,
                    self.intern(TextKind::ArgumentValue, &functions.iter().collect::<Vec<_>>().join("\n"))?,
                ),
            };
            put_argument(bytes, name, |bytes| put_number(bytes, number, value));
        }
        put_number(bytes, 10, name);
        Ok(())
    }

    /// An argument with no name. Its texts are not interned, since each event may have others.
    fn nested(&mut self, json: Json) -> io::Result<Argument> {
        let mut argument = Argument::default();
        match json {
            Json::Object(members) => {
                for (name, member) in members {
                    let name = self.intern(TextKind::ArgumentName, &name)?;
                    argument.members.push(Argument { name, ..self.nested(member)? });
                }
            }
            Json::Array(items) => {
                argument.items = items.into_iter().map(|item| self.nested(item)).collect::<io::Result<_>>()?
            }
            Json::Null => {}
            Json::Bool(flag) => argument.value = Some(ArgumentValue::Flag(flag)),
            Json::String(text) => argument.value = Some(ArgumentValue::Text(text)),
            Json::Number(number) => {
                argument.value = (number.as_i64().map(ArgumentValue::Signed))
                    .or(number.as_u64().map(ArgumentValue::Count))
                    .or(number.as_f64().map(ArgumentValue::Real))
            }
        }
        Ok(argument)
    }

    /// Writes a track, and returns its uuid.
    pub fn add_track(&mut self, track: Track) -> io::Result<u64> {
        self.track_count += 1;
        let uuid = self.track_count;
        self.write(Packet { track: Some(Track { uuid, ..track }), ..Packet::default() })?;
        Ok(uuid)
    }

    /// Writes an event. `described` is from [`Self::describe`], or empty. The numbers are those of a `Packet`'s fields
    /// and a `TrackEvent`'s.
    #[inline]
    pub fn add_event(&mut self, time: Nanos, placement: Placement, described: &[u8]) -> io::Result<()> {
        let timestamp = time.since(self.origin);
        self.output.packet(|bytes| {
            put_number(bytes, 8, timestamp);
            put_number(bytes, 10, 1);
            put_number(bytes, 13, proto::USES_INTERNING.into());
            put_nested(bytes, 11, |bytes| {
                put_number(bytes, 9, placement.kind as u64);
                put_number(bytes, 11, placement.track);
                bytes.extend_from_slice(described);
                if let Some(value) = placement.counter_value {
                    put_number(bytes, 30, value.cast_unsigned());
                }
                if let Some(value) = placement.real_counter_value {
                    put_fixed(bytes, 44, value.to_bits());
                }
                for &flow in placement.flows {
                    put_fixed(bytes, 47, flow);
                }
            });
        })
    }
}

#[inline(always)]
fn put_argument(bytes: &mut Vec<u8>, name: u64, put_value: impl FnOnce(&mut Vec<u8>)) {
    put_nested(bytes, 4, |bytes| {
        put_number(bytes, 1, name);
        put_value(bytes);
    });
}

fn put_text_argument(bytes: &mut Vec<u8>, name: u64, text: &str) {
    put_argument(bytes, name, |bytes| put_nested(bytes, 6, |bytes| bytes.extend_from_slice(text.as_bytes())));
}
