//! How a column is described, and the columns that every view has.

use cutrace_model::{Image, Nanos};

use super::value::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ColumnType {
    Integer,
    Real,
    Text,
}

impl ColumnType {
    pub fn in_sql(self) -> &'static str {
        match self {
            Self::Integer => "INTEGER",
            Self::Real => "REAL",
            Self::Text => "TEXT",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Column {
    pub name: &'static str,
    pub value_type: ColumnType,
    pub about: &'static str,
}

pub const fn integer(name: &'static str, about: &'static str) -> Column {
    Column { name, value_type: ColumnType::Integer, about }
}

pub const fn real(name: &'static str, about: &'static str) -> Column {
    Column { name, value_type: ColumnType::Real, about }
}

pub const fn text(name: &'static str, about: &'static str) -> Column {
    Column { name, value_type: ColumnType::Text, about }
}

pub const TIMES: &[Column] = &[
    integer("start_ns", "When it began"),
    integer("end_ns", "When it ended, if that was seen"),
    integer("duration_ns", "Its length, if the trace has both its ends"),
];

pub fn times(start: Nanos, end: Option<Nanos>, duration: Option<u64>) -> [Value<'static>; 3] {
    [start.into(), end.into(), duration.into()]
}

pub const PROCESS: &[Column] = &[
    integer("process", "A number for its process that is unique in the trace, as a pid may not be"),
    integer("pid", "The process's id"),
    integer("tid", "The id of its thread, or of the thread that launched it"),
    integer("rank", "The process's rank"),
    text("host", "The process's machine; in a merged trace that does not say, the name of its file"),
];

/// `tid` is 0 if the thread is not known.
pub fn process(image: Option<&Image>, tid: u32) -> [Value<'_>; 5] {
    let Some(image) = image else { return [Value::Null; 5] };
    let host = Some(image.host.as_str()).filter(|host| !host.is_empty());
    [image.process.into(), image.pid.into(), Value::unless_zero(tid), image.rank.into(), host.into()]
}
