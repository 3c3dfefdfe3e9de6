//! What `cutrace` commands and a collector of the same build say to each other, as lines of JSON.

use std::io::{self, IoSlice, Write};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use serde::{Deserialize, Serialize};

use crate::options::{Delivery, Plan};

#[derive(Serialize, Deserialize)]
pub enum Command {
    Start(Plan),
    Stop,
    Dump(Delivery),
    /// With the signal for the program, if any.
    Shutdown(Option<i32>),
    Status,
    /// The sender no longer keeps the session open.
    Leave,
    /// Enter the processes that the options name. It is answered once they are being recorded.
    Attach,
    /// Finish any capture, which has this cause, and leave the processes.
    Detach(String),
    /// It is answered with a report on each process.
    Stacks,
    /// Write this much of the past to the file that comes with the command. The answer is an [`ExcerptReply`].
    Excerpt(Duration),
}

/// The error names its cause and a remedy.
pub type Reply = Result<Outcome, String>;

/// For how long before an excerpt's end GPU work may be missing from it.
pub type ExcerptReply = Result<Duration, String>;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// Lines for the user's stderr.
    pub message: String,
    /// The trace, by its absolute path.
    pub file: Option<String>,
    pub status: Option<Status>,
}

impl Outcome {
    pub fn saying(line: &str) -> Self {
        Self { message: format!("cutrace: {}\n", cutrace_text::printable(line)), ..Self::default() }
    }
}

/// Users' scripts read the names of these fields and states.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub state: State,
    pub seconds: u64,
    /// The program, once it has started.
    pub pid: Option<u32>,
    pub processes: usize,
    /// Its processes have all ended, so its name is free.
    pub is_ending: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum State {
    Launched,
    DelayedCollection,
    WaitingForRange,
    Collection,
    FlightRecorder,
    NotAnswering,
}

/// What a listener hears.
#[derive(Serialize, Deserialize)]
pub enum News {
    Said(Outcome),
    /// The program has been sent this signal.
    Signalled(i32),
    Ended,
}

/// Writes a value as one line of JSON. Errors are ignored, since a peer that has gone needs no answer.
pub fn write_line(mut peer: impl Write, value: &impl Serialize) {
    let line = serde_json::to_string(value).expect("it has only strings and numbers") + "\n";
    let _ = peer.write_all(line.as_bytes());
}

/// Sends the bytes in one piece, with a descriptor if there is one.
pub fn send_message(peer: &UnixStream, bytes: &[u8], file: Option<BorrowedFd>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        ancillary.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    sendmsg(peer, &[IoSlice::new(bytes)], &mut ancillary, SendFlags::NOSIGNAL)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(value: &impl Serialize) -> String {
        let mut bytes = Vec::new();
        write_line(&mut bytes, value);
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn a_status_keeps_the_names_that_scripts_read() {
        let status =
            Status { state: State::WaitingForRange, seconds: 3, pid: None, processes: 2, is_ending: false };
        assert_eq!(
            line(&status).trim_end(),
            r#"{"state":"WaitingForRange","seconds":3,"pid":null,"processes":2,"is_ending":false}"#
        );
    }

    #[test]
    fn a_reply_is_one_line_whatever_its_message_holds() {
        let reply = Reply::Err("two\nlines".into());
        assert_eq!(line(&reply), "{\"Err\":\"two\\nlines\"}\n");
    }

    #[test]
    fn a_line_for_the_user_cannot_control_the_terminal() {
        let message = Outcome::saying("a\x1b[2J\nb").message;
        assert_eq!(message.matches(char::is_control).collect::<String>(), "\n");
        assert!(message.starts_with("cutrace: a") && message.ends_with("b\n"));
    }
}
