//! A report or the result of a query as Arrow. Each column takes the narrowest type that holds all its cells.

use std::io::Write;
use std::sync::Arc;

use arrow_array::builder::{Float64Builder, Int64Builder, LargeStringBuilder};
use arrow_array::{ArrayRef, NullArray, RecordBatch};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, Field, Schema};

use cutrace_analysis::table::Cell;
use cutrace_analysis::views::ColumnType;

enum Builder {
    Nulls(usize),
    Integers(Int64Builder),
    Reals(Float64Builder),
    Texts(Box<LargeStringBuilder>),
}

impl Builder {
    fn new(value_type: Option<ColumnType>) -> Self {
        match value_type {
            None => Self::Nulls(0),
            Some(ColumnType::Integer) => Self::Integers(Int64Builder::new()),
            Some(ColumnType::Real) => Self::Reals(Float64Builder::new()),
            Some(ColumnType::Text) => Self::Texts(Box::default()),
        }
    }

    fn push(&mut self, cell: &Cell) {
        match (&mut *self, cell) {
            (Self::Nulls(count), Cell::Empty) => *count += 1,
            (Self::Integers(all), Cell::Empty) => all.append_null(),
            (Self::Reals(all), Cell::Empty) => all.append_null(),
            (Self::Texts(all), Cell::Empty) => all.append_null(),
            (Self::Integers(all), &Cell::Id(id)) => all.append_value(id.cast_signed()),
            (Self::Integers(all), &Cell::Integer(number)) if i64::try_from(number).is_ok() => {
                all.append_value(number as i64)
            }
            (Self::Reals(all), &Cell::Id(id)) => all.append_value(id as f64),
            (Self::Reals(all), &Cell::Integer(number)) => all.append_value(number as f64),
            (Self::Reals(all), &Cell::Decimal(number, _)) => all.append_value(number),
            (Self::Texts(all), Cell::Text(text)) => all.append_value(text),
            (Self::Texts(all), Cell::Id(id)) => all.append_value(id.to_string()),
            (Self::Texts(all), Cell::Integer(number)) => all.append_value(number.to_string()),
            (Self::Texts(all), Cell::Decimal(number, _)) => all.append_value(number.to_string()),
            (Self::Nulls(_), Cell::Id(_) | Cell::Integer(_)) => self.widen(ColumnType::Integer, cell),
            (Self::Nulls(_) | Self::Integers(_), Cell::Integer(_) | Cell::Decimal(..)) => {
                self.widen(ColumnType::Real, cell)
            }
            (Self::Nulls(_) | Self::Integers(_) | Self::Reals(_), Cell::Text(_)) => {
                self.widen(ColumnType::Text, cell)
            }
        }
    }

    /// Changes the column's type, for the sake of the cell that comes `next`.
    fn widen(&mut self, value_type: ColumnType, next: &Cell) {
        let earlier: Box<dyn Iterator<Item = Cell>> =
            match std::mem::replace(self, Self::new(Some(value_type))) {
                Self::Nulls(count) => Box::new(std::iter::repeat_n(Cell::Empty, count)),
                Self::Integers(mut all) => {
                    let all: Vec<_> = all.finish().iter().collect();
                    Box::new(
                        all.into_iter()
                            .map(|number| number.map(|number| Cell::Integer(number.into())).into()),
                    )
                }
                Self::Reals(mut all) => {
                    let all: Vec<_> = all.finish().iter().collect();
                    Box::new(
                        all.into_iter().map(|number| number.map(|number| Cell::Decimal(number, 0)).into()),
                    )
                }
                Self::Texts(_) => unreachable!("text holds every cell"),
            };
        for cell in earlier {
            self.push(&cell);
        }
        self.push(next);
    }

    fn finish(self) -> ArrayRef {
        match self {
            Self::Nulls(count) => Arc::new(NullArray::new(count)),
            Self::Integers(mut all) => Arc::new(all.finish()),
            Self::Reals(mut all) => Arc::new(all.finish()),
            Self::Texts(mut all) => Arc::new(all.finish()),
        }
    }
}

/// The rows of a result. They are all held, since the last may change a column's type.
pub struct ResultBatch {
    columns: Vec<(String, Builder)>,
}

impl ResultBatch {
    /// A column's type, if it has one, holds even where there are no rows.
    pub fn new(columns: impl IntoIterator<Item = (String, Option<ColumnType>)>) -> Self {
        Self {
            columns: columns.into_iter().map(|(name, value_type)| (name, Builder::new(value_type))).collect(),
        }
    }

    pub fn push(&mut self, row: &[Cell]) {
        for ((_, builder), cell) in self.columns.iter_mut().zip(row) {
            builder.push(cell);
        }
    }

    pub fn write(self, out: impl Write) -> Result<(), ArrowError> {
        let (names, arrays): (Vec<_>, Vec<_>) =
            self.columns.into_iter().map(|(name, builder)| (name, builder.finish())).unzip();
        let fields = names
            .into_iter()
            .zip(&arrays)
            .map(|(name, array)| Field::new(name, array.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let mut stream = StreamWriter::try_new(out, &schema)?;
        if !arrays.is_empty() {
            stream.write(&RecordBatch::try_new(schema, arrays)?)?;
        }
        stream.finish()
    }
}
