//! Reads a trace as its bytes arrive.

use cutrace_format::reader::{BlockStream, Unpacker};

use crate::recorded::decoder::Decoder;
use crate::recorded::index::{Completion, Faults, Index};
use crate::recorded::wanted::Wanted;
use crate::recorded::{LateSpans, clip};
use crate::{Event, Kinds, Metadata, OpenErrorKind};

/// Each GPU clock is fitted to this many of its latest samples, so that a long feed does not slow down.
const GPU_SAMPLES: usize = 1024;

/// Reads a .cutrace file as its bytes arrive, from a growing file or a socket, without keeping its events. It takes
/// neither a merged trace nor an export.
///
/// An event comes once its end has. Nothing comes until time zero and the clock's rate are known, which holds back the
/// first 100 ms, or a dump's whole history. Damage in a block's length can hold back up to 4 MiB.
///
/// A feed knows nothing that comes later in the file, so it can differ from [`Trace`](crate::Trace) on the finished
/// one:
///
/// - Times are converted with the clock's samples so far.
/// - Events are trimmed to the end of a capture only once that end has come.
/// - A thread's scheduling from before its first event or sample may never come.
/// - [`GpuId`](crate::GpuId)s may change when a process describes a GPU that none has before.
///
/// ```no_run
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use std::io::Read;
///
/// let path = std::path::Path::new("report1.cutrace");
/// let (mut file, mut buffer) = (std::fs::File::open(path)?, [0; 1 << 16]);
/// let (mut feed, mut count) = (cutrace_model::Feed::new(), 0);
/// while !feed.has_ended() {
///     // A collector that is killed writes no end. Asking before the read misses none of its bytes.
///     let may_grow = cutrace_model::is_being_recorded(path);
///     match file.read(&mut buffer)? {
///         0 if may_grow => std::thread::sleep(std::time::Duration::from_millis(100)),
///         0 => break,
///         len => feed.push(&buffer[..len], |_metadata, _event| count += 1)?,
///     }
/// }
/// let (metadata, caveats) = feed.finish(|_metadata, _event| count += 1)?;
/// println!("{count} events of {} threads {caveats:?}", metadata.threads.len());
/// # Ok(())
/// # }
/// ```
pub struct Feed {
    stream: BlockStream,
    /// How many of the stream's blocks have had their notes read.
    noted_blocks: usize,
    metadata: Metadata,
    index: Index,
    decoder: Decoder,
    unpacker: Unpacker,
    faults: Faults,
    late_spans: LateSpans,
}

impl Default for Feed {
    fn default() -> Self {
        Self::new()
    }
}

impl Feed {
    /// A feed that expects the first byte of a file.
    pub fn new() -> Self {
        Self {
            stream: BlockStream::default(),
            noted_blocks: 0,
            metadata: Metadata::default(),
            index: Index::default(),
            decoder: Decoder::new(&Wanted::new(Kinds::ALL, true)),
            unpacker: Unpacker::default(),
            faults: Faults::default(),
            late_spans: LateSpans::default(),
        }
    }

    /// What is known about the run so far.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Whether the trace's last block has come.
    pub fn has_ended(&self) -> bool {
        self.index.has_trailer
    }

    /// Takes the next bytes, of any length, and visits the events that they complete.
    pub fn push(
        &mut self,
        bytes: &[u8],
        mut visit: impl FnMut(&Metadata, &Event),
    ) -> Result<(), OpenErrorKind> {
        self.stream.push(bytes)?;
        self.read_notes();
        if self.noted_blocks == 0 {
            self.stream.discard_blocks();
        } else if self.index.can_tell_times() {
            self.decode(&mut visit);
        }
        Ok(())
    }

    /// Visits all that was held back or is still open. Returns the metadata, and the trace's
    /// [caveats](crate::Trace::caveats). Unless it [has ended](Self::has_ended), those say that it was cut short.
    pub fn finish(
        mut self,
        mut visit: impl FnMut(&Metadata, &Event),
    ) -> Result<(Metadata, Vec<String>), OpenErrorKind> {
        self.stream.end()?;
        self.read_notes();
        self.decode(&mut visit);
        self.decoder.finish(
            &self.metadata,
            &self.index,
            &mut clipped(&self.metadata, &mut self.late_spans, &mut visit),
        );
        self.late_spans.finish(&mut |span| visit(&self.metadata, span));
        let flaws =
            self.index.flaws(&self.metadata, Completion::Closed, self.stream.damaged_bytes(), self.faults);
        let caveats = [flaws, self.metadata.gaps()].concat();
        Ok((self.metadata, caveats))
    }

    fn read_notes(&mut self) {
        self.index.read_notes(&mut self.metadata, self.stream.blocks().skip(self.noted_blocks));
        self.noted_blocks = self.stream.blocks().len();
    }

    fn decode(&mut self, visit: &mut dyn FnMut(&Metadata, &Event)) {
        self.index.apply_notes(&mut self.metadata, self.stream.blocks(), GPU_SAMPLES);
        let mut visit = clipped(&self.metadata, &mut self.late_spans, visit);
        let wanted = Wanted::new(Kinds::ALL, true);
        for block in self.stream.blocks().filter(|block| block.kind.has_records()) {
            let sections = self.unpacker.sections(block);
            self.faults.add(self.decoder.decode(
                &self.metadata,
                &self.index,
                &wanted,
                block.kind,
                sections,
                &mut visit,
            ));
        }
        self.stream.discard_blocks();
        self.noted_blocks = 0;
    }
}

fn clipped(
    metadata: &Metadata,
    late_spans: &mut LateSpans,
    visit: &mut dyn FnMut(&Metadata, &Event),
) -> impl FnMut(&Event) {
    move |event| {
        if metadata.window.is_whole_run() {
            return visit(metadata, event);
        }
        late_spans.observe(metadata, event);
        if let Some(event) = clip(metadata, event) {
            visit(metadata, &event);
        }
    }
}
