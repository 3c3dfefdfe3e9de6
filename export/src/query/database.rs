//! Answers SQL from the stored databases, and lets it change no file.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Batch, Connection, OpenFlags, Statement};
use serde::Deserialize;

use super::error::QueryError;
use super::{functions, store};
use crate::sqlite;
use cutrace_analysis::table::Cell;
use cutrace_analysis::views::{ColumnType, View};

type Result<T, E = QueryError> = std::result::Result<T, E>;

/// The values for a query's `?` or its `:name`.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Parameters {
    InOrder(Vec<serde_json::Value>),
    ByName(BTreeMap<String, serde_json::Value>),
}

/// One column of one table or view.
pub struct SchemaEntry {
    pub table: String,
    pub column: String,
    pub declared_type: String,
}

/// The result of one statement.
pub struct Answer<'a> {
    /// No two have the same name. One that comes straight from a table has its type.
    pub columns: Vec<(String, Option<ColumnType>)>,
    pub rows: &'a mut dyn Iterator<Item = Vec<Cell>>,
}

pub struct Database(Connection);

impl Database {
    /// Opens the directory that [`store`](super::store()) has filled.
    pub fn open(directory: &Path) -> Result<Self> {
        // What is attached is opened as the first is, and so cannot be written either.
        let database =
            Connection::open_with_flags(directory.join(store::TABLES), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        for part in [store::EVENTS, store::TIMELINE] {
            let path = directory.join(part);
            database.execute(&format!("ATTACH CAST(? AS TEXT) AS {part}"), [path.as_os_str().as_bytes()])?;
        }
        // An empty file would pass for a database.
        database.prepare("SELECT 1 FROM StringIds, kernels, steps")?;
        Self::guarded(database)
    }

    /// Every table and view, with no trace in them.
    pub fn empty() -> Result<Self> {
        let database = Connection::open_in_memory()?;
        store::create_views(&database, &View::ALL)?;
        sqlite::create_tables(&database)?;
        Self::guarded(database)
    }

    fn guarded(mut database: Connection) -> Result<Self> {
        functions::add_all(&database)?;
        // Otherwise a mistyped column in double quotes would be a text, and its sum 0.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        database.authorizer(Some(authorise))?;
        Ok(Self(database))
    }

    /// What the trace lacks.
    pub fn warnings(&self) -> Result<Vec<String>> {
        let mut statement = self.0.prepare("SELECT value FROM _warnings")?;
        Ok(statement.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// The columns of the SQLite layout's tables.
    pub fn layout(&self) -> Result<Vec<SchemaEntry>> {
        let mut statement = self.0.prepare(
            r"SELECT t.name, c.name, c.type FROM sqlite_master t, pragma_table_info(t.name) c
            WHERE t.type = 'table' AND t.name NOT LIKE '\_%' ESCAPE '\' ORDER BY upper(t.name), c.cid",
        )?;
        let entries = statement.query_map([], |row| {
            Ok(SchemaEntry { table: row.get(0)?, column: row.get(1)?, declared_type: row.get(2)? })
        })?;
        Ok(entries.collect::<Result<_, _>>()?)
    }

    /// Finds the mistakes of the first statement, without running it.
    pub fn check(&self, sql: &str) -> Result<()> {
        if sql.contains('\0') {
            return Err(QueryError::Sql("it has a NUL character, at which SQLite would stop".into()));
        }
        Batch::new(&self.0, sql).next()?.map(drop).ok_or(QueryError::Empty)
    }

    /// Runs each statement, and visits the answers of those that have columns.
    pub fn run<E: From<QueryError>>(
        &self,
        sql: &str,
        parameters: &Parameters,
        mut visit: impl FnMut(Answer) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut statements, mut bound) = (Batch::new(&self.0, sql), 0);
        while let Some(mut statement) = statements.next().map_err(QueryError::from)? {
            bind(&mut statement, parameters, &mut bound)?;
            let columns = columns_of(&statement);
            let are_ids: Vec<bool> = columns.iter().map(|(name, _)| is_an_id(name)).collect();
            let (mut found, mut outcome) = (statement.raw_query(), Ok(()));
            let mut rows = std::iter::from_fn(|| {
                let row = found.next().map_err(|error| outcome = Err(QueryError::from(error))).ok()??;
                Some(
                    are_ids
                        .iter()
                        .enumerate()
                        .map(|(at, &is_id)| cell(row.get_ref_unwrap(at), is_id))
                        .collect(),
                )
            })
            .fuse()
            .peekable();
            // A statement that fails at once has no answer, not even an empty one.
            let has_rows = rows.peek().is_some();
            if has_rows {
                visit(Answer { columns: columns.clone(), rows: &mut rows })?;
            }
            drop(rows);
            outcome?;
            if !has_rows && !columns.is_empty() {
                visit(Answer { columns, rows: &mut std::iter::empty() })?;
            }
        }
        match parameters {
            Parameters::InOrder(values) if values.len() > bound => {
                Err(QueryError::TooManyParameters(bound).into())
            }
            Parameters::InOrder(_) | Parameters::ByName(_) => Ok(()),
        }
    }
}

/// Reading is allowed, and so is anything in the temporary database. `VACUUM INTO` is refused as an `ATTACH`.
fn authorise(context: AuthContext) -> Authorization {
    use AuthAction::*;
    const DESCRIBING: [&str; 5] = ["table_info", "table_xinfo", "table_list", "index_list", "function_list"];
    let is_allowed = if let Pragma { pragma_name, .. } = context.action {
        DESCRIBING.contains(&pragma_name.to_lowercase().as_str())
    } else {
        matches!(context.action, Select | Read { .. } | Function { .. } | Recursive)
            // SQLite asks this when a function that gives a table is first used.
            || matches!(context.action, Update { table_name: "sqlite_master", .. })
            || context.database_name == Some("temp")
    };
    if is_allowed { Authorization::Allow } else { Authorization::Deny }
}

/// `bound` counts the values in order that the statements so far have taken.
fn bind(statement: &mut Statement, parameters: &Parameters, bound: &mut usize) -> Result<()> {
    for place in 1..=statement.parameter_count() {
        let name = statement.parameter_name(place).unwrap_or("?");
        *bound += 1;
        let given = match parameters {
            Parameters::InOrder(values) => values.get(*bound - 1),
            Parameters::ByName(values) => values.get(&name[1..]),
        };
        let value = match given.ok_or_else(|| QueryError::NoParameter(name.into()))? {
            serde_json::Value::Null => Value::Null,
            serde_json::Value::Bool(truth) => (*truth).into(),
            serde_json::Value::Number(number) => {
                number.as_i64().map_or(number.as_f64().into(), Value::Integer)
            }
            serde_json::Value::String(text) => text.clone().into(),
            list @ (serde_json::Value::Array(_) | serde_json::Value::Object(_)) => list.to_string().into(),
        };
        statement.raw_bind_parameter(place, value)?;
    }
    Ok(())
}

fn columns_of(statement: &Statement) -> Vec<(String, Option<ColumnType>)> {
    let mut columns: Vec<(String, Option<ColumnType>)> = Vec::new();
    for column in statement.columns() {
        // JSON and data frames would lose one of two columns with the same name.
        let mut names =
            [column.name().into()].into_iter().chain((2..).map(|n| format!("{}_{n}", column.name())));
        let name =
            names.find(|name| columns.iter().all(|(taken, _)| taken != name)).expect("the names never end");
        let value_type = match column.decl_type() {
            Some("INTEGER" | "INT") => Some(ColumnType::Integer),
            Some("REAL") => Some(ColumnType::Real),
            Some("TEXT") => Some(ColumnType::Text),
            _ => None,
        };
        columns.push((name, value_type));
    }
    columns
}

/// Whether the column's numbers name something, and so read better without separators.
fn is_an_id(column: &str) -> bool {
    ["id", "pid", "tid", "process", "correlation", "stream", "graph"].contains(&column)
        || ["Id", "Pid", "Tid"].iter().any(|end| column.ends_with(end))
}

fn cell(value: ValueRef, is_id: bool) -> Cell {
    match value {
        ValueRef::Null => Cell::Empty,
        ValueRef::Integer(id @ 0..) if is_id => Cell::Id(id.cast_unsigned()),
        ValueRef::Integer(number) => Cell::Integer(number.into()),
        // Every digit that it needs to be read back as the same number.
        ValueRef::Real(number) if number.is_finite() => {
            Cell::Decimal(number, number.to_string().split_once('.').map_or(1, |(_, digits)| digits.len()))
        }
        ValueRef::Real(_) => Cell::Empty,
        ValueRef::Text(bytes) => Cell::Text(String::from_utf8_lossy(bytes).into()),
        ValueRef::Blob(bytes) => Cell::Text(hex::encode(bytes)),
    }
}
