//! A stall that a rule has found, and what it takes to call that a hang.

use cutrace_model::{Source, ThreadId};
use cutrace_text::duration;

use super::activity::Activity;
use super::rhythm::Rhythm;
use super::snapshot::Snapshot;
use crate::progress::Period;

/// The limit of a stall that looks the same as idleness, however long it lasts.
pub const NEVER: u64 = u64::MAX;

pub struct Case {
    /// It begins in lower case, until the case is completed.
    pub title: String,
    pub evidence: Vec<String>,
    pub remedy: &'static str,
    pub time: Period,
    /// All that are stuck. The one that the others wait for is first.
    pub threads: Vec<ThreadId>,
    /// That of what is overdue.
    pub(super) rhythm: Rhythm,
    /// The least stall, besides that of the rhythm.
    pub(super) limit: u64,
    /// Whether it could hardly be a long wait that would have ended.
    pub(super) is_sure: bool,
}

impl Case {
    pub(super) fn is_overdue(&self, snapshot: &Snapshot) -> bool {
        if snapshot.is_triggered() {
            return !snapshot.waits_for_clients(self.threads[0]);
        }
        self.time.nanos() >= self.limit.max(self.rhythm.limit())
    }

    /// `None` if the stall is within the program's rhythm.
    pub(super) fn note(&self) -> Option<String> {
        let advice = match self.limit {
            NEVER => "An idle program looks the same.".into(),
            limit => format!("After {} it would count as one.", duration(limit as i64)),
        };
        let (title, first) = (&self.title, self.evidence.first()?);
        (self.time.nanos() >= self.rhythm.limit())
            .then(|| format!("Unsure whether this is a hang: {title}. {first} {advice}"))
    }

    /// Adds what holds for every rule.
    pub(super) fn completed(mut self, snapshot: &Snapshot) -> Self {
        let (trace, first) = (snapshot.trace, self.threads[0]);
        self.title = format!("{}: {}", if self.is_sure { "A hang" } else { "Probably a hang" }, self.title);
        self.evidence
            .extend(snapshot.moments.trigger.iter().map(|cause| format!("This dump was made {cause}.")));
        let activity = snapshot.activity(first);
        if matches!(activity, Activity::Running) {
            self.evidence.push("A spin looks the same as a long computation in one place.".into());
        } else if matches!(activity, Activity::Blocked(_)) && activity.can_end_by_itself() {
            self.evidence.push("That call may yet return by itself.".into());
        }
        if self.threads.iter().any(|&thread| snapshot.moment(thread).has_wound_down()) {
            self.evidence.push("The stall ended only as the program was stopped or failed.".into());
        }
        if activity.is_stalled() && snapshot.place(first).is_none() {
            let image = trace.process_of(first);
            let program = image.command.first().and_then(|path| path.rsplit('/').next());
            let is_python =
                program.into_iter().chain([&image.name[..]]).any(|name| name.starts_with("python"));
            let how = if is_python && !trace.session.records(Source::Python) {
                "`--python`, which also shows PyTorch's collectives"
            } else if matches!(activity, Activity::Running) {
                "`--sample=cpu`"
            } else {
                "`--flight-recorder 10s --trigger='hang>60s'`"
            };
            self.evidence
                .push(format!("The trace does not say where in the code that is. Record with {how}."));
        }
        self
    }
}
