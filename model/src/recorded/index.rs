//! Reads what a .cutrace file says besides its events, and keeps what decoding those needs.
//!
//! Blocks come in batches: a file is one, and a feed has many. Each batch takes two steps, because a note's time
//! needs the clock's samples that come after it.

use std::collections::{BTreeMap, BTreeSet};

use cutrace_format::block::{BlockKind, EventsOf};
use cutrace_format::clock::Clock;
use cutrace_format::clock::gpu::{GpuClock, GpuSample};
use cutrace_format::notes::{self, Note};
use cutrace_format::reader::{StoredBlock, Unpacker};
use cutrace_format::{columns, observed};
use cutrace_text::counted;
use hashbrown::HashMap;

use super::directory::{Directory, time_of};
use super::in_progress::{InProgress, NotedCall};
use crate::{Diagnostic, Gpu, Image, ImageId, Metadata, ThreadId};

/// What it means if the trace has no trailer.
#[derive(Clone, Copy)]
pub enum Completion {
    /// Nobody is writing it, so it was cut short.
    Closed,
    BeingWritten,
    /// Its collector has written all that matters.
    AsGoodAsWhole,
}

/// What was wrong in blocks that had the right checksum.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Faults {
    pub unreadable_blocks: u64,
    pub work_without_clock: u64,
}

impl Faults {
    pub fn add(&mut self, other: Self) {
        self.unreadable_blocks += other.unreadable_blocks;
        self.work_without_clock += other.work_without_clock;
    }
}

#[derive(Default)]
pub struct Index {
    pub clock: Clock,
    pub directory: Directory,
    pub in_progress: InProgress,
    /// By the numbers that the file uses.
    image_ids: HashMap<u32, ImageId>,
    thread_ids: HashMap<u32, ThreadId>,
    images_with_cuda: BTreeSet<ImageId>,
    /// By image and ordinal.
    devices: BTreeMap<(ImageId, u32), Gpu>,
    /// By image and clock.
    gpu_samples: HashMap<(ImageId, u64), Vec<GpuSample>>,
    /// The notes that have been read, and not yet applied.
    notes: Vec<Note>,
    has_applied_notes: bool,
    has_session: bool,
    pub has_trailer: bool,
    unreadable_blocks: u64,
}

impl Index {
    /// The first step reads the names, and the notes with the clock's samples.
    pub fn read_notes<'a>(&mut self, metadata: &mut Metadata, blocks: impl Iterator<Item = StoredBlock<'a>>) {
        let mut unpacker = Unpacker::default();
        for block in blocks {
            let understood = match block.kind {
                BlockKind::Notes => unpacker.first_section(block).map(|lines| self.parse_notes(lines)),
                BlockKind::Names { first } => {
                    unpacker.first_section(block).and_then(|names| metadata.names.add_block(first, names))
                }
                BlockKind::Trailer => {
                    self.has_trailer = true;
                    continue;
                }
                BlockKind::Events(_) | BlockKind::Observed { .. } => continue,
            };
            self.unreadable_blocks += u64::from(understood.is_none());
        }
    }

    fn parse_notes(&mut self, lines: &[u8]) {
        // A note that this release cannot parse is from a later one.
        for note in lines.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice::<Note>) {
            if let Note::Clock(sample) = note {
                self.clock.add(sample);
            }
            self.has_session |= matches!(note, Note::Session(_));
            self.notes.push(note);
        }
    }

    /// Whether time zero and the clock's rate are known. A window's start comes with the note about the session,
    /// which follows the context, and in a dump the whole history.
    pub fn can_tell_times(&self) -> bool {
        self.has_session && self.clock.is_settled()
    }

    /// The second step puts the notes into `metadata`, with the threads and stacks of the same blocks. Each GPU clock
    /// is fitted to that many of its latest samples.
    pub fn apply_notes<'a>(
        &mut self,
        metadata: &mut Metadata,
        blocks: impl Iterator<Item = StoredBlock<'a>> + Clone,
        most_gpu_samples: usize,
    ) {
        let notes = std::mem::take(&mut self.notes);
        // Time zero cannot move once times have been given out.
        if !std::mem::replace(&mut self.has_applied_notes, true)
            && let Some(Note::WindowStart { ticks, cause }) =
                notes.iter().find(|note| matches!(note, Note::WindowStart { .. }))
        {
            self.clock.start_at(*ticks);
            metadata.window.opened_by = Some(cause.clone());
        }
        for note in notes {
            self.apply_note(metadata, note);
        }
        if let Some((end, _)) = metadata.window.closed {
            metadata.duration = end;
        }
        metadata.system_clock_nanos = self.clock.origin_nanos();
        self.describe_gpus(metadata, most_gpu_samples);
        for block in blocks.clone() {
            if let BlockKind::Events(owner) = block.kind {
                let image = self.image_id(metadata, owner.image);
                self.thread_ids.entry(owner.thread).or_insert_with(|| {
                    self.directory
                        .claim(image, owner.tid)
                        .unwrap_or_else(|| metadata.add_thread(image, owner.tid))
                });
            }
        }
        for image in &mut metadata.images {
            image.host.clone_from(&metadata.session.host);
        }
        self.separate_correlation_ids(metadata);
        self.directory.update(metadata);
        self.read_stacks(metadata, blocks);
    }

    fn apply_note(&mut self, metadata: &mut Metadata, note: Note) {
        match note {
            Note::Session(session) => metadata.session = session,
            Note::Clock(sample) => metadata.duration = metadata.duration.max(self.clock.nanos(sample.ticks)),
            Note::ImageStart(notes::ImageStart { image, process, pid, parent_pid, name, command, ticks }) => {
                let start = self.clock.nanos(ticks);
                *self.image(metadata, image) =
                    Image { process, pid, parent_pid, name, command, start, ..Image::default() };
            }
            Note::ImageEnd { image, ticks } => {
                self.image(metadata, image).end = Some(self.clock.nanos(ticks))
            }
            Note::Rank { image, rank } => self.image(metadata, image).rank = Some(rank),
            Note::WindowEnd { ticks, cause } => {
                metadata.window.closed = Some((self.clock.nanos(ticks), cause))
            }
            Note::Loss { ticks, .. } if self.clock.nanos(ticks) < metadata.window.start() => {}
            Note::Loss { source, count, .. } => metadata.add_loss(source, count),
            Note::Diagnostic(notes::Diagnostic { severity, code, text, explains, image, ticks }) => {
                let (time, image) =
                    (self.clock.nanos(ticks), image.map(|image| self.image_id(metadata, image)));
                metadata.diagnostics.push(Diagnostic { time, severity, code, text, explains, image });
            }
            Note::CudaStart { image } => {
                let image = self.image_id(metadata, image);
                self.images_with_cuda.insert(image);
            }
            Note::GpuDevice { image, ordinal, gpu } => {
                let image = self.image_id(metadata, image);
                self.devices.insert((image, ordinal), gpu);
            }
            Note::GpuClock { image, clock, nanos, ticks, width } => {
                let image = self.image_id(metadata, image);
                let (earliest, latest) =
                    (self.clock.nanos(ticks), self.clock.nanos(ticks.wrapping_add(width)));
                self.gpu_samples.entry((image, clock)).or_default().push(GpuSample {
                    nanos,
                    earliest,
                    latest,
                });
            }
            Note::ProgramEnd { wait_status } => metadata.wait_status = Some(wait_status),
            Note::InProgress { image, calls, .. } => self.in_progress.replace(metadata, image, calls),
            Note::WindowStart { .. } | Note::Unknown => {}
        }
    }

    /// An image whose note was damaged still gets its events.
    fn image_id(&mut self, metadata: &mut Metadata, stored: u32) -> ImageId {
        *self.image_ids.entry(stored).or_insert_with(|| {
            metadata.images.push(Image { process: !stored, name: "(unknown)".into(), ..Image::default() });
            ImageId(metadata.images.len() as u32 - 1)
        })
    }

    fn image<'m>(&mut self, metadata: &'m mut Metadata, stored: u32) -> &'m mut Image {
        let id = self.image_id(metadata, stored);
        &mut metadata.images[id.0 as usize]
    }

    fn describe_gpus(&mut self, metadata: &mut Metadata, most_samples: usize) {
        metadata.gpus.number(&self.devices);
        for (&(image, id), samples) in &mut self.gpu_samples {
            samples.drain(..samples.len().saturating_sub(most_samples));
            if let Some(clock) = GpuClock::fit(samples) {
                metadata.gpus.set_clock(image, id, clock);
            }
        }
    }

    /// Only images that used CUDA count, so that ids stay small behind a wrapper script.
    fn separate_correlation_ids(&self, metadata: &mut Metadata) {
        let mut earlier: HashMap<u32, u64> = HashMap::new();
        for &id in &self.images_with_cuda {
            let image = &mut metadata.images[id.0 as usize];
            let count = earlier.entry(image.process).or_default();
            image.correlation_base = *count << 40;
            *count += 1;
        }
    }

    /// A block that cannot be read here is counted when its events are.
    fn read_stacks<'a>(&mut self, metadata: &mut Metadata, blocks: impl Iterator<Item = StoredBlock<'a>>) {
        let mut unpacker = Unpacker::default();
        for block in blocks.filter(|block| matches!(block.kind, BlockKind::Observed { has_stacks: true })) {
            columns::decode(unpacker.sections(block).unwrap_or_default(), |kind, stamp, fields| {
                use observed::Kind::{Backtrace, PythonFrames, PythonSamples, Sample, Thread};
                let Some(kind) = observed::Kind::from_number(kind) else { return };
                let time = || time_of(&self.clock, kind, stamp);
                if matches!(kind, Sample | Backtrace) {
                    self.directory.add_stack(metadata, time(), fields);
                } else if matches!(kind, PythonSamples | Thread) {
                    self.directory.add_thread(metadata, time(), fields);
                } else if kind == PythonFrames {
                    self.directory.add_python_frames(metadata, fields);
                }
            });
        }
    }

    /// Frees what only a later batch would need.
    pub fn close(&mut self) {
        self.gpu_samples = HashMap::new();
    }

    pub fn thread_of(&self, owner: EventsOf) -> ThreadId {
        self.thread_ids[&owner.thread]
    }

    /// The thread's calls that were last noted to be in progress. An image's end, and a window's, come with records of
    /// their own, and then there are none.
    pub fn noted_calls(&self, metadata: &Metadata, owner: EventsOf) -> &[NotedCall] {
        let has_end =
            metadata.window.closed.is_some() || metadata.process_of(self.thread_of(owner)).end.is_some();
        if has_end { &[] } else { self.in_progress.of(owner) }
    }

    /// `faults` are those that decoding has found.
    pub fn flaws(
        &self,
        metadata: &Metadata,
        completion: Completion,
        damaged_bytes: usize,
        faults: Faults,
    ) -> Vec<String> {
        let mut flaws = Vec::new();
        match completion {
            Completion::BeingWritten if !self.has_trailer => {
                flaws.push("The trace is still being recorded; this is what it holds so far.".into());
            }
            Completion::Closed if !self.has_trailer => flaws.push(
                "The trace was cut short: its collector was killed, its disk filled, or it was copied in part. \
                 What was written is shown."
                    .into(),
            ),
            Completion::BeingWritten | Completion::Closed | Completion::AsGoodAsWhole => {}
        }
        let unreadable = self.unreadable_blocks + faults.unreadable_blocks;
        if damaged_bytes > 0 || unreadable > 0 {
            let (bytes, blocks) =
                (counted(damaged_bytes, "damaged byte"), counted(unreadable, "unreadable block"));
            flaws.push(format!(
                "The file is damaged: {bytes} and {blocks} were skipped. If it is a copy, copy it again."
            ));
        }
        if !self.clock.is_calibrated() && !metadata.threads.is_empty() {
            flaws.push(
                "The trace's clock samples are missing, so its times are in ticks, not nanoseconds.".into(),
            );
        }
        if self.clock.is_ambiguous() {
            flaws.push(
                "The CPU's counter was reset and then repeated its values, so some events from before the reset are \
                 shown after it. Record with --host-clock=system."
                    .into(),
            );
        }
        if faults.work_without_clock > 0 {
            flaws.push(format!(
                "The clock samples for {} are missing, so they are shown where their launch calls ended.",
                counted(faults.work_without_clock, "GPU operation")
            ));
        }
        flaws
    }
}
