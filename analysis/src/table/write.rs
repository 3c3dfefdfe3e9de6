//! Writes a table for a person, a spreadsheet, a page or a program. Names stay text in all of them.

use std::io::{self, Write};

use super::layout::plain;
use super::{Cell, Format, Layout, Table, columns};
use cutrace_text::{escaped_json, printable};

type Stream<'a> = &'a mut dyn Iterator<Item = Vec<Cell>>;

impl Layout {
    /// Only HTML includes the remarks.
    pub fn write(&self, table: &Table, out: &mut dyn Write) -> io::Result<()> {
        match self.format {
            Format::Column | Format::Table => columns::write(self, table, out),
            Format::Csv => self.write_separated(b',', &table.columns, &mut table.rows.iter(), out),
            Format::Tsv => self.write_separated(b'\t', &table.columns, &mut table.rows.iter(), out),
            Format::Json => write_json(&table.columns, &mut table.rows.iter(), out),
            Format::Htable => self.write_html(table, out),
            Format::Hdoc => {
                writeln!(
                    out,
                    "<!DOCTYPE html>\n<html lang=\"en\">\n<head><meta charset=\"utf-8\"><title>cutrace</title></head>\n<body>"
                )?;
                self.write_html(table, out)?;
                writeln!(out, "</body>\n</html>")
            }
        }
    }

    /// Writes rows that can be had only once. The formats for programs hold none of them.
    pub fn write_rows(&self, columns: &[String], rows: Stream, out: &mut dyn Write) -> io::Result<()> {
        match self.format {
            Format::Csv => self.write_separated(b',', columns, rows, out),
            Format::Tsv => self.write_separated(b'\t', columns, rows, out),
            Format::Json => write_json(columns, rows, out),
            Format::Column | Format::Table | Format::Htable | Format::Hdoc => {
                self.write(&Table { columns: columns.into(), rows: rows.collect(), remarks: Vec::new() }, out)
            }
        }
    }

    fn write_separated(
        &self,
        separator: u8,
        columns: &[String],
        rows: Stream,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(out);
        let mut write = |fields: &mut dyn Iterator<Item = String>| {
            // The caller must be able to tell a closed pipe from other errors.
            writer.write_record(fields).map_err(|error| {
                let text = error.to_string();
                if let csv::ErrorKind::Io(error) = error.into_kind() { error } else { io::Error::other(text) }
            })
        };
        if self.has_header {
            write(&mut columns.iter().map(|title| csv_text(title)))?;
        }
        for row in rows {
            write(
                &mut row
                    .iter()
                    .map(|cell| if let Cell::Text(text) = cell { csv_text(text) } else { plain(cell) }),
            )?;
        }
        writer.flush()
    }

    fn write_html(&self, table: &Table, out: &mut dyn Write) -> io::Result<()> {
        let element = |tag: &str, text: &str| format!("<{tag}>{}</{tag}>", html_escape::encode_text(text));
        writeln!(out, "<table>")?;
        if !table.remarks.is_empty() {
            writeln!(out, "{}", element("caption", &printable(&table.remarks.join(" "))))?;
        }
        if self.has_header {
            writeln!(
                out,
                "<tr>{}</tr>",
                table.columns.iter().map(|title| element("th", title)).collect::<String>()
            )?;
        }
        for row in table.rows.iter() {
            writeln!(
                out,
                "<tr>{}</tr>",
                row.iter().map(|cell| element("td", &self.shown(cell))).collect::<String>()
            )?;
        }
        writeln!(out, "</table>")
    }
}

/// A spreadsheet runs a cell that starts like a formula, and a terminal obeys control characters.
fn csv_text(text: &str) -> String {
    let text = text.split('\n').map(printable).collect::<Vec<_>>().join("\n");
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

fn write_json(columns: &[String], rows: Stream, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "[")?;
    for (index, row) in rows.enumerate() {
        let member = |(title, cell): (&String, &Cell)| match cell {
            Cell::Empty => format!("{}:null", escaped_json(title)),
            Cell::Text(text) => format!("{}:{}", escaped_json(title), escaped_json(text)),
            Cell::Integer(_) | Cell::Id(_) | Cell::Decimal(..) => {
                format!("{}:{}", escaped_json(title), plain(cell))
            }
        };
        let members: Vec<String> = columns.iter().zip(&row).map(member).collect();
        write!(out, "{}{{{}}}", if index == 0 { "" } else { "," }, members.join(","))?;
    }
    writeln!(out, "]")
}
