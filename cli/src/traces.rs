//! Opens the traces that commands read, and says what to do about one that will not open.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use cutrace_format::EXTENSION;
use cutrace_model::{OpenError, OpenErrorKind, Trace, is_being_recorded, is_merged, locate, members_of};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::progress;

/// How long a reader waits for a collector that is still writing.
const PATIENCE: Duration = Duration::from_secs(2);

/// Tells a trace's files from any others, and from themselves after a change, without reading them.
#[derive(Debug, PartialEq)]
pub struct Fingerprint(Vec<(Option<PathBuf>, Option<[i64; 6]>)>);

impl Fingerprint {
    pub fn of(path: &Path) -> Self {
        let state = |about: std::fs::Metadata| {
            let [inode, size] = [about.ino(), about.size()].map(u64::cast_signed);
            [inode, size, about.mtime(), about.mtime_nsec(), about.ctime(), about.ctime_nsec()]
        };
        // SQLite may keep a database's latest changes in a file beside it. Merely reading leaves that file empty.
        let log = PathBuf::from([path.as_os_str(), "-wal".as_ref()].join(std::ffi::OsStr::new("")));
        let log = Some(log).filter(|log| log.metadata().is_ok_and(|about| about.len() > 0));
        Self(
            members_of(path)
                .iter()
                .chain(&log)
                .map(|file| (file.canonicalize().ok(), file.metadata().ok().map(state)))
                .collect(),
        )
    }
}

/// Opens a trace whose readings show a progress bar. A collector that is about to finish it is waited for.
pub fn open_trace(path: &Path) -> Result<Trace> {
    let path = locate(path);
    let completed = path.with_added_extension(EXTENSION);
    if !path.exists() && completed.exists() {
        bail!("there is no {}; type {}", path.display(), completed.display());
    }
    let deadline = Instant::now() + PATIENCE;
    while is_being_recorded(&path) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
    if is_merged(&path) {
        // Each member that is a database keeps a descriptor.
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    }
    let mut trace = Trace::open(&path).map_err(with_advice)?;
    trace.progress = progress::bars();
    Ok(trace)
}

pub fn with_advice(error: OpenError) -> anyhow::Error {
    let advice = match error.kind {
        OpenErrorKind::Unreadable(ref cause) | OpenErrorKind::CannotUnpack { error: ref cause, .. }
            if cause.kind() == ErrorKind::OutOfMemory =>
        {
            "the whole file is mapped, so raise `ulimit -v` by its size"
        }
        OpenErrorKind::Unreadable(_) => "check the path and its permissions",
        OpenErrorKind::NotAFile => "give the path of a .cutrace file",
        OpenErrorKind::NoTracesInDirectory => {
            "give a trace, or the directory that torch.profiler wrote to; `cutrace merge` joins .cutrace files"
        }
        OpenErrorKind::NoTraceEvents => "in PyTorch, `export_chrome_trace` writes a file that has them",
        OpenErrorKind::Empty | OpenErrorKind::NotATrace => "`cutrace profile PROGRAM` records one",
        OpenErrorKind::NsightReport => &format!(
            "where that is installed, run `nsys export -t sqlite {}`, and give cutrace the .sqlite file",
            shell_words::quote(&error.path.to_string_lossy())
        ),
        OpenErrorKind::NewerFormat(_) | OpenErrorKind::NewerMergedFormat { .. } => "install a newer cutrace",
        OpenErrorKind::TooManyNames { .. } => {
            "record a shorter time, or keep what varies out of the names of ranges and put it in their payloads"
        }
        OpenErrorKind::DamagedManifest => "copy it again, or merge again",
        OpenErrorKind::CannotUnpack { .. } => "set TMPDIR to a directory with room, or raise `ulimit -Hn`",
        OpenErrorKind::DamagedDatabase(_) => "if it is a copy, copy it again, or else export it again",
        OpenErrorKind::NotAnExport(_) => {
            "cutrace reads what `cutrace export`, `nsys export -t sqlite` and `nvprof -o` write"
        }
    };
    anyhow!("{error}; {advice}")
}
