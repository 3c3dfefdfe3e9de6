//! Saves a session's last seconds as a trace.

use std::fs::{File, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use cutrace_collector::session::client::Session;
use cutrace_format::EXTENSION;
use cutrace_text::cause;

/// As much as a collector keeps for its viewers.
const SPAN: Duration = Duration::from_secs(10);

/// Returns the name of the new file, which is in the current directory.
pub fn save(session: &Session) -> Result<PathBuf> {
    copy_to_free_name(session.excerpt(SPAN)?.file, Path::new("")).map_err(|error| {
        anyhow!("cannot save: {}; run `cutrace top` in a directory that can be written", cause(&error))
    })
}

/// The file gets its name only once it is whole, and never that of another file.
fn copy_to_free_name(mut excerpt: File, directory: &Path) -> io::Result<PathBuf> {
    let mut partial = tempfile::Builder::new()
        .prefix("cutrace-partial-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory)?;
    excerpt.rewind()?;
    io::copy(&mut excerpt, &mut partial)?;
    let mut number = 1;
    loop {
        let path = directory.join(format!("top{number}.{EXTENSION}"));
        match partial.persist_noclobber(&path) {
            Ok(_) => return Ok(path),
            Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => partial = taken.file,
            Err(failure) => return Err(failure.error),
        }
        number += 1;
    }
}
