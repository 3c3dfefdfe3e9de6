//! What is learnt from outside the program: its scheduling, its stacks and the GPUs' metrics.
//!
//! Threads of their own do the looking, so that none of it can hold up the draining of the rings. They send
//! observations, which the collector's thread stores.

mod allowance;
pub mod exports;
mod metrics;
mod observation;
mod observer;
mod pace;
mod poller;
pub mod proc;
pub mod python;
mod python_stack;
mod reporters;
mod shared;
pub mod stacks;
mod switches;
mod thread_states;

pub use self::observation::{CUT, Frame, Observation};
pub use self::observer::Observer;
pub use self::python_stack::PythonStack;
