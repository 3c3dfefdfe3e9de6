//! Figures from a trace.

pub mod distribution;
pub mod format;
pub mod overview;
pub mod reports;
mod summary;
pub mod table;
