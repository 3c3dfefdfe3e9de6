//! What to do about a query that fails.

use anyhow::anyhow;

use crate::messages::Misuse;
use crate::options::values::typo_of;
use cutrace_analysis::views::View;
use cutrace_export::query::{Database, QueryError};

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
            let is_used = |table: &str| sql.to_lowercase().contains(&table.to_lowercase());
            let of_views = View::ALL
                .into_iter()
                .filter(|view| is_used(view.name()))
                .flat_map(View::columns)
                .map(|column| column.name);
            let of_tables = layout.iter().filter(|entry| is_used(&entry.table)).map(|entry| &*entry.column);
            let known: Vec<&str> = of_views.collect();
            let in_nanos = format!("{}_ns", typed.rsplit('.').next().unwrap_or(typed));
            let typed = if known.contains(&&*in_nanos) { &in_nanos[..in_nanos.len() - 1] } else { typed };
            did_you_mean(typed, known.into_iter().chain(of_tables).collect())
        }
        QueryError::NoParameter(_) | QueryError::TooManyParameters(_) => {
            "each needs one value, which only Python's `query` can give".into()
        }
        QueryError::Sql(_) => "queries are in SQLite's dialect".into(),
    };
    Misuse(anyhow!("{fault}; {advice}")).into()
}
