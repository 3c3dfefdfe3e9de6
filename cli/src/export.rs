//! `cutrace export`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use clap::ArgAction;

use super::files::{self, Overwrite};
use super::filters::Filters;
use super::messages::{Misuse, say, say_all};
use super::options::values;
use cutrace_export::ExportType;
use cutrace_model::{Trace, locate};
use cutrace_text::cause;

#[derive(clap::Args)]
pub struct Arguments {
    /// The format to write
    #[arg(
        short = 't',
        long = "type",
        value_name = "TYPE",
        value_enum,
        default_value = "sqlite",
        ignore_case = true
    )]
    export_type: ExportType,

    /// Where to write. For perfetto, jsonlines and pprof, - is stdout [default: the trace's name, with the format's extension]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    #[command(flatten)]
    overwrite: Overwrite,

    /// For json: write each string on a line of its own
    #[arg(long, value_name = "true|false", default_value_t = false, action = ArgAction::Set, value_parser = values::boolean)]
    separate_strings: bool,

    /// Do not say what was written. Warnings still go to stderr
    #[arg(short, long)]
    quiet: bool,

    /// A .cutrace file, a file or a directory of torch.profiler, a SQLite export, or a database of nvprof
    file: PathBuf,

    #[command(flatten)]
    filters: Filters,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let is_separate = arguments.export_type == ExportType::Json && arguments.separate_strings;
    let export_type = if is_separate { ExportType::JsonWithSeparateStrings } else { arguments.export_type };
    let chosen = arguments.output.as_deref();
    let (mut trace, filter) = arguments.filters.open(&arguments.file)?;
    let is_piped = chosen == Some(Path::new("-"));
    if export_type.is_tables() && (filter.is_some() || is_piped) {
        bail!(Misuse(anyhow!(
            "the filters and `-o -` are for perfetto, jsonlines and pprof; write the whole export, and choose rows in the query"
        )));
    }
    if is_piped && export_type == ExportType::Perfetto && std::io::stdout().is_terminal() {
        bail!(Misuse(anyhow!(
            "the timeline is not text; send it to a pipe or a file, or use `cutrace view`"
        )));
    }
    if is_piped && export_type == ExportType::Pprof && std::io::stdout().is_terminal() {
        bail!(Misuse(anyhow!("the profile is not text; send it to a pipe or a file")));
    }
    trace.filter = filter;
    if is_piped {
        export_type.stream(&trace, &std::env::temp_dir(), std::io::stdout().lock())?;
        say_all(&trace.caveats());
        return Ok(());
    }
    let output = match chosen {
        Some(directory) if export_type.is_directory() => directory.into(),
        chosen => files::output_for(&arguments.file, export_type.extension(), chosen),
    };
    write(&trace, &arguments.file, export_type, &output, arguments.overwrite.is_forced)?;
    say_all(&trace.caveats());
    if !arguments.quiet {
        say(&format!("wrote {}", output.display()));
    }
    Ok(())
}

pub fn write(
    trace: &Trace,
    input: &Path,
    export_type: ExportType,
    output: &Path,
    overwrite: bool,
) -> Result<()> {
    files::check_apart(input, output)?;
    let fill = |path: &Path| {
        export_type.write(trace, path).map_err(|error| error.downcast_ref().map_or(error.to_string(), cause))
    };
    if export_type.is_directory() {
        files::write_directory(output, overwrite, fill)
    } else {
        files::write(output, overwrite, Overwrite::OPTION, |partial| fill(partial.path()))
    }
}

/// Leaves NAME.sqlite beside a recording, as `nsys stats` does, for the script that goes on to query it. The reports do
/// not need it, so a failure is only a warning.
pub fn leave_beside(trace: &Trace, input: &Path, is_forced: bool) {
    let output = files::beside(input, ExportType::Sqlite.extension());
    let modified = |path: &Path| path.metadata().and_then(|about| about.modified()).ok();
    if trace.is_an_export() || !is_forced && modified(&output) >= modified(&locate(input)) {
        return;
    }
    let is_ours = |old: Trace| old.exported_by.as_ref().is_some_and(|by| by.starts_with("cutrace "));
    if !is_forced && output.exists() && !Trace::open(&output).is_ok_and(is_ours) {
        say(&format!(
            "{} is kept, though it is older than the trace: cutrace did not write it. --force-export=true replaces it",
            output.display()
        ));
    } else if let Err(error) = write(trace, input, ExportType::Sqlite, &output, true) {
        say(&error.to_string().replace("with -o", "with --sqlite"));
    }
}
