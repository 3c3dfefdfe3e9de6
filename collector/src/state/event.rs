//! The state machine's inputs. `C` is a client's connection, which the machine only keeps and hands back.

use cutrace_format::writer::FileId;

use crate::flight::Alarm;
use crate::options::{Delivery, Plan};
use crate::processes::Fate;

pub enum Event<C> {
    /// The first event of every session. It leads to an `Action::Ready`.
    Begin,
    /// A `cutrace` command or a front-end waits for a reply.
    Command { command: Command, client: C },
    /// A thread of process `pid` waits for an answer.
    Call { call: Call, pid: u32, client: C },

    /// A process is about to join with a new image. `has_images` tells whether any image has joined and not ended.
    Attaching { pid: u32, has_images: bool },
    /// An image has been drained for the last time. `label` is such as "process 12 (python3)".
    ImageEnded { pid: u32, label: String, fate: Fate },
    /// A process has ended, after its image has. `has_images` tells whether any other image is left.
    ProcessEnded { pid: u32, has_images: bool },
    /// The result of looking for the signal that killed one of `SessionState::unexplained_deaths`.
    DeathChecked { pid: u32, signal: Option<i32>, is_last_chance: bool },

    /// The launcher has forked the process that will run the program, and will report how that ends.
    ProgramForked { pid: u32 },
    /// The launcher has reaped the program, and no longer keeps the session open.
    ProgramEnded { launcher: u32, wait_status: i32, was_interrupted: bool },
    /// The first process of a bare preload is exiting, and waits for the messages that it is to print.
    Goodbye { pid: u32, client: C },
    /// What is left besides the `SessionState::exiting_process`.
    Survivors(Survivors),
    /// The session is to end now, whoever is still running.
    Finish { pid: u32, client: C },
    /// The processes that were running already are being recorded, or the error says why not. `client` has asked for that.
    Attached { result: Result<(), String>, client: C },
    /// The processes that were attached to are to be left, once the captures are whole.
    Detach { cause: String },
    /// The program could not be run, so the session is to end and leave no file.
    Abandon,
    /// The session's socket is gone for good, so a launcher can no longer report or leave.
    Unreachable,
    /// The program needs the memory or the threads that the session takes.
    GiveWay { cause: &'static str },

    /// Time has passed, so a delay or a duration may be over.
    Tick,
    /// What the triggers have found up to the ticks `drained_at`. `dropped` more alarms were only counted.
    Alarms { alarms: Vec<Alarm>, dropped: u64, drained_at: u64 },
    /// The rings have been drained since the last request was received.
    Drained,
    /// Of the closed captures, those that still lack some of their GPU work.
    GpuProgress { behind: Vec<FileId> },

    /// The result of `Action::PrepareFiles`.
    FilesPrepared(Result<(), String>),
    /// The result of `Action::OpenWindow`.
    WindowOpened(Result<OpenedWindow, String>),
    /// The result of `Action::OpenDump`.
    DumpOpened(Result<FileId, String>),
    /// The result of `Action::Signal`.
    Signalled { processes: usize },

    /// The session is ending, so no more windows are to open.
    Ending,
    /// The rings have been read for the last time. `unseen_triggers` names the ranges that no trigger ever saw.
    RecordingStopped { unseen_triggers: Vec<String>, dropped_alarms: u64 },
    /// The last event of every session. Its directory has been removed.
    Ended,
}

/// A command of the protocol, with the facts that its reply needs.
pub enum Command {
    Start(Plan),
    Stop,
    Dump(Delivery),
    Shutdown { signal: Option<i32> },
    Status { running_images: usize, is_lifeline_free: bool },
    Leave { pid: u32 },
}

/// A request of the traced program.
pub enum Call {
    /// The program has entered its capture range.
    Hold { ticket: i32 },
    /// The program has left its capture range.
    Release { ticket: i32 },
    /// `cutrace_start()`. The name is empty for the session's usual one.
    Start { name: Vec<u8> },
    /// `cutrace_stop()`.
    Stop,
    /// `cutrace_dump()`. The name is empty for the session's usual one.
    Dump { name: Vec<u8> },
}

pub struct OpenedWindow {
    pub id: FileId,
    /// The file's absolute path.
    pub path: String,
    /// Such as "recording to report1.cutrace".
    pub opening_line: String,
    /// The name that was asked for belongs to another file.
    pub is_renamed: bool,
}

pub struct Survivors {
    /// The other processes that are known to run, such as "sleep (12), python3 (14)".
    pub others: Option<String>,
    /// False while any traced process is left, even a fork that has not joined yet.
    pub is_lifeline_free: bool,
    pub window: Option<WindowFile>,
}

/// The file of the window that is open.
pub struct WindowFile {
    pub id: FileId,
    /// As it is shown to the user.
    pub name: String,
    pub is_deleted: bool,
}
