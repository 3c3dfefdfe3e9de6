//! Finds the thread of a record that the collector observed from outside, which has only the kernel's pid and tid.

use cutrace_ffi::wire::record::from_fields;
use cutrace_format::clock::Clock;
use cutrace_format::observed::{self, Stack};
use hashbrown::HashMap;

use crate::{Frame, ImageId, Metadata, Nanos, StackId, ThreadId};

#[derive(Default)]
pub struct Directory {
    /// By pid, in order.
    images: HashMap<u32, Vec<ImageId>>,
    threads: HashMap<(ImageId, u32), ThreadId>,
    /// The threads that so far have only stacks.
    unhooked: HashMap<(ImageId, u32), ThreadId>,
    listed_threads: usize,
    /// By their numbers in the file.
    python_stacks: HashMap<u64, StackId>,
}

impl Directory {
    /// Lists the images and threads that have been added.
    pub fn update(&mut self, metadata: &Metadata) {
        self.images.clear();
        for (id, image) in (0..).map(ImageId).zip(&metadata.images) {
            self.images.entry(image.pid).or_default().push(id);
        }
        for id in (self.listed_threads..metadata.threads.len()).map(|index| ThreadId(index as u32)) {
            self.threads.insert((metadata.thread(id).image, metadata.thread(id).tid), id);
        }
        self.listed_threads = metadata.threads.len();
    }

    /// Adds a record's stack to the trace, and its thread if that has samples but never met a hook.
    pub fn add_stack(&mut self, metadata: &mut Metadata, time: Nanos, fields: &[u64]) {
        if self.add_thread(metadata, time, fields).is_some() {
            metadata.stacks.add(&frames(metadata, fields));
        }
    }

    /// `fields` begin with a pid and a tid.
    pub fn add_thread(&mut self, metadata: &mut Metadata, time: Nanos, fields: &[u64]) -> Option<ThreadId> {
        let [pid, tid] = from_fields(fields);
        let image = self.image(metadata, pid, time)?;
        Some(*self.threads.entry((image, tid as u32)).or_insert_with(|| {
            let thread = metadata.add_thread(image, tid as u32);
            self.unhooked.insert((image, tid as u32), thread);
            thread
        }))
    }

    pub fn add_python_frames(&mut self, metadata: &mut Metadata, fields: &[u64]) {
        let &[number, module, ref lines @ ..] = fields else { return };
        let name = |number| metadata.names.by_stored_number(number);
        let frames: Vec<Frame> =
            lines.iter().map(|&line| Frame { function: name(line), module: name(module) }).collect();
        self.python_stacks.insert(number, metadata.stacks.add(&frames));
    }

    pub fn python_stack(&self, number: u64) -> Option<StackId> {
        self.python_stacks.get(&number).copied()
    }

    /// The thread with this tid, if an earlier batch had its stacks and none of its events.
    pub fn claim(&mut self, image: ImageId, tid: u32) -> Option<ThreadId> {
        self.unhooked.remove(&(image, tid))
    }

    /// What happens before the library has started belongs to the image that comes.
    fn image(&self, metadata: &Metadata, pid: u64, time: Nanos) -> Option<ImageId> {
        let images = self.images.get(&(pid as u32))?;
        let before = images.iter().rposition(|&id| metadata.image(id).start <= time);
        let is_over = |at: usize| metadata.image(images[at]).end.is_some_and(|end| end < time);
        images.get(before.map_or(0, |at| at + usize::from(is_over(at)))).or(images.last()).copied()
    }

    pub fn thread_of_image(&self, image: ImageId, tid: u32) -> Option<ThreadId> {
        self.threads.get(&(image, tid)).copied()
    }

    pub fn thread(&self, metadata: &Metadata, pid: u64, tid: u64, time: Nanos) -> Option<ThreadId> {
        self.threads.get(&(self.image(metadata, pid, time)?, tid as u32)).copied()
    }
}

/// The frames of a sample or a backtrace.
pub fn frames(metadata: &Metadata, fields: &[u64]) -> Vec<Frame> {
    let (pairs, _) = fields.get(size_of::<Stack>() / 8..).unwrap_or_default().as_chunks();
    let name = |number| metadata.names.by_stored_number(number);
    pairs.iter().map(|&[function, module]| Frame { function: name(function), module: name(module) }).collect()
}

/// A call's stack is stamped in ticks, as that call is. The other observed records are stamped in nanoseconds.
pub fn time_of(clock: &Clock, kind: observed::Kind, stamp: u64) -> Nanos {
    if matches!(kind, observed::Kind::Backtrace | observed::Kind::PythonCall) {
        clock.nanos(stamp)
    } else {
        Nanos(stamp.wrapping_sub(clock.origin_nanos()) as i64)
    }
}
