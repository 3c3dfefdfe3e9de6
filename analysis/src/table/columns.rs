//! A table for a person, in columns that fit the terminal.

use std::io::{self, Write};

use hashbrown::{HashMap, HashSet};
use unicode_width::UnicodeWidthStr;

use super::shorten::width_of;
use super::{Cell, Format, Layout, Table, shorten, shorten_apart};

/// Unless the format has `:nolimit`.
const WIDEST_CELL: usize = 100;
/// The bytes of a column's distinct names that are held to tell them apart. Later names are shortened one by one.
const MOST_TOLD_APART: usize = 1 << 20;
/// Columns are dropped before a name is made narrower than this.
const NARROWEST_NAME: usize = 32;
/// What a narrow terminal loses, in order, by a part of the title.
const LEAST_NEEDED: [&str; 16] = [
    "StdDev",
    "Min",
    "Max",
    "GreenCtx",
    "Green C",
    "SMem",
    "Reg/",
    "Avg",
    "Blk",
    "Grd",
    "MemKd",
    "Ctx",
    "Context",
    "T-Pri",
    "Throughput",
    "Range",
];

/// These numbers stay wherever they stand, as do the first three columns.
const MOST_NEEDED: [&str; 5] = ["Peak (%)", "Bandwidth (%)", "FPS", "1% Low (FPS)", "Stutters"];
/// What goes after the numbers, in order, before a name is made narrower than [`SQUEEZED_NAME`]. Two columns of text
/// always stay.
const LAST_TO_GO: [&str; 5] = ["Type", "Bound", "TFLOP/s", "Operator", "Line"];
const SQUEEZED_NAME: usize = 24;

struct Column {
    index: usize,
    width: usize,
    /// The width that its widest cell would need.
    whole_width: usize,
    is_text: bool,
    content: Content,
}

#[derive(PartialEq)]
enum Content {
    NoRows,
    /// Every row shows this name or id, which may be empty.
    Same(String),
    Varied,
}

impl Column {
    fn add(&mut self, cell: &Cell, shown: String, widest: usize) {
        self.whole_width = self.whole_width.max(width_of(&shown));
        self.width = self.whole_width.min(widest).max(self.width);
        self.is_text |= matches!(cell, Cell::Text(_));
        match &self.content {
            _ if matches!(cell, Cell::Integer(_) | Cell::Decimal(..)) => self.content = Content::Varied,
            Content::NoRows => self.content = Content::Same(shown),
            Content::Same(first) if *first != shown => self.content = Content::Varied,
            Content::Same(_) | Content::Varied => {}
        }
    }

    fn constant(&self) -> Option<&str> {
        if let Content::Same(text) = &self.content { Some(text) } else { None }
    }
}

/// Returns the columns that had to go.
fn fit(columns: &mut Vec<Column>, table: &Table, terminal: usize, gap: usize) -> Vec<Column> {
    let title = |column: &Column| table.columns[column.index].as_str();
    let total = |columns: &[Column], widest: usize| {
        columns
            .iter()
            .map(|column| gap + if column.is_text { column.width.min(widest) } else { column.width })
            .sum::<usize>()
    };
    let mut dropped = Vec::new();
    for part in LEAST_NEEDED {
        if total(columns, NARROWEST_NAME) > terminal {
            let is_needless = |column: &mut Column| {
                title(column).contains(part) && (part != "Range" || title(column).ends_with("Stack"))
            };
            dropped.extend(columns.extract_if(.., is_needless));
        }
    }
    let third = columns.get(2).map_or(usize::MAX, |column| column.index);
    // The first column and the last name say what a row is, even if all rows agree.
    let name = columns.iter().rfind(|column| column.is_text && column.constant() != Some(""));
    let name = name.map(|column| column.index);
    let is_empty = |column: &Column| column.index > 0 && column.constant() == Some("");
    let is_constant = |column: &Column| {
        column.index > 0 && Some(column.index) != name && column.constant().is_some() && table.rows.len() > 1
    };
    let is_late_number =
        |column: &Column| !column.is_text && column.index > third && !MOST_NEEDED.contains(&title(column));
    for can_go in [&is_empty as &dyn Fn(&Column) -> bool, &is_constant, &is_late_number] {
        while total(columns, NARROWEST_NAME) > terminal
            && let Some(last) = columns.iter().rposition(can_go)
        {
            dropped.push(columns.remove(last));
        }
    }
    for needless in LAST_TO_GO {
        let texts = columns.iter().filter(|column| column.is_text).count();
        if total(columns, SQUEEZED_NAME) > terminal {
            let can_go = |column: &mut Column| title(column) == needless && (!column.is_text || texts > 2);
            dropped.extend(columns.extract_if(.., can_go));
        }
    }
    let widest = (8..=terminal).rev().find(|&widest| total(columns, widest) <= terminal).unwrap_or(8);
    for column in columns.iter_mut().filter(|column| column.is_text) {
        column.width = column.width.min(widest);
    }
    dropped.sort_unstable_by_key(|column| column.index);
    dropped
}

/// Such as "Memory (all Device)", so that hiding a constant column loses nothing.
fn hidden(table: &Table, column: &Column) -> String {
    let title = &table.columns[column.index];
    match column.constant().filter(|text| !text.is_empty() && table.rows.len() > 1) {
        Some(text) => format!("{title} (all {})", shorten(text, NARROWEST_NAME)),
        None => title.clone(),
    }
}

/// The short form of each text of a column, up to [`MOST_TOLD_APART`]. Empty if all fit.
fn short_forms(layout: &Layout, table: &Table, column: &Column) -> HashMap<String, String> {
    if !column.is_text || column.whole_width <= column.width {
        return HashMap::new();
    }
    let (mut seen, mut texts, mut bytes) = (HashSet::new(), Vec::new(), 0);
    for text in table.rows.iter().map(|row| layout.shown(&row[column.index])) {
        if seen.insert(text.clone()) {
            bytes += text.len();
            texts.push(text);
        }
        if bytes > MOST_TOLD_APART {
            break;
        }
    }
    drop(seen);
    let short = shorten_apart(&texts, column.width);
    texts.into_iter().zip(short).collect()
}

pub fn write(layout: &Layout, table: &Table, out: &mut dyn Write) -> io::Result<()> {
    let widest = if layout.clips { layout.terminal_width.unwrap_or(WIDEST_CELL) } else { usize::MAX };
    let mut columns: Vec<Column> = table
        .columns
        .iter()
        .enumerate()
        .map(|(index, title)| Column {
            index,
            width: title.width(),
            whole_width: 0,
            is_text: false,
            content: Content::NoRows,
        })
        .collect();
    for row in table.rows.iter() {
        for (cell, column) in row.iter().zip(&mut columns) {
            column.add(cell, layout.shown(cell), widest);
        }
    }
    let is_ruled = layout.format == Format::Table;
    let terminal = layout.terminal_width.filter(|_| layout.clips);
    let dropped = terminal
        .map_or(Vec::new(), |width| fit(&mut columns, table, width - 1, if is_ruled { 3 } else { 2 }));

    let short: Vec<_> = columns.iter().map(|column| short_forms(layout, table, column)).collect();
    let line = |cell_of: &dyn Fn(&Column) -> String| {
        let padded = columns.iter().zip(&short).map(|(column, short)| {
            let whole = cell_of(column);
            let cell = match short.get(&whole) {
                Some(short) => short.clone(),
                None if column.is_text => shorten(&whole, column.width),
                None => whole,
            };
            let padding = " ".repeat(column.width.saturating_sub(cell.width()));
            if column.is_text { cell + &padding } else { padding + &cell }
        });
        let padded: Vec<String> = padded.collect();
        if is_ruled {
            format!("| {} |\n", padded.join(" | "))
        } else {
            format!(" {}\n", padded.join("  ").trim_end())
        }
    };
    let dashes = line(&|column| "-".repeat(column.width));
    let border = if is_ruled { dashes.replace('|', "+").replace(' ', "-") } else { String::new() };
    out.write_all(border.as_bytes())?;
    if layout.has_header {
        write!(
            out,
            "{}{}",
            line(&|column| table.columns[column.index].clone()),
            if is_ruled { &border } else { &dashes }
        )?;
    }
    table
        .rows
        .iter()
        .try_for_each(|row| out.write_all(line(&|column| layout.shown(&row[column.index])).as_bytes()))?;
    out.write_all(border.as_bytes())?;
    if !dropped.is_empty() {
        let dropped: Vec<String> = dropped.iter().map(|column| hidden(table, column)).collect();
        let remark =
            format!("Hidden to fit the terminal: {}. `-f column:nolimit` shows all.", dropped.join(", "));
        writeln!(out, "{}", cutrace_text::wrapped(&remark, " ", terminal))?;
    }
    Ok(())
}
