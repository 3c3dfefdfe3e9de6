//! Reads a SQLite export, of Nsight Systems or our own, or a database of nvprof, as a trace.
//!
//! Events stream from the database at each reading. Only names, threads and the calls that launched work are
//! kept in memory.

mod cpu;
mod database;
mod export;
mod flat;
mod gpu;
mod host;
mod layout;
mod libraries;
mod nvprof;
mod run;
mod scan;
mod vulkan;

use std::path::Path;

pub use self::cpu::THREAD_STATES;
use self::database::Database;
use self::export::Export;
use self::layout::Layout;
use self::scan::Scan;
use crate::reading::{EventSource, Reading};
use crate::{Event, Metadata, OpenErrorKind};

pub const MAGIC: &[u8] = b"SQLite format 3\0";
/// Progress is told after this many events.
const BATCH: u64 = 4096;

pub fn open(path: &Path) -> Result<(Metadata, Export), OpenErrorKind> {
    let damaged = |error: rusqlite::Error| OpenErrorKind::DamagedDatabase(error.to_string());
    let mut database = Database::open(path).map_err(damaged)?;
    match layout::recognise(&database)? {
        Layout::Export => layout::leave_out_markers(&mut database),
        Layout::Nvprof => nvprof::translate(&mut database).map_err(damaged)?,
    }
    let mut export = Export::new(database, path.metadata().map_err(OpenErrorKind::Unreadable)?.len());
    let mut metadata = Metadata::default();
    run::read(&mut export, &mut metadata);
    libraries::read_ranks(&export, &mut metadata);
    gpu::read_devices(&mut export, &mut metadata);
    host::find_launches(&mut export, &metadata);
    cpu::read_stacks(&mut export, &mut metadata);
    Ok((metadata, export))
}

impl EventSource for Export {
    fn read(&self, metadata: &Metadata, reading: Reading, visit: &mut dyn FnMut(&Event)) {
        // One connection reads one table at a time, so the first shard has all.
        if reading.shard.index > 0 {
            return;
        }
        let (scan, mut count) = (Scan { export: self, metadata, is_stopped: reading.is_stopped }, 0);
        let mut visit = |event: &Event| {
            count += 1;
            if count % BATCH == 0 {
                (reading.advance)(BATCH);
            }
            visit(event);
        };
        host::read_events(scan, &mut visit);
        libraries::read_events(scan, &mut visit);
        vulkan::read_events(scan, &mut visit);
        if reading.kinds.overlaps(crate::Kinds::GPU_WORK) {
            vulkan::read_work(scan, &mut visit);
            gpu::read_work(scan, &mut visit);
        }
        gpu::read_memory_use(scan, &mut visit);
        cpu::read_events(scan, &mut visit);
        flat::read_events(scan, &mut visit);
    }

    fn size(&self) -> u64 {
        self.row_count
    }

    fn file_bytes(&self) -> u64 {
        self.bytes
    }

    fn flaws(&self, _: &Metadata) -> Vec<String> {
        [self.inherited_flaws.clone(), self.database.problems()].concat()
    }
}
