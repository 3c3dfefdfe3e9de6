//! The findings for allocations that failed.

use cutrace_model::Trace;
use cutrace_text::{counted, duration};

use super::holders;
use crate::diagnosis::{Finding, words};
use crate::memory::{
    Account, Clues, Failure, HOW_TO_RECORD, Kind, Label, Moment, Outcome, Owner, Usage, size,
};

const FOR_DEVICE: &str = "Make the largest holders smaller: use a smaller batch or a narrower type, recompute \
    activations instead of keeping them, or free what is no longer needed before this point.";
const FOR_FRAGMENTS: &str = "PyTorch's pool had enough unused memory, but not in one piece. Set \
    PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or pad the inputs to a few sizes.";
const FOR_HOARDING: &str = "PyTorch's pool held enough unused memory, which no other library can have. Call \
    torch.cuda.empty_cache() before this point, or set that library up before the pool has grown.";
const FOR_HOST: &str = "Allocate less of this memory at a time, and free it sooner. Or give the process more of the \
    host's memory.";
const FOR_TOO_LARGE: &str = "Freeing other memory cannot help. Check how this size is computed, and if it is right, \
    split the work into smaller pieces.";
const FOR_OUTSIDERS: &str = "Look with nvidia-smi for what else holds this GPU's memory, and check whether the process \
    has a limit. Or ask for less at a time.";
const FOR_RETRIES: &str = "Leave more room on the GPU, since freeing a cache makes the host wait for it. With \
    PyTorch, PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True lets the pool use its free blocks again.";

/// The first failure after which its process did not go on. Those of other ranks may only follow from it.
pub fn fatal(trace: &Trace, usage: &Usage, clues: &Clues) -> Option<Finding> {
    let mut stopped = usage.failures.iter().filter(|failure| failure.outcome == Outcome::Stopped);
    let failure = stopped.next()?;
    let has_failed = trace.wait_status.is_some_and(|status| status != 0);
    let ending =
        if has_failed { "and the program failed" } else { "and its process launched no kernel afterwards" };
    let title = format!("Out of memory: {} was refused{}, {ending}", request(failure), on(trace, failure));
    let more = Some(stopped.count()).filter(|&count| count > 0);
    let more = more.map(|count| format!("{} ended so too.", counted(count, "later request")));
    Some(finding("out_of_memory", title, trace, usage, clues, failure).with(more))
}

/// One finding for the failures that a second try mended, and one for those that the program did without.
pub fn survived(trace: &Trace, usage: &Usage, clues: &Clues) -> Vec<Finding> {
    let with = |wanted: fn(Outcome) -> bool| -> Vec<&Failure> {
        usage.failures.iter().filter(|failure| wanted(failure.outcome)).collect()
    };
    let of_all = |kind, all: &[&Failure], outcome: &str| {
        let largest = all.iter().rev().max_by_key(|failure| failure.bytes)?;
        let title = match all.len() {
            1 => {
                format!("{} was refused{}, and {outcome}", capitalised(&request(largest)), on(trace, largest))
            }
            count => {
                let most = largest.bytes.map_or(String::new(), |bytes| format!(" of up to {}", size(bytes)));
                format!("{}{most} were refused, and {outcome}", counted(count, "allocation"))
            }
        };
        Some(finding(kind, title, trace, usage, clues, largest))
    };
    let (skipped, retried) =
        (with(|outcome| outcome == Outcome::WentOn), with(|outcome| matches!(outcome, Outcome::Retried(_))));
    let delay = |failure: &&Failure| {
        if let Outcome::Retried(time) = failure.outcome { time.since(failure.time) } else { 0 }
    };
    let delay = duration(retried.iter().map(delay).fold(0, u64::saturating_add).min(i64::MAX as u64) as i64);
    let retries = of_all("allocation_retried", &retried, "a later try succeeded").map(|finding| {
        let remedy = if finding.remedy == FOR_HOST { FOR_HOST } else { FOR_RETRIES };
        Finding { remedy, ..finding }
            .with([format!("From refusal to the try that succeeded took {delay} in all.")])
    });
    of_all("allocation_failed", &skipped, "the program went on").into_iter().chain(retries).collect()
}

fn capitalised(text: &str) -> String {
    text[..1].to_uppercase() + &text[1..]
}

/// Such as "an allocation of 2 GiB".
fn request(failure: &Failure) -> String {
    let kind = (failure.kind != Kind::Device).then(|| failure.kind.noun().into());
    let parts = ["an allocation".into()].into_iter().chain(failure.bytes.map(size)).chain(kind);
    parts.collect::<Vec<String>>().join(" of ")
}

fn on(trace: &Trace, failure: &Failure) -> String {
    let place = failure.place.as_ref().filter(|_| failure.kind == Kind::Device && !failure.is_place_unsure);
    place.map_or(String::new(), |place| format!(" on {}", place.title(trace)))
}

fn finding(
    kind: &'static str,
    title: String,
    trace: &Trace,
    usage: &Usage,
    clues: &Clues,
    failure: &Failure,
) -> Finding {
    let label = Label { origin: failure.origin, ..Default::default() };
    let asker = (failure.origin.owner != Owner::Unknown).then(|| format!("for {}", label.library(trace)));
    let asked = [
        Some(format!("Asked for at {}", duration(failure.time.0))),
        Some(format!("by {}", words::process(trace, trace.image(failure.image).process))),
        failure.call.map(|call| format!("with {}", words::call(trace, call))),
        asker,
        Some(label.whereabouts(trace)).filter(|place| !place.is_empty()),
    ];
    let mut evidence = vec![asked.into_iter().flatten().collect::<Vec<_>>().join(", ") + "."];
    let account = failure.place.as_ref().and_then(|place| usage.account(place));
    let then = account.map(|account| (account, account.at(failure.time)));
    let excess = excess(trace, failure);
    evidence.extend(excess.clone());
    let lacks_holders = clues.show_unrecorded_allocations(trace);
    match then {
        Some((account, moment)) => evidence.extend(holdings(trace, failure, account, moment)),
        None if excess.is_some() => {}
        None if lacks_holders => {
            evidence.push(format!("The trace does not tell who held the memory. {HOW_TO_RECORD}"));
        }
        None if usage.accounts.is_empty() => {
            evidence.push("The trace has no allocation that succeeded, and so no holders.".into());
        }
        None if failure.place.is_none() => {
            evidence.push("The trace does not tell on which GPU that was.".into())
        }
        None => evidence.push("The traced processes held none of that memory.".into()),
    }
    let unused = then.map_or(0, |(account, moment)| account.unused_by(failure.image, moment).max(0) as u64);
    let holds_nothing = failure.place.is_some()
        && clues.tell_the_peak(trace)
        && trace.window.is_whole_run()
        && then.is_none_or(|(_, moment)| moment.bytes == 0);
    let remedy = match (failure.kind, failure.origin.owner) {
        _ if excess.is_some() => FOR_TOO_LARGE,
        (Kind::Managed | Kind::Pinned, _) => FOR_HOST,
        _ if holds_nothing => FOR_OUTSIDERS,
        _ if failure.bytes.is_none_or(|bytes| unused < bytes) => FOR_DEVICE,
        (_, Owner::Pool) => FOR_FRAGMENTS,
        (_, Owner::Library(_) | Owner::File(_)) => FOR_HOARDING,
        (_, Owner::Unknown) => FOR_DEVICE,
    };
    // It has no length, so that a hang which follows from it does not hide it.
    Finding::of_memory(kind, title, failure.bytes, (0, failure.time), remedy).with(evidence)
}

/// Why the request could not have been met even with all memory free.
fn excess(trace: &Trace, failure: &Failure) -> Option<String> {
    let bytes = failure.bytes?;
    if let negative @ ..0 = bytes.cast_signed() {
        return Some(format!("No machine has that much. As a signed number, the size is {negative}."));
    }
    let place = failure.place.as_ref().filter(|_| !failure.is_place_unsure)?;
    let capacity = place.capacity(trace).filter(|&capacity| bytes > capacity)?;
    Some(format!("That is more than the whole of {}, which has {}.", place.title(trace), size(capacity)))
}

fn holdings(trace: &Trace, failure: &Failure, account: &Account, moment: Moment) -> Vec<String> {
    let (title, held) = (account.place.title(trace), size(moment.bytes));
    let unsure = if failure.is_place_unsure { ", where that thread had last allocated," } else { "" };
    let capacity = account.place.capacity(trace);
    let of = capacity.map_or(String::new(), |capacity| format!(" of {}", size(capacity)));
    let mut lines = vec![format!("{title}{unsure} then held {held}{of}.")];
    lines.extend(holders::evidence(trace, account, moment));
    let rest = capacity.map(|capacity| capacity.saturating_sub(moment.bytes.max(0) as u64));
    if let Some((rest, _)) = rest.zip(failure.bytes).filter(|&(rest, asked)| rest >= asked) {
        lines.push(format!(
            "The other {} would have been enough. So it was held by what the trace does not count, such as contexts, \
             modules and other programs, or the process had a limit.",
            size(rest)
        ));
    }
    lines
}
