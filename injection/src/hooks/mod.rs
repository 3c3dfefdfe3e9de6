//! The functions that the program calls instead of libc's, the driver's and NVTX's.

mod control;
pub mod cuda;
mod cupti;
mod dlsym;
pub mod nvtx;
mod osrt;
