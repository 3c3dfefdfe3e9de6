//! The values of a row. A name stays an id until someone needs its text.

use std::borrow::Cow;

use cutrace_model::{NameId, Nanos, RangeClass, Trace};
use hashbrown::HashMap;

use crate::cause::Cause;
use crate::spelling::Spelling;
use crate::texts::Digest;

#[derive(Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    Real(f64),
    /// A short text, such as a kind.
    Word(&'a str),
    Name(Name),
}

/// A text that costs something to make.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Name {
    Spelled(Spelling, NameId),
    /// The structured payloads of a range, as one JSON object.
    Fields([NameId; 2]),
    /// The class of the range with this name and domain.
    RangeClass(NameId, NameId),
    Cause(Cause),
}

impl Name {
    fn text(self, trace: &Trace) -> String {
        match self {
            Self::Spelled(spelling, name) => spelling.of(trace, name),
            Self::Fields(names) => serde_json::Value::Object(trace.names.fields_of(names)).to_string(),
            Self::Cause(cause) => cause.name(),
            Self::RangeClass(name, domain) => match trace.names.range_class(name, domain) {
                RangeClass::Annotation => "annotation",
                RangeClass::ProfilerStep => "profiler_step",
                RangeClass::OptimizerStep => "optimizer_step",
                RangeClass::DataLoading => "data_loading",
                RangeClass::GarbageCollection => "garbage_collection",
                RangeClass::Checkpoint => "checkpoint",
                RangeClass::Compiling => "compiling",
                RangeClass::Collective => "collective",
                RangeClass::Operator => "operator",
                RangeClass::PythonFrame => "python_frame",
                RangeClass::Module => "module",
            }
            .into(),
        }
    }
}

impl Value<'_> {
    pub(super) fn spelled(spelling: Spelling, name: NameId) -> Self {
        Self::Name(Name::Spelled(spelling, name))
    }

    pub(super) fn unless_empty(name: NameId) -> Self {
        if name == NameId::EMPTY { Self::Null } else { Self::spelled(Spelling::Mangled, name) }
    }

    pub(super) fn unless_zero(number: impl Into<u64>) -> Self {
        Some(number.into()).filter(|&number| number != 0).into()
    }
}

impl From<u64> for Value<'_> {
    /// A handle may have its top bit set, and keeps its bits.
    fn from(number: u64) -> Self {
        Self::Integer(number.cast_signed())
    }
}

impl From<u32> for Value<'_> {
    fn from(number: u32) -> Self {
        Self::Integer(number.into())
    }
}

impl From<Nanos> for Value<'_> {
    fn from(time: Nanos) -> Self {
        Self::Integer(time.0)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(word: &'a str) -> Self {
        Self::Word(word)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, T::into)
    }
}

/// Numbers the distinct texts of rows from 0, without holding those of names.
#[derive(Default)]
pub struct Texts {
    by_name: HashMap<Name, u32>,
    by_word: HashMap<String, u32>,
    by_text: HashMap<Digest, u32>,
}

impl Texts {
    /// The number of a value that is text. The first time that a text is seen, it comes too.
    #[inline]
    pub fn number<'a>(&mut self, trace: &Trace, value: Value<'a>) -> Option<(u32, Option<Cow<'a, str>>)> {
        let (by_text, mut new) = (&mut self.by_text, None);
        let mut add = |text: Cow<'a, str>| {
            let next = by_text.len() as u32;
            *by_text.entry(Digest::of(&text)).or_insert_with(|| {
                new = Some(text);
                next
            })
        };
        let number = match value {
            Value::Word(word) => *self.by_word.entry_ref(word).or_insert_with(|| add(word.into())),
            Value::Name(name) => *self.by_name.entry(name).or_insert_with(|| add(name.text(trace).into())),
            Value::Null | Value::Integer(_) | Value::Real(_) => return None,
        };
        Some((number, new))
    }
}
