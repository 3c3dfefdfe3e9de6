//! The .cutrace file, as docs/file-format.md describes it.

pub mod block;
pub mod clock;
pub mod columns;
mod known_names;
pub mod notes;
pub mod observed;
pub mod reader;
pub mod summary;
pub mod writer;

pub const EXTENSION: &str = "cutrace";
/// What a trace is called when cutrace stands in for `nsys`. Its content is the same.
pub const NSYS_EXTENSION: &str = "nsys-rep";
