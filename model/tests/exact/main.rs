//! The model, on files that are written record by record, on built traces, and on the stored fixtures.

mod builder;
mod chrome;
mod feed;
mod file;
mod filter;
mod import;
mod merged;
mod names;
mod nvprof;
mod opening;
mod pieces;
mod readings;
mod records;
mod vulkan;
