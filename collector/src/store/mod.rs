//! The .cutrace file, as docs/file-format.md describes it.

pub mod block;
pub mod columns;
pub mod notes;
pub mod reader;
pub mod writer;

pub const EXTENSION: &str = "cutrace";
