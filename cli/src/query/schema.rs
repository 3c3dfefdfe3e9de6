//! `cutrace query --schema`.

use std::io::Write;

use anyhow::Result;

use cutrace_analysis::table::{Cell, Format, Layout, Table};
use cutrace_analysis::views::View;
use cutrace_export::query::Database;
use cutrace_text::wrapped;

pub fn write(layout: &Layout, out: &mut dyn Write) -> Result<()> {
    let tables = Database::empty()?.layout()?;
    if layout.format != Format::Column {
        let row = |cells: [&str; 4]| cells.map(Cell::from).to_vec();
        let of_views = View::ALL.into_iter().flat_map(|view| {
            view.columns()
                .into_iter()
                .map(move |column| row([view.name(), column.name, column.value_type.in_sql(), column.about]))
        });
        let of_tables =
            tables.iter().map(|entry| row([&entry.table, &entry.column, &entry.declared_type, ""]));
        return Ok(
            layout.write(&Table::new("table,column,type,about", of_views.chain(of_tables).collect()), out)?
        );
    }
    for view in View::ALL {
        writeln!(out, "{}: {}", view.name(), view.about())?;
        for column in view.columns() {
            let line = format!("    {:<15} {:<8} {}", column.name, column.value_type.in_sql(), column.about);
            writeln!(out, "{}", line.trim_end())?;
        }
        writeln!(out)?;
    }
    writeln!(out, "These are the tables of the SQLite export, in the layout of Nsight Systems.")?;
    for table in tables.chunk_by(|one, next| one.table == next.table) {
        let columns: Vec<&str> = table.iter().map(|entry| &*entry.column).collect();
        writeln!(
            out,
            "\n{}\n{}",
            table[0].table,
            wrapped(&columns.join(", "), "    ", layout.terminal_width)
        )?;
    }
    Ok(())
}
