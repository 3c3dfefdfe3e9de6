//! `cutrace top` and `--prometheus`.
