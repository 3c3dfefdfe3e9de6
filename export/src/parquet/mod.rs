//! One Parquet file for each table of the SQLite export. The same code makes the rows of both, so the two cannot differ.

mod group;
mod origins;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use self::group::{Chunk, Column, Constant};
use self::origins::Origins;
use crate::sqlite::{self, Destination, Inserter, RowSink};
use crate::workers::Workers;
use cutrace_model::Trace;

/// Each table has one group in memory, and so has each job that is under way.
const ROWS_IN_A_GROUP: usize = 1 << 17;
const BYTES_IN_A_GROUP: usize = 32 << 20;
/// Nearly every row has a value of its own in these, so a dictionary would be built only to be given up.
const SELDOM_ALIKE: [&str; 4] = ["start", "end", "correlationId", "gridId"];

/// A chunk whose rows are all alike, with their number and value. It serves each later group that has the same.
type Repeated = Mutex<Option<((usize, Constant), Chunk)>>;

struct Table<'a> {
    name: String,
    writer: SerializedFileWriter<File>,
    columns: Vec<Column>,
    rows: usize,
    text_bytes: usize,
    /// By column.
    repeated: Arc<[Repeated]>,
    /// The last row's owner, its origin, and the first row that has it. Those rows' origins are not yet set.
    origin: (Option<i64>, [ValueRef<'a>; 3], usize),
}

impl<'a> Table<'a> {
    fn create(
        schema: &Connection,
        name: &str,
        directory: &Path,
        properties: WriterPropertiesPtr,
        origins: &Origins<'a>,
    ) -> Result<Self> {
        let mut listing = schema
            .prepare("SELECT name, type FROM pragma_table_info(?) WHERE name NOT IN ('host', 'rank')")?;
        let own: Vec<(String, String)> =
            listing.query_map([name], |row| row.try_into())?.collect::<Result<_, _>>()?;
        let all = own.iter().map(|(name, declared)| (&**name, &**declared)).chain(origins::COLUMNS);
        let fields = all.map(|(name, declared)| group::type_of(name, declared)).collect::<Result<_>>()?;
        let (file, fields) = (
            File::create(directory.join(format!("{name}.parquet")))?,
            Type::group_type_builder(name).with_fields(fields),
        );
        let writer = SerializedFileWriter::new(file, Arc::new(fields.build()?), properties)?;
        let columns = Vec::from_iter(writer.schema_descr().columns().iter().map(Column::new));
        let (repeated, origin) =
            (columns.iter().map(|_| Repeated::default()).collect(), (None, origins.of(None), 0));
        Ok(Self { name: name.into(), writer, columns, rows: 0, text_bytes: 0, repeated, origin })
    }

    fn set_origins(&mut self) {
        let rows = std::mem::replace(&mut self.origin.2, self.rows)..self.rows;
        for (column, &value) in self.columns.iter_mut().rev().zip(self.origin.1.iter().rev()) {
            column.fill(rows.clone(), value);
        }
    }

    /// Takes the rows so far, and returns the job of encoding them.
    fn take_group(&mut self) -> impl FnOnce() -> Result<(String, Vec<Chunk>)> + use<> {
        self.set_origins();
        let (descriptions, properties) =
            (self.writer.schema_descr().columns().to_vec(), self.writer.properties().clone());
        let columns = Vec::from_iter(self.columns.iter_mut().map(Column::take));
        let (name, rows) = (self.name.clone(), std::mem::take(&mut self.rows));
        (self.text_bytes, self.origin.2) = (0, 0);
        let repeated = self.repeated.clone();
        move || {
            let encode = |((column, description), repeated): ((Column, _), &Repeated)| {
                let Some(constant) = column.constant(rows).map(|value| (rows, value)) else {
                    return column.encode(rows, description, properties.clone());
                };
                match &mut *repeated.lock() {
                    Some((known, chunk)) if *known == constant => Ok(chunk.clone()),
                    other => Ok(other
                        .insert((constant, column.encode(rows, description, properties.clone())?))
                        .1
                        .clone()),
                }
            };
            Ok((
                name,
                columns.into_iter().zip(descriptions).zip(&*repeated).map(encode).collect::<Result<_>>()?,
            ))
        }
    }
}

type Encoded = Result<(String, Vec<Chunk>)>;

struct Directory<'a> {
    schema: Connection,
    origins: Origins<'a>,
    tables: BTreeMap<String, RefCell<Table<'a>>>,
    encoders: RefCell<Workers<Encoded>>,
}

impl<'a> Directory<'a> {
    fn end_group(&self, table: &RefCell<Table<'a>>) -> Result<()> {
        let job = table.borrow_mut().take_group();
        let oldest = self.encoders.borrow_mut().add(job);
        oldest.map_or(Ok(()), |encoded| self.append(encoded))
    }

    fn append(&self, encoded: Encoded) -> Result<()> {
        let (name, chunks) = encoded?;
        let mut table = self.tables[&name].borrow_mut();
        let mut group = table.writer.next_row_group()?;
        chunks.into_iter().try_for_each(|(bytes, closed)| group.append_column(&bytes, closed))?;
        Ok(group.close().map(drop)?)
    }

    fn finish(self) -> Result<()> {
        self.tables
            .values()
            .filter(|table| table.borrow().rows > 0)
            .try_for_each(|table| self.end_group(table))?;
        std::iter::from_fn(|| self.encoders.borrow_mut().take_oldest())
            .try_for_each(|encoded| self.append(encoded))?;
        Ok(self.tables.into_values().try_for_each(|table| table.into_inner().writer.close().map(drop))?)
    }
}

struct TableSink<'a, 'b> {
    directory: &'b Directory<'a>,
    table: &'b RefCell<Table<'a>>,
    /// For each value of a row: its column, unless that is one of the origin's.
    places: Vec<Option<usize>>,
    /// The place in a row of its globalTid or globalPid.
    owner: Option<usize>,
}

impl RowSink for TableSink<'_, '_> {
    fn insert(&mut self, row: &[ValueRef]) -> Result<()> {
        let (mut table, owner) = (self.table.borrow_mut(), self.owner.and_then(|at| row[at].as_i64().ok()));
        if owner != table.origin.0 {
            table.set_origins();
            (table.origin.0, table.origin.1) = (owner, self.directory.origins.of(owner));
        }
        let Table { columns, rows, text_bytes, .. } = &mut *table;
        let (columns, number, mut bytes) = (&mut columns[..], *rows, 0);
        for (&value, &place) in
            row.iter().zip(&self.places).filter(|(value, _)| !matches!(value, ValueRef::Null))
        {
            bytes += place.map_or(0, |place| columns[place].set(number, value));
        }
        (*rows, *text_bytes) = (number + 1, *text_bytes + bytes);
        let is_full = *rows >= ROWS_IN_A_GROUP || *text_bytes >= BYTES_IN_A_GROUP;
        drop(table);
        if is_full { self.directory.end_group(self.table) } else { Ok(()) }
    }
}

impl Destination for Directory<'_> {
    fn schema(&self) -> &Connection {
        &self.schema
    }

    fn insert_columns(&self, table: &str, columns: &[&str]) -> Result<Inserter<'_>> {
        let table = &self.tables[table];
        let place_of = |name: &&str| {
            let all = table.borrow().writer.schema_descr().columns().to_vec();
            all[..all.len() - origins::COLUMNS.len()].iter().position(|column| column.name() == *name)
        };
        Ok(Box::new(TableSink {
            directory: self,
            table,
            places: columns.iter().map(place_of).collect(),
            owner: columns.iter().position(|name| matches!(*name, "globalTid" | "globalPid")),
        }))
    }
}

pub fn write(trace: &Trace, directory: &Path) -> Result<()> {
    let schema = Connection::open_in_memory()?;
    sqlite::create_tables(&schema)?;
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
    let properties = SELDOM_ALIKE
        .into_iter()
        .fold(properties, |all, name| all.set_column_dictionary_enabled(name.into(), false));
    let properties = Arc::new(properties.build());
    let origins = Origins::new(trace);
    let tables = schema
        .prepare("SELECT name FROM sqlite_master WHERE type = 'table'")?
        .query_map([], |row| row.get::<_, String>(0))?
        .map(|name| {
            let table = Table::create(&schema, &name?, directory, properties.clone(), &origins)?;
            Ok((table.name.clone(), RefCell::new(table)))
        })
        .collect::<Result<_>>()?;
    let encoders = RefCell::new(Workers::new(trace.reading_threads));
    let directory = Directory { schema, origins, tables, encoders };
    sqlite::write_tables(trace, &directory)?;
    directory.finish()
}
