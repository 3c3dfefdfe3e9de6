//! The processes that a pid stands for, and the sessions that they are in.

use std::path::PathBuf;

use cutrace_ffi::wire::session::CONTROL_FILE;

use crate::observe::proc;
use crate::session::directory::PREFIX;

/// The process and its descendants, but for the caller. A thread's id stands for its process.
pub fn tree(pid: u32) -> Vec<u32> {
    proc::trees([proc::process_of(pid)], &[std::process::id()])
}

/// The directories whose control files the process has mapped. Their sessions may have ended.
pub fn session_directories(pid: u32) -> Vec<PathBuf> {
    let mappings = proc::live_thread(pid).map(proc::mappings).unwrap_or_default();
    let directories = mappings
        .iter()
        .filter(|mapping| mapping.file_name() == CONTROL_FILE)
        .filter_map(|mapping| mapping.path.parent());
    let is_session = |directory: &&std::path::Path| {
        directory.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
    };
    directories.filter(is_session).map(PathBuf::from).collect()
}
