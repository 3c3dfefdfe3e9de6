//! Finds the whole blocks of a trace, however it was cut or damaged: in a file, or in bytes as they arrive.

use std::fs::{File, TryLockError};
use std::ops::Range;

use memmap2::{Mmap, UncheckedAdvice};

use super::block::{
    BLOCK_MAGIC, BlockHeader, BlockKind, CHECKED_FROM, FILE_MAGIC, FORMAT_VERSION, FileHeader,
    MAX_SECTION_BYTES,
};
use super::columns::SUMMARY_SECTION;
use super::summary::Summary;

/// The file's pages are let go after each stretch of this size, so that memory does not grow with the file.
const HELD_BYTES: usize = 16 << 20;

/// Why some bytes do not start a trace that this release can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderError {
    Empty,
    NotATrace,
    NewerFormat(u32),
}

/// A block whose checksum is right, and whose kind we know. Its body is still compressed.
#[derive(Clone, Copy)]
pub struct StoredBlock<'a> {
    pub kind: BlockKind,
    body: &'a [u8],
}

impl StoredBlock<'_> {
    /// The size of its compressed body.
    pub fn bytes(&self) -> usize {
        self.body.len()
    }

    /// The size of its first section once that is decompressed, from the header of its frame. A section that cannot be
    /// unpacked has none, and one that does not say counts as the largest.
    pub fn first_section_bytes(&self) -> usize {
        let frame = self.body.get(size_of::<u32>()..).unwrap_or_default();
        let told = zstd::zstd_safe::get_frame_content_size(frame).unwrap_or(Some(0));
        told.unwrap_or(u64::MAX).min(MAX_SECTION_BYTES as u64) as usize
    }
}

/// Whether a collector still holds the file.
pub fn is_being_written(file: &File) -> bool {
    let is_locked = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    let _ = file.unlock();
    is_locked
}

/// A damaged header is forgiven if the first block is where it belongs.
fn check_header(bytes: &[u8]) -> Result<(), HeaderError> {
    if bytes.is_empty() {
        return Err(HeaderError::Empty);
    }
    if !FILE_MAGIC.starts_with(&bytes[..bytes.len().min(FILE_MAGIC.len())]) {
        let has_first_block =
            bytes.get(size_of::<FileHeader>()..).is_some_and(|rest| rest.starts_with(&BLOCK_MAGIC));
        return if has_first_block { Ok(()) } else { Err(HeaderError::NotATrace) };
    }
    match bytes.get(..size_of::<FileHeader>()).map(bytemuck::pod_read_unaligned::<FileHeader>) {
        Some(header) if header.version > FORMAT_VERSION => Err(HeaderError::NewerFormat(header.version)),
        _ => Ok(()),
    }
}

/// What stands at a block's magic number.
enum Candidate {
    Block(BlockHeader, Range<usize>),
    /// The bytes end before it does.
    Incomplete,
    Damaged,
}

fn candidate_at(bytes: &[u8], start: usize) -> Candidate {
    let body_start = start + size_of::<BlockHeader>();
    let Some(header) = bytes.get(start..body_start) else { return Candidate::Incomplete };
    let header: BlockHeader = bytemuck::pod_read_unaligned(header);
    if header.len as usize > MAX_SECTION_BYTES {
        return Candidate::Damaged;
    }
    let body = body_start..body_start + header.len as usize;
    match bytes.get(start + CHECKED_FROM..body.end) {
        None => Candidate::Incomplete,
        Some(checked) if crc32fast::hash(checked) == header.checksum => Candidate::Block(header, body),
        Some(_) => Candidate::Damaged,
    }
}

/// The blocks that have been found in some bytes.
#[derive(Default)]
struct Scan {
    blocks: Vec<(BlockKind, Range<usize>)>,
    /// No block that has not been found starts before this.
    searched: usize,
    /// The bytes since the last whole block that are known to start none.
    skipped: usize,
    damaged_bytes: usize,
}

impl Scan {
    /// If more bytes are to come, an incomplete block ends the search. Otherwise it is damage, and is searched past.
    fn advance(&mut self, bytes: &[u8], expects_more: bool, mut passed: impl FnMut(usize)) {
        let finder = memchr::memmem::Finder::new(&BLOCK_MAGIC);
        while let Some(found) = bytes.get(self.searched..).and_then(|rest| finder.find(rest)) {
            self.skip(found);
            match candidate_at(bytes, self.searched) {
                Candidate::Block(header, body) => {
                    self.damaged_bytes += std::mem::take(&mut self.skipped);
                    self.searched = body.end;
                    passed(body.end);
                    self.blocks.extend(BlockKind::from_header(&header).map(|kind| (kind, body)));
                }
                Candidate::Incomplete if expects_more => return,
                Candidate::Incomplete | Candidate::Damaged => self.skip(1),
            }
        }
        // The last few bytes may be the start of a magic number.
        self.skip(bytes.len().saturating_sub(self.searched + BLOCK_MAGIC.len() - 1));
    }

    fn skip(&mut self, count: usize) {
        self.searched += count;
        self.skipped += count;
    }
}

/// A mapped trace.
pub struct TraceFile {
    bytes: Mmap,
    scan: Scan,
}

/// `stretch` is the one that this reader was last in.
fn release_pages(bytes: &Mmap, reached: usize, stretch: &mut usize) {
    let left = std::mem::replace(stretch, reached / HELD_BYTES);
    if left != *stretch {
        // Other threads may be reading elsewhere. The stretch before may have been touched again, at its edge.
        let start = left.saturating_sub(1) * HELD_BYTES;
        // SAFETY: the mapping is of a file and is never written, so its pages come back the same.
        let _ = unsafe {
            bytes.unchecked_advise_range(UncheckedAdvice::DontNeed, start, *stretch * HELD_BYTES - start)
        };
    }
}

impl TraceFile {
    /// `bytes` must map a file.
    pub fn new(bytes: Mmap) -> Result<Self, HeaderError> {
        check_header(&bytes)?;
        let (mut scan, mut stretch) = (Scan { searched: size_of::<FileHeader>(), ..Scan::default() }, 0);
        scan.advance(&bytes, false, |reached| release_pages(&bytes, reached, &mut stretch));
        Ok(Self { bytes, scan })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// The bytes between whole blocks. A block that is cut off at the end is not counted.
    pub fn damaged_bytes(&self) -> usize {
        self.scan.damaged_bytes
    }

    pub fn blocks(&self) -> impl ExactSizeIterator<Item = StoredBlock<'_>> + Clone {
        self.blocks_in(0..self.scan.blocks.len())
    }

    /// The blocks in these places.
    pub fn blocks_in(&self, places: Range<usize>) -> impl ExactSizeIterator<Item = StoredBlock<'_>> + Clone {
        let blocks = &self.scan.blocks[places];
        let mut stretch = blocks.first().map_or(0, |(_, body)| body.start / HELD_BYTES);
        blocks.iter().map(move |(kind, body)| {
            release_pages(&self.bytes, body.start, &mut stretch);
            StoredBlock { kind: *kind, body: &self.bytes[body.clone()] }
        })
    }
}

/// A trace that arrives in pieces of any size. It holds only the blocks that have not been discarded.
#[derive(Default)]
pub struct BlockStream {
    bytes: Vec<u8>,
    scan: Scan,
    has_header: bool,
}

impl BlockStream {
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), HeaderError> {
        self.bytes.extend_from_slice(bytes);
        if !self.has_header && self.bytes.len() < size_of::<FileHeader>() + BLOCK_MAGIC.len() {
            return Ok(());
        }
        self.advance(true)
    }

    /// Says that no more bytes will come.
    pub fn end(&mut self) -> Result<(), HeaderError> {
        self.advance(false)
    }

    fn advance(&mut self, expects_more: bool) -> Result<(), HeaderError> {
        if !self.has_header {
            check_header(&self.bytes)?;
            (self.has_header, self.scan.searched) = (true, size_of::<FileHeader>().min(self.bytes.len()));
        }
        self.scan.advance(&self.bytes, expects_more, |_| {});
        Ok(())
    }

    /// The bytes between whole blocks, so far.
    pub fn damaged_bytes(&self) -> usize {
        self.scan.damaged_bytes
    }

    /// The whole blocks that have come since [`Self::discard_blocks`].
    pub fn blocks(&self) -> impl ExactSizeIterator<Item = StoredBlock<'_>> + Clone {
        self.scan
            .blocks
            .iter()
            .map(|(kind, body)| StoredBlock { kind: *kind, body: &self.bytes[body.clone()] })
    }

    /// Lets go of the whole blocks, and of the bytes that are known to start none.
    pub fn discard_blocks(&mut self) {
        self.bytes.drain(..self.scan.searched);
        self.scan.blocks.clear();
        self.scan.searched = 0;
    }
}

/// Decompresses blocks into buffers that it reuses.
#[derive(Default)]
pub struct Unpacker {
    decompressor: zstd::bulk::Decompressor<'static>,
    sections: [Vec<u8>; SUMMARY_SECTION + 1],
}

impl Unpacker {
    /// Leaves the summary packed.
    pub fn sections(&mut self, block: StoredBlock) -> Option<&[Vec<u8>]> {
        self.unpack(block, 0..SUMMARY_SECTION)
    }

    /// Leaves the other sections packed.
    pub fn first_section(&mut self, block: StoredBlock) -> Option<&[u8]> {
        self.unpack(block, 0..1)?.first().map(Vec::as_slice)
    }

    /// The summary that the collector has stored with the block, if any.
    pub fn stored_summary(&mut self, block: StoredBlock) -> Option<Summary> {
        Summary::decode(self.unpack(block, SUMMARY_SECTION..SUMMARY_SECTION + 1)?.first()?)
    }

    /// `None` unless it is a block of records that can be read.
    pub fn summary(&mut self, block: StoredBlock) -> Option<Summary> {
        if !block.kind.has_records() {
            return None;
        }
        self.stored_summary(block).or_else(|| Summary::of(block.kind, self.sections(block)?))
    }

    /// Those of the `wanted` sections that the block has.
    fn unpack(&mut self, block: StoredBlock, wanted: Range<usize>) -> Option<&[Vec<u8>]> {
        let (mut body, mut count) = (block.body, 0);
        while let Some((len, rest)) = body.split_first_chunk()
            && let Some(section) = self.sections[..wanted.end].get_mut(count)
        {
            let frame;
            (frame, body) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
            if count >= wanted.start {
                section.clear();
                section.reserve_exact(MAX_SECTION_BYTES);
                self.decompressor.decompress_to_buffer(frame, section).ok()?;
            }
            count += 1;
        }
        self.sections.get(wanted.start..count)
    }
}
