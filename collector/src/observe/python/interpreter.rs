//! Reads the stacks of one process's Python while it runs.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use cutrace_ffi::python::{self, Frame, GENERATIONS, Layout, Memory, Windowed, bucket_of};
use hashbrown::HashMap;

use super::find;
use crate::observe::proc;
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
    /// Where nothing counts the freed code objects: what each that is cached had for its name, its file and its lines.
    identities: HashMap<u64, [u64; 3]>,
    /// For a process in another PID namespace: our tid for each of its own.
    tids: Option<(u32, HashMap<u32, u32>)>,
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
    pub fn new(pid: u32, about: python::Interpreter, file: File) -> Option<Self> {
        let (layout, (lines, readings, identities)) = (Layout::of(about.minor)?, Default::default());
        let tids = Some((pid, proc::tids_by_own_number(pid)))
            .filter(|(_, tids)| tids.iter().any(|(own, ours)| own != ours));
        Some(Self { about, layout, file, generations: [0; GENERATIONS], lines, readings, identities, tids })
    }

    /// The Python of a process that we may read. See [`find::find`].
    pub fn find(pid: u32) -> Result<Option<Self>, String> {
        let file = match File::open(format!("/proc/{pid}/mem")) {
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                return Err(
                    "its memory may not be read; use sudo, or start it with `cutrace launch --python`".into(),
                );
            }
            Err(_) => return Ok(None),
            Ok(file) => file,
        };
        Ok(find::find(pid, &file)?.and_then(|about| Self::new(pid, about, file)))
    }

    fn our_tid(tids: &mut Option<(u32, HashMap<u32, u32>)>, own: u32) -> Option<u32> {
        let Some((pid, tids)) = tids else { return Some(own) };
        if !tids.contains_key(&own) {
            *tids = proc::tids_by_own_number(*pid);
        }
        tids.get(&own).copied()
    }

    /// `None` once the process has ended, or has exec'd.
    pub fn threads(&mut self) -> Option<Vec<PythonThread>> {
        let (memory, mut threads, mut state) =
            (&mut memory_of(&self.file), Vec::new(), self.about.main_thread);
        memory.value::<u32>(self.about.code_type, 0)?;
        for _ in 0..MOST_THREADS {
            let Some(newer) = memory.value(state, self.layout.newer_thread) else { break };
            let pthread = memory.value(state, self.layout.pthread).filter(|&pthread| pthread != 0);
            let tid = pthread.and_then(|pthread| memory.value(pthread, self.about.tid_offset));
            let tid = tid.filter(|&tid| tid != 0).and_then(|own| Self::our_tid(&mut self.tids, own));
            // Until a new thread has started, its state has the id of the one that made it, which is older.
            let is_new = |&tid: &u32| threads.iter().all(|old: &PythonThread| old.tid != tid);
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
        self.forget_replaced_code(frames)?;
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
        if self.about.generations != 0 {
            self.file.read_exact_at(bytemuck::cast_slice_mut(&mut now), self.about.generations).ok()?;
        }
        if PythonStack::is_cache_full(self.lines.len().max(self.readings.len())) {
            (self.lines, self.readings, self.identities) = Default::default();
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

    /// Where nothing counts the freed code objects, a new one at an old address is told by what it points to.
    fn forget_replaced_code(&mut self, frames: &[Frame]) -> Option<()> {
        let memory = &mut memory_of(&self.file);
        for &Frame { code, .. } in frames.iter().filter(|_| self.about.generations == 0) {
            let [name, file, table] =
                [self.layout.name, self.layout.file, self.layout.line_table].map(|at| memory.value(code, at));
            let identity = [name?, file?, table?];
            if self.identities.insert(code, identity).is_some_and(|old| old != identity) {
                self.lines.retain(|key, _| key.0 != code);
                self.readings.retain(|frames, _| frames.iter().all(|frame| frame.code != code));
            }
        }
        Some(())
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
