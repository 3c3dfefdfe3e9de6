//! The three columns that every table gains, and which say where each row comes from.

use hashbrown::HashMap;
use rusqlite::types::ValueRef;

use crate::sqlite::{Ids, process_of};
use cutrace_model::{ImageId, Trace};

pub const COLUMNS: [(&str, &str); 3] = [("host", "TEXT"), ("rank", "INTEGER"), ("exportId", "INTEGER")];

pub struct Origins<'a> {
    /// Each process's host and rank, by its globalPid.
    processes: HashMap<i64, (&'a str, Option<u32>)>,
    /// Those of a row that has no process: what all processes share.
    shared: (&'a str, Option<u32>),
    /// Ids of strings and processes hold only within one export.
    export: i64,
}

/// The top 53 bits of the XXH64 of `[start,[[host,pid,rank],...]]` as compact JSON. The id must be the same in every
/// release and on every machine, so the hash is one with a specification.
fn export_id(trace: &Trace) -> i64 {
    let images: Vec<_> = trace.images.iter().map(|image| (&image.host, image.pid, image.rank)).collect();
    let identity = serde_json::json!([trace.session.start_unix_nanos, images]).to_string();
    // 53 bits stay exact where an engine turns the id into a double.
    (xxhash_rust::xxh64::xxh64(identity.as_bytes(), 0) >> 11) as i64
}

impl<'a> Origins<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let (ids, images) = (Ids::new(trace), (0..).map(ImageId).zip(&trace.images));
        let processes = images.map(|(id, image)| (ids.global_pid(id), (&*image.host, image.rank))).collect();
        let mut ranks = trace.images.iter().filter_map(|image| image.rank);
        let rank = ranks.next().filter(|&first| ranks.all(|rank| rank == first));
        Self { processes, shared: (&trace.session.host, rank), export: export_id(trace) }
    }

    /// `global_id` is the row's globalTid or globalPid.
    pub fn of(&self, global_id: Option<i64>) -> [ValueRef<'a>; 3] {
        let (host, rank) =
            *global_id.and_then(|id| self.processes.get(&process_of(id))).unwrap_or(&self.shared);
        [
            if host.is_empty() { ValueRef::Null } else { host.into() },
            rank.map_or(ValueRef::Null, |rank| ValueRef::Integer(rank.into())),
            ValueRef::Integer(self.export),
        ]
    }
}
