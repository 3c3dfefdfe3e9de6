//! Python's stacks: sampled from outside the program, and merged with its native ones.

mod interpreter;
mod merge;
mod sampler;

pub use self::merge::{is_evaluation, merged};
pub use self::sampler::{Sampler, sample_for_ever};
