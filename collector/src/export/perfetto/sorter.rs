//! Puts records in order by track and time, in bounded memory. What does not fit waits in unnamed files.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use grenad::{ChunkCreator, CompressionType, MergeFunction};

use crate::clock::Nanos;
use crate::progress::Progress;

const MEMORY_BYTES: usize = 32 << 20;
/// Each is an open file. Past this many, they are merged into one.
const MOST_CHUNKS: usize = 200;
const SIGN: u64 = 1 << 63;

/// Records come by group, and then by start with the longest first. `layer` orders those with the same times.
#[derive(Clone, Copy)]
pub struct Place {
    pub group: u32,
    pub start: Nanos,
    pub end: Nanos,
    pub layer: u32,
}

struct Scratch(PathBuf);

impl ChunkCreator for Scratch {
    type Chunk = File;
    type Error = io::Error;

    fn create(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.0)
    }
}

/// Every key ends with a number of its own, so there is nothing to merge.
struct Distinct;

impl MergeFunction for Distinct {
    type Error = Infallible;

    fn merge<'a>(&self, _: &[u8], values: &[Cow<'a, [u8]>]) -> Result<Cow<'a, [u8]>, Infallible> {
        Ok(values[0].clone())
    }
}

pub struct Sorter {
    records: grenad::Sorter<Distinct, Scratch>,
    count: u64,
}

fn as_io(error: grenad::Error) -> io::Error {
    if let grenad::Error::Io(error) = error { error } else { io::Error::other(error.to_string()) }
}

impl Sorter {
    pub fn new(scratch: &Path) -> Self {
        let mut builder = grenad::Sorter::builder(Distinct).chunk_creator(Scratch(scratch.into()));
        builder
            .dump_threshold(MEMORY_BYTES)
            .max_nb_chunks(MOST_CHUNKS)
            .chunk_compression_type(CompressionType::Snappy);
        Self { records: builder.build(), count: 0 }
    }

    pub fn add(&mut self, Place { group, start, end, layer }: Place, record: &[u8]) -> io::Result<()> {
        let mut key = [0; 32];
        key[..4].copy_from_slice(&group.to_be_bytes());
        key[4..12].copy_from_slice(&(start.0 as u64 ^ SIGN).to_be_bytes());
        key[12..20].copy_from_slice(&(!end.0 as u64 ^ SIGN).to_be_bytes());
        key[20..24].copy_from_slice(&layer.to_be_bytes());
        key[24..].copy_from_slice(&self.count.to_be_bytes());
        self.count += 1;
        self.records.insert(key, record).map_err(as_io)
    }

    pub fn drain(self, mut visit: impl FnMut(Place, &[u8]) -> io::Result<()>) -> io::Result<()> {
        let (mut progress, mut done) = (Progress::new("Writing", self.count), 0u64);
        let mut records = self.records.into_stream_merger_iter().map_err(as_io)?;
        while let Some((key, record)) = records.next().map_err(as_io)? {
            let small = |at: usize| u32::from_be(bytemuck::pod_read_unaligned(&key[at..at + 4]));
            let time =
                |at: usize| (u64::from_be(bytemuck::pod_read_unaligned(&key[at..at + 8])) ^ SIGN) as i64;
            visit(
                Place { group: small(0), start: Nanos(time(4)), end: Nanos(!time(12)), layer: small(20) },
                record,
            )?;
            done += 1;
            if done.is_multiple_of(4096) {
                progress.reach(done);
            }
        }
        Ok(())
    }
}
