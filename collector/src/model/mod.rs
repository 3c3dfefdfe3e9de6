//! A trace as every report and export sees it: what is known about the run, and one stream of typed events.

mod event;
mod gpus;
mod launches;
mod names;
mod ranges;
mod replay;
mod thread_names;
mod window;
mod work;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
pub use cutrace_ffi::wire::record::{Direction, Labelled, Overhead};
pub use cutrace_ffi::wire::session::Source;
use hashbrown::HashMap;

pub use self::event::*;
use self::gpus::GpuNotes;
pub use self::gpus::{Gpu, GpuId, Gpus};
pub use self::names::{NameId, Names, base_name, demangle};
pub use self::thread_names::ThreadNames;
pub use self::window::Window;
pub use self::work::*;
use crate::clock::gpu::GpuSample;
use crate::clock::{Clock, Nanos};
use crate::store::block::{BlockKind, EventsOf};
pub use crate::store::notes::Severity;
use crate::store::notes::{self, Note};
use crate::store::reader::{TraceFile, Unpacker};
use crate::text::counted;

/// How long a reader waits for a collector that is still writing.
const PATIENCE: Duration = Duration::from_secs(2);

/// An index into [`Trace::images`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ImageId(pub u32);

/// An index into [`Trace::threads`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId(pub u32);

/// One program in one process. An exec starts a new image in the same process.
#[derive(Debug, Default)]
pub struct Image {
    /// Unique in the trace, which a pid is not.
    pub process: u32,
    pub pid: u32,
    pub parent_pid: u32,
    pub name: String,
    pub command: Vec<String>,
    /// In a distributed job.
    pub rank: Option<u32>,
    pub start: Nanos,
    pub end: Option<Nanos>,
    /// Added to its correlation ids, which start again after an exec.
    correlation_base: u64,
}

impl Image {
    fn correlation(&self, stored: u64) -> u64 {
        if stored == 0 { 0 } else { stored.wrapping_add(self.correlation_base) }
    }
}

#[derive(Debug)]
pub struct Thread {
    pub image: ImageId,
    pub tid: u32,
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub time: Nanos,
    pub severity: Severity,
    pub code: String,
    pub text: String,
    pub explains: Option<String>,
    pub image: Option<ImageId>,
}

pub struct Trace {
    pub session: notes::Session,
    pub duration: Nanos,
    pub window: Window,
    pub images: Vec<Image>,
    pub threads: Vec<Thread>,
    pub names: Names,
    pub gpus: Gpus,
    pub diagnostics: Vec<Diagnostic>,
    /// Events that were issued and not recorded, by the name of their source.
    pub lost: BTreeMap<String, u64>,
    /// The program's wait status, if `cutrace profile` ran it.
    pub wait_status: Option<i32>,
    file: TraceFile,
    is_as_good_as_whole: bool,
    clock: Clock,
    image_ids: HashMap<u32, ImageId>,
    images_with_cuda: BTreeSet<ImageId>,
    thread_ids: HashMap<u32, ThreadId>,
    /// Blocks of notes or names, and blocks of events, that have the right checksum and still make no sense.
    unreadable_metadata: usize,
    unreadable_events: Cell<usize>,
    work_without_clock: Cell<u64>,
}

impl Trace {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self::read(TraceFile::open(path, PATIENCE)?))
    }

    /// For the collector, which knows that the program is exiting and will add nothing of note.
    pub fn open_as_it_stands(path: &Path) -> Result<Self> {
        Ok(Self { is_as_good_as_whole: true, ..Self::read(TraceFile::open(path, Duration::ZERO)?) })
    }

    fn read(file: TraceFile) -> Self {
        let (mut unpacker, mut names) = (Unpacker::default(), Names::default());
        let (mut notes, mut owners, mut unreadable_metadata) = (Vec::new(), Vec::new(), 0);
        for block in &file.blocks {
            let mut section = || unpacker.sections(&file, block)?.first().cloned();
            let understood = match block.kind {
                BlockKind::Notes => section().map(|lines| {
                    // A note that this release cannot parse is from a later one.
                    notes.extend(lines.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice::<Note>));
                }),
                BlockKind::Names { first } => section().and_then(|section| names.add_block(first, &section)),
                BlockKind::Events(owner) => {
                    owners.push(owner);
                    Some(())
                }
                BlockKind::Trailer => Some(()),
            };
            unreadable_metadata += usize::from(understood.is_none());
        }
        let samples: Vec<_> = notes
            .iter()
            .filter_map(|note| if let Note::Clock(sample) = note { Some(*sample) } else { None })
            .collect();
        let mut trace = Self {
            session: notes::Session::default(),
            duration: Nanos(0),
            window: Window::default(),
            images: Vec::new(),
            threads: Vec::new(),
            names,
            gpus: Gpus::default(),
            diagnostics: Vec::new(),
            lost: BTreeMap::new(),
            wait_status: None,
            file,
            is_as_good_as_whole: false,
            clock: Clock::new(&samples),
            image_ids: HashMap::new(),
            images_with_cuda: BTreeSet::new(),
            thread_ids: HashMap::new(),
            unreadable_metadata,
            unreadable_events: Cell::new(0),
            work_without_clock: Cell::new(0),
        };
        if let Some(Note::WindowStart { ticks, cause }) =
            notes.iter().find(|note| matches!(note, Note::WindowStart { .. }))
        {
            trace.clock.start_at(*ticks);
            trace.window.opened_by = Some(cause.clone());
        }
        let mut gpu_notes = GpuNotes::default();
        notes.into_iter().for_each(|note| trace.take_note(note, &mut gpu_notes));
        trace.duration = trace.window.closed.as_ref().map_or(trace.duration, |closed| closed.0);
        trace.gpus = Gpus::new(gpu_notes);
        owners.into_iter().for_each(|owner| trace.add_thread(owner));
        trace.separate_correlation_ids();
        trace
    }

    fn take_note(&mut self, note: Note, gpu_notes: &mut GpuNotes) {
        match note {
            Note::Session(session) => self.session = session,
            Note::Clock(sample) => self.duration = self.duration.max(self.clock.nanos(sample.ticks)),
            Note::ImageStart(notes::ImageStart { image, process, pid, parent_pid, name, command, ticks }) => {
                let (id, start) = (self.image_id(image), self.clock.nanos(ticks));
                self.images[id.0 as usize] =
                    Image { process, pid, parent_pid, name, command, start, ..Image::default() };
            }
            Note::ImageEnd { image, ticks } => {
                let id = self.image_id(image);
                self.images[id.0 as usize].end = Some(self.clock.nanos(ticks));
            }
            Note::Rank { image, rank } => {
                let id = self.image_id(image);
                self.images[id.0 as usize].rank = Some(rank);
            }
            Note::WindowEnd { ticks, cause } => self.window.closed = Some((self.clock.nanos(ticks), cause)),
            Note::Loss { ticks, .. } if self.clock.nanos(ticks) < self.window.start() => {}
            Note::Loss { source, count, .. } => {
                let lost = self.lost.entry(source).or_default();
                *lost = lost.saturating_add(count);
            }
            Note::Diagnostic(notes::Diagnostic { severity, code, text, explains, image, ticks }) => {
                let image = image.map(|image| self.image_id(image));
                self.diagnostics.push(Diagnostic {
                    time: self.clock.nanos(ticks),
                    severity,
                    code,
                    text,
                    explains,
                    image,
                });
            }
            Note::CudaStart { image } => {
                let id = self.image_id(image);
                self.images_with_cuda.insert(id);
            }
            Note::GpuDevice { image, ordinal, gpu } => {
                _ = gpu_notes.devices.insert((self.image_id(image), ordinal), gpu)
            }
            Note::GpuClock { image, clock, nanos, ticks, width } => {
                let [earliest, latest] =
                    [ticks, ticks.wrapping_add(width)].map(|ticks| self.clock.nanos(ticks));
                let samples = gpu_notes.samples.entry((self.image_id(image), clock)).or_default();
                samples.push(GpuSample { nanos, earliest, latest });
            }
            Note::ProgramEnd { wait_status } => self.wait_status = Some(wait_status),
            Note::WindowStart { .. } | Note::Unknown => {}
        }
    }

    /// An image whose note was damaged still gets its events.
    fn image_id(&mut self, stored: u32) -> ImageId {
        *self.image_ids.entry(stored).or_insert_with(|| {
            self.images.push(Image { process: !stored, name: "(unknown)".into(), ..Image::default() });
            ImageId(self.images.len() as u32 - 1)
        })
    }

    /// Only images that used CUDA count, so that ids stay small behind a wrapper script.
    fn separate_correlation_ids(&mut self) {
        let mut earlier: HashMap<u32, u64> = HashMap::new();
        for &id in &self.images_with_cuda {
            let image = &mut self.images[id.0 as usize];
            let count = earlier.entry(image.process).or_default();
            image.correlation_base = *count << 40;
            *count += 1;
        }
    }

    fn add_thread(&mut self, owner: EventsOf) {
        let image = self.image_id(owner.image);
        self.thread_ids.entry(owner.thread).or_insert_with(|| {
            self.threads.push(Thread { image, tid: owner.tid });
            ThreadId(self.threads.len() as u32 - 1)
        });
    }

    pub fn image(&self, id: ImageId) -> &Image {
        &self.images[id.0 as usize]
    }

    pub fn thread(&self, id: ThreadId) -> &Thread {
        &self.threads[id.0 as usize]
    }

    pub fn start_time(&self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_nanosecond(self.session.start_unix_nanos.into())
            .ok()
            .filter(|time| !time.is_zero())
    }

    /// CLOCK_MONOTONIC_RAW at time 0.
    pub fn system_clock_nanos(&self) -> u64 {
        self.clock.origin_nanos
    }

    pub fn file_bytes(&self) -> u64 {
        self.file.bytes()
    }

    /// Why the trace has no events of this source, if the collector knew.
    pub fn why_empty(&self, source: Source) -> Option<&str> {
        let explains = |diagnostic: &&Diagnostic| diagnostic.explains.as_deref() == Some(source.name());
        let reason = self.diagnostics.iter().rfind(explains).map(|diagnostic| diagnostic.text.as_str());
        reason.or_else(|| (source == Source::Gpu).then(|| self.why_empty(Source::Cuda))?)
    }

    /// What is wrong with the file itself. Ask after reading the events, which may find more.
    pub fn flaws(&self) -> Vec<String> {
        let mut flaws = Vec::new();
        let has_trailer = self.file.blocks.iter().any(|block| matches!(block.kind, BlockKind::Trailer));
        if !(has_trailer || self.is_as_good_as_whole && self.file.is_being_written) {
            flaws.push(if self.file.is_being_written {
                "The trace is still being recorded; this is what it holds so far.".to_owned()
            } else {
                "The trace was cut short: its collector was killed, its disk filled, or it was copied in part. \
                 What was written is shown."
                    .to_owned()
            });
        }
        let unreadable = self.unreadable_metadata + self.unreadable_events.get();
        if self.file.damaged_bytes > 0 || unreadable > 0 {
            let (bytes, blocks) =
                (counted(self.file.damaged_bytes, "damaged byte"), counted(unreadable, "unreadable block"));
            flaws.push(format!(
                "The file is damaged: {bytes} and {blocks} were skipped. If it is a copy, copy it again."
            ));
        }
        if !self.clock.is_calibrated() && !self.threads.is_empty() {
            flaws.push(
                "The trace's clock samples are missing, so its times are in ticks, not nanoseconds."
                    .to_owned(),
            );
        }
        if self.work_without_clock.get() > 0 {
            flaws.push(format!(
                "The clock samples for {} are missing, so they are shown where their launch calls ended.",
                counted(self.work_without_clock.get(), "GPU operation")
            ));
        }
        flaws
    }

    /// Every reason why figures from this trace may fall short of what the program did.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = self.flaws();
        if !self.lost.is_empty() {
            caveats.push(format!(
                "Lost while recording: {}. `cutrace info` says why.",
                notes::describe_losses(&self.lost)
            ));
        }
        let gaps = self
            .diagnostics
            .iter()
            .filter(|diagnostic| diagnostic.severity == Severity::Error && diagnostic.explains.is_none());
        caveats.extend(gaps.map(|diagnostic| diagnostic.text.clone()));
        caveats
    }
}
