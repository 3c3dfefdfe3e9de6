//! The rows of one row group, held by column until they are encoded.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::ByteArray;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, Type};
use rusqlite::types::ValueRef;

/// A column in Parquet's own encoding.
pub type Chunk = (Bytes, ColumnCloseResult);

/// The values that are not NULL.
enum Values {
    Integers(Vec<i64>),
    Reals(Vec<f64>),
    /// One after another, each with its end. A text that repeats the one before is held once.
    Texts(Vec<u8>, Vec<(usize, usize)>),
}

pub struct Column {
    values: Values,
    /// It ends with the last NULL that has a value after it, so that a column with no such gap costs nothing.
    is_present: Vec<i16>,
    /// The row after the last value. All rows between `is_present` and this have one.
    end: usize,
    /// While every row has had the same integer: that, and how many rows. Those are not yet among the values.
    run: Option<(i64, usize)>,
}

/// What a column holds if all its rows are alike, as those of most columns are.
#[derive(PartialEq)]
pub enum Constant {
    Null,
    Integer(i64),
    Text(Vec<u8>),
}

pub fn type_of(name: &str, declared: &str) -> Result<Arc<Type>> {
    let (physical, logical) = match declared {
        "TEXT" => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        "REAL" => (Physical::DOUBLE, None),
        _ => (Physical::INT64, None),
    };
    let column = Type::primitive_type_builder(name, physical).with_logical_type(logical);
    Ok(Arc::new(column.with_repetition(Repetition::OPTIONAL).build()?))
}

impl Column {
    pub fn new(description: &ColumnDescPtr) -> Self {
        let values = if description.physical_type() == Physical::BYTE_ARRAY {
            Values::Texts(Vec::new(), Vec::new())
        } else if description.physical_type() == Physical::DOUBLE {
            Values::Reals(Vec::new())
        } else {
            Values::Integers(Vec::new())
        };
        Self::empty(values)
    }

    fn empty(values: Values) -> Self {
        let run = matches!(values, Values::Integers(_)).then_some((0, 0));
        Self { values, is_present: Vec::new(), end: 0, run }
    }

    /// Leaves it empty, with room for as many values as it had.
    pub fn take(&mut self) -> Self {
        let values = match &self.values {
            Values::Integers(all) => Values::Integers(Vec::with_capacity(all.len())),
            Values::Reals(all) => Values::Reals(Vec::with_capacity(all.len())),
            Values::Texts(_, bounds) => Values::Texts(Vec::new(), Vec::with_capacity(bounds.len())),
        };
        std::mem::replace(self, Self::empty(values))
    }

    /// `None` unless each of these many rows is known to be the same.
    pub fn constant(&self, rows: usize) -> Option<Constant> {
        match (self.run, &self.values) {
            (Some((number, count)), _) if count == rows => Some(Constant::Integer(number)),
            (Some((_, 1..)), _) => None,
            _ if self.end == 0 => Some(Constant::Null),
            (_, Values::Texts(bytes, bounds))
                if bounds.len() == rows && bounds[rows - 1] == (0, bytes.len()) =>
            {
                (bounds[0] == bounds[rows - 1]).then(|| Constant::Text(bytes.clone()))
            }
            _ => None,
        }
    }

    #[cold]
    fn end_run(&mut self) {
        if let (Some((number, count)), Values::Integers(all)) = (self.run.take(), &mut self.values) {
            all.resize(count, number);
            self.end = count;
        }
    }

    /// Sets the value in these rows, which are after all that have one.
    pub fn fill(&mut self, rows: Range<usize>, value: ValueRef) {
        let Some(first) = rows.clone().next().filter(|_| value != ValueRef::Null) else { return };
        self.set(first, value);
        if let Some((_, count)) = &mut self.run {
            *count = rows.end;
            return;
        }
        let more = rows.len() - 1;
        self.end = rows.end;
        match &mut self.values {
            Values::Integers(all) => all.extend(std::iter::repeat_n(all[all.len() - 1], more)),
            Values::Reals(all) => all.extend(std::iter::repeat_n(all[all.len() - 1], more)),
            Values::Texts(_, all) => all.extend(std::iter::repeat_n(all[all.len() - 1], more)),
        }
    }

    /// Sets the value in this row, which is after all that have one. Returns its size if it is text, or else 0.
    #[inline(always)]
    pub fn set(&mut self, row: usize, value: ValueRef) -> usize {
        if let (Some((same, count)), ValueRef::Integer(number)) = (&mut self.run, value) {
            if *count == row && (*same == number || row == 0) {
                (*same, *count) = (number, row + 1);
                return 0;
            }
            self.end_run();
        }
        let mut size = 0;
        match (&mut self.values, value) {
            (Values::Integers(all), ValueRef::Integer(number)) => all.push(number),
            // SQLite stores NaN as NULL.
            (Values::Reals(all), ValueRef::Real(number)) if !number.is_nan() => all.push(number),
            (Values::Texts(bytes, bounds), ValueRef::Text(text)) => {
                let same = bounds.last().copied().filter(|&(start, end)| bytes[start..end] == *text);
                bounds.push(same.unwrap_or_else(|| {
                    bytes.extend_from_slice(text);
                    (bytes.len() - text.len(), bytes.len())
                }));
                size = text.len();
            }
            _ => return 0,
        }
        if self.end != row {
            self.add_nulls(row);
        }
        self.end = row + 1;
        size
    }

    /// Marks the rows between the last value and this one as NULL.
    fn add_nulls(&mut self, row: usize) {
        self.is_present.resize(self.end, 1);
        self.is_present.resize(row, 0);
    }

    pub fn encode(
        mut self,
        rows: usize,
        description: ColumnDescPtr,
        properties: WriterPropertiesPtr,
    ) -> Result<Chunk> {
        self.end_run();
        self.add_nulls(rows);
        let (mut out, levels) = (TrackedWrite::new(Vec::new()), Some(&self.is_present[..]));
        let mut writer =
            get_column_writer(description, properties, Box::new(SerializedPageWriter::new(&mut out)));
        match (&mut writer, self.values) {
            (ColumnWriter::Int64ColumnWriter(writer), Values::Integers(all)) => {
                writer.write_batch(&all, levels, None)
            }
            (ColumnWriter::DoubleColumnWriter(writer), Values::Reals(all)) => {
                writer.write_batch(&all, levels, None)
            }
            (ColumnWriter::ByteArrayColumnWriter(writer), Values::Texts(bytes, bounds)) => {
                let bytes = Bytes::from(bytes);
                let all = Vec::from_iter(
                    bounds.into_iter().map(|(start, end)| ByteArray::from(bytes.slice(start..end))),
                );
                writer.write_batch(&all, levels, None)
            }
            _ => unreachable!("the values were made for this column"),
        }?;
        let closed = writer.close()?;
        Ok((out.into_inner()?.into(), closed))
    }
}
