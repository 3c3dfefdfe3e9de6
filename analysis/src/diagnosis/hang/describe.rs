//! Words for stuck threads. Those that are stuck alike share a sentence, so that a job of many ranks stays short.

use cutrace_model::{NameId, RangeClass, StackId, ThreadId};
use cutrace_text::{counted, duration};
use hashbrown::HashMap;

use super::activity::Activity;
use super::calls::Awaited;
use super::moments::is_main;
use super::snapshot::Snapshot;
use crate::diagnosis::words;
use crate::python::{self, Function};
use crate::spelling::{callers, spell_callers};
use crate::table::shorten;

const GROUPS_LISTED: usize = 6;
const NAMES_LISTED: usize = 8;
const THREADS_LISTED: usize = 3;
const RANGES_LISTED: usize = 3;
const LINES_LISTED: usize = 3;
const LONGEST_NAME: usize = 80;

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Such as "a, b and c".
pub fn listed(mut items: Vec<String>) -> String {
    if items.len() > NAMES_LISTED {
        let more = format!("{} more", items.len() - NAMES_LISTED + 1);
        items.splice(NAMES_LISTED - 1.., [more]);
    }
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

impl Snapshot<'_> {
    /// Such as "rank 1 (process 12)", which stands for its main thread, or "`loader` (thread 13 of process 12)".
    pub fn name(&self, thread: ThreadId) -> String {
        let (trace, image) = (self.trace, self.trace.process_of(thread));
        if is_main(trace, thread) {
            return words::process(trace, image.process);
        }
        let name = trace.names.text(self.reading.thread_names.get(trace, thread));
        let name = shorten(if name.is_empty() { &image.name } else { &name }, LONGEST_NAME);
        let rank = image.rank.map_or(String::new(), |rank| format!("rank {rank}, "));
        let host =
            if image.host == trace.session.host { String::new() } else { format!(" on {}", image.host) };
        format!("`{name}` (thread {} of {rank}process {}{host})", trace.thread(thread).tid, image.pid)
    }

    /// Such as "ranks 0 and 2-7".
    pub fn names(&self, threads: &[ThreadId]) -> String {
        let mut ranks: Vec<u32> =
            threads.iter().filter_map(|&thread| self.trace.process_of(thread).rank).collect();
        ranks.sort_unstable();
        ranks.dedup();
        if threads.len() > 1 && ranks.len() == threads.len() {
            let spell = |run: &[u32]| match run {
                [first, _, .., last] => vec![format!("{first}-{last}")],
                _ => run.iter().map(u32::to_string).collect(),
            };
            format!(
                "ranks {}",
                listed(ranks.chunk_by(|one, next| one + 1 == *next).flat_map(spell).collect())
            )
        } else if threads.len() > THREADS_LISTED {
            format!("{} and {}", self.name(threads[0]), counted(threads.len() - 1, "other thread"))
        } else {
            listed(threads.iter().map(|&thread| self.name(thread)).collect())
        }
    }

    fn length(&self, thread: ThreadId) -> String {
        let over = if self.fills_the_capture(thread) { "over " } else { "" };
        format!("{over}{}", duration(self.stall(thread).nanos() as i64))
    }

    /// Such as "at 3.5 s".
    pub fn beginning(&self, thread: ThreadId) -> String {
        if self.fills_the_capture(thread) {
            "before this capture".into()
        } else {
            format!("at {}", duration(self.stall(thread).start.0))
        }
    }

    /// Such as "waiting in sem_wait".
    pub fn doing(&self, thread: ThreadId) -> String {
        match self.activity(thread) {
            Activity::Blocked(call) => {
                let name = words::call(self.trace, call.name);
                let holder = self.holder(thread).map(|holder| self.name(holder));
                match holder.or((call.holder != 0).then(|| format!("thread {}", call.holder))) {
                    Some(holder) => {
                        format!("waiting in {name} for the mutex at {:#x}, which {holder} holds", call.object)
                    }
                    None if call.awaited == Awaited::Time => format!("sleeping in {name}"),
                    None => format!("waiting in {name}"),
                }
            }
            Activity::Polling(call) => format!("polling, with {}", words::call(self.trace, call.name)),
            Activity::Running if self.facts(thread).runnable.is_some() => "running without progress".into(),
            Activity::Running => "in no recorded call".into(),
            Activity::Asleep => "asleep outside any recorded call".into(),
            Activity::Working => "at work".into(),
            Activity::Exited => "gone".into(),
        }
    }

    /// Such as ", inside `step` > `load`".
    fn inside(&self, thread: ThreadId) -> String {
        let ranges = self.facts(thread).ranges.iter().rev().filter(|range| range.class != RangeClass::Module);
        let mut names: Vec<String> =
            ranges.take(RANGES_LISTED).map(|range| words::range(self.trace, range.name)).collect();
        names.reverse();
        if names.is_empty() { String::new() } else { format!(", inside {}", names.join(" > ")) }
    }

    /// Where in its code the thread is. PyTorch's own threads have no Python, and work for the line of the main one.
    pub fn place(&self, thread: ThreadId) -> Option<String> {
        let facts = self.facts(thread);
        let is_pytorchs = facts.ranges.iter().any(|range| range.class == RangeClass::Operator);
        let main = self.main_beside(thread).filter(|&main| is_pytorchs && self.activity(main).is_stalled());
        let mut with_python = [thread].into_iter().chain(main);
        if let Some(stack) = with_python.find_map(|thread| most_seen(&self.facts(thread).python_stacks)) {
            return self.python_place(stack);
        }
        let last =
            facts.last_native_stack.filter(|last| last.0 > self.stall(thread).start).map(|last| last.1);
        let functions = callers(self.trace, most_seen(&facts.native_stacks).or(last)?);
        (!functions.is_empty()).then(|| format!("In `{}`.", spell_callers(self.trace, &functions)))
    }

    fn python_place(&self, stack: StackId) -> Option<String> {
        let (frames, names) = (self.trace.stacks.get(stack), &self.trace.names);
        let is_own = |&line: &NameId| Function::is_users_frame(&names.text(line));
        let innermost = frames.first()?.function;
        let library = format!("`{}`", shorten(&python::spell_briefly(&names.text(innermost)), LONGEST_NAME));
        let own = frames.iter().map(|frame| frame.function).filter(is_own).take(LINES_LISTED);
        let own: Vec<String> = own.map(|line| words::cut_to_size(python::spell(&names.text(line)))).collect();
        Some(if own.is_empty() {
            format!("In {library}.")
        } else if is_own(&innermost) {
            format!("Your code: `{}`.", own.join("` < `"))
        } else {
            format!("Your code: `{}`, in {library}.", own.join("` < `"))
        })
    }

    /// A sentence for each group of threads that do the same in the same place. The smallest group is first.
    pub fn sentences(&self, threads: impl IntoIterator<Item = (ThreadId, String)>) -> Vec<String> {
        let mut groups = HashMap::<_, (usize, Vec<ThreadId>)>::new();
        for (at, (thread, doing)) in threads.into_iter().enumerate() {
            let key = (doing, self.inside(thread), self.place(thread));
            groups.entry(key).or_insert((at, Vec::new())).1.push(thread);
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, (at, threads))| (threads.len(), *at));
        let left_out: usize = groups.iter().skip(GROUPS_LISTED).map(|(_, (_, threads))| threads.len()).sum();
        let sentence =
            |((doing, inside, place), (_, threads)): ((_, _, Option<String>), (_, Vec<ThreadId>))| {
                let shortest = threads.iter().copied().min_by_key(|&thread| self.stall(thread).nanos());
                let length = shortest.map_or(String::new(), |thread| self.length(thread));
                let verb = if threads.len() == 1 { "was" } else { "were" };
                let place = place.map_or(String::new(), |place| format!(" {place}"));
                format!("For {length}, {} {verb} {doing}{inside}.{place}", self.names(&threads))
            };
        let more = (left_out > 0)
            .then(|| format!("`cutrace info` lists {}.", counted(left_out, "more stuck thread")));
        groups.into_iter().take(GROUPS_LISTED).map(sentence).chain(more).collect()
    }

    /// [`Self::sentences`], with each thread's own activity.
    pub fn activities(&self, threads: &[ThreadId]) -> Vec<String> {
        self.sentences(threads.iter().map(|&thread| (thread, self.doing(thread))))
    }
}

fn most_seen(stacks: &HashMap<StackId, u64>) -> Option<StackId> {
    stacks.iter().max_by_key(|&(&stack, &nanos)| (nanos, stack)).map(|(&stack, _)| stack)
}
