//! Figures from a trace.

pub mod distribution;
pub mod format;
mod gpu_overview;
pub mod last_moments;
pub mod overview;
pub mod reports;
pub mod spelling;
mod summary;
pub mod table;
