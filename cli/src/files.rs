//! Writes the files that commands produce. One gets its name only when it is whole, so a failure leaves an older
//! one as it was.

use std::fs::Permissions;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow, bail};
use clap::ArgAction;
use tempfile::NamedTempFile;

use super::signals;
use cutrace_text::cause;

const PARTIAL_PREFIX: &str = "cutrace-partial-";

static PARTIAL: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

#[derive(clap::Args)]
pub struct Overwrite {
    /// Replace an existing file
    #[arg(short = 'f', long = "force-overwrite", value_name = "true|false", default_value_t = false, action = ArgAction::Set)]
    #[arg(value_parser = super::options::values::boolean)]
    pub is_forced: bool,
}

impl Overwrite {
    pub const OPTION: &str = "-f true";
}

/// The input's path with this extension in place of its own, which may be `.json.gz`. `.` is given its name first.
pub fn beside(input: &Path, extension: &str) -> PathBuf {
    let named = input.file_name().is_none().then(|| input.canonicalize().ok()).flatten();
    let input = named.as_deref().unwrap_or(input);
    let is_packed = input.extension().is_some_and(|own| own == "gz");
    if is_packed {
        input.with_extension("").with_extension(extension)
    } else {
        input.with_extension(extension)
    }
}

/// The `chosen` place, or the input's name with this extension, in that directory if it is one.
pub fn output_for(input: &Path, extension: &str, chosen: Option<&Path>) -> PathBuf {
    let default = beside(input, extension);
    match chosen {
        Some(directory) if directory.is_dir() => directory.join(default.file_name().unwrap_or_default()),
        chosen => chosen.map_or(default, Path::to_path_buf),
    }
}

pub fn check_apart(input: &Path, output: &Path) -> Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|about| (about.dev(), about.ino()));
    if identity(output).is_some() && identity(output) == identity(&cutrace_model::locate(input)) {
        bail!("{} is the trace itself; choose another name with -o", output.display());
    }
    Ok(())
}

pub fn check_is_a_name(output: &Path) -> Result<()> {
    if output.as_os_str() == "-" {
        bail!("this output cannot go to stdout; give -o a file's name");
    } else if output.as_os_str().as_bytes().ends_with(b"/") && !output.is_dir() {
        bail!("{} does not exist; create the directory, or give -o a file's name", output.display());
    }
    Ok(())
}

/// From here on, Ctrl-C and its like first remove what is half written. Call it before any thread is started.
pub fn tidy_up_if_interrupted() {
    signals::before_dying(|| remove_for_good(PARTIAL.lock().unwrap_or_else(PoisonError::into_inner)));
}

/// Removes what is half written, from a thread that may be in the middle of making it.
pub fn remove_partial() {
    if let Ok(all) = PARTIAL.try_lock() {
        remove_for_good(all);
    }
}

fn remove_for_good(all: MutexGuard<Vec<PathBuf>>) {
    // It stays locked, so nothing more is begun.
    for path in &**std::mem::ManuallyDrop::new(all) {
        // A directory may get another file while it is being emptied.
        let remove = || std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path));
        while remove().is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty) {}
    }
}

/// Makes a temporary file or directory. Its name says what it is, in case we are killed and it stays.
pub fn make_partial<T: AsRef<Path>>(
    make: impl FnOnce(&mut tempfile::Builder) -> io::Result<T>,
) -> io::Result<T> {
    let mut all = PARTIAL.lock().unwrap_or_else(PoisonError::into_inner);
    let made = make(tempfile::Builder::new().prefix(PARTIAL_PREFIX))?;
    all.push(made.as_ref().into());
    Ok(made)
}

pub fn is_partial(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(PARTIAL_PREFIX.as_bytes()))
}

/// Waits until the directory's files are on the disk, so that a power cut cannot leave them with holes.
pub fn sync_directory(directory: &Path) -> io::Result<()> {
    directory.read_dir()?.try_for_each(|entry| std::fs::File::open(entry?.path())?.sync_data())
}

/// Where a user's programs keep what they can make again.
pub fn cache_home() -> Option<PathBuf> {
    let given = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    given.or_else(|| Some(std::env::home_dir()?.join(".cache")))
}

pub fn check_free(output: &Path, overwrite: bool, force: &str) -> Result<()> {
    check_is_a_name(output)?;
    let shown = output.display();
    match output.metadata() {
        Ok(existing) if !existing.is_file() => {
            bail!("{shown} is not a regular file; choose another name with -o")
        }
        Ok(_) if !overwrite => {
            bail!("{shown} exists; pass `{force}` to replace it, or choose another name with -o")
        }
        _ => Ok(()),
    }
}

fn cannot_write(output: &Path, problem: String) -> anyhow::Error {
    // If it has failed because of an interruption's tidying, this waits to die of the signal.
    drop(PARTIAL.lock());
    anyhow!("cannot write {}: {problem}; choose another place with -o", output.display())
}

/// Writes a file with `fill`, which returns the problem, if any. `force` is the option that sets `overwrite`.
pub fn write(
    output: &Path,
    overwrite: bool,
    force: &str,
    fill: impl FnOnce(&NamedTempFile) -> Result<(), String>,
) -> Result<()> {
    check_free(output, overwrite, force)?;
    let cannot_write = |problem| cannot_write(output, problem);
    let target = output.canonicalize().or_else(|_| std::path::absolute(output))?;
    let directory = target.parent().unwrap_or(Path::new("/"));
    let partial =
        make_partial(|builder| builder.permissions(Permissions::from_mode(0o666)).tempfile_in(directory));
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

/// Writes a directory. In one that exists, only the files with the names of the new ones are replaced.
pub fn write_directory(
    output: &Path,
    overwrite: bool,
    fill: impl FnOnce(&Path) -> Result<(), String>,
) -> Result<()> {
    let (shown, failed) = (output.display(), |error: io::Error| cannot_write(output, cause(&error)));
    if output.exists() && !output.is_dir() {
        bail!("{shown} is not a directory; choose another name with -o");
    } else if !overwrite && output.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        bail!(
            "{shown} is not empty; pass `{}` to replace its tables, or choose another name with -o",
            Overwrite::OPTION
        );
    }
    let target = std::path::absolute(output)?;
    let beside = if target.is_dir() { &target } else { target.parent().unwrap_or(&target) };
    let partial = make_partial(|builder| builder.tempdir_in(beside)).map_err(failed)?;
    fill(partial.path()).map_err(|problem| cannot_write(output, problem))?;
    std::fs::create_dir_all(&target).map_err(failed)?;
    let place = |entry: io::Result<std::fs::DirEntry>| {
        entry.and_then(|entry| std::fs::rename(entry.path(), target.join(entry.file_name())))
    };
    partial.path().read_dir()?.try_for_each(place).map_err(failed)
}
