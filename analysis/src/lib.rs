//! Figures from a trace, and what they mean.

#![warn(clippy::wildcard_enum_match_arm)]

pub mod alignment;
pub mod arithmetic;
pub mod call_tree;
pub mod cause;
pub mod counters;
mod dependencies;
pub mod diagnosis;
pub mod diff;
mod distribution;
pub mod finger;
pub mod flops;
pub mod frames;
mod gpu_overview;
pub mod hardware;
mod intervals;
pub mod last_moments;
mod launch_count;
pub mod memory;
pub mod overview;
mod progress;
pub mod python;
pub mod queues;
mod replay;
pub mod reports;
pub mod rules;
pub mod segment_tree;
mod slice_index;
pub mod spelling;
pub mod steps;
pub mod table;
pub mod texts;
pub mod timeline;
pub mod views;

pub use self::cause::Cause;

/// How many threads share a reading of the whole trace.
fn threads_for(trace: &cutrace_model::Trace) -> usize {
    /// A smaller file is read before another thread would pay for itself.
    const PARALLEL_FROM_BYTES: u64 = 1 << 20;
    /// Each thread has its own total for every name, so with many names there are fewer threads.
    const MOST_TOTALS: usize = 2_000_000;
    let most =
        if trace.file_bytes() < PARALLEL_FROM_BYTES { 1 } else { (MOST_TOTALS / trace.names.count()).max(2) };
    trace.reading_threads.clamp(1, most)
}
