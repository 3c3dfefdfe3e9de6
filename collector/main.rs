use std::process::ExitCode;

/// libtrace.so, built by embed_library.rs, so that this one file is a whole installation.
static LIBRARY: &[u8] = include_bytes!(env!("CUTRACE_EMBEDDED_LIBRARY"));

fn main() -> ExitCode {
    cutrace_collector::cli::run(LIBRARY)
}
