//! Figures from a trace.

pub mod distribution;
pub mod format;
mod gpu_overview;
pub mod overview;
pub mod reports;
pub mod spelling;
mod summary;
pub mod table;
