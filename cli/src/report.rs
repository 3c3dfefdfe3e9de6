//! `cutrace report`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::files::{self, Overwrite};
use super::filters::Filters;
use super::messages::{say, say_all};
use super::step_name::StepName;
use cutrace_analysis::diff::Diff;
use cutrace_analysis::hardware::Hardware;
use cutrace_analysis::timeline::{MOST_WORKS, Timeline};
use cutrace_export::html::{self, Comparison};

#[derive(clap::Args)]
pub struct Arguments {
    /// A .cutrace file, a file or a directory of torch.profiler, or a SQLite export
    file: PathBuf,

    /// A later trace. The report is then about this one, and starts with what changed
    after: Option<PathBuf>,

    /// Where to write [default: the trace's name, with .html]
    #[arg(short, long, value_name = "OUT.html")]
    output: Option<PathBuf>,

    #[command(flatten)]
    overwrite: Overwrite,

    #[command(flatten)]
    step: StepName,

    #[command(flatten)]
    filters: Filters,

    #[command(flatten)]
    hardware: Hardware,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let subject = arguments.after.as_ref().unwrap_or(&arguments.file);
    let is_forced = arguments.overwrite.is_forced;
    let (mut trace, filter) = arguments.filters.open(subject)?;
    let output = files::output_for(subject, "html", arguments.output.as_deref());
    files::check_apart(subject, &output)?;
    files::check_apart(&arguments.file, &output)?;
    files::check_free(&output, is_forced, Overwrite::OPTION)?;
    let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();

    // The tables hold only what passes the filter, and the diagnosis needs every thread.
    trace.filter = filter;
    let mut trace = trace.counted_from_start();
    let tables = html::tables_for(&trace, &arguments.hardware);
    let filter = trace.filter.take();
    let mut timeline = Timeline::read_at_most(&trace, filter.as_ref(), MOST_WORKS);
    timeline.step_name = arguments.step.checked(&trace)?;
    timeline.hardware = arguments.hardware.clone();
    let comparison = arguments.after.as_ref().map(|after| -> Result<Comparison> {
        let (before, filter) = arguments.filters.open(&arguments.file)?;
        let mut before = Timeline::read_at_most(&before, filter.as_ref(), MOST_WORKS);
        before.step_name = arguments.step.checked(before.trace)?;
        if before.is_shortened || timeline.is_shortened {
            bail!("these traces are too large to compare in a report; choose a part with --filter-time or --filter-nvtx, or use `cutrace diff`");
        }
        let diff = Diff::of([&before, &timeline], None);
        let names = [&arguments.file, after].map(|path| {
            if name(after) == name(&arguments.file) { path.display().to_string() } else { name(path) }
        });
        Ok(Comparison { names, diff })
    });
    let page = html::page(
        &name(subject),
        arguments.filters.spelled().as_deref(),
        &timeline,
        &tables,
        comparison.transpose()?.as_ref(),
    )?;
    files::write_text(&output, is_forced, Overwrite::OPTION, |out| out.write_all(page.as_bytes()))?;
    say_all(&trace.caveats());
    if let Some(warning) = html::shortening(&timeline) {
        say(&warning);
    }
    say(&format!("wrote {}", output.display()));
    Ok(())
}
