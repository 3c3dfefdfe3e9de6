//! A view as Arrow. Its texts are dictionaries, since millions of rows share a few long names.

use std::io::Write;
use std::sync::Arc;

use arrow_array::builder::{Float64Builder, Int32Builder, Int64Builder, StringBuilder};
use arrow_array::{ArrayRef, DictionaryArray, RecordBatch};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};

use cutrace_analysis::views::{ColumnType, Texts, Value, View};
use cutrace_model::Trace;

const ROWS_IN_A_BATCH: usize = 1 << 16;
const TEXT_BYTES_IN_A_BATCH: usize = 64 << 20;

/// One column of a batch. Each batch has dictionaries of its own, so that memory does not follow the names.
enum Builder {
    Integers(Int64Builder),
    Reals(Float64Builder),
    Texts { keys: Int32Builder, values: Box<StringBuilder>, numbers: Box<Texts> },
}

impl Builder {
    fn new(value_type: ColumnType) -> Self {
        match value_type {
            ColumnType::Integer => Self::Integers(Int64Builder::with_capacity(ROWS_IN_A_BATCH)),
            ColumnType::Real => Self::Reals(Float64Builder::with_capacity(ROWS_IN_A_BATCH)),
            ColumnType::Text => Self::Texts {
                keys: Int32Builder::with_capacity(ROWS_IN_A_BATCH),
                values: Box::default(),
                numbers: Box::default(),
            },
        }
    }

    /// Returns how many bytes of text it added.
    #[inline]
    fn push(&mut self, trace: &Trace, value: Value) -> usize {
        match (self, value) {
            (Self::Integers(all), Value::Integer(number)) => all.append_value(number),
            (Self::Integers(all), _) => all.append_null(),
            (Self::Reals(all), Value::Real(number)) => all.append_value(number),
            (Self::Reals(all), _) => all.append_null(),
            (Self::Texts { keys, values, numbers }, _) => {
                let found = numbers.number(trace, value);
                keys.append_option(found.as_ref().map(|found| found.0.cast_signed()));
                if let Some((_, Some(text))) = found {
                    values.append_value(&text);
                    return text.len();
                }
            }
        }
        0
    }

    fn finish(self) -> ArrayRef {
        match self {
            Self::Integers(mut all) => Arc::new(all.finish()),
            Self::Reals(mut all) => Arc::new(all.finish()),
            Self::Texts { mut keys, mut values, .. } => {
                Arc::new(DictionaryArray::new(keys.finish(), Arc::new(values.finish())))
            }
        }
    }
}

pub struct ViewWriter<'a, W: Write> {
    trace: &'a Trace,
    view: View,
    schema: SchemaRef,
    stream: StreamWriter<W>,
    builders: Vec<Builder>,
    rows: usize,
    text_bytes: usize,
}

fn builders(view: View) -> Vec<Builder> {
    view.columns().iter().map(|column| Builder::new(column.value_type)).collect()
}

impl<'a, W: Write> ViewWriter<'a, W> {
    pub fn new(trace: &'a Trace, view: View, out: W) -> Result<Self, ArrowError> {
        let data_type = |value_type| match value_type {
            ColumnType::Integer => DataType::Int64,
            ColumnType::Real => DataType::Float64,
            ColumnType::Text => DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()),
        };
        let fields = view
            .columns()
            .into_iter()
            .map(|column| Field::new(column.name, data_type(column.value_type), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let stream = StreamWriter::try_new(out, &schema)?;
        Ok(Self { trace, view, schema, stream, builders: builders(view), rows: 0, text_bytes: 0 })
    }

    pub fn push(&mut self, row: &[Value]) -> Result<(), ArrowError> {
        for (builder, &value) in self.builders.iter_mut().zip(row) {
            self.text_bytes += builder.push(self.trace, value);
        }
        self.rows += 1;
        if self.rows == ROWS_IN_A_BATCH || self.text_bytes >= TEXT_BYTES_IN_A_BATCH {
            self.write_batch()?;
        }
        Ok(())
    }

    fn write_batch(&mut self) -> Result<(), ArrowError> {
        let full = std::mem::replace(&mut self.builders, builders(self.view));
        (self.rows, self.text_bytes) = (0, 0);
        self.stream.write(&RecordBatch::try_new(
            self.schema.clone(),
            full.into_iter().map(Builder::finish).collect(),
        )?)
    }

    pub fn finish(mut self) -> Result<(), ArrowError> {
        self.write_batch()?;
        self.stream.finish()
    }
}
