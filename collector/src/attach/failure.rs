//! Why a process could not be entered.

use std::io;

use cutrace_text::cause;

#[derive(Debug)]
pub enum Failure {
    /// The process has ended, or has begun another program.
    Gone,
    /// The session has ended first.
    Cancelled,
    /// A cause and its remedy, such as "it is stopped; ...".
    Refused(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::ESRCH) => Self::Gone,
            _ => Self::Refused(format!("{}; try again", cause(&error))),
        }
    }
}

pub fn refuse<T>(why: impl Into<String>) -> Result<T, Failure> {
    Err(Failure::Refused(why.into()))
}
