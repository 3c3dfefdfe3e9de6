//! Asks a session for an excerpt each second, and makes an update of it.

use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use cutrace_collector::session::client::{Excerpt, Session};
use cutrace_model::Trace;

use super::losses::Losses;
use super::meter::Meter;
use super::update::Update;
use crate::messages::say;
use crate::traces::with_advice;

/// How a view has ended.
#[derive(PartialEq)]
pub enum Ending {
    ByRequest,
    WithSession,
}

const PERIOD: Duration = Duration::from_secs(1);

/// Its items are updates, or why there is none this time. They end with the session.
pub struct Follower {
    session: Session,
    meter: Meter,
    losses: Losses,
    /// When the last excerpt that came was asked for.
    last_excerpt: Instant,
    next_due: Instant,
}

impl Follower {
    /// `step` is the range that the user has said marks a step.
    pub fn start(session: Session, step: Option<String>) -> Result<Self> {
        let (asked, first, mut losses) =
            (Instant::now(), session.excerpt(Duration::ZERO)?, Losses::default());
        losses.count_new(&first.file)?;
        let meter = Meter::new(&open(&first)?, step);
        Ok(Self { session, meter, losses, last_excerpt: asked, next_due: Instant::now() + PERIOD })
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Only the updates. When they stop coming, stderr says why, once.
    pub fn saying_problems(self) -> impl Iterator<Item = Update> {
        let mut has_said = false;
        self.filter_map(move |outcome| {
            if let (Err(problem), false) = (&outcome, has_said) {
                say(&format!("{problem:#}"));
            }
            has_said = outcome.is_err();
            outcome.ok()
        })
    }

    fn update(&mut self) -> Result<Update> {
        let asked = Instant::now();
        let excerpt = self.session.excerpt(self.meter.span_to_ask_for(asked - self.last_excerpt))?;
        let (trace, lost) = (open(&excerpt)?, self.losses.count_new(&excerpt.file)?);
        self.last_excerpt = asked;
        let session = self.session.about.name.clone();
        Ok(Update { session, lost, ..self.meter.measure(&trace, excerpt.gpu_lag) })
    }
}

impl Iterator for Follower {
    type Item = Result<Update>;

    fn next(&mut self) -> Option<Result<Update>> {
        std::thread::sleep(self.next_due.saturating_duration_since(Instant::now()));
        self.next_due = Instant::now() + PERIOD;
        match self.update() {
            Err(_) if Session::at(self.session.directory.clone()).is_none() => None,
            outcome => Some(outcome),
        }
    }
}

fn open(excerpt: &Excerpt) -> Result<Trace> {
    let path = PathBuf::from(format!("/proc/self/fd/{}", excerpt.file.as_raw_fd()));
    Trace::open_as_it_stands(&path).map_err(with_advice)
}
