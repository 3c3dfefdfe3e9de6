//! `analyze` and `info` on programs that are stuck.
