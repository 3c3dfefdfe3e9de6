//! Appends to a trace. Compression and I/O have a thread of their own, so that the rings are drained meanwhile.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use crossbeam_channel::{Receiver, Sender};
use hashbrown::HashMap;

use super::block::{Block, BlockKind, EventsOf, FILE_MAGIC, FORMAT_VERSION, FULL_BLOCK_BYTES, FileHeader};
use super::columns::{Columns, put_varint};
use super::notes::Note;

const QUEUED_BLOCKS: usize = 32;
const COMPRESSION_LEVEL: i32 = 1;
/// Past this the writer forgets the names that it has stored. One that comes again is stored again.
const REMEMBERED_NAME_BYTES: usize = 8 << 20;
const NAME_OVERHEAD_BYTES: usize = 48;

enum Job {
    Write(Block),
    /// Runs once all before it has been written.
    Then(Box<dyn FnOnce() + Send>),
}

pub struct TraceWriter {
    jobs: Sender<Job>,
    failure: Arc<OnceLock<io::Error>>,
    notes: Vec<u8>,
    known_names: HashMap<Box<[u8]>, u32>,
    known_name_bytes: usize,
    new_names: Vec<u8>,
    first_new_name: u32,
    next_name: u32,
}

impl TraceWriter {
    /// Writes the header at once, so that a full disk is found before the program starts.
    pub fn new(mut file: File) -> io::Result<Self> {
        file.write_all(bytemuck::bytes_of(&FileHeader {
            magic: FILE_MAGIC,
            version: FORMAT_VERSION,
            reserved: 0,
        }))?;
        let (jobs, queue) = crossbeam_channel::bounded(QUEUED_BLOCKS);
        let failure = Arc::new(OnceLock::new());
        let compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
        let reported = Arc::clone(&failure);
        std::thread::Builder::new()
            .name("writer".into())
            .spawn(move || write_jobs(file, compressor, &queue, &reported))?;
        Ok(Self {
            jobs,
            failure,
            notes: Vec::new(),
            known_names: HashMap::new(),
            known_name_bytes: 0,
            new_names: Vec::new(),
            first_new_name: 1,
            next_name: 1,
        })
    }

    /// The number under which events refer to this text. The empty name is 0.
    pub fn name(&mut self, text: &[u8]) -> u32 {
        if text.is_empty() {
            return 0;
        }
        if let Some(&known) = self.known_names.get(text) {
            return known;
        }
        if self.known_name_bytes > REMEMBERED_NAME_BYTES {
            self.known_names.clear();
            self.known_name_bytes = 0;
        }
        let number = self.next_name;
        self.next_name = number.saturating_add(1);
        self.known_names.insert(text.into(), number);
        self.known_name_bytes += text.len() + NAME_OVERHEAD_BYTES;
        put_varint(&mut self.new_names, text.len() as u64);
        self.new_names.extend_from_slice(text);
        if self.new_names.len() >= FULL_BLOCK_BYTES {
            self.flush();
        }
        number
    }

    pub fn note(&mut self, note: &Note) {
        serde_json::to_writer(&mut self.notes, note).expect("a note has only strings and numbers");
        self.notes.push(b'\n');
        if self.notes.len() >= FULL_BLOCK_BYTES {
            self.flush();
        }
    }

    /// Notes and names go first, so that every prefix of the file explains its own events.
    pub fn events(&mut self, owner: EventsOf, columns: Columns) {
        self.flush();
        self.send(BlockKind::Events(owner), columns.into_sections());
    }

    pub fn flush(&mut self) {
        if !self.notes.is_empty() {
            let notes = std::mem::take(&mut self.notes);
            self.send(BlockKind::Notes, vec![notes]);
        }
        if !self.new_names.is_empty() {
            let names = std::mem::take(&mut self.new_names);
            self.send(BlockKind::Names { first: self.first_new_name }, vec![names]);
            self.first_new_name = self.next_name;
        }
    }

    pub fn trailer(&mut self) {
        self.flush();
        self.send(BlockKind::Trailer, Vec::new());
    }

    /// Runs `then` on the writer's thread, once everything so far has been handed to the kernel.
    pub fn when_written(&mut self, then: impl FnOnce() + Send + 'static) {
        self.flush();
        let _ = self.jobs.send(Job::Then(Box::new(then)));
    }

    pub fn wait_until_written(&mut self) {
        let (done, wait) = crossbeam_channel::bounded::<()>(0);
        self.when_written(move || drop(done));
        let _ = wait.recv();
    }

    /// The error that ended the file. All that comes after it is discarded, so that the program never waits.
    pub fn failure(&self) -> Option<&io::Error> {
        self.failure.get()
    }

    fn send(&self, kind: BlockKind, sections: Vec<Vec<u8>>) {
        let _ = self.jobs.send(Job::Write(Block { kind, sections }));
    }
}

fn write_jobs(
    mut file: File,
    mut compressor: zstd::bulk::Compressor,
    queue: &Receiver<Job>,
    failure: &OnceLock<io::Error>,
) {
    for job in queue {
        match job {
            Job::Write(block) if failure.get().is_none() => {
                if let Err(error) = block.encode(&mut compressor).and_then(|bytes| file.write_all(&bytes)) {
                    let _ = failure.set(error);
                }
            }
            Job::Write(_) => {}
            Job::Then(then) => then(),
        }
    }
}
