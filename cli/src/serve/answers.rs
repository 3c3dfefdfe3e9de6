//! Answers each request with the code of the command that does the same.

use std::io::{self, Write};

use anyhow::{Result, anyhow};
use serde::Serialize;
use serde_json::{Value, json};

use super::request::{Request, Subject};
use super::shelf::{Borrowed, Shelf};
use crate::messages::Misuse;
use crate::query::cache::{self, Keeping};
use crate::{analyze, diff, info, query, report, tables};
use cutrace_analysis::diagnosis::Questions;
use cutrace_analysis::overview::Overview;
use cutrace_analysis::reports::{self, REPORTS};
use cutrace_analysis::timeline::MOST_WORKS;
use cutrace_analysis::views::{self, View};
use cutrace_export::arrow::{ResultBatch, ViewWriter};
use cutrace_export::query::{Answer, Database, Parameters};
use cutrace_model::Filter;

/// The width of the text that Python prints for a result.
const TEXT_WIDTH: Option<usize> = Some(100);
const TABLE: &[u8] = b"table\n";

#[derive(Default, Serialize)]
pub struct Ending {
    value: Value,
    /// The value as the command prints it.
    text: String,
    warnings: Vec<String>,
}

impl Ending {
    fn warning(warnings: Vec<String>) -> Self {
        Self { warnings, ..Self::default() }
    }

    fn of(value: Value, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Self> {
        let mut text = Vec::new();
        write(&mut text)?;
        Ok(Self { value, text: String::from_utf8(text)?, warnings: Vec::new() })
    }
}

fn open<'a>(subject: &Subject, shelf: &'a Shelf) -> Result<(Borrowed<'a>, Option<Filter>)> {
    let trace = shelf.borrow(&subject.path)?;
    let filter = subject.filters.of(&trace)?;
    Ok((trace, filter))
}

fn misuse(argument: &str, problem: impl std::fmt::Display) -> Misuse {
    Misuse(anyhow!("{argument}: {problem}"))
}

pub fn answer(request: Request, shelf: &Shelf, out: &mut dyn Write) -> Result<Ending> {
    match request {
        Request::Open { trace: subject } => {
            let (trace, _) = open(&subject, shelf)?;
            subject.step.checked(&trace).map(|_| Ending::default())
        }
        Request::Info { trace: Subject { path, .. } } => {
            let trace = shelf.borrow(&path)?;
            let overview = Overview::of(&trace);
            Ending::of(info::json::describe(&path, &trace, &overview), |out| {
                info::text::write(&path, &trace, &overview, false, out)
            })
        }
        Request::View { trace, name } => view(&trace, name, shelf, out),
        Request::Stats { trace, report } => stats(&trace, &report, shelf, out),
        Request::Query { trace, sql, parameters } => {
            run_query(&trace, &sql, &parameters, shelf, out).map_err(|error| query::advice::add(error, &sql))
        }
        Request::Analyze { trace: subject, what_if } => {
            let (trace, filter) = open(&subject, shelf)?;
            let what_if =
                what_if.iter().map(|text| text.parse().map_err(|problem| misuse("what_if", problem)));
            let questions = Questions {
                step: subject.step.checked(&trace)?,
                what_if: what_if.collect::<Result<_, _>>()?,
                hardware: subject.hardware,
            };
            let diagnosis = analyze::diagnose(&trace, filter.as_ref(), &questions)?;
            let ending = Ending::of(json!(diagnosis), |out| diagnosis.write(TEXT_WIDTH, out))?;
            Ok(Ending { warnings: diagnosis.warnings, ..ending })
        }
        Request::Report { trace: subject } => {
            let (trace, filter) = open(&subject, shelf)?;
            let options = report::Options {
                filters: &subject.filters,
                step: &subject.step,
                hardware: &subject.hardware,
            };
            // The page has its warnings in it.
            let (text, _) = report::page(&subject.path, trace.into_owned(), filter, None, &options)?;
            Ok(Ending { text, ..Ending::default() })
        }
        Request::Diff { a, b, fail_above, fail_memory_above } => {
            let limit = |name, text: Option<String>| {
                text.map(|text| diff::percentage(&text).map_err(|problem| misuse(name, problem))).transpose()
            };
            let gates = diff::Gates {
                fail_above: limit("fail_above", fail_above)?,
                fail_memory_above: limit("fail_memory_above", fail_memory_above)?,
            };
            let opened = [open(&a, shelf)?, open(&b, shelf)?];
            let sides = [(&a, &opened[0]), (&b, &opened[1])].map(|(subject, (trace, filter))| diff::Side {
                path: &subject.path,
                trace,
                filter: filter.as_ref(),
                step: &subject.step,
            });
            let diff = diff::compare(sides, &gates)?;
            let ending = Ending::of(json!(diff), |out| diff.write_table(diff::USUAL_ROWS, TEXT_WIDTH, out))?;
            Ok(Ending { warnings: opened.iter().flat_map(|(trace, _)| trace.caveats()).collect(), ..ending })
        }
    }
}

fn view(subject: &Subject, view: View, shelf: &Shelf, out: &mut dyn Write) -> Result<Ending> {
    let (mut trace, mut filter) = open(subject, shelf)?;
    let (step_name, is_of_events) = (subject.step.checked(&trace)?, View::OF_EVENTS.contains(&view));
    trace.filter = filter.take_if(|_| is_of_events);
    out.write_all(TABLE)?;
    let mut writer = ViewWriter::new(&trace, view, out)?;
    if is_of_events {
        views::of_events(&trace, &[view], |_, row| writer.push(row))?;
    } else {
        views::of_timeline(&trace, filter.as_ref(), MOST_WORKS, step_name.as_deref(), &[view], |_, row| {
            writer.push(row)
        })?;
    }
    writer.finish()?;
    Ok(Ending::warning(trace.caveats()))
}

fn stats(subject: &Subject, report: &str, shelf: &Shelf, out: &mut dyn Write) -> Result<Ending> {
    let request = tables::parse_request(report, REPORTS)
        .map_err(|problem| misuse(&format!("report `{report}`"), problem))?;
    let (mut trace, filter) = open(subject, shelf)?;
    trace.filter = filter;
    let definition = request.definition;
    let table =
        reports::run(&trace, &[reports::Request { hardware: subject.hardware.clone(), ..request }]).remove(0);
    let mut batch = ResultBatch::new(table.columns.iter().map(|title| (title.clone(), None)));
    for row in table.rows.iter() {
        batch.push(&row);
    }
    out.write_all(TABLE)?;
    batch.write(out)?;
    let why_empty =
        table.rows.is_empty().then(|| tables::why_empty(&trace, &subject.path, definition, false));
    Ok(Ending::warning([trace.caveats(), table.remarks, Vec::from_iter(why_empty)].concat()))
}

/// The table is that of the last statement that has one.
fn run_query(
    subject: &Subject,
    sql: &str,
    parameters: &Parameters,
    shelf: &Shelf,
    out: &mut dyn Write,
) -> Result<Ending> {
    Database::empty()?.check(sql)?;
    let Subject { path, filters, step, .. } = subject;
    let stored = cache::open(path, filters, step, Keeping::Cache, || shelf.borrow(path))?;
    let mut last = ResultBatch::new([]);
    stored.run(sql, parameters, |answer: Answer| {
        last = ResultBatch::new(answer.columns);
        for row in answer.rows {
            last.push(&row);
        }
        anyhow::Ok(())
    })?;
    out.write_all(TABLE)?;
    last.write(out)?;
    Ok(Ending::warning(stored.warnings))
}
