//! Reads the stacks of one process's Python while it runs.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use cutrace_ffi::python::{self, Frame, GENERATIONS, Layout, Memory, Windowed, bucket_of};
use hashbrown::HashMap;

use crate::observe::python_stack::{PythonStack, Reading};

/// The list of threads is read while it changes, and may run in a circle.
const MOST_THREADS: usize = 4096;

/// In a tight loop, two walks can make the same mistake. A stack that has never been seen needs more to agree on it.
const MORE_WALKS_FOR_A_NEW_STACK: usize = 6;

#[derive(Clone, Copy)]
pub struct PythonThread {
    pub tid: u32,
    state: u64,
}

pub struct Interpreter {
    about: python::Interpreter,
    layout: &'static Layout,
    /// The process's /proc/self/mem.
    file: File,
    /// As they were when the caches were last right.
    generations: [u32; GENERATIONS],
    /// By code and instruction.
    lines: HashMap<(u64, i32), Arc<str>>,
    readings: HashMap<Vec<Frame>, Arc<Reading>>,
}

fn memory_of(file: &File) -> Windowed<4096, impl FnMut(u64, &mut [u8]) -> Option<()>> {
    Windowed::new(|address, bytes: &mut [u8]| file.read_exact_at(bytes, address).ok())
}

/// What two walks, one just after the other, agree on. The thread runs on meanwhile, so one walk alone could join a
/// function to a line that never called it. The outer frames that have stayed the same are kept, and the next one if it is
/// still the same function's.
fn agreed<'a>(first: &'a [Frame], second: &[Frame]) -> &'a [Frame] {
    let pairs = || first.iter().rev().zip(second.iter().rev());
    let same =
        pairs().take_while(|(one, other)| (one.code, one.instruction) == (other.code, other.instruction));
    let same = same.count();
    let has_moved_on = pairs().nth(same).is_some_and(|(one, other)| one.code == other.code);
    &first[first.len() - same - usize::from(has_moved_on)..]
}

impl Interpreter {
    pub fn new(about: python::Interpreter, file: File) -> Option<Self> {
        let (layout, lines, readings) = (Layout::of(about.minor)?, HashMap::new(), HashMap::new());
        Some(Self { about, layout, file, generations: [0; GENERATIONS], lines, readings })
    }

    /// `None` once the process has ended, or has exec'd.
    pub fn threads(&self) -> Option<Vec<PythonThread>> {
        let (memory, mut threads, mut state) =
            (&mut memory_of(&self.file), Vec::new(), self.about.main_thread);
        memory.value::<u32>(self.about.generations, 0)?;
        for _ in 0..MOST_THREADS {
            let Some(newer) = memory.value(state, self.layout.newer_thread) else { break };
            let pthread = memory.value(state, self.layout.pthread).filter(|&pthread| pthread != 0);
            let tid = pthread.and_then(|pthread| memory.value(pthread, self.about.tid_offset));
            // Until a new thread has started, its state has the id of the one that made it, which is older.
            let is_new = |&tid: &u32| tid != 0 && threads.iter().all(|old: &PythonThread| old.tid != tid);
            threads.extend(tid.filter(is_new).map(|tid| PythonThread { tid, state }));
            state = newer;
        }
        Some(threads)
    }

    /// `None` if the thread runs no Python now, or has changed all of its stack while that was read.
    pub fn read(&mut self, thread: PythonThread) -> Option<Arc<Reading>> {
        let first = self.walk(thread)?;
        let mut frames = agreed(&first, &self.walk(thread)?);
        self.forget_freed_code()?;
        if !self.readings.contains_key(frames) {
            for _ in 0..MORE_WALKS_FOR_A_NEW_STACK {
                frames = agreed(frames, &self.walk(thread)?);
            }
        }
        if let Some(known) = self.readings.get(frames) {
            return Some(known.clone()).filter(|known| !known.stack.lines.is_empty());
        }
        let lines: Vec<Arc<str>> = frames.iter().map(|&frame| self.line(frame)).collect::<Option<_>>()?;
        // A code object may have been freed while it was being described.
        let freed = self.forget_freed_code()?;
        if frames.iter().any(|frame| freed.contains(&bucket_of(frame.code))) {
            return None;
        }
        let shown = frames.iter().zip(&lines).filter(|(_, line)| !line.is_empty());
        let evaluations = shown.map(|(frame, _)| frame.evaluation).collect();
        let reading = Arc::new(Reading { evaluations, stack: PythonStack::new(lines.into_iter()) });
        self.readings.insert(frames.to_vec(), reading.clone());
        Some(reading).filter(|reading| !reading.stack.lines.is_empty())
    }

    fn walk(&self, thread: PythonThread) -> Option<Vec<Frame>> {
        let mut frames = Vec::new();
        self.layout.walk(&mut memory_of(&self.file), thread.state, |_, frame| {
            frames.push(frame);
            Some(())
        })?;
        Some(frames)
    }

    /// Returns the buckets in which code has been freed since the last call.
    fn forget_freed_code(&mut self) -> Option<Vec<usize>> {
        let mut now = [0; GENERATIONS];
        self.file.read_exact_at(bytemuck::cast_slice_mut(&mut now), self.about.generations).ok()?;
        if PythonStack::is_cache_full(self.lines.len().max(self.readings.len())) {
            (self.lines, self.readings) = Default::default();
        }
        if now == self.generations {
            return Some(Vec::new());
        }
        let before = std::mem::replace(&mut self.generations, now);
        let is_kept = |code| before[bucket_of(code)] == now[bucket_of(code)];
        self.lines.retain(|&(code, _), _| is_kept(code));
        self.readings.retain(|frames, _| frames.iter().all(|frame| is_kept(frame.code)));
        Some((0..GENERATIONS).filter(|&bucket| before[bucket] != now[bucket]).collect())
    }

    fn line(&mut self, frame: Frame) -> Option<Arc<str>> {
        let key = (frame.code, frame.instruction);
        if let Some(known) = self.lines.get(&key) {
            return Some(known.clone());
        }
        let mut text = String::new();
        self.layout.describe(&self.about, &mut memory_of(&self.file), frame, &mut text)?;
        Some(self.lines.entry(key).or_insert(text.into()).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_walks_agree_on_the_outer_frames_that_have_not_changed() {
        let stack = |frames: &[(u64, i32)]| -> Vec<Frame> {
            frames.iter().map(|&(code, instruction)| Frame { code, instruction, evaluation: 0 }).collect()
        };
        let first = stack(&[(3, 30), (2, 20), (1, 10)]);
        for (second, kept) in [
            (&[(3, 30), (2, 20), (1, 10)][..], 3),
            (&[(3, 32), (2, 20), (1, 10)], 3),
            (&[(4, 0), (3, 30), (2, 20), (1, 10)], 3),
            (&[(4, 30), (2, 20), (1, 10)], 2),
            (&[(3, 30), (2, 24), (1, 10)], 2),
            (&[(1, 10)], 1),
            (&[(5, 10)], 0),
        ] {
            assert_eq!(agreed(&first, &stack(second)), &first[3 - kept..], "{second:?}");
        }
    }
}
