//! `cutrace export`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::ArgAction;

use super::{files, say, say_caveats};
use crate::export::ExportType;
use crate::model::Trace;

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

    /// Where to write [default: the trace's name, with the format's extension]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    /// Replace an existing file
    #[arg(short, long, value_name = "true|false", default_value_t = false, action = ArgAction::Set)]
    #[arg(value_parser = super::options::values::boolean)]
    force_overwrite: bool,

    /// Do not say what was written. Warnings still go to stderr
    #[arg(short, long)]
    quiet: bool,

    /// A .cutrace file, or a SQLite export
    file: PathBuf,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let trace = Trace::open(&arguments.file)?;
    let default = arguments.file.with_extension(arguments.export_type.extension());
    let output = match &arguments.output {
        Some(directory) if directory.is_dir() => directory.join(default.file_name().unwrap_or_default()),
        Some(output) => output.clone(),
        None => default,
    };
    write(&trace, &arguments.file, arguments.export_type, &output, arguments.force_overwrite)?;
    say_caveats(&trace);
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
    let identity = |path: &Path| path.metadata().ok().map(|about| (about.dev(), about.ino()));
    if identity(output).is_some() && identity(output) == identity(&crate::store::reader::locate(input)) {
        bail!("{} is the trace itself; choose another name with -o", output.display());
    }
    files::write(output, overwrite, "-f true", |partial| {
        export_type.write(trace, partial.path()).map_err(|error| error.to_string())
    })
}
