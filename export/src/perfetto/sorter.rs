//! Puts records in order by track and time, in bounded memory. What does not fit waits in one unnamed file.
//!
//! Each run of records is sorted and packed into chunks on another thread. Events come nearly in the order of time, so
//! the chunks hardly overlap, and the merge holds only the few that it is in the middle of. Another thread unpacks them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::wire::{put_varint, take_varint};
use crate::workers::Workers;
use cutrace_model::{Activity, Nanos, Progress, Trace};

const RUN_BYTES: usize = 8 << 20;
const CHUNK_BYTES: usize = 128 << 10;

/// Records come by group, and then by start with the longest first. `layer` orders those with the same times.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub group: u32,
    pub start: Nanos,
    pub end: Nanos,
    pub layer: u32,
}

type Key = (u32, Nanos, Reverse<Nanos>, u32);

impl Place {
    #[inline(always)]
    fn key(self) -> Key {
        (self.group, self.start, Reverse(self.end), self.layer)
    }

    /// Stores only how it differs from the place before, which compresses well.
    #[inline(always)]
    fn put(self, before: Self, bytes: &mut Vec<u8>) {
        let (start, length) =
            (self.start.0.wrapping_sub(before.start.0), self.end.0.wrapping_sub(self.start.0));
        for number in [
            (self.group - before.group).into(),
            start as u64,
            length as u64,
            self.layer.rotate_left(2).into(),
        ] {
            put_varint(bytes, number);
        }
    }

    #[inline(always)]
    fn take(before: Self, bytes: &mut &[u8]) -> Option<Self> {
        let group = before.group + take_varint(bytes)? as u32;
        let start = Nanos(before.start.0.wrapping_add(take_varint(bytes)? as i64));
        let end = Nanos(start.0.wrapping_add(take_varint(bytes)? as i64));
        Some(Self { group, start, end, layer: (take_varint(bytes)? as u32).rotate_right(2) })
    }
}

/// Records as they were added.
#[derive(Default)]
struct Run {
    records: Vec<(Place, Range<u32>)>,
    bytes: Vec<u8>,
}

/// Some sorted records of one group, compressed, with the place of the first.
type Chunk = (Place, Vec<u8>);

impl Run {
    fn into_chunks(mut self) -> io::Result<Vec<Chunk>> {
        // A stable sort by group first leaves long stretches that are in order already.
        self.records.sort_by_key(|(place, _)| place.group);
        let (mut chunks, mut plain, mut compressor) =
            (Vec::new(), Vec::new(), zstd::bulk::Compressor::new(-1)?);
        for group in self.records.chunk_by_mut(|one, next| one.0.group == next.0.group) {
            group.sort_by_key(|(place, _)| place.key());
            let mut records = group.iter().peekable();
            while let Some(&&(first, _)) = records.peek() {
                let mut before = first;
                while let Some((place, range)) = records.next_if(|_| plain.len() < CHUNK_BYTES) {
                    place.put(std::mem::replace(&mut before, *place), &mut plain);
                    put_varint(&mut plain, range.len() as u64);
                    plain.extend_from_slice(&self.bytes[range.start as usize..range.end as usize]);
                }
                chunks.push((first, compressor.compress(&plain)?));
                plain.clear();
            }
        }
        Ok(chunks)
    }
}

/// A chunk that is in the file, or that is held because it is of the last run.
enum Stored {
    InFile(Arc<File>, Range<u64>),
    Held(Vec<u8>),
}

/// Takes records in any order, and gives them back by [`Place`]. Equal ones keep their order.
pub struct Sorter {
    run: Run,
    packers: Workers<io::Result<Vec<Chunk>>>,
    scratch: PathBuf,
    /// It is made when it is first needed. Its length comes with it.
    file: Option<(Arc<File>, u64)>,
    /// In the order in which they were made, which decides between equal records.
    chunks: Vec<(Place, Stored)>,
    count: u64,
    threads: usize,
    progress: Progress,
}

/// Where the merge is in one chunk.
#[derive(Default)]
struct Cursor {
    plain: Vec<u8>,
    at: usize,
    next: Place,
}

fn damaged() -> io::Error {
    io::Error::other("a temporary file did not give back what was written to it")
}

impl Sorter {
    pub fn new(scratch: &Path, trace: &Trace) -> Self {
        Self {
            run: Run::default(),
            packers: Workers::new(trace.reading_threads),
            scratch: scratch.into(),
            file: None,
            chunks: Vec::new(),
            count: 0,
            threads: trace.reading_threads,
            progress: trace.progress.clone(),
        }
    }

    /// `write` appends the record.
    #[inline]
    pub fn add(&mut self, place: Place, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let Run { records, bytes } = &mut self.run;
        let start = bytes.len() as u32;
        write(bytes);
        records.push((place, start..bytes.len() as u32));
        self.count += 1;
        if bytes.len() + size_of_val(&records[..]) < RUN_BYTES {
            return Ok(());
        }
        let next = Run { records: Vec::with_capacity(records.len()), bytes: Vec::with_capacity(bytes.len()) };
        let run = std::mem::replace(&mut self.run, next);
        self.packers.add(|| run.into_chunks()).map_or(Ok(()), |chunks| self.store(chunks?))
    }

    fn store(&mut self, chunks: Vec<Chunk>) -> io::Result<()> {
        let (file, len) = match &mut self.file {
            Some(file) => file,
            none => none.insert((tempfile::tempfile_in(&self.scratch)?.into(), 0)),
        };
        let mut bytes = Vec::new();
        for (first, packed) in chunks {
            let start = *len + bytes.len() as u64;
            self.chunks.push((first, Stored::InFile(file.clone(), start..start + packed.len() as u64)));
            bytes.extend(packed);
        }
        *len += bytes.len() as u64;
        file.write_all(&bytes)
    }

    pub fn drain(mut self, mut visit: impl FnMut(Place, &[u8]) -> io::Result<()>) -> io::Result<()> {
        let last = std::mem::take(&mut self.run).into_chunks()?;
        while let Some(chunks) = self.packers.take_oldest() {
            self.store(chunks?)?;
        }
        self.chunks.extend(last.into_iter().map(|(first, packed)| (first, Stored::Held(packed))));
        let (mut progress, mut done) = (self.progress.begin(Activity::Writing, self.count), 0);
        let mut cursors = Vec::from_iter(self.chunks.iter().map(|_| Cursor::default()));
        let mut heads = BinaryHeap::from_iter(
            self.chunks.iter().enumerate().map(|(number, (first, _))| Reverse((first.key(), number))),
        );
        // The merge comes to the chunks in this order.
        self.chunks.sort_by_key(|(first, _)| first.key());
        let mut loaded =
            Workers::new(self.threads).results(self.chunks.into_iter().map(|chunk| || load(chunk)));
        while let Some(mut head) = heads.peek_mut() {
            let cursor = &mut cursors[head.0.1];
            if cursor.plain.is_empty() {
                *cursor = loaded.next().ok_or_else(damaged)??;
                progress(done);
            }
            let mut rest = &cursor.plain[cursor.at..];
            let len = take_varint(&mut rest).ok_or_else(damaged)?;
            visit(cursor.next, rest.split_off(..len as usize).ok_or_else(damaged)?)?;
            done += 1;
            if let Some(next) = Place::take(cursor.next, &mut rest) {
                (cursor.at, cursor.next) = (cursor.plain.len() - rest.len(), next);
                head.0.0 = next.key();
            } else {
                cursor.plain = Vec::new();
                PeekMut::pop(head);
            }
        }
        if done == self.count { Ok(()) } else { Err(damaged()) }
    }
}

fn load((first, stored): (Place, Stored)) -> io::Result<Cursor> {
    let packed = match stored {
        Stored::Held(packed) => packed,
        Stored::InFile(file, range) => {
            let mut packed = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut packed, range.start)?;
            packed
        }
    };
    let plain = zstd::bulk::decompress(&packed, u32::MAX as usize)?;
    let mut rest = &plain[..];
    let next = Place::take(first, &mut rest).ok_or_else(damaged)?;
    Ok(Cursor { at: plain.len() - rest.len(), plain, next })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds records whose starts go round and round, enough for several runs. Returns each one's place and number.
    fn sorted(scratch: &Path) -> io::Result<Vec<(Key, u16)>> {
        let (mut sorter, mut found) =
            (Sorter::new(scratch, &cutrace_model::TraceBuilder::new().build()), Vec::new());
        for number in 0..1000u16 {
            let start = Nanos(i64::from(number) * 37 % 50 - 25);
            let place = Place {
                group: (number % 3).into(),
                start,
                end: Nanos(start.0 + i64::from(number % 2)),
                layer: 1 << 30,
            };
            sorter.add(place, |bytes| bytes.extend(number.to_le_bytes().repeat(RUN_BYTES / 400)))?;
        }
        sorter.drain(|place, record| {
            assert_eq!(record.len(), RUN_BYTES / 400 * 2);
            found.push((place.key(), u16::from_le_bytes([record[0], record[1]])));
            Ok(())
        })?;
        Ok(found)
    }

    #[test]
    fn more_records_than_fit_in_memory_come_back_in_order_and_equal_ones_as_they_came() {
        let found = sorted(&std::env::temp_dir()).unwrap();
        assert!(found.len() == 1000 && found.is_sorted_by(|one, next| one < next));
        assert!(
            found.iter().all(|&((_, start, _, layer), number)| (start.0, layer)
                == (i64::from(number) * 37 % 50 - 25, 1 << 30))
        );
    }

    #[test]
    fn a_lack_of_room_for_the_temporary_file_reaches_the_caller() {
        let missing = tempfile::tempdir().unwrap().path().join("missing");
        assert_eq!(sorted(&missing).unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}
