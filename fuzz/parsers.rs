//! Fuzzes the parser that the variable PARSER names: `file` or `ring`.
#![no_main]

#[path = "../tests/support/parsers.rs"]
mod parsers;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match std::env::var("PARSER").as_deref() {
    Ok("file") => parsers::read_file(bytes),
    Ok("ring") => parsers::drain_ring(bytes),
    _ => panic!("set PARSER to file or ring"),
});
