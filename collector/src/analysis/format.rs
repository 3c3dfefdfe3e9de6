//! Writes a table for a person, a spreadsheet or a program. Names stay text in all three.

use std::io::{self, Write};

use thousands::Separable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::table::{Cell, Table};
use crate::text::printable;

const WIDEST_CELL: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Column,
    Csv,
    Json,
}

impl Format {
    pub fn write(self, table: &Table, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Column => write_columns(table, out),
            Self::Csv => write_csv(table, out),
            Self::Json => write_json(table, out),
        }
    }
}

fn plain(cell: &Cell) -> String {
    match cell {
        Cell::Empty => String::new(),
        Cell::Integer(value) => value.to_string(),
        Cell::Decimal(value, digits) => format!("{value:.digits$}"),
        Cell::Text(text) => text.clone(),
    }
}

fn clipped(text: String) -> String {
    if text.width() <= WIDEST_CELL {
        return text;
    }
    let mut width = 0;
    let fits = |character: &char| {
        width += character.width().unwrap_or(0);
        width < WIDEST_CELL
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

fn write_columns(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    let shown = |cell: &Cell| match cell {
        Cell::Text(text) => clipped(printable(text)),
        number => plain(number).separate_with_commas(),
    };
    let mut layout: Vec<(usize, bool)> = table.columns.iter().map(|title| (title.width(), false)).collect();
    for row in table.rows.iter() {
        for (cell, (width, is_text)) in row.iter().zip(&mut layout) {
            *width = shown(cell).width().max(*width);
            *is_text |= matches!(cell, Cell::Text(_));
        }
    }
    let mut write_line = |cells: &mut dyn Iterator<Item = String>| {
        let padded = cells.zip(&layout).map(|(cell, &(width, is_text))| {
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            if is_text { cell + &padding } else { padding + &cell }
        });
        writeln!(out, " {}", padded.collect::<Vec<_>>().join("  ").trim_end())
    };
    write_line(&mut table.columns.iter().map(|title| title.to_string()))?;
    write_line(&mut layout.iter().map(|&(width, _)| "-".repeat(width)))?;
    table.rows.iter().try_for_each(|row| write_line(&mut row.iter().map(shown)))
}

/// A spreadsheet runs a cell that starts like a formula, and a terminal obeys control characters.
fn csv_text(text: &str) -> String {
    let text = text.split('\n').map(printable).collect::<Vec<_>>().join("\n");
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

fn write_csv(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    let mut write = |fields: &mut dyn Iterator<Item = String>| {
        writer.write_record(fields).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    };
    write(&mut table.columns.iter().map(|title| title.to_string()))?;
    for row in table.rows.iter() {
        write(
            &mut row
                .iter()
                .map(|cell| if let Cell::Text(text) = cell { csv_text(text) } else { plain(cell) }),
        )?;
    }
    writer.flush()
}

/// serde_json leaves DEL and the C1 controls as they are, and a terminal may obey those.
fn json_text(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted
        .chars()
        .map(|c| if c.is_control() { format!("\\u{:04x}", c as u32) } else { c.to_string() })
        .collect()
}

fn write_json(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "[")?;
    for (index, row) in table.rows.iter().enumerate() {
        let member = |(title, cell): (&&str, &Cell)| match cell {
            Cell::Empty => format!("{}:null", json_text(title)),
            Cell::Text(text) => format!("{}:{}", json_text(title), json_text(text)),
            number => format!("{}:{}", json_text(title), plain(number)),
        };
        let members: Vec<String> = table.columns.iter().zip(&row).map(member).collect();
        write!(out, "{}{{{}}}", if index == 0 { "" } else { "," }, members.join(","))?;
    }
    writeln!(out, "]")
}
