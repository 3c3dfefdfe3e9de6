//! Appends to the files that are open, and to the flight recorder's memory. Compression and I/O have a thread of
//! their own, so that the rings are drained meanwhile.
//!
//! A session writes one stream of blocks, in *segments*. A segment stores again every name that it uses, and
//! opens with the *context* that a reader needs if its file starts there.

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::block::{
    Block, BlockKind, Compressor, EventsOf, FILE_MAGIC, FORMAT_VERSION, FULL_BLOCK_BYTES, FileHeader,
};
use super::columns::{Columns, put_varints};
use super::known_names::KnownNames;
use super::notes::Note;
use super::summary::Budget;

const QUEUED_BLOCKS: usize = 32;

/// Numbers a writer's files from 1, in the order in which they are opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId(pub u64);

/// Who gets a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    All,
    /// All but the files whose window has closed, and that wait only for the GPU.
    Host,
    /// The files that start with this segment.
    Context,
    Only(FileId),
}

/// A segment in memory, compressed.
#[derive(Default)]
pub struct Segment {
    /// Each with whether it is context.
    blocks: Mutex<Vec<(bool, Box<[u8]>)>>,
    bytes: AtomicUsize,
}

impl Segment {
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }
}

/// The error that ended a file. All that comes after it is discarded, so that the program never waits.
pub type Failure = Arc<OnceLock<io::Error>>;

struct Destination {
    id: FileId,
    file: File,
    failure: Failure,
    takes_context: bool,
    takes_host: bool,
}

impl Destination {
    fn write(&mut self, bytes: &[u8]) {
        if self.failure.get().is_none()
            && let Err(error) = self.file.write_all(bytes)
        {
            let _ = self.failure.set(error);
        }
    }
}

/// What the writer's thread owns.
#[derive(Default)]
struct Destinations {
    files: Vec<Destination>,
    memory: Option<Arc<Segment>>,
}

enum Job {
    Write(Audience, Block),
    /// Runs once all before it has been written.
    Then(Box<dyn FnOnce(&mut Destinations) + Send>),
}

pub struct TraceWriter {
    jobs: Sender<Job>,
    file_count: u64,
    notes: Vec<u8>,
    notes_audience: Audience,
    known_names: KnownNames,
    new_names: Vec<u8>,
    first_new_name: u64,
    next_name: u64,
    /// Names with lower numbers belong to earlier segments.
    pub first_name_of_segment: u64,
}

/// Comes before the file joins the writer, so that a full disk is found before the program starts.
pub fn write_header(mut file: &File) -> io::Result<()> {
    file.write_all(bytemuck::bytes_of(&FileHeader {
        magic: FILE_MAGIC,
        version: FORMAT_VERSION,
        reserved: 0,
    }))
}

impl TraceWriter {
    pub fn new() -> io::Result<Self> {
        let (jobs, queue) = crossbeam_channel::bounded(QUEUED_BLOCKS);
        let compressor = Compressor::new()?;
        std::thread::Builder::new().name("writer".into()).spawn(move || run_jobs(compressor, &queue))?;
        Ok(Self {
            jobs,
            file_count: 0,
            notes: Vec::new(),
            notes_audience: Audience::All,
            known_names: KnownNames::default(),
            new_names: Vec::new(),
            first_new_name: 1,
            next_name: 1,
            first_name_of_segment: 1,
        })
    }

    /// The segment also goes to `memory`. Its context is to be written next.
    pub fn start_segment(&mut self, memory: Option<Arc<Segment>>) {
        self.then(|destinations| {
            destinations.memory = memory;
            for file in &mut destinations.files {
                file.takes_context = false;
            }
        });
        self.known_names.clear();
        self.first_name_of_segment = self.next_name;
    }

    /// The file starts with `past`, which ends with the current segment, or if that is empty, with the context
    /// that is written next.
    pub fn open(&mut self, file: File, past: Vec<Arc<Segment>>) -> (FileId, Failure) {
        self.file_count += 1;
        let (id, failure) = (FileId(self.file_count), Failure::default());
        let mut destination = Destination {
            id,
            file,
            failure: failure.clone(),
            takes_context: past.is_empty(),
            takes_host: true,
        };
        self.then(move |destinations| {
            for (index, segment) in past.iter().enumerate() {
                for (is_context, bytes) in segment.blocks.lock().iter() {
                    if !is_context || index == 0 {
                        destination.write(bytes);
                    }
                }
            }
            destinations.files.push(destination);
        });
        (id, failure)
    }

    pub fn end_host_events(&mut self, id: FileId) {
        self.then(move |destinations| {
            for file in &mut destinations.files {
                file.takes_host &= file.id != id;
            }
        });
    }

    pub fn close(&mut self, id: FileId) {
        self.flush();
        self.send(Audience::Only(id), BlockKind::Trailer, Vec::new());
        self.then(move |destinations| destinations.files.retain(|file| file.id != id));
    }

    /// The number under which events refer to this text. The empty name is 0.
    pub fn name(&mut self, text: &[u8]) -> u64 {
        if text.is_empty() {
            return 0;
        }
        let number = self.known_names.number_of(text, self.next_name);
        if number < self.next_name {
            return number;
        }
        self.next_name += 1;
        put_varints(&mut self.new_names, &[text.len() as u64]);
        self.new_names.extend_from_slice(text);
        if self.new_names.len() >= FULL_BLOCK_BYTES {
            self.flush();
        }
        number
    }

    pub fn note(&mut self, note: &Note) {
        self.note_for(Audience::All, note);
    }

    pub fn note_for(&mut self, audience: Audience, note: &Note) {
        if audience != self.notes_audience {
            self.flush();
            self.notes_audience = audience;
        }
        serde_json::to_writer(&mut self.notes, note).expect("a note has only strings and numbers");
        self.notes.push(b'\n');
        if self.notes.len() >= FULL_BLOCK_BYTES {
            self.flush();
        }
    }

    /// Notes and names go first, so that every prefix of the file explains its own events.
    pub fn events(&mut self, audience: Audience, owner: EventsOf, columns: Columns) {
        self.flush();
        self.send(audience, BlockKind::Events(owner), columns.into_sections());
    }

    pub fn observed(&mut self, has_stacks: bool, columns: Columns) {
        self.flush();
        self.send(Audience::Host, BlockKind::Observed { has_stacks }, columns.into_sections());
    }

    pub fn flush(&mut self) {
        if !self.notes.is_empty() {
            let notes = std::mem::take(&mut self.notes);
            self.send(self.notes_audience, BlockKind::Notes, vec![notes]);
        }
        if !self.new_names.is_empty() {
            let names = std::mem::take(&mut self.new_names);
            self.send(Audience::All, BlockKind::Names { first: self.first_new_name }, vec![names]);
            self.first_new_name = self.next_name;
        }
    }

    fn then(&mut self, job: impl FnOnce(&mut Destinations) + Send + 'static) {
        self.flush();
        let _ = self.jobs.send(Job::Then(Box::new(job)));
    }

    /// Runs `then` on the writer's thread, once everything so far has been handed to the kernel.
    pub fn when_written(&mut self, then: impl FnOnce() + Send + 'static) {
        self.then(|_| then());
    }

    pub fn wait_until_written(&mut self) {
        let (done, wait) = crossbeam_channel::bounded::<()>(0);
        self.when_written(move || drop(done));
        let _ = wait.recv();
    }

    fn send(&self, audience: Audience, kind: BlockKind, sections: Vec<Vec<u8>>) {
        let _ = self.jobs.send(Job::Write(audience, Block { kind, sections }));
    }
}

fn run_jobs(mut compressor: Compressor, queue: &Receiver<Job>) {
    let mut destinations = Destinations::default();
    let (mut budget, start) = (Budget::default(), Instant::now());
    for job in queue {
        match job {
            Job::Write(audience, mut block) => {
                if budget.allows(block.records(), start.elapsed()) {
                    block.add_summary();
                }
                destinations.write(audience, block.encode(&mut compressor));
            }
            Job::Then(then) => then(&mut destinations),
        }
    }
}

impl Destinations {
    fn write(&mut self, audience: Audience, encoded: io::Result<Vec<u8>>) {
        let is_addressed = |file: &&mut Destination| match audience {
            Audience::All => true,
            Audience::Host => file.takes_host,
            Audience::Context => file.takes_context,
            Audience::Only(id) => file.id == id,
        };
        for file in self.files.iter_mut().filter(is_addressed) {
            match &encoded {
                Ok(bytes) => file.write(bytes),
                Err(error) => _ = file.failure.set(io::Error::other(error.to_string())),
            }
        }
        if let (Some(memory), Ok(bytes)) = (&self.memory, encoded)
            && !matches!(audience, Audience::Only(_))
        {
            let block = (audience == Audience::Context, Box::from(&bytes[..]));
            memory.bytes.fetch_add(bytes.len() + size_of_val(&block), Relaxed);
            memory.blocks.lock().push(block);
        }
    }
}
