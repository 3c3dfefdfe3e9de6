//! The file's header, and the frame around each block. All numbers are little-endian.

use std::io;

use bytemuck::{Pod, Zeroable};
use zstd::zstd_safe::{CParameter, ParamSwitch};

use super::columns::TICKS_SECTION;

pub const FILE_MAGIC: [u8; 8] = *b"\x89CUTRACE";
/// Raised only for a change that an older reader could not skip.
pub const FORMAT_VERSION: u32 = 1;
pub const BLOCK_MAGIC: [u8; 4] = *b"\xfbBLK";
/// No section is larger once it is decompressed, so a damaged file cannot ask for more memory.
pub const MAX_SECTION_BYTES: usize = 4 << 20;
/// A block is closed when it has this much, before compression.
pub const FULL_BLOCK_BYTES: usize = 256 << 10;

const _: () = assert!(cfg!(target_endian = "little"));

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct FileHeader {
    pub magic: [u8; 8],
    pub version: u32,
    pub reserved: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct BlockHeader {
    pub magic: [u8; 4],
    /// CRC-32 of the rest of the block, from `len` on.
    pub checksum: u32,
    /// Bytes after this header.
    pub len: u32,
    pub kind: u32,
    pub about: [u32; 4],
}

pub const CHECKED_FROM: usize = std::mem::offset_of!(BlockHeader, len);

/// Whose events a block holds.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct EventsOf {
    pub image: u32,
    /// Unique in the trace, which a tid is not.
    pub thread: u32,
    pub tid: u32,
    /// Counts the thread's blocks, so that a missing one is noticed.
    pub sequence: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum BlockKind {
    /// One section of JSON lines.
    Notes,
    /// One section of names, each a length and its bytes, numbered from `first`.
    Names { first: u64 },
    /// The three sections of [`super::columns`].
    Events(EventsOf),
    /// The trace is whole.
    Trailer,
    /// Three sections again, of [`super::observed`] records. Stacks and their threads are kept apart from the rest.
    Observed { has_stacks: bool },
}

impl BlockKind {
    pub fn has_records(self) -> bool {
        matches!(self, Self::Events(_) | Self::Observed { .. })
    }

    fn to_header(self) -> (u32, [u32; 4]) {
        match self {
            Self::Notes => (1, [0; 4]),
            Self::Names { first } => (2, bytemuck::cast([first, 0])),
            Self::Events(owner) => (3, bytemuck::cast(owner)),
            Self::Trailer => (4, [0; 4]),
            Self::Observed { has_stacks } => (5, [has_stacks.into(), 0, 0, 0]),
        }
    }

    /// `None` for a kind from a later release.
    pub fn from_header(header: &BlockHeader) -> Option<Self> {
        match header.kind {
            1 => Some(Self::Notes),
            2 => Some(Self::Names { first: bytemuck::cast::<_, [u64; 2]>(header.about)[0] }),
            3 => Some(Self::Events(bytemuck::cast(header.about))),
            4 => Some(Self::Trailer),
            5 => Some(Self::Observed { has_stacks: header.about[0] != 0 }),
            _ => None,
        }
    }
}

pub struct Compressor {
    usual: zstd::bulk::Compressor<'static>,
    /// Times do not repeat, so a search for repeats would only cost time. This codes each byte by how common it is.
    of_ticks: zstd::bulk::Compressor<'static>,
}

impl Compressor {
    pub fn new() -> io::Result<Self> {
        let mut of_ticks = zstd::bulk::Compressor::new(*zstd::compression_level_range().start())?;
        of_ticks.set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Enable))?;
        Ok(Self { usual: zstd::bulk::Compressor::new(1)?, of_ticks })
    }
}

/// A block before compression.
pub struct Block {
    pub kind: BlockKind,
    pub sections: Vec<Vec<u8>>,
}

impl Block {
    /// 0 unless it is a block of records.
    pub fn records(&self) -> usize {
        if let [tags, _, _] = &self.sections[..] { tags.len() / 2 } else { 0 }
    }

    /// The block as it stands in the file: its header, then each section's length and zstd frame.
    pub fn encode(&self, compressor: &mut Compressor) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; size_of::<BlockHeader>()];
        for (index, section) in self.sections.iter().enumerate() {
            let compressor =
                if index == TICKS_SECTION { &mut compressor.of_ticks } else { &mut compressor.usual };
            let frame = compressor.compress(section)?;
            bytes.extend((frame.len() as u32).to_le_bytes());
            bytes.extend(frame);
        }
        let (kind, about) = self.kind.to_header();
        let len = (bytes.len() - size_of::<BlockHeader>()) as u32;
        let header = BlockHeader { magic: BLOCK_MAGIC, checksum: 0, len, kind, about };
        bytes[..size_of::<BlockHeader>()].copy_from_slice(bytemuck::bytes_of(&header));
        let checksum = crc32fast::hash(&bytes[CHECKED_FROM..]);
        bytes[BLOCK_MAGIC.len()..CHECKED_FROM].copy_from_slice(&checksum.to_le_bytes());
        Ok(bytes)
    }
}
