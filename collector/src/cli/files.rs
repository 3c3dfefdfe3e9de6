//! Writes the files that commands produce. One gets its name only when it is whole, so a failure leaves an older
//! one as it was.

use std::fs::Permissions;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use tempfile::NamedTempFile;

use crate::text::cause;

/// `force` is the option that sets `overwrite`. `fill` returns the problem, if any.
pub fn write(
    output: &Path,
    overwrite: bool,
    force: &str,
    fill: impl FnOnce(&NamedTempFile) -> Result<(), String>,
) -> Result<()> {
    let shown = output.display();
    match output.metadata() {
        Ok(existing) if !existing.is_file() => {
            bail!("{shown} is not a regular file; choose another name with -o")
        }
        Ok(_) if !overwrite => {
            bail!("{shown} exists; pass `{force}` to replace it, or choose another name with -o")
        }
        _ => {}
    }
    let cannot_write =
        |problem: String| anyhow!("cannot write {shown}: {problem}; choose another place with -o");
    let target = output.canonicalize().or_else(|_| std::path::absolute(output))?;
    let directory = target.parent().unwrap_or(Path::new("/"));
    let partial = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(directory);
    let partial = partial.map_err(|error| cannot_write(cause(&error)))?;
    fill(&partial).map_err(cannot_write)?;
    partial.persist(&target).map(drop).map_err(|error| cannot_write(cause(&error.error)))
}

pub fn write_text(
    output: &Path,
    overwrite: bool,
    force: &str,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    write(output, overwrite, force, |file| {
        let mut out = BufWriter::new(file);
        fill(&mut out).and_then(|()| out.flush()).map_err(|error| cause(&error))
    })
}
