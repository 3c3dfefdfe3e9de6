//! `cutrace export`.

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use clap::ArgAction;

use super::{say, say_caveats};
use crate::export::ExportType;
use crate::model::Trace;
use crate::text::cause;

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

    /// A .cutrace file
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
    let shown = output.display();
    if let Ok(existing) = output.metadata() {
        let input = crate::store::reader::locate(input).metadata()?;
        if (existing.dev(), existing.ino()) == (input.dev(), input.ino()) {
            bail!("{shown} is the trace itself; choose another name with -o");
        } else if !existing.is_file() {
            bail!("{shown} is not a regular file; choose another name with -o");
        } else if !overwrite {
            bail!("{shown} exists; pass `-f true` to replace it, or choose another name with -o");
        }
    }
    // The file gets its name only when it is whole, so a failure leaves an older one as it was.
    let cannot_write =
        |problem: String| anyhow!("cannot write {shown}: {problem}; choose another place with -o");
    let target = output.canonicalize().or_else(|_| std::path::absolute(output))?;
    let directory = target.parent().unwrap_or(Path::new("/"));
    let partial = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(directory);
    let partial = partial.map_err(|error| cannot_write(cause(&error)))?;
    export_type.write(trace, partial.path()).map_err(|error| cannot_write(error.to_string()))?;
    partial.persist(&target).map_err(|error| cannot_write(cause(&error.error)))?;
    Ok(())
}
