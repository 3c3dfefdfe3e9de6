//! The process's rank in a distributed job, which is all that is ever taken from its environment.
//!
//! Runs in any hook.

use cutrace_ffi::wire::session::RANK_VARIABLES as VARIABLES;

use crate::sys::environ::Environment;

pub fn is_variable(name: &[u8]) -> bool {
    VARIABLES.contains(&name)
}

pub(super) fn find() -> Option<u32> {
    VARIABLES.iter().find_map(|name| str::from_utf8(Environment::current().get(name)?).ok()?.parse().ok())
}
