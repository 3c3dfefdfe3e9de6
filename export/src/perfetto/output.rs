//! Writes packets. After the first few megabytes they are deflated, on other threads, into packets that hold packets.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::proto::{COMPRESSED_PACKETS_FIELD, PACKET_FIELD};
use super::wire::put_nested;
use crate::workers::Workers;

/// A smaller file stays readable by a script that knows only protobuf.
const PLAIN_BYTES: u64 = 16 << 20;
/// Perfetto's own packets of packets stay under 512 KiB.
const BATCH_BYTES: usize = 400 << 10;

pub struct Output<'a> {
    out: &'a mut dyn Write,
    batch: Vec<u8>,
    plain_bytes: u64,
    deflaters: Workers<io::Result<Vec<u8>>>,
}

fn deflated(packets: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = ZlibEncoder::new(Vec::with_capacity(packets.len() / 2), Compression::fast());
    encoder.write_all(packets)?;
    let (deflated, mut packet) = (encoder.finish()?, Vec::new());
    put_nested(&mut packet, PACKET_FIELD, |bytes| {
        put_nested(bytes, COMPRESSED_PACKETS_FIELD, |bytes| bytes.extend(deflated))
    });
    Ok(packet)
}

impl<'a> Output<'a> {
    pub fn new(out: &'a mut dyn Write, threads: usize) -> Self {
        Self { out, batch: Vec::new(), plain_bytes: 0, deflaters: Workers::new(threads) }
    }

    /// `write` appends the packet's fields.
    #[inline(always)]
    pub fn packet(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        put_nested(&mut self.batch, PACKET_FIELD, write);
        if self.batch.len() >= BATCH_BYTES { self.end_batch() } else { Ok(()) }
    }

    fn end_batch(&mut self) -> io::Result<()> {
        let batch = std::mem::replace(&mut self.batch, Vec::with_capacity(2 * BATCH_BYTES));
        if self.plain_bytes < PLAIN_BYTES {
            self.plain_bytes += batch.len() as u64;
            return self.out.write_all(&batch);
        }
        self.deflaters.add(move || deflated(&batch)).map_or(Ok(()), |packet| self.out.write_all(&packet?))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.end_batch()?;
        std::iter::from_fn(|| self.deflaters.take_oldest())
            .try_for_each(|packet| self.out.write_all(&packet?))
    }
}
