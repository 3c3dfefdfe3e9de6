//! A session for a live view of a process, which is attached to only if none traces it.

use anyhow::Result;
use clap::Parser;
use cutrace_collector::inspect;
use cutrace_collector::options::Attach;
use cutrace_collector::session::client::Session;
use cutrace_collector::session::protocol::{Command, News};

use crate::launcher;
use crate::options::RecordOptions;

/// A session that holds a process for as long as this lives.
pub struct Watched {
    pub session: Session,
    /// That of a collector which we have started.
    news: Option<Box<dyn Iterator<Item = News>>>,
}

/// The session that traces the process and its descendants.
pub fn watch(pid: u32, library: &[u8]) -> Result<Watched> {
    let pid = inspect::process_of(pid);
    if let Some(session) = super::session_of(pid) {
        return Ok(Watched { session, news: None });
    }
    let options = RecordOptions::try_parse_from(["attach", "--start-later=true"])?
        .resolve_for_attach(pid, Vec::new())?;
    let wanted = Attach { pid, children: true, ..Attach::default() };
    let (session, directory) = super::start_collector(options, wanted, library)?;
    let watched = Watched { news: Some(Box::new(launcher::listen(&directory)?)), session };
    watched.session.ask(&Command::Attach)?;
    Ok(watched)
}

impl Drop for Watched {
    /// Returns once the processes have been left.
    fn drop(&mut self) {
        if let Some(news) = self.news.take() {
            let _ = self.session.ask(&Command::Detach("the end of `cutrace top`".into()));
            news.for_each(drop);
        }
    }
}
