//! Finds a hang. docs/analyze.md has the rules.
//!
//! A thread without progress may only be idle. So each rule looks for something that was begun and is overdue, and that
//! no other thread is working on. A timeline may hold only a part of a trace, so this reads the trace itself.

mod activity;
mod calls;
mod case;
mod collective_order;
mod describe;
mod gpu;
mod locks;
mod members;
mod moments;
mod pending;
mod ranges;
mod ranks;
mod reading;
mod rhythm;
mod snapshot;
mod standstill;

use cutrace_model::{Filter, Trace};

pub use self::case::Case;
use self::moments::Moments;
use self::snapshot::Snapshot;
use crate::progress::{Period, Progress};

pub enum Verdict {
    Hang(Case),
    /// The note about a stall that the trace cannot tell from a long wait.
    Unsure(String),
}

pub fn find(trace: &Trace, filter: Option<&Filter>) -> Option<Verdict> {
    let progress = &Moments::may_be_any(trace).then(|| Progress::read(trace))?;
    let snapshot = Snapshot::read(trace, progress, Moments::choose(trace, progress)?);
    let (start, end) = filter.map_or((trace.start, trace.duration), Filter::hull);
    let is_chosen = |case: &Case| {
        let has_process =
            |&thread| filter.is_none_or(|filter| filter.has_process(trace.process_of(thread).process));
        case.time.overlap(Period { start, end }) > 0 && case.threads.iter().any(has_process)
    };
    // A rule that says more about the cause comes first.
    let rules = [locks::find, ranks::find, gpu::find, ranges::find, standstill::find];
    let cases = rules.iter().filter_map(|rule| rule(&snapshot)).filter(is_chosen);
    let (overdue, doubtful): (Vec<Case>, Vec<Case>) = cases.partition(|case| case.is_overdue(&snapshot));
    match overdue.into_iter().next() {
        Some(case) => Some(Verdict::Hang(case.completed(&snapshot))),
        None => doubtful.iter().find_map(Case::note).map(Verdict::Unsure),
    }
}
