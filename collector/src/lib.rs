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
pub mod store;
pub mod text;
