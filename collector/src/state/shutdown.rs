//! A shutdown: once every capture is finished, the program is signalled. `cutrace shutdown` also ends the session.

use cutrace_text::counted;

use super::action::Action;
use crate::session::protocol::Outcome;

struct Request<C> {
    signal: Option<i32>,
    /// The connection of `cutrace shutdown`, or `None` if the end of a plan has asked.
    client: Option<C>,
}

pub struct Shutdown<C> {
    pending: Option<Request<C>>,
    has_ended_session: bool,
    /// The program was running before we came. It is never signalled, and every shutdown ends the session instead.
    is_attached: bool,
}

impl<C> Shutdown<C> {
    pub fn new(is_attached: bool) -> Self {
        Self { pending: None, has_ended_session: false, is_attached }
    }

    pub fn is_pending(&self) -> bool {
        self.pending.is_some()
    }

    pub fn has_ended_session(&self) -> bool {
        self.has_ended_session
    }

    /// The end of a plan gives way to a command that came earlier.
    pub fn request_by_plan(&mut self, signal: Option<i32>) {
        self.pending.get_or_insert(Request { signal, client: None });
    }

    /// A command takes the place of any earlier request.
    pub fn request_by_command(&mut self, signal: Option<i32>, client: C, actions: &mut Vec<Action<C>>) {
        let earlier = self.pending.replace(Request { signal, client: Some(client) });
        if let Some(client) = earlier.and_then(|earlier| earlier.client) {
            actions.push(Action::Reply(client, Ok(Outcome::default())));
        }
    }

    /// Call when no capture is left. The launcher is never signalled, since it reports the program's end.
    pub fn carry_out(&mut self, launcher: Option<u32>, actions: &mut Vec<Action<C>>) {
        self.has_ended_session |= self.is_attached && self.is_pending();
        if let Some(Request { signal: Some(signal), .. }) = self.pending
            && !self.is_attached
        {
            actions.push(Action::Signal { signal, spared: launcher.unwrap_or(0) });
        } else if let Some(Request { client: Some(client), .. }) = self.pending.take() {
            self.end_session(client, "the session has ended; its program runs on untraced", actions);
        }
    }

    pub fn note_signalled(&mut self, processes: usize, actions: &mut Vec<Action<C>>) {
        let Some(Request { signal: Some(signal), client }) = self.pending.take() else { return };
        let count = counted(processes, "process");
        let line = format!("sent signal {signal} to {count}; `--kill none` leaves the program running");
        match client {
            Some(client) => self.end_session(client, &line, actions),
            None => actions.push(Action::Say(line)),
        }
    }

    fn end_session(&mut self, client: C, line: &str, actions: &mut Vec<Action<C>>) {
        self.has_ended_session = true;
        actions.extend([Action::RemoveDirectory, Action::ReplyLast(client, Ok(Outcome::saying(line)))]);
    }
}
