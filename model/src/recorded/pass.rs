//! One thread's way through the pieces of a plan.

use cutrace_format::reader::{StoredBlock, TraceFile, Unpacker};

use super::catalogue::Catalogue;
use super::decoder::Decoder;
use super::index::{Faults, Index};
use super::plan::{Piece, Plan};
use super::wanted::Wanted;
use crate::reading::Reading;
use crate::{Event, Metadata};

pub struct Source<'a> {
    pub file: &'a TraceFile,
    pub index: &'a Index,
    /// It is there unless every block is decoded whole.
    pub catalogue: Option<&'a Catalogue>,
    /// Is given the place of each block that has been decoded, and its faults.
    pub note_faults: &'a dyn Fn(usize, Faults),
}

pub struct Pass<'a> {
    source: Source<'a>,
    metadata: &'a Metadata,
    reading: Reading<'a>,
    wanted: &'a Wanted,
    plan: &'a Plan,
    /// By place: the shard that has the block, if the shards divide the threads.
    shards: Option<&'a [usize]>,
    unpacker: Unpacker,
    /// A decoder that has passed over all blocks before this place. The next piece starts from a copy of it.
    passed: (usize, Decoder),
}

impl<'a> Pass<'a> {
    pub fn new(
        source: Source<'a>,
        metadata: &'a Metadata,
        reading: Reading<'a>,
        wanted: &'a Wanted,
        plan: &'a Plan,
        shards: Option<&'a [usize]>,
    ) -> Self {
        let (unpacker, passed) = (Unpacker::default(), (0, Decoder::new(wanted)));
        Self { source, metadata, reading, wanted, plan, shards, unpacker, passed }
    }

    pub fn read(&mut self, piece: &Piece, visit: &mut impl FnMut(&Event)) {
        let (reach, file, metadata, index) =
            (piece.reach(), self.source.file, self.metadata, self.source.index);
        let wanted = &self.wanted.keeping(piece.calls.clone());
        let (mut decoder, beside) = (self.decoder_at(reach.start), wanted.without_work());
        let is_last = piece.own.end == self.plan.is_chosen.len();
        for (place, block) in reach.clone().zip(file.blocks_in(reach)) {
            if self.reading.is_stopped.get() {
                return;
            } else if self.shards.is_some_and(|shards| shards[place] != self.reading.shard.index) {
                continue;
            }
            if piece.own.contains(&place) {
                if self.plan.is_chosen[place] && block.kind.has_records() {
                    let sections = self.unpacker.sections(block);
                    (self.source.note_faults)(
                        place,
                        decoder.decode(metadata, index, wanted, block.kind, sections, visit),
                    );
                } else {
                    self.pass_over(&mut decoder, wanted, place, block, visit);
                }
                (self.reading.advance)(1);
                continue;
            }
            // Of what another piece's block gives, only the work that waited for its calls is ours.
            let mut our_work: &mut dyn FnMut(&Event) = &mut |event| {
                if event.gpu_work().is_some() {
                    visit(event);
                }
            };
            if piece.context.binary_search(&place).is_ok() {
                decoder.decode(
                    metadata,
                    index,
                    &beside,
                    block.kind,
                    self.unpacker.sections(block),
                    &mut our_work,
                );
            } else {
                self.pass_over(&mut decoder, &beside, place, block, our_work);
            }
        }
        if is_last { decoder.finish(metadata, index, visit) } else { decoder.release_work(visit) }
    }

    fn decoder_at(&mut self, place: usize) -> Decoder {
        let (mut from, mut decoder) = std::mem::replace(&mut self.passed, (0, Decoder::new(self.wanted)));
        if from > place {
            (from, decoder) = (0, Decoder::new(self.wanted));
        }
        let beside = self.wanted.without_work();
        for (place, block) in (from..).zip(self.source.file.blocks_in(from..place)) {
            self.pass_over(&mut decoder, &beside, place, block, &mut |_| {});
        }
        self.passed = (place, decoder);
        self.passed.1.fork()
    }

    /// Decodes only the block's residue, or if it has no summary, what can be read of it.
    fn pass_over(
        &mut self,
        decoder: &mut Decoder,
        wanted: &Wanted,
        place: usize,
        block: StoredBlock,
        mut visit: &mut dyn FnMut(&Event),
    ) {
        let summary = self.source.catalogue.and_then(|catalogue| catalogue.entries[place].summary.as_ref());
        let sections = match summary {
            Some(summary) => Some(&summary.residue[..]),
            None if block.kind.has_records() => self.unpacker.sections(block),
            None => return,
        };
        decoder.decode(self.metadata, self.source.index, wanted, block.kind, sections, &mut visit);
    }
}
