//! Everything between a hook and the collector: the session, the arena, and each thread's ring.
//!
//! From the bottom up: `session`, `arena`, `image`, `process` and `failure` hold what the whole process shares. `thread` is
//! one thread's state, which `writer` and its neighbours write records with. `startup` and `thread_pool` make
//! those when `current` is first asked for them, and `lifecycle` follows the process through load, fork and exit.
//! `late` takes the place of `startup` in a process that was running before we came.

mod arena;
pub mod backtrace;
pub mod child_environment;
mod collector;
pub mod current;
pub mod exec;
pub mod failure;
pub mod function_calls;
mod image;
pub mod interned;
pub mod kept;
pub mod late;
pub mod lifecycle;
pub mod name_cache;
pub mod names;
pub mod notices;
pub mod open_calls;
pub mod process;
mod python_lines;
pub mod python_stacks;
pub mod rank;
pub mod scratch;
pub mod session;
mod startup;
pub mod thread;
mod thread_end;
mod thread_memory;
mod thread_pool;
pub mod writer;

pub(crate) use self::notices::notify_once;
pub use self::notices::{as_overhead, notify};
