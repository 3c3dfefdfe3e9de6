//! A table as the page holds it: its first rows as markup, and all that fit as JSON, which a script draws on demand.

use serde::Serialize;
use thousands::Separable;

use super::text::{clipped, embedded_json};
use cutrace_analysis::table::{Cell, Table, shorten_apart};
use cutrace_text::{counted, duration, printable};

/// The most that a page may take, and so the most that a sheet has use for.
pub const MOST_BYTES: usize = 4_500_000;
/// How many rows are shown before the reader asks for more.
pub const FIRST_ROWS: usize = 12;
const NAME_WIDTH: usize = 64;

/// A cell, in the least JSON that lets a script show, sort and search it.
#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Value {
    Empty,
    Time(i64),
    /// A text, or a number as it is shown.
    Text(String),
    Shortened {
        text: String,
        whole: String,
    },
    /// A figure that is sorted by a number which it does not show.
    Figure {
        text: String,
        number: f64,
    },
    Marked {
        text: String,
        class: &'static str,
    },
}

impl Value {
    fn of(cell: &Cell, column: &str) -> Self {
        let is_time = column.ends_with("(ns)");
        match *cell {
            Cell::Empty => Self::Empty,
            // The default domain has no name.
            Cell::Text(ref text) => {
                Self::Text(printable(text.strip_prefix(':').filter(|_| column == "Range").unwrap_or(text)))
            }
            Cell::Integer(nanos) if is_time => {
                Self::Time(nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
            }
            Cell::Decimal(nanos, _) if is_time => Self::Time(nanos.round() as i64),
            Cell::Id(id) => Self::Text(id.to_string()),
            Cell::Integer(number) => Self::Text(number.separate_with_commas()),
            Cell::Decimal(number, digits) => Self::Text(format!("{number:.digits$}")),
        }
    }

    fn text(&self) -> String {
        match self {
            Self::Empty => String::new(),
            Self::Time(nanos) => duration(*nanos),
            Self::Text(text)
            | Self::Shortened { text, .. }
            | Self::Figure { text, .. }
            | Self::Marked { text, .. } => text.clone(),
        }
    }
}

pub struct Column {
    pub title: String,
    pub is_number: bool,
}

pub struct Sheet {
    pub title: &'static str,
    pub columns: Vec<Column>,
    /// For a reader without JavaScript.
    pub first_rows: Vec<Vec<String>>,
    pub remarks: Vec<String>,
    /// Each is a JSON array of values.
    rows: Vec<String>,
    /// With those that no page could hold.
    pub row_count: usize,
    /// The command that prints every row.
    command: String,
}

impl Sheet {
    pub fn new(title: &'static str, command: &str, columns: Vec<Column>, mut rows: Vec<Vec<Value>>) -> Self {
        for (at, _) in columns.iter().enumerate().filter(|(_, column)| !column.is_number) {
            let names: Vec<String> = rows.iter().map(|row| row[at].text()).collect();
            for ((row, short), whole) in rows.iter_mut().zip(shorten_apart(&names, NAME_WIDTH)).zip(names) {
                // Characters of no width can make a name long that is not wide.
                let text = clipped(&short, 2 * NAME_WIDTH);
                if text != whole {
                    row[at] = Value::Shortened { text, whole };
                }
            }
        }
        Self {
            title,
            columns,
            first_rows: rows
                .iter()
                .take(FIRST_ROWS)
                .map(|row| row.iter().map(Value::text).collect())
                .collect(),
            remarks: Vec::new(),
            row_count: rows.len(),
            rows: rows.into_iter().map(|row| embedded_json(&row)).collect(),
            command: command.into(),
        }
    }

    /// `order` has the places of the columns to show. Those that are empty throughout are left out.
    pub fn of_table(title: &'static str, command: &str, table: &Table, mut order: Vec<usize>) -> Self {
        let least_bytes = |cell: &Cell| 4 + if let Cell::Text(text) = cell { text.len() } else { 0 };
        let mut bytes = 0;
        let could_fit = |row: &Vec<Cell>| {
            let is_room_left = bytes < MOST_BYTES;
            bytes += row.iter().map(least_bytes).sum::<usize>();
            is_room_left
        };
        let cells: Vec<Vec<Cell>> = table.rows.iter().take_while(could_fit).collect();
        let first = order[0];
        order.retain(|&at| at == first || cells.iter().any(|row| row[at] != Cell::Empty));
        let column = |&at: &usize| Column {
            title: table.columns[at].trim_end_matches(" (ns)").into(),
            is_number: !cells.iter().any(|row| matches!(row[at], Cell::Text(_))),
        };
        let columns = order.iter().map(column).collect();
        let row = |row: Vec<Cell>| order.iter().map(|&at| Value::of(&row[at], &table.columns[at])).collect();
        Self {
            remarks: table.remarks.clone(),
            row_count: table.rows.len(),
            ..Self::new(title, command, columns, cells.into_iter().map(row).collect())
        }
    }

    pub fn anchor(&self) -> String {
        format!("table-{}", self.title.to_lowercase().replace(',', "").replace(' ', "-"))
    }

    /// What all its rows take in a page.
    pub fn bytes(&self) -> usize {
        self.rows.iter().map(|row| row.len() + 1).sum()
    }

    fn rows_within(&self, most_bytes: usize) -> &[String] {
        let mut bytes = 0;
        let fits = |row: &&String| {
            bytes += row.len() + 1;
            bytes <= most_bytes
        };
        &self.rows[..self.rows.iter().take_while(fits).count()]
    }

    /// The elements of the array of rows.
    pub fn json(&self, most_bytes: usize) -> String {
        self.rows_within(most_bytes).join(",")
    }

    /// What the reader must be told, if some rows do not fit.
    pub fn omission(&self, most_bytes: usize) -> Option<String> {
        let held = self.rows_within(most_bytes).len();
        (held < self.row_count).then(|| {
            format!(
                "This file holds only the first {} of {}, so a search or a sort misses the rest. `{}` has them all.",
                held.separate_with_commas(),
                counted(self.row_count, "row"),
                self.command
            )
        })
    }
}

/// The most that each sheet may take, if all together have `room`. What the small ones leave goes to the large.
pub fn fair_share(sheets: &[&Sheet], mut room: usize) -> usize {
    let mut sizes: Vec<usize> = sheets.iter().map(|sheet| sheet.bytes()).collect();
    sizes.sort_unstable();
    for (served, &size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - served);
        if size > share {
            return share;
        }
        room -= size;
    }
    usize::MAX
}
