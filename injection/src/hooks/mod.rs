//! The functions that the program calls instead of libc's, the driver's and NVTX's.

pub mod cuda;
mod dlsym;
pub mod nvtx;
mod osrt;
