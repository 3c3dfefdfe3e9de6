//! The life of each capture: open, then closed and waiting for the GPU, then finished.

use std::time::{Duration, Instant};

use cutrace_format::writer::FileId;

use super::action::Action;
use crate::flight::IncidentWatch;
use crate::options::Extras;

/// How long a closed window waits for the GPU work that was launched in it.
const GPU_TIMEOUT: Duration = Duration::from_secs(3);
/// How much longer it waits once the processes have been told to hand over what they can.
const GPU_FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a dump stays open for the incident that caused it to end.
const INCIDENT_TIMEOUT: Duration = Duration::from_secs(1);

/// A client that waits for the outcome of its request.
pub enum Requester<C> {
    /// A thread of the program.
    Thread(C),
    Command(C),
}

enum Phase {
    Window,
    /// A dump closes when its incident is over, or else at the deadline.
    Dump {
        incident: Option<IncidentWatch>,
        deadline: Instant,
        cause: String,
    },
    /// The window has ended, and work that was launched in it may still be running.
    Closed {
        deadline: Instant,
        was_flushed: bool,
    },
}

struct Capture<C> {
    id: FileId,
    phase: Phase,
    extras: Extras,
    /// They are answered once the file is whole.
    requesters: Vec<Requester<C>>,
}

pub struct Captures<C> {
    unfinished: Vec<Capture<C>>,
    has_finished_any: bool,
    /// The program needs what we hold, so there is no time or memory for exports and summaries.
    pub is_giving_way: bool,
}

impl<C> Captures<C> {
    pub fn new() -> Self {
        Self { unfinished: Vec::new(), has_finished_any: false, is_giving_way: false }
    }

    pub fn is_empty(&self) -> bool {
        self.unfinished.is_empty()
    }

    pub fn has_finished_any(&self) -> bool {
        self.has_finished_any
    }

    pub fn is_open(&self, id: FileId) -> bool {
        self.unfinished
            .iter()
            .any(|capture| capture.id == id && !matches!(capture.phase, Phase::Closed { .. }))
    }

    /// Whether some capture is about to close or to be finished.
    pub fn is_any_ending(&self) -> bool {
        self.unfinished.iter().any(|capture| !matches!(capture.phase, Phase::Window))
    }

    fn get_mut(&mut self, id: FileId) -> Option<&mut Capture<C>> {
        self.unfinished.iter_mut().find(|capture| capture.id == id)
    }

    /// What is still to be made from the finished file.
    pub fn extras_mut(&mut self, id: FileId) -> Option<&mut Extras> {
        self.get_mut(id).map(|capture| &mut capture.extras)
    }

    pub fn add_window(&mut self, id: FileId, extras: Extras) {
        self.unfinished.push(Capture { id, phase: Phase::Window, extras, requesters: Vec::new() });
    }

    /// Without an incident, the dump stays open for the whole of its timeout.
    pub fn add_dump(
        &mut self,
        id: FileId,
        extras: Extras,
        cause: &str,
        incident: Option<IncidentWatch>,
        now: Instant,
    ) {
        let cause = format!("a dump, because {cause}");
        let phase = Phase::Dump { incident, deadline: now + INCIDENT_TIMEOUT, cause };
        self.unfinished.push(Capture { id, phase, extras, requesters: Vec::new() });
    }

    pub fn answer_when_finished(&mut self, id: FileId, requester: Requester<C>) {
        if let Some(capture) = self.get_mut(id) {
            capture.requesters.push(requester);
        }
    }

    pub fn close(&mut self, id: FileId, cause: String, now: Instant, actions: &mut Vec<Action<C>>) {
        if let Some(capture) = self.get_mut(id) {
            capture.close(cause, now, actions);
        }
    }

    pub fn close_due_dumps(&mut self, now: Instant, actions: &mut Vec<Action<C>>) {
        for capture in &mut self.unfinished {
            if let Phase::Dump { incident, deadline, cause } = &capture.phase
                && (now >= *deadline || incident.as_ref().is_some_and(|incident| !incident.is_ongoing()))
            {
                capture.close(cause.clone(), now, actions);
            }
        }
    }

    /// Finishes the closed captures that are not `behind` with GPU work, or cannot wait for it any longer. Returns
    /// the threads that waited for them.
    pub fn finish_closed(&mut self, behind: &[FileId], now: Instant, actions: &mut Vec<Action<C>>) -> Vec<C> {
        let mut threads = Vec::new();
        for mut capture in std::mem::take(&mut self.unfinished) {
            if capture.poll(behind.contains(&capture.id), now, actions) {
                self.finish(capture, &mut threads, actions);
            } else {
                self.unfinished.push(capture);
            }
        }
        threads
    }

    /// Finishes every capture as it stands. Returns the threads that waited for them.
    pub fn finish_all(&mut self, actions: &mut Vec<Action<C>>) -> Vec<C> {
        let mut threads = Vec::new();
        for capture in std::mem::take(&mut self.unfinished) {
            self.finish(capture, &mut threads, actions);
        }
        threads
    }

    fn finish(&mut self, capture: Capture<C>, threads: &mut Vec<C>, actions: &mut Vec<Action<C>>) {
        let mut commands = Vec::new();
        for requester in capture.requesters {
            match requester {
                Requester::Thread(client) => threads.push(client),
                Requester::Command(client) => commands.push(client),
            }
        }
        self.has_finished_any = true;
        let has_left_out_extras =
            self.is_giving_way && (capture.extras.stats || !capture.extras.exports.is_empty());
        let extras = if has_left_out_extras { Extras::default() } else { capture.extras };
        actions.push(Action::Finish { id: capture.id, extras, has_left_out_extras, commands });
    }
}

impl<C> Capture<C> {
    fn close(&mut self, cause: String, now: Instant, actions: &mut Vec<Action<C>>) {
        self.phase = Phase::Closed { deadline: now + GPU_TIMEOUT, was_flushed: false };
        actions.push(Action::Close { id: self.id, cause });
    }

    /// Returns whether the file is to be finished now.
    fn poll(&mut self, is_gpu_behind: bool, now: Instant, actions: &mut Vec<Action<C>>) -> bool {
        let Phase::Closed { deadline, was_flushed } = self.phase else { return false };
        if !is_gpu_behind {
            true
        } else if now < deadline {
            false
        } else if was_flushed {
            actions.push(Action::LogLateGpuWork { id: self.id, waited: GPU_TIMEOUT });
            true
        } else {
            self.phase = Phase::Closed { deadline: now + GPU_FLUSH_TIMEOUT, was_flushed: true };
            actions.push(Action::FlushGpuWork);
            false
        }
    }
}
