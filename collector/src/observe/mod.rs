//! What is learnt from outside the program: its scheduling, its stacks and the GPUs' metrics.
//!
//! Threads of their own do the looking, so that none of it can hold up the draining of the rings. They send
//! observations, which the collector's thread stores.

mod allowance;
mod metrics;
mod observation;
mod observer;
mod poller;
mod proc;
mod python;
mod python_stack;
mod reporters;
mod shared;
mod stacks;
mod switches;

pub use self::observer::Observer;
pub use self::python_stack::PythonStack;
