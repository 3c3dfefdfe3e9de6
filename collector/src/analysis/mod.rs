//! Figures from a trace, and what they mean.

mod calls;
mod cover;
pub mod distribution;
mod gpu_overview;
pub mod last_moments;
mod nesting;
pub mod overview;
pub mod reports;
pub mod rules;
pub mod spelling;
mod summary;
pub mod table;
