//! What the library and the collector share. These modules are the specification.
//!
//! ```text
//! session   one collector and one process tree: a directory with a socket and a control file
//!  └ image  one program in one process, from fork or exec to exec or exit; it owns an arena
//!     └ ring   one thread's records, in chunks carved from the arena
//! ```
//!
//! The traced program can scribble on all shared memory, so neither side takes an address or a length
//! from it unchecked.

pub mod arena;
pub mod counters;
pub mod functions;
pub mod gpu;
pub mod kept;
pub mod late;
pub mod notice;
pub mod pool;
pub mod record;
pub mod ring;
pub mod session;
pub mod ticks;
pub mod vulkan;
pub mod window;

/// Raise this with any change to a layout in this module.
pub(crate) const LAYOUT: u32 = 24;
