//! The session's private directory: its socket, and the control file that every process maps.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use cutrace_ffi::wire::session::{CONTROL_FILE, Control, SOCKET_FILE, Settings};
use memmap2::MmapRaw;
use tempfile::TempDir;

use crate::text::cause;

pub struct SessionDirectory {
    directory: TempDir,
    lifeline: File,
    control: &'static Control,
}

impl SessionDirectory {
    /// Memory comes first, because the control page changes all the time and TMPDIR may be on a network.
    pub fn create(settings: &Settings) -> Result<(Self, UnixListener)> {
        let mut failures = Vec::new();
        for parent in [PathBuf::from("/dev/shm"), std::env::temp_dir(), PathBuf::from("/tmp")] {
            match Self::create_in(&parent, settings) {
                Ok(created) => return Ok(created),
                Err(error) => failures.push(format!("{}: {}", parent.display(), cause(&error))),
            }
        }
        failures.dedup();
        Err(anyhow!(
            "cannot make a session directory ({}); set TMPDIR to a writable directory",
            failures.join(", ")
        ))
    }

    fn create_in(parent: &Path, settings: &Settings) -> io::Result<(Self, UnixListener)> {
        let directory = tempfile::Builder::new()
            .prefix("cutrace-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        // The bytes are written, not just sized: a full disk would otherwise be a SIGBUS in the program.
        let mut page = [0; size_of::<Control>()];
        page[..size_of::<Settings>()].copy_from_slice(bytemuck::bytes_of(settings));
        let mut lifeline = File::create_new(directory.path().join(CONTROL_FILE))?;
        lifeline.write_all(&page)?;
        let mapping = Box::leak(Box::new(MmapRaw::map_raw(&lifeline)?));
        // SAFETY: the mapping is never removed, and we use only its atomics.
        let control = unsafe { &*mapping.as_ptr().cast() };
        let listener = UnixListener::bind(directory.path().join(SOCKET_FILE))?;
        listener.set_nonblocking(true)?;
        Ok((Self { directory, lifeline, control }, listener))
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn control(&self) -> &'static Control {
        self.control
    }

    /// Whether no traced process, nor any fork of one, is left.
    pub fn lifeline_is_free(&self) -> bool {
        let is_held = matches!(self.lifeline.try_lock(), Err(std::fs::TryLockError::WouldBlock));
        let _ = self.lifeline.unlock();
        !is_held
    }

    pub fn remove(&self) {
        let _ = std::fs::remove_dir_all(self.path());
    }
}
