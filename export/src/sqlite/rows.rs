//! What all tables need to write a row, whether it goes to SQLite or to Parquet.

use std::borrow::Cow;

use anyhow::Result;
use cutrace_model::Event;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Statement};

/// Takes the rows of one table.
pub trait RowSink {
    fn insert(&mut self, row: &[ValueRef]) -> Result<()>;
}

pub type Inserter<'a> = Box<dyn RowSink + 'a>;

/// Where the tables go.
pub trait Destination {
    /// A database that has every table, if perhaps no row.
    fn schema(&self) -> &Connection;

    /// Inserts into these columns of a table. The others are NULL.
    fn insert_columns(&self, table: &str, columns: &[&str]) -> Result<Inserter<'_>>;
}

impl Destination for Connection {
    fn schema(&self) -> &Connection {
        self
    }

    fn insert_columns(&self, table: &str, columns: &[&str]) -> Result<Inserter<'_>> {
        let (names, places) = (columns.join("\",\""), vec!["?"; columns.len()].join(","));
        Ok(Box::new(self.prepare(&format!("INSERT INTO {table} (\"{names}\") VALUES ({places})"))?))
    }
}

impl RowSink for Statement<'_> {
    fn insert(&mut self, row: &[ValueRef]) -> Result<()> {
        for (place, &value) in (1usize..).zip(row) {
            self.raw_bind_parameter(place, value)?;
        }
        Ok(self.raw_execute().map(drop)?)
    }
}

/// Inserts into all of a table's columns, in their order.
pub fn insert_into<'a>(destination: &'a dyn Destination, table: &str) -> Result<Inserter<'a>> {
    let all = destination.schema().prepare(&format!("SELECT * FROM {table}"))?;
    destination.insert_columns(table, &Vec::from_iter(all.column_names()))
}

/// What a column can hold.
pub trait AsValue {
    fn as_value(&self) -> ValueRef<'_>;
}

macro_rules! as_value {
    ($variant:ident: $($type:ty),+) => {$(
        impl AsValue for $type {
            #[inline(always)]
            fn as_value(&self) -> ValueRef<'_> {
                ValueRef::$variant((*self).into())
            }
        }
    )+};
    (texts: $($type:ty),+;) => {$(
        impl AsValue for $type {
            #[inline(always)]
            fn as_value(&self) -> ValueRef<'_> {
                ValueRef::Text(self.as_bytes())
            }
        }
    )+};
}
as_value!(Integer: i64, i32, u32, u8, bool);
as_value!(Real: f64);
as_value!(texts: str, String, Cow<'_, str>;);

impl<T: AsValue + ?Sized> AsValue for &T {
    #[inline(always)]
    fn as_value(&self) -> ValueRef<'_> {
        (*self).as_value()
    }
}

impl<T: AsValue> AsValue for Option<T> {
    #[inline(always)]
    fn as_value(&self) -> ValueRef<'_> {
        self.as_ref().map_or(ValueRef::Null, T::as_value)
    }
}

impl AsValue for ValueRef<'_> {
    #[inline(always)]
    fn as_value(&self) -> ValueRef<'_> {
        *self
    }
}

/// Inserts one row with an [`Inserter`].
macro_rules! insert {
    ($table:expr, $($value:expr),+ $(,)?) => {
        $table.insert(&[$($crate::sqlite::rows::AsValue::as_value(&$value)),+])
    };
}
pub(super) use insert;

/// The column `cutraceCut`.
pub fn cut(event: &Event) -> Option<i64> {
    event.cut.is_any().then(|| i64::from(event.cut.at_start) + 2 * i64::from(event.cut.at_end))
}

pub const NULL: Option<i64> = None;
