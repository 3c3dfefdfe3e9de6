//! Views and tables as streams in Arrow's IPC format, for the Python package.

mod results;
mod views;

pub use self::results::ResultBatch;
pub use self::views::ViewWriter;
