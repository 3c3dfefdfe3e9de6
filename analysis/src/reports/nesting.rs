//! A trace's finished NVTX ranges in memory, each with its place among the others and the work that it launched.

use std::fmt::Write;
use std::ops;

use cutrace_text::counted;
use hashbrown::HashMap;

use super::caveats::LeftOut;
use super::report::merge_groups;
use crate::spelling::{RangeName, RangeNamer};
use cutrace_model::Nanos;
use cutrace_model::{Detail, Event, Launch, Style, Trace};

/// The most levels that one cell spells out. With no limit, a table would grow with the square of the nesting.
pub const LEVELS_SHOWN: u32 = 256;

/// A pid, the process's number in the trace, and a tid. An exec changes none of them.
pub type ThreadKey = (u32, u32, u32);

pub fn thread_key(trace: &Trace, thread: cutrace_model::ThreadId) -> ThreadKey {
    let process = trace.process_of(thread);
    (process.pid, process.process, trace.thread(thread).tid)
}

#[derive(Clone)]
pub struct Range {
    pub thread: ThreadKey,
    pub start: Nanos,
    pub end: Nanos,
    pub name: RangeName,
    depth: u32,
    /// The innermost push/pop range around it, by its place. A start/end range has none.
    pub parent: Option<u32>,
    pub level: u32,
    pub children: u32,
    pub children_nanos: u64,
}

#[derive(Clone)]
pub struct Ranges {
    namer: RangeNamer,
    /// Once nested: by start, with the outer first.
    pub all: Vec<Range>,
    pub left_out: LeftOut,
}

impl Ranges {
    pub fn new(arguments: &[String]) -> Self {
        Self { namer: RangeNamer::new(arguments), all: Vec::new(), left_out: LeftOut::default() }
    }

    pub fn observe(&mut self, trace: &Trace, event: &Event) {
        let Detail::Range(annotation, style) = &event.detail else { return };
        let Some(end) = event.duration().and(event.end) else { return self.left_out.add(event) };
        let depth = if let Style::PushPop { depth } = *style { depth } else { 0 };
        let (thread, name) = (thread_key(trace, event.thread), self.namer.name(trace, annotation, style));
        self.all.push(Range {
            thread,
            start: event.start,
            end,
            name,
            depth,
            parent: None,
            level: 0,
            children: 0,
            children_nanos: 0,
        });
    }

    pub fn merge(&mut self, other: Self) {
        self.all.extend(other.all);
        self.left_out.merge(other.left_out);
    }

    /// Finds each range's parent by time alone, and so across domains.
    pub fn nest(&mut self) {
        self.all.sort_unstable_by_key(|range| {
            (range.start, std::cmp::Reverse(range.end), range.thread, range.depth)
        });
        let mut open: HashMap<ThreadKey, Vec<usize>> = HashMap::new();
        for at in 0..self.all.len() {
            let Range { thread, start, end, name, .. } = self.all[at];
            if name.is_push_pop {
                let stack = open.entry(thread).or_default();
                while stack.pop_if(|outer| self.all[*outer].end < end).is_some() {}
                self.all[at].parent = stack.last().map(|&parent| parent as u32);
                self.all[at].level = stack.len() as u32;
                if let Some(parent) = stack.last().map(|&parent| &mut self.all[parent]) {
                    parent.children += 1;
                    parent.children_nanos = parent.children_nanos.saturating_add(end.since(start));
                }
                stack.push(at);
            }
        }
    }

    /// Such as `:1:4`: the ids, from 1, of the range and those around it. Past [`LEVELS_SHOWN`], `...` stands for
    /// the outermost.
    pub fn stack(&self, at: usize) -> String {
        let outwards = std::iter::successors(Some(at), |&at| Some(self.all[at].parent? as usize));
        let places: Vec<usize> = outwards.take(LEVELS_SHOWN as usize).collect();
        let mut stack = String::from(if self.all[at].level >= LEVELS_SHOWN { "..." } else { "" });
        for at in places.iter().rev() {
            write!(stack, ":{}", at + 1).expect("a string takes any text");
        }
        stack
    }

    /// The remark for a table of the ranges in these places, if it shortens any [`Self::stack`].
    pub fn too_deep(&self, places: impl Iterator<Item = usize>) -> Option<String> {
        let count = places.filter(|&at| self.all[at].level >= LEVELS_SHOWN).count();
        (count > 0).then(|| {
            format!(
                "Shortened: the stacks of {}, to the innermost {LEVELS_SHOWN} levels. Lvl and ParentId are whole.",
                counted(count, "range")
            )
        })
    }
}

/// Work by the thread that launched it, so that a range can find its own.
#[derive(Clone)]
pub struct LaunchedWork<T> {
    /// With the start and the end of the call.
    by_thread: HashMap<ThreadKey, Vec<(Nanos, Nanos, T)>>,
    pub without_launch: u64,
}

impl<T> Default for LaunchedWork<T> {
    fn default() -> Self {
        Self { by_thread: HashMap::new(), without_launch: 0 }
    }
}

impl<T> LaunchedWork<T> {
    pub fn add(&mut self, trace: &Trace, launch: Option<Launch>, work: T) {
        match launch {
            Some(launch) => self.by_thread.entry(thread_key(trace, launch.thread)).or_default().push((
                launch.start,
                launch.end,
                work,
            )),
            None => self.without_launch += 1,
        }
    }

    pub fn merge(&mut self, other: Self) {
        merge_groups(&mut self.by_thread, other.by_thread, Vec::extend);
        self.without_launch += other.without_launch;
    }

    /// All the work in one list, and the means to find a range's own in that list.
    pub fn arrange(self) -> (Vec<T>, LaunchIndex) {
        let (mut all, mut index) = (Vec::new(), LaunchIndex::default());
        for (thread, mut launched) in self.by_thread {
            launched.sort_by_key(|&(start, end, _)| (start, end));
            let mut runs: Vec<Vec<(Nanos, Nanos, T)>> = Vec::new();
            for work in launched {
                match runs.iter_mut().find(|run| run[run.len() - 1].1 <= work.1) {
                    Some(run) => run.push(work),
                    None => runs.push(vec![work]),
                }
            }
            for run in runs {
                index.runs.entry(thread).or_default().push(all.len()..all.len() + run.len());
                index.calls.extend(run.iter().map(|&(start, end, _)| (start, end)));
                all.extend(run.into_iter().map(|(.., work)| work));
            }
        }
        (all, index)
    }
}

/// When each piece of work in a list was launched.
#[derive(Default)]
pub struct LaunchIndex {
    /// The start and the end of each one's call.
    calls: Vec<(Nanos, Nanos)>,
    /// Each thread's places, in runs whose starts and ends are both in order. Only a launch call that lies inside
    /// another needs a second run.
    runs: HashMap<ThreadKey, Vec<ops::Range<usize>>>,
}

impl LaunchIndex {
    /// The places of the work whose calls lie inside the range, on its thread. None of them is empty.
    pub fn inside(&self, range: &Range) -> impl Iterator<Item = ops::Range<usize>> {
        let in_run = |run: &ops::Range<usize>| {
            let calls = &self.calls[run.clone()];
            run.start + calls.partition_point(|call| call.0 < range.start)
                ..run.start + calls.partition_point(|call| call.1 <= range.end)
        };
        self.runs.get(&range.thread).into_iter().flatten().map(in_run).filter(|places| !places.is_empty())
    }
}
