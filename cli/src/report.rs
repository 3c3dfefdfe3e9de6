//! `cutrace report`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::files::{self, Overwrite};
use super::filters::Filters;
use super::messages::{say, say_all};
use super::step_name::StepName;
use cutrace_analysis::diff::Diff;
use cutrace_analysis::hardware::Hardware;
use cutrace_analysis::timeline::Timeline;
use cutrace_export::html::{self, Comparison};
use cutrace_model::{Filter, Trace};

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
    let (trace, filter) = arguments.filters.open(subject)?;
    let output = files::output_for(subject, "html", arguments.output.as_deref());
    files::check_apart(subject, &output)?;
    files::check_apart(&arguments.file, &output)?;
    files::check_free(&output, is_forced, Overwrite::OPTION)?;
    let options =
        Options { filters: &arguments.filters, step: &arguments.step, hardware: &arguments.hardware };
    let earlier = arguments.after.as_ref().map(|_| &*arguments.file);
    let (page, warnings) = page(subject, trace, filter, earlier, &options)?;
    files::write_text(&output, is_forced, Overwrite::OPTION, |out| out.write_all(page.as_bytes()))?;
    say_all(&warnings);
    say(&format!("wrote {}", output.display()));
    Ok(())
}

pub struct Options<'a> {
    pub filters: &'a Filters,
    pub step: &'a StepName,
    pub hardware: &'a Hardware,
}

/// The page about the trace at `subject`, and its warnings. With an `earlier` trace, it starts with what changed.
pub fn page(
    subject: &Path,
    mut trace: Trace,
    filter: Option<Filter>,
    earlier: Option<&Path>,
    options: &Options,
) -> Result<(String, Vec<String>)> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();

    // The tables hold only what passes the filter, and the diagnosis needs every thread.
    trace.filter = filter;
    let mut trace = trace.counted_from_start();
    let tables = html::tables_for(&trace, options.hardware);
    let filter = trace.filter.take();
    let mut timeline = Timeline::read_whole_or_start(&trace, filter.as_ref());
    timeline.step_name = options.step.checked(&trace)?;
    timeline.hardware = options.hardware.clone();
    let comparison = earlier.map(|earlier| -> Result<Comparison> {
        let (before, filter) = options.filters.open(earlier)?;
        let mut before = Timeline::read_whole_or_start(&before, filter.as_ref());
        before.step_name = options.step.checked(before.trace)?;
        if before.is_shortened || timeline.is_shortened {
            bail!("these traces are too large to compare in a report; choose a part with --filter-time or --filter-nvtx, or use `cutrace diff`");
        }
        let diff = Diff::of([&before, &timeline], None);
        let names = [earlier, subject].map(|path| {
            if name(subject) == name(earlier) { path.display().to_string() } else { name(path) }
        });
        Ok(Comparison { names, diff })
    });
    let page = html::page(
        &name(subject),
        options.filters.spelled().as_deref(),
        &timeline,
        &tables,
        comparison.transpose()?.as_ref(),
    )?;
    Ok((page, trace.caveats().into_iter().chain(html::shortening(&timeline)).collect()))
}
