//! Writes the databases that queries read. They are apart so that they can be written at the same time.

use std::path::Path;
use std::thread;

use anyhow::Result;
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use crate::sqlite::{self, Inserter};
use cutrace_analysis::timeline::MOST_WORKS;
use cutrace_analysis::views::{self, ColumnType, Texts, Value, View};
use cutrace_model::{Filter, Trace};

/// The name of each database, which is also that of its file.
pub const TABLES: &str = "layout";
pub const EVENTS: &str = "events";
pub const TIMELINE: &str = "timeline";

/// Fills an empty directory. The tables and the views have only what passes the filter.
pub fn store(
    trace: &mut Trace,
    filter: Option<Filter>,
    step_name: Option<&str>,
    directory: &Path,
) -> Result<()> {
    write_views(trace, &directory.join(TIMELINE), &View::OF_TIMELINE, |rows| {
        let add = |view, row: &[Value]| rows.add(view, row);
        views::of_timeline(trace, filter.as_ref(), MOST_WORKS, step_name, &View::OF_TIMELINE, add)
    })?;
    trace.filter = filter;
    let written = write_events(trace, directory);
    trace.filter = None;
    written
}

fn write_events(trace: &Trace, directory: &Path) -> Result<()> {
    thread::scope(|scope| {
        let tables = scope.spawn(|| sqlite::write(trace, &directory.join(TABLES)));
        write_views(trace, &directory.join(EVENTS), &View::OF_EVENTS, |rows| {
            views::of_events(trace, &View::OF_EVENTS, |view, row| rows.add(view, row))
        })?;
        tables.join().expect("it does not panic")
    })?;
    // A later query must give the same warnings, and does not open the trace.
    let database = Connection::open(directory.join(EVENTS))?;
    let mut insert = database.prepare("INSERT INTO _warnings VALUES (?)")?;
    Ok(trace.caveats().iter().try_for_each(|warning| insert.execute([warning]).map(drop))?)
}

/// Makes each view over a table that has numbers in place of its texts.
pub fn create_views(database: &Connection, views: &[View]) -> rusqlite::Result<()> {
    database.execute_batch(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA page_size = 16384;
        CREATE TABLE _texts (id INTEGER PRIMARY KEY, value TEXT); CREATE TABLE _warnings (value TEXT);",
    )?;
    for view in views {
        let (mut stored, mut shown) = (Vec::new(), Vec::new());
        for column in view.columns() {
            let name = format!("\"{}\"", column.name);
            if column.value_type == ColumnType::Text {
                stored.push(format!("{name} INTEGER"));
                // Unlike a join, a subquery costs nothing where its column is not used.
                shown.push(format!("(SELECT value FROM _texts WHERE id = {name}) AS {name}"));
            } else {
                stored.push(format!("{name} {}", column.value_type.in_sql()));
                shown.push(name);
            }
        }
        let (name, stored, shown) = (view.name(), stored.join(","), shown.join(","));
        database.execute_batch(&format!(
            "CREATE TABLE _{name} ({stored}); CREATE VIEW {name} AS SELECT {shown} FROM _{name}"
        ))?;
    }
    Ok(())
}

struct ViewRows<'a> {
    trace: &'a Trace,
    inserts: Vec<(View, Inserter<'a>)>,
    insert_text: Inserter<'a>,
    row: Vec<ValueRef<'static>>,
    texts: Texts,
}

impl ViewRows<'_> {
    fn add(&mut self, view: View, row: &[Value]) -> Result<()> {
        let (_, insert) =
            self.inserts.iter_mut().find(|(own, _)| *own == view).expect("only its own views come");
        self.row.clear();
        for &value in row {
            self.row.push(match value {
                Value::Integer(number) => ValueRef::Integer(number),
                Value::Real(number) => ValueRef::Real(number),
                Value::Null | Value::Word(_) | Value::Name(_) => {
                    let found = self
                        .texts
                        .number(self.trace, value)
                        .map(|(number, text)| (ValueRef::Integer(number.into()), text));
                    if let Some((number, Some(text))) = &found {
                        self.insert_text.insert(&[*number, (**text).into()])?;
                    }
                    found.map_or(ValueRef::Null, |found| found.0)
                }
            });
        }
        insert.insert(&self.row)
    }
}

fn write_views(
    trace: &Trace,
    path: &Path,
    views: &[View],
    fill: impl FnOnce(&mut ViewRows) -> Result<()>,
) -> Result<()> {
    let mut database = Connection::open(path)?;
    create_views(&database, views)?;
    let transaction = database.transaction()?;
    let insert = |&view: &View| Ok((view, sqlite::insert_into(&*transaction, &format!("_{}", view.name()))?));
    fill(&mut ViewRows {
        trace,
        inserts: views.iter().map(insert).collect::<Result<_>>()?,
        insert_text: sqlite::insert_into(&*transaction, "_texts")?,
        row: Vec::new(),
        texts: Texts::default(),
    })?;
    // Without these, finding what lies in each step or range would take a pass for each.
    for name in views.iter().map(|view| view.name()) {
        transaction.execute(&format!("CREATE INDEX _{name}_by_start ON _{name} (start_ns)"), [])?;
    }
    Ok(transaction.commit()?)
}
