//! The `cutrace` command.
//!
//! ```text
//! cli -> capture -> store
//! cli -> {analysis, export} -> model -> {clock, store}
//! ```

pub mod analysis;
pub mod capture;
pub mod cli;
pub mod clock;
pub mod export;
pub mod model;
mod progress;
pub mod store;
pub mod text;
