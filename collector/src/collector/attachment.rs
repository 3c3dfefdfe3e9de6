//! The part of the event loop for a program that was already running.

use std::os::unix::net::UnixStream;

use super::{Attachment, Collector};
use crate::attach::{self, Attacher};
use crate::options::Options;
use crate::state::Event;

impl Attachment {
    pub fn of(options: &Options) -> Option<Self> {
        let (wanted, library) = (options.attach?, options.library.clone().unwrap_or_default());
        Some(Self { wanted, library, attacher: None, client: None, has_lost_launcher: false })
    }
}

impl Collector {
    pub(super) fn start_attacher(&mut self, client: UnixStream) {
        let Some(attachment) = self.attachment.as_mut().filter(|attachment| attachment.attacher.is_none())
        else {
            return;
        };
        match Attacher::start(
            attachment.wanted,
            &attachment.library,
            self.directory.path(),
            self.directory.control(),
        ) {
            Ok(attacher) => (attachment.attacher, attachment.client) = (Some(attacher), Some(client)),
            Err(error) => {
                let why = format!("cannot begin to attach ({error}); check `ulimit -a` and the free memory");
                self.dispatch(Event::Attached { result: Err(why), client });
            }
        }
    }

    pub(super) fn follow_attacher(&mut self) {
        let Some(attachment) = &mut self.attachment else { return };
        let news = attachment.attacher.iter().flat_map(Attacher::take_news).collect::<Vec<_>>();
        let is_orphan = std::os::unix::process::parent_id() != attachment.wanted.launcher;
        if is_orphan && !std::mem::replace(&mut attachment.has_lost_launcher, true) {
            self.dispatch(Event::Detach { cause: "the end of `cutrace attach`".into() });
        }
        for news in news {
            match news {
                attach::News::Request(incoming) => self.handle_request(incoming),
                attach::News::Outside(pid) => {
                    self.dispatch(Event::Attaching { pid, has_images: self.recorder.has_images() });
                    if let Some(replaced) = self.recorder.watch_from_outside(pid) {
                        self.report_ended(replaced);
                    }
                }
                attach::News::Waiting(pid, waits) => self.recorder.note_earlier_waits(pid, waits),
                attach::News::Log(finding) => self.recorder.log(finding),
                attach::News::Ready(result) => {
                    if let Some(client) =
                        self.attachment.as_mut().and_then(|attachment| attachment.client.take())
                    {
                        self.dispatch(Event::Attached { result, client });
                    }
                }
            }
        }
    }

    pub(super) fn leave_processes(&mut self) {
        if let Some(attacher) = self.attachment.take().and_then(|attachment| attachment.attacher) {
            for line in attacher.finish() {
                self.announcer.say(&line);
            }
        }
    }
}
