//! Python's stacks: sampled from outside the program, and merged with its native ones.

mod find;
mod interpreter;
mod merge;
mod sampler;

pub use self::interpreter::Interpreter;
pub use self::merge::{is_evaluation, merged};
pub use self::sampler::{PythonReadings, Sampler, keep_sampling};
