//! Finds a trace's file, and tells its format from its first bytes.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use cutrace_format::block::FILE_MAGIC;
use cutrace_format::reader::{self, TraceFile};
use cutrace_format::{EXTENSION, NSYS_EXTENSION};
use memmap2::Mmap;

use crate::recorded::{Completion, Recorded};
use crate::trace::Origin;
use crate::{OpenError, OpenErrorKind, Trace, chrome, directory, import, merged};

/// The file to read for a name. That is the name itself, unless it is one that a script for Nsight Systems uses.
///
/// Such a script asks for NAME.nsys-rep, having told `cutrace profile` to write NAME. If Nsight Systems did write the
/// file, only an export beside it can be read.
pub fn locate(path: &Path) -> PathBuf {
    if !has_nsys_extension(path) {
        return path.into();
    }
    let [ours, export] = [EXTENSION, "sqlite"].map(|extension| path.with_extension(extension));
    let modified = |path: &Path| path.metadata().and_then(|about| about.modified()).ok();
    if !path.exists() && ours.exists() {
        ours
    } else if path.exists() && !starts_with(path, &FILE_MAGIC) && modified(&export) >= modified(path) {
        export
    } else {
        path.into()
    }
}

/// The files that a name stands for: a directory's traces, or else the one that [`locate`] gives.
pub fn members_of(path: &Path) -> Vec<PathBuf> {
    directory::files_in(path).ok().filter(|files| !files.is_empty()).unwrap_or_else(|| vec![locate(path)])
}

/// Whether a collector is still writing the file. Such a file opens too, with what it holds so far.
pub fn is_being_recorded(path: &Path) -> bool {
    path.is_file() && File::open(path).is_ok_and(|file| reader::is_being_written(&file))
}

/// Whether the file is one that `cutrace merge` wrote.
pub fn is_merged(path: &Path) -> bool {
    starts_with(path, merged::MAGIC)
}

fn has_nsys_extension(path: &Path) -> bool {
    path.extension().is_some_and(|own| [NSYS_EXTENSION, "qdrep", "qdstrm"].iter().any(|known| own == *known))
}

fn starts_with(path: &Path, magic: &[u8]) -> bool {
    let mut start = vec![0; magic.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == magic
}

impl Trace {
    /// Opens a .cutrace file, merged or not, a SQLite export of cutrace or of Nsight Systems, a database of nvprof, a
    /// trace in Chrome's JSON format, gzipped or not, or a directory of those.
    ///
    /// A merged trace keeps a file descriptor for each member that is an export.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let path = locate(path);
        open_any(&path).map_err(|kind| kind.at(&path))
    }

    /// Opens a .cutrace file whose collector has written all that matters, so that its open end is no flaw.
    pub fn open_as_it_stands(path: &Path) -> Result<Self, OpenError> {
        open_recorded(path, Completion::AsGoodAsWhole).map_err(|kind| kind.at(path))
    }
}

fn open_any(path: &Path) -> Result<Trace, OpenErrorKind> {
    if starts_with(path, import::MAGIC) {
        let (metadata, export) = import::open(path)?;
        Ok(Trace::new(metadata, Origin::Other(Box::new(export))))
    } else if is_merged(path) {
        merged::open(path, open_any)
    } else if path.is_dir() {
        directory::open(path)
    } else if !starts_with(path, &FILE_MAGIC) && chrome::is_json(path) {
        let (metadata, store) = chrome::open(path)?;
        Ok(Trace::new(metadata, Origin::Other(Box::new(store))))
    } else {
        open_recorded(path, Completion::BeingWritten)
    }
}

/// `if_locked` says what it means that a collector holds the file.
fn open_recorded(path: &Path, if_locked: Completion) -> Result<Trace, OpenErrorKind> {
    // Opening a pipe would block.
    if !path.metadata().map_err(OpenErrorKind::Unreadable)?.is_file() {
        return Err(OpenErrorKind::NotAFile);
    }
    let file = File::open(path).map_err(OpenErrorKind::Unreadable)?;
    let completion = if reader::is_being_written(&file) { if_locked } else { Completion::Closed };
    // SAFETY: a trace only grows. Even --force-overwrite replaces the file instead of truncating it.
    let bytes = unsafe { Mmap::map(&file) }.map_err(OpenErrorKind::Unreadable)?;
    let is_nsight = has_nsys_extension(path) || bytes.starts_with(b"NVIDIA");
    match TraceFile::new(bytes) {
        Ok(file) => {
            let (metadata, recorded) = Recorded::new(file, completion)?;
            Ok(Trace::new(metadata, Origin::Recorded(Box::new(recorded))))
        }
        Err(reader::HeaderError::NotATrace) if is_nsight => Err(OpenErrorKind::NsightReport),
        Err(error) => Err(error.into()),
    }
}
