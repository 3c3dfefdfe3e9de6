//! Exact tests of each export, on traces that are built in memory.

mod flat_kinds;
mod growth;
mod html;
mod html_timeline;
mod jsonlines;
mod nsys_json;
mod parquet;
mod perfetto;
mod pprof;
mod query;
mod readers;
mod sqlite;
mod timeline_data;
mod traces;
mod vulkan;

pub use self::readers::Database;
