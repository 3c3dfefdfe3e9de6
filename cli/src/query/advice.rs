//! What to do about a query that fails.

use anyhow::anyhow;

use crate::messages::Misuse;
use crate::options::values::typo_of;
use cutrace_analysis::views::View;
use cutrace_export::query::{Database, QueryError, SchemaEntry};

/// What a word processor or a chat puts in place of plain quotes, dashes and spaces.
const TYPOGRAPHIC: [char; 7] = ['‘', '’', '“', '”', '–', '—', '\u{a0}'];

/// Adds the remedy to an error of the query. Any other error stays as it is.
pub fn add(error: anyhow::Error, sql: &str) -> anyhow::Error {
    let Some(fault) = error.downcast_ref::<QueryError>() else { return error };
    let layout = Database::empty().and_then(|database| database.layout()).unwrap_or_default();
    let did_you_mean = |typed: &str, known: Vec<&str>| {
        // In `k.nmae`, only the last part can be compared.
        let (typed, lower) = (
            typed.rsplit('.').next().unwrap_or(typed),
            Vec::from_iter(known.iter().map(|name| name.to_lowercase())),
        );
        let meant = typo_of(typed, lower.iter().map(String::as_str));
        let meant = known.iter().find(|name| meant.is_some_and(|meant| name.eq_ignore_ascii_case(meant)));
        let asked = meant
            .filter(|meant| !meant.eq_ignore_ascii_case(typed))
            .map(|meant| format!("did you mean {meant}? "));
        asked.unwrap_or_default() + "`cutrace query --schema` lists them all"
    };
    let advice = match fault {
        QueryError::Storage(_) => {
            return anyhow!(
                "cannot use the query's temporary files: {fault}; set XDG_CACHE_HOME and TMPDIR to directories with room"
            );
        }
        QueryError::Damaged(_) => return anyhow!("{fault}; they have been removed, so run the query again"),
        _ if fault.to_string().contains(TYPOGRAPHIC) => {
            "it has a curly quote, a long dash or a no-break space, so type that again".into()
        }
        QueryError::Empty => "give one such as 'SELECT * FROM kernels LIMIT 5'".into(),
        QueryError::WouldWrite => "`cutrace export` writes a database that you can change".into(),
        QueryError::NoTable(typed) => did_you_mean(
            typed,
            View::ALL.map(View::name).into_iter().chain(layout.iter().map(|entry| &*entry.table)).collect(),
        ),
        QueryError::NoColumn(typed) => {
            let remedy = did_you_mean(&column_like(typed.trim_matches('"')), columns_in(sql, &layout));
            if typed.starts_with('"') { format!("a text goes in single quotes; as for columns, {remedy}") } else { remedy }
        }
        QueryError::NoFunction(_) => {
            "besides SQLite's core functions, there are median, percentile, stdev, pow, sqrt, exp, ln, log2, log10, floor and ceil".into()
        }
        QueryError::Syntax { .. } if [".", "show ", "describe "].iter().any(|start| sql.trim().to_lowercase().starts_with(start)) => {
            "`cutrace query --schema` lists the tables and their columns".into()
        }
        QueryError::Syntax { rest, .. } => {
            let line = 1 + sql.bytes().take(sql.len().saturating_sub(*rest)).filter(|&byte| byte == b'\n').count();
            format!("that is on line {line}, and the dialect is SQLite's")
        }
        QueryError::NoParameter(_) | QueryError::TooManyParameters(_) => {
            "write the value in the SQL, or in Python give `parameters` one for each".into()
        }
        QueryError::Sql(_) => return Misuse(error).into(),
    };
    Misuse(anyhow!("{fault}; {advice}")).into()
}

/// The columns of the views and tables that the query names.
fn columns_in<'a>(sql: &str, layout: &'a [SchemaEntry]) -> Vec<&'a str> {
    let sql = sql.to_lowercase();
    let is_used = |table: &str| sql.contains(&table.to_lowercase());
    let of_views = View::ALL.into_iter().filter(|view| is_used(view.name())).flat_map(View::columns);
    let of_tables = layout.iter().filter(|entry| is_used(&entry.table)).map(|entry| &*entry.column);
    of_views.map(|column| -> &str { column.name }).chain(of_tables).collect()
}

/// A time without its unit is three letters from its column, which is too far to pass for a typing mistake.
fn column_like(typed: &str) -> String {
    let is_a_time = ["start", "end", "duration"].iter().any(|time| typed.ends_with(time));
    if is_a_time { format!("{typed}_") } else { typed.into() }
}
