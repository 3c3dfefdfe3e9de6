//! `cutrace attach`.

use anyhow::{Context, Result};
use cutrace_collector::session::client::Session;

/// A session that holds a process for as long as this lives.
pub struct Watched {
    pub session: Session,
}

/// The session that traces the process.
pub fn watch(pid: u32, _library: &[u8]) -> Result<Watched> {
    let found = Session::all().into_iter().find(|session| session.status().pid == Some(pid));
    Ok(Watched { session: found.context("no session traces that process")? })
}
