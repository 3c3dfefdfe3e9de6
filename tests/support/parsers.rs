//! The two parsers, fed with arbitrary bytes. The fuzzers in fuzz/ and the tests share this.

use std::fs::File;
use std::io::Write;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use cutrace_analysis::diagnosis::Diagnosis;
use cutrace_analysis::diff::Diff;
use cutrace_analysis::overview::Overview;
use cutrace_analysis::reports::{self, REPORTS, Request};
use cutrace_analysis::rules::RULES;
use cutrace_analysis::steps::Steps;
use cutrace_analysis::table::{Format, Layout};
use cutrace_analysis::timeline::Timeline;
use cutrace_export::ExportType;
use cutrace_ffi::wire::arena::{ArenaHeader, CHUNK_BYTES};
use cutrace_ffi::wire::ring::FIRST_RECORD;
use cutrace_format::block::{Block, BlockHeader, BlockKind, Compressor, FILE_MAGIC, FORMAT_VERSION};
use cutrace_model::{Feed, Trace};
use rustix::fs::{MemfdFlags, SealFlags};

fn read_in_every_way(trace: &Trace, with_export: bool) {
    let requests: Vec<Request> = REPORTS.iter().chain(RULES).map(Request::plain).collect();
    let tables = reports::run_on_threads(trace, &requests, 2);
    for table in tables.into_iter().chain([Overview::of(trace).gpus.table(trace)]) {
        for format in [Format::Column, Format::Csv, Format::Json] {
            Layout::new(format).write(&table, &mut std::io::sink()).unwrap();
        }
    }
    let timeline = Timeline::read(trace, None);
    Diagnosis::of(&timeline, Steps::find(&timeline).as_ref(), &[]).write(None, &mut std::io::sink()).unwrap();
    Diff::of([&timeline; 2], Some(5.0)).write_markdown(20, &mut std::io::sink()).unwrap();
    if with_export {
        ExportType::Sqlite.write(trace, ":memory:".as_ref()).unwrap();
    }
}

/// Checksums and compression would stop a fuzzer at the door. So `bytes` are blocks before both: a kind, four
/// small numbers, and for each section a 16-bit length and its bytes. What is left over goes in as it is.
pub fn read_file(mut bytes: &[u8]) {
    let with_export = bytes.len().is_multiple_of(8);
    let (mut file, mut compressor) = (tempfile::NamedTempFile::new().unwrap(), Compressor::new().unwrap());
    file.write_all(&[&FILE_MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &[0; 4]].concat()).unwrap();
    while let Some(&[kind, a, b, c, d]) = bytes.split_off(..5) {
        let header = BlockHeader {
            magic: [0; 4],
            checksum: 0,
            len: 0,
            kind: kind.into(),
            about: [a, b, c, d].map(u32::from),
        };
        let Some(kind) = BlockKind::from_header(&header) else { break };
        let mut section = || {
            let len = u16::from_le_bytes(bytes.split_off(..2)?.try_into().ok()?);
            bytes.split_off(..bytes.len().min(len.into())).map(<[u8]>::to_vec)
        };
        let sections =
            (0..if matches!(kind, BlockKind::Events(_)) { 3 } else { 1 }).filter_map(|_| section()).collect();
        file.write_all(&Block { kind, sections }.encode(&mut compressor).unwrap()).unwrap();
    }
    file.write_all(bytes).unwrap();
    read_in_every_way(&Trace::open(file.path()).unwrap(), with_export);

    let mut feed = Feed::new();
    for piece in std::fs::read(file.path()).unwrap().chunks(97) {
        feed.push(piece, |_, _| {}).unwrap();
    }
    feed.finish(|_, _| {}).unwrap();
}

/// `bytes` are a ring's records, or if their number is odd, its header too. Whatever the collector makes of them
/// must be a whole trace.
pub fn drain_ring(bytes: &[u8]) {
    let bytes = &bytes[..bytes.len().min(CHUNK_BYTES - 2 * FIRST_RECORD)];
    let arena = File::from(rustix::fs::memfd_create("arena", MemfdFlags::ALLOW_SEALING).unwrap());
    arena.set_len(3 * CHUNK_BYTES as u64).unwrap();
    let put = |at: usize, bytes: &[u8]| arena.write_all_at(bytes, at as u64).unwrap();
    put(offset_of!(ArenaHeader, ring_count), &1u32.to_ne_bytes());
    put(offset_of!(ArenaHeader, rings), &1u16.to_ne_bytes());
    put(CHUNK_BYTES, &(FIRST_RECORD + bytes.len() / 8 * 8).to_ne_bytes());
    put(CHUNK_BYTES + if bytes.len() % 2 == 1 { 0 } else { FIRST_RECORD }, bytes);
    rustix::fs::fcntl_add_seals(&arena, SealFlags::SHRINK).unwrap();

    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("ring.cutrace");
    cutrace_collector::drain_once(arena.into(), &path).unwrap();
    let trace = Trace::open(&path).unwrap();
    read_in_every_way(&trace, false);
    assert!(trace.flaws().iter().all(|flaw| flaw.contains("clock samples")), "{:?}", trace.flaws());
}
