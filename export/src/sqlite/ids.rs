//! The ids by which the export's tables refer to strings, threads and processes.

use std::collections::BTreeMap;

use anyhow::Result;
use hashbrown::HashMap;

use super::rows::{Destination, insert, insert_into};
use cutrace_model::{ImageId, NameId, Names, ThreadId, Trace};

const ID_BITS: u32 = 24;
const ID_MASK: u32 = (1 << ID_BITS) - 1;

/// The globalPid in a globalTid.
pub fn process_of(global_id: i64) -> i64 {
    global_id >> ID_BITS << ID_BITS
}

pub struct Ids<'a> {
    pub trace: &'a Trace,
    /// Only the names that a row refers to go into StringIds.
    is_used: Vec<bool>,
    /// Strings that the trace does not have. Their ids follow those of its names.
    extra: HashMap<String, i64>,
    /// The ids of each kernel's demangled and base names.
    kernels: HashMap<NameId, [i64; 2]>,
    global_pids: Vec<i64>,
}

impl<'a> Ids<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        // A pid that is used again moves to the next "virtual machine", so that its processes stay apart.
        let mut users: HashMap<u32, Vec<u32>> = HashMap::new();
        let global_pids = (trace.images.iter())
            .map(|image| {
                let processes = users.entry(image.pid).or_default();
                if processes.last() != Some(&image.process) {
                    processes.push(image.process);
                }
                (processes.len() as i64) << (2 * ID_BITS) | i64::from(image.pid & ID_MASK) << ID_BITS
            })
            .collect();
        Self {
            trace,
            is_used: vec![false; trace.names.count()],
            extra: HashMap::new(),
            kernels: HashMap::new(),
            global_pids,
        }
    }

    #[inline]
    pub fn name(&mut self, name: NameId) -> i64 {
        self.is_used[name.0 as usize] = true;
        name.0.into()
    }

    pub fn text(&mut self, text: &str) -> i64 {
        if let Some(name) = self.trace.names.find(text) {
            return self.name(name);
        }
        let next = (self.is_used.len() + self.extra.len()) as i64;
        *self.extra.entry_ref(text).or_insert(next)
    }

    fn kernel(&mut self, mangled: NameId) -> [i64; 2] {
        if let Some(&known) = self.kernels.get(&mangled) {
            return known;
        }
        let ids =
            [Names::demangled, Names::base_name].map(|spell| self.text(&spell(&self.trace.names, mangled)));
        self.kernels.insert(mangled, ids);
        ids
    }

    pub fn demangled(&mut self, mangled: NameId) -> i64 {
        self.kernel(mangled)[0]
    }

    pub fn base_name(&mut self, mangled: NameId) -> i64 {
        self.kernel(mangled)[1]
    }

    pub fn global_pid(&self, image: ImageId) -> i64 {
        self.global_pids[image.0 as usize]
    }

    pub fn global_pid_of(&self, thread: ThreadId) -> i64 {
        self.global_pid(self.trace.thread(thread).image)
    }

    #[inline]
    pub fn global_tid(&self, thread: ThreadId) -> i64 {
        self.global_tid_beside(thread, self.trace.thread(thread).tid)
    }

    /// The globalTid of the thread with this `tid` in the process of `thread`.
    pub fn global_tid_beside(&self, thread: ThreadId, tid: u32) -> i64 {
        self.global_pid_of(thread) | i64::from(tid & ID_MASK)
    }

    pub fn write_strings(&self, database: &dyn Destination) -> Result<()> {
        let mut strings = insert_into(database, "StringIds")?;
        for id in (0..self.is_used.len() as u32).filter(|&id| self.is_used[id as usize]) {
            insert!(strings, id, self.trace.names.text(NameId(id)))?;
        }
        let extra = BTreeMap::from_iter(self.extra.iter().map(|(text, id)| (id, text)));
        extra.into_iter().try_for_each(|(id, text)| insert!(strings, id, text))
    }
}
