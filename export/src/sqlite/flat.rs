//! A table for each flat kind of event, made from its description.

use anyhow::Result;
use cutrace_model::{Event, Extent, FieldType, FieldValue, Flat, FlatKind};
use rusqlite::types::ValueRef;

use super::ids::Ids;
use super::rows::{Destination, Inserter, cut, insert_into};

/// What inserts into each kind's table, in the order of [`Flat::KINDS`].
pub struct Tables<'a>(Vec<Inserter<'a>>);

fn columns(kind: &FlatKind) -> Vec<String> {
    let mut columns = vec!["start INTEGER NOT NULL".into()];
    match kind.extent {
        Extent::Instant => {}
        Extent::Interval => columns.push("end INTEGER NOT NULL".into()),
        Extent::Call => columns.push("end INTEGER".into()),
    }
    columns.extend(kind.constants.iter().map(|(column, _)| format!("{column} INTEGER NOT NULL")));
    columns.push(format!("{} INTEGER NOT NULL", kind.owner_column()));
    for field in kind.fields {
        let declared = match field.field_type {
            FieldType::Word => "TEXT",
            FieldType::Float => "REAL",
            FieldType::Number | FieldType::Name | FieldType::Code => "INTEGER",
        };
        // SQLite stores NaN as NULL.
        let may_be_null = field.is_optional || field.field_type == FieldType::Float;
        columns.push(format!("{} {declared}{}", field.column, if may_be_null { "" } else { " NOT NULL" }));
    }
    if kind.extent == Extent::Call {
        columns.insert(columns.len() - added_count(kind), "cutraceCut INTEGER".into());
    }
    columns
}

fn added_count(kind: &FlatKind) -> usize {
    kind.fields.iter().filter(|field| field.is_added).count()
}

pub fn statements() -> impl Iterator<Item = String> {
    Flat::KINDS.iter().map(|kind| format!("CREATE TABLE {} ({})", kind.table, columns(kind).join(", ")))
}

impl<'a> Tables<'a> {
    pub fn new(database: &'a dyn Destination) -> Result<Self> {
        Flat::KINDS.iter().map(|kind| insert_into(database, kind.table)).collect::<Result<_>>().map(Self)
    }

    pub fn event(&mut self, ids: &mut Ids, event: &Event, flat: Flat) -> Result<()> {
        let kind = flat.kind();
        let number = |number: Option<i64>| number.map_or(ValueRef::Null, ValueRef::Integer);
        let mut row = vec![ValueRef::Integer(event.start.0)];
        if kind.extent != Extent::Instant {
            row.push(number(event.end.map(|end| end.0)));
        }
        row.extend(kind.constants.iter().map(|&(_, constant)| ValueRef::Integer(constant)));
        let owner = if event.is_of_process() {
            ids.global_pid_of(event.thread)
        } else {
            ids.global_tid(event.thread)
        };
        row.push(ValueRef::Integer(owner));
        row.extend(flat.fields().map(|(field, value)| match value {
            FieldValue::Number(0) if field.is_optional => ValueRef::Null,
            FieldValue::Number(value) | FieldValue::Code(value, _) => ValueRef::Integer(value as i64),
            FieldValue::Float(float) => ValueRef::Real(float.get()),
            FieldValue::Name(name) => ValueRef::Integer(ids.name(name)),
            FieldValue::Word(word) => word.into(),
        }));
        if kind.extent == Extent::Call {
            row.insert(row.len() - added_count(kind), number(cut(event)));
        }
        let place =
            Flat::KINDS.iter().position(|known| known.name == kind.name).expect("every kind is listed");
        self.0[place].insert(&row)
    }
}
