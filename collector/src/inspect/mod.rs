//! Looks into a running process from outside: its threads' registers and stacks, pausing a thread only where it must.

mod arch;
mod blocked;
mod pause;
mod process;
mod ptrace;
mod refusal;
pub mod report;
mod tree;
mod waits;

pub(crate) use self::arch::{Registers, SIGRETURN, SignalFrame, VectorState};
pub(crate) use self::blocked::BlockedCall;
pub(crate) use self::pause::{Paused, on_own_thread};
pub(crate) use self::process::{Inspected, NativeStack};
pub(crate) use self::ptrace::Stop;
pub(crate) use self::refusal::why_refused;
pub use self::tree::{session_directories, tree};
pub(crate) use self::waits::EarlierWait;
pub use crate::observe::proc::process_of;
