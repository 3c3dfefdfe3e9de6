//! The processes and threads of a Chrome trace, whose ids may be numbers or any text.

use hashbrown::HashMap;

use super::entry::{Entry, Loose};
use crate::{Image, ImageId, Metadata, NameId, ThreadId};

/// Ids that are not small numbers get numbers from here on, which is above the kernel's, and fits in an export.
const FIRST_MADE_UP: u32 = 1 << 22;
const ID_LIMIT: i64 = 1 << 24;

#[derive(Default)]
pub struct Threads {
    images: HashMap<u32, ImageId>,
    threads: HashMap<(u32, u32), ThreadId>,
    made_up: HashMap<String, u32>,
    process_names: HashMap<u32, String>,
    thread_names: HashMap<(u32, u32), String>,
}

impl Threads {
    pub fn number(&mut self, id: Loose) -> u32 {
        match id.integer() {
            Some(number @ 0..ID_LIMIT) => number as u32,
            _ if !id.is_given() => 0,
            _ => {
                let next = FIRST_MADE_UP + self.made_up.len() as u32;
                *self.made_up.entry_ref(&*id.text()).or_insert(next)
            }
        }
    }

    /// The thread of an event of the host.
    pub fn of(&mut self, metadata: &mut Metadata, entry: &Entry) -> ThreadId {
        let (pid, tid) = (self.number(entry.pid), self.number(entry.tid));
        if !self.threads.contains_key(&(pid, tid)) {
            // An id that is a text is also the best name.
            if entry.pid.is_given() && entry.pid.integer().is_none() {
                self.process_names.entry(pid).or_insert(entry.pid.text().into());
            }
            if entry.tid.is_given() && entry.tid.integer().is_none() {
                self.thread_names.entry((pid, tid)).or_insert(entry.tid.text().into());
            }
        }
        self.with_ids(metadata, pid, tid)
    }

    pub fn with_ids(&mut self, metadata: &mut Metadata, pid: u32, tid: u32) -> ThreadId {
        *self.threads.entry((pid, tid)).or_insert_with(|| {
            let image = *self.images.entry(pid).or_insert_with(|| {
                let process = metadata.images.len() as u32;
                metadata.images.push(Image { process, pid, name: "(unknown)".into(), ..Image::default() });
                ImageId(process)
            });
            metadata.add_thread(image, tid)
        })
    }

    /// Takes an event of the phase `M`.
    pub fn add_name(&mut self, entry: &Entry) {
        #[derive(Default, serde::Deserialize)]
        struct Named<'a> {
            #[serde(default, borrow)]
            name: Loose<'a>,
        }
        let (name, pid) = (entry.arguments::<Named>().name.text(), self.number(entry.pid));
        if entry.name.0 == "process_name" {
            self.process_names.insert(pid, name.into());
        } else if entry.name.0 == "thread_name" {
            let tid = self.number(entry.tid);
            // torch.profiler writes "thread 12 (python)".
            let own = name.strip_prefix(&format!("thread {tid} (")).and_then(|rest| rest.strip_suffix(')'));
            self.thread_names.insert((pid, tid), own.unwrap_or(&name).into());
        }
    }

    pub fn process_name(&self, pid: u32) -> Option<&str> {
        self.process_names.get(&pid).map(String::as_str)
    }

    /// Names the processes, and returns the threads' names.
    pub fn finish(&self, metadata: &mut Metadata) -> Vec<(ThreadId, NameId)> {
        for image in &mut metadata.images {
            if let Some(name) = self.process_names.get(&image.pid) {
                (image.name, image.command) = (name.clone(), vec![name.clone()]);
            }
        }
        let named = |thread: ThreadId| {
            let key = (metadata.process_of(thread).pid, metadata.thread(thread).tid);
            Some((thread, self.thread_names.get(&key)?))
        };
        let named: Vec<_> = (0..metadata.threads.len() as u32).map(ThreadId).filter_map(named).collect();
        named.into_iter().map(|(thread, name)| (thread, metadata.names.add(name))).collect()
    }
}
