//! Plain words for threads, files and what was being done.

use std::collections::BTreeSet;

use super::blame::{Frames, Places, Shares, ThreadActivity};
use crate::cause::Cause;
use crate::python;
use crate::spelling::Spelling;
use crate::table::{shorten, shorten_apart};
use crate::timeline::{Timeline, Work, WorkName};
use cutrace_model::{NameId, ThreadId, Trace};
use cutrace_text::{counted, percent};

const LONGEST_NAME: usize = 80;
const LISTED: usize = 3;

pub fn range(trace: &Trace, name: NameId) -> String {
    format!("`{}`", shortened(&Spelling::Stem.of(trace, name)))
}

/// A line of Python stays whole, so that an editor can open it.
fn shortened(range: &str) -> String {
    let spelled = python::spell(range);
    if python::Function::parse(range).is_some() {
        cut_to_size(spelled)
    } else {
        shorten(&spelled, LONGEST_NAME)
    }
}

pub fn work(trace: &Trace, name: WorkName) -> String {
    format!("`{}`", shorten_apart(&[name.text(trace)], LONGEST_NAME)[0])
}

pub fn call(trace: &Trace, name: NameId) -> String {
    Spelling::Unversioned.of(trace, name)
}

pub fn process(trace: &Trace, process: u32) -> String {
    let Some(image) = trace.images.iter().rfind(|image| image.process == process) else {
        return "a process".into();
    };
    let name = if image.name == "(unknown)" { String::new() } else { format!(" ({})", image.name) };
    let host = if image.host == trace.session.host { String::new() } else { format!(" on {}", image.host) };
    image.rank.map_or(format!("process {}{name}{host}", image.pid), |rank| {
        format!("rank {rank} (process {}{host})", image.pid)
    })
}

/// Such as "`loader` (thread 12)" or "4 threads `worker` in 4 processes".
pub fn threads(timeline: &Timeline, threads: &BTreeSet<ThreadId>) -> String {
    let names: BTreeSet<&str> = threads.iter().map(|&thread| timeline.thread_name(thread)).collect();
    let names = names.iter().take(LISTED).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    let processes: BTreeSet<u32> =
        threads.iter().map(|&thread| timeline.trace.process_of(thread).pid).collect();
    match (threads.first().filter(|_| threads.len() == 1), processes.first().filter(|_| processes.len() == 1))
    {
        (Some(&only), Some(pid)) if timeline.trace.thread(only).tid == *pid => {
            format!("{names} (the main thread of process {pid})")
        }
        (Some(&only), Some(pid)) => {
            format!("{names} (thread {} of process {pid})", timeline.trace.thread(only).tid)
        }
        (_, Some(pid)) => format!("{names} ({} of process {pid})", counted(threads.len(), "thread")),
        _ => format!("{names} ({})", counted(processes.len(), "process")),
    }
}

/// Many files are named by the directory that holds them all.
pub(super) fn subjects(trace: &Trace, subjects: &Shares<NameId>) -> Option<String> {
    let (ranked, total) = (subjects.ranked(), subjects.total());
    let names: Vec<&str> =
        ranked.iter().map(|&(name, _)| trace.names.get(name)).filter(|name| !name.contains(":[")).collect();
    let first = *names.first()?;
    if names.len() == 1 || ranked[0].1 > total / 10 * 8 && trace.names.get(ranked[0].0) == first {
        return Some(first.into());
    }
    let mut directories =
        std::path::Path::new(first).ancestors().skip(1).filter(|directory| directory.parent().is_some());
    let holds_most = |directory: &&std::path::Path| {
        let inside = ranked
            .iter()
            .filter(|(name, _)| std::path::Path::new(trace.names.get(*name)).starts_with(directory));
        inside.map(|share| share.1).sum::<u64>() >= total / 10 * 8
    };
    Some(match directories.find(holds_most) {
        Some(directory) if names.len() > LISTED => {
            format!("files under {}, such as {first}", directory.display())
        }
        _ => {
            names[..names.len().min(LISTED)].join(", ")
                + if names.len() > LISTED { " and others" } else { "" }
        }
    })
}

/// Such as "in read on /data/a, inside `load`".
pub(super) fn doing(trace: &Trace, (cause, name, within): ThreadActivity, on: &Shares<NameId>) -> String {
    let within = within.map(|name| range(trace, name));
    let on = subjects(trace, on).map_or(String::new(), |subject| format!(" on {subject}"));
    match (name.map(|name| call(trace, name)), within) {
        (Some(name), within) => {
            let verb = if cause == Cause::Sleep {
                "sleeping in"
            } else if cause == Cause::Requests {
                "waiting for requests in"
            } else if matches!(cause, Cause::Wait | Cause::Lock) {
                "waiting in"
            } else if cause == Cause::CompilingPipelines {
                "compiling pipelines in"
            } else {
                "in"
            };
            format!(
                "{verb} {name}{on}{}",
                within.map_or(String::new(), |within| format!(", inside {within}"))
            )
        }
        (None, Some(within)) if matches!(cause, Cause::Preempted | Cause::Blocked) => {
            format!("{} inside {within}", cause.label())
        }
        (None, Some(within)) => format!("running host code inside {within}"),
        (None, None) if matches!(cause, Cause::HostCode | Cause::Unknown) => {
            "running host code outside any range".into()
        }
        (None, None) => cause.label().into(),
    }
}

/// Such as "read (90.0%), open (10.0%)".
pub(super) fn shares<Key: std::hash::Hash + Ord + Clone>(
    shares: &Shares<Key>,
    whole: u64,
    spell: impl Fn(Key) -> String,
) -> Option<String> {
    let large = shares.ranked().into_iter().take(LISTED).filter(|share| share.1 >= whole / 20);
    let listed: Vec<String> =
        large.map(|(name, nanos)| format!("{} ({})", spell(name), percent(nanos, whole))).collect();
    (!listed.is_empty()).then(|| listed.join(", "))
}

/// Sentences that say where some time lay: in which ranges, and in which annotations around those. `owner` is the range
/// that the title has named.
pub(super) fn places(trace: &Trace, places: &Places, whole: u64, owner: Option<NameId>) -> Vec<String> {
    const OUTER_LISTED: usize = 2;
    let layer = |name| python::spell(&Spelling::Layers.of(trace, name));
    let is_only_the_owner =
        places.innermost.0.iter().all(|(&name, &nanos)| Some(name) == owner || nanos < whole / 1000);
    let mut innermost = Shares::default();
    // The sentence about the user's code has the lines.
    let is_a_line = |name| places.frames.0.keys().any(|frames| frames.0 == name);
    for (&name, &nanos) in
        places.innermost.0.iter().filter(|share| *share.1 < whole / 20 || !is_a_line(*share.0))
    {
        innermost.add(Some(shorten(&layer(name), LONGEST_NAME).to_string()), nanos);
    }
    let inside = shares(&innermost, whole, |name| format!("`{name}`")).filter(|_| !is_only_the_owner);
    let listed = innermost.ranked().into_iter().take(LISTED).filter(|share| share.1 >= whole / 20);
    let named: Vec<String> = listed.map(|share| share.0).chain(owner.map(layer)).collect();
    // One that holds less than half of what lay in any range does not explain it.
    let least = (places.innermost.total() / 2).max(whole / 5);
    let mut outer = places.annotations.ranked();
    outer.retain(|&(name, nanos)| nanos > least && !named.contains(&layer(name)));
    outer.sort_by_key(|&(name, nanos)| 100 * u128::from(places.depths.0[&name]) / u128::from(nanos));
    let spell = |&(name, nanos): &(NameId, u64)| {
        format!("`{}` ({})", shorten(&layer(name), LONGEST_NAME), percent(nanos, whole))
    };
    let outer: Vec<String> = outer.iter().take(OUTER_LISTED).map(spell).collect();
    let within = (!outer.is_empty()).then(|| format!("Within {}.", outer.join(", and ")));
    [inside.map(|ranges| format!("Inside {ranges}.")), within, own_code(trace, &places.frames, whole)]
        .into_iter()
        .flatten()
        .collect()
}

/// The lines of the user's own that have a tenth of the time, or else the one that has most, each with its time.
fn own_lines(frames: &Frames, whole: u64) -> Vec<(NameId, u64)> {
    let mut own = Shares::default();
    for (&(line, _), &nanos) in &frames.0 {
        own.add(Some(line), nanos);
    }
    let ranked = own.ranked().into_iter().take(LISTED).enumerate();
    ranked
        .filter(|(at, line)| line.1 >= whole / if *at == 0 { 100 } else { 10 })
        .map(|(_, line)| line)
        .collect()
}

/// The lines of the user's own that have most of the time, each with the library's in which that was spent.
pub(super) fn own_code(trace: &Trace, frames: &Frames, whole: u64) -> Option<String> {
    let describe = |(line, nanos): (NameId, u64)| {
        let mut called = Shares::default();
        for (&(_, innermost), &nanos) in frames.0.iter().filter(|(pair, _)| pair.0 == line && pair.1 != line)
        {
            called.add(Some(python::spell_briefly(&trace.names.text(innermost))), nanos);
        }
        let called = called.ranked().into_iter().next().filter(|most| most.1 > nanos / 3);
        let called =
            called.map_or(String::new(), |(name, _)| format!(", in `{}`", shorten(&name, LONGEST_NAME)));
        format!("`{}` ({}){called}", python::spell(&trace.names.text(line)), percent(nanos.min(whole), whole))
    };
    let lines: Vec<String> = own_lines(frames, whole).into_iter().map(describe).collect();
    (!lines.is_empty()).then(|| format!("Your code: {}.", lines.join("; ")))
}

/// [`own_code`], for the launches of some work.
pub(super) fn launching_code<'a>(
    timeline: &Timeline,
    works: impl Iterator<Item = &'a Work>,
) -> Option<String> {
    let (mut places, mut whole) = (Places::default(), 0u64);
    for work in works.filter(|work| work.launch.is_some()) {
        places.add_launch(timeline, work, work.end.since(work.start));
        whole = whole.saturating_add(work.end.since(work.start));
    }
    own_code(timeline.trace, &places.frames, whole)
}

/// Such as ", at `load (data.py:12)`", to follow [`doing`]. It is empty if that has named the line, or no line stands out.
pub(super) fn at_line(trace: &Trace, (_, _, within): ThreadActivity, frames: &Frames) -> String {
    let most = own_lines(frames, frames.total()).into_iter().next();
    let most = most.filter(|&(line, nanos)| Some(line) != within && nanos > frames.total() / 3);
    most.map_or(String::new(), |(line, _)| format!(", at `{}`", python::spell(&trace.names.text(line))))
}

/// Every range can be a cause, so whole names could take far more memory than the trace's events.
pub fn cut_to_size(name: String) -> String {
    const MOST_BYTES: usize = 500;
    if name.len() > MOST_BYTES {
        format!("{}…", &name[..name.floor_char_boundary(MOST_BYTES)])
    } else {
        name
    }
}
