//! `cutrace stats`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::filters::Filters;
use super::tables::{self, Presentation, Wanted};
use cutrace_analysis::reports::{RANK_SUM, REPORTS, Request};

#[derive(clap::Args)]
pub struct Arguments {
    /// A .cutrace file, a file or a directory of torch.profiler, a SQLite export, or a database of nvprof
    #[arg(required_unless_present_any = ["help_reports", "input"])]
    file: Option<PathBuf>,

    /// Another way to name FILE
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    input: Option<PathBuf>,

    /// The reports to print, each as NAME or NAME:ARGUMENT [default: a summary of each source]
    #[arg(short, long, value_name = "REPORT,...", value_delimiter = ',', value_parser = |text: &str| tables::parse_wanted(text, REPORTS))]
    report: Vec<Wanted>,

    /// Describe every report, or one
    #[arg(long, value_name = "REPORT", num_args = 0..=1, default_missing_value = "all")]
    help_reports: Option<String>,

    #[command(flatten)]
    presentation: Presentation,

    #[command(flatten)]
    filters: Filters,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (None, Some(file)) = (&arguments.help_reports, arguments.file.as_ref().or(arguments.input.as_ref()))
    else {
        return tables::print_help(arguments.help_reports.as_deref().unwrap_or("all"), REPORTS);
    };
    let (mut trace, filter) = arguments.filters.open(file)?;
    arguments.presentation.export_as_nsys_does(&trace, file);
    trace.filter = filter;
    let is_chosen = !arguments.report.is_empty();
    let mut requests = if is_chosen {
        arguments.report.clone()
    } else {
        tables::defaults(REPORTS).map(Wanted::Ours).collect()
    };
    let ranks: BTreeSet<u32> = trace.images.iter().filter_map(|image| image.rank).collect();
    if !is_chosen && (ranks.len() > 1 || trace.alignment().is_some()) {
        requests.extend(
            REPORTS.iter().filter(|report| report.name == RANK_SUM).map(Request::plain).map(Wanted::Ours),
        );
    }
    arguments.presentation.print(&trace, file, &requests, is_chosen, false)
}
