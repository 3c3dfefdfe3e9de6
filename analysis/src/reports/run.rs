//! Runs reports together, so that they share each reading of the trace.

use cutrace_model::{Event, Kinds, Selection, Trace};

use super::definition::Request;
use super::report::Report;
use crate::table::Table;

/// The table of each request.
pub fn run<'a>(trace: &'a Trace, requests: &[Request]) -> Vec<Table<'a>> {
    run_on_threads(trace, requests, crate::threads_for(trace))
}

/// [`run`], on this many threads.
pub fn run_on_threads<'a>(trace: &'a Trace, requests: &[Request], threads: usize) -> Vec<Table<'a>> {
    let start = |request: &Request| {
        let mut report = (request.definition.start)(&request.arguments);
        report.set_hardware(&request.hardware);
        report
    };
    let mut reports: Vec<Box<dyn Report>> = requests.iter().map(start).collect();
    let mut reading: Vec<_> = reports.iter_mut().zip(requests).collect();
    while !reading.is_empty() {
        // Sums can share the trace evenly. That is worth a reading of their own where each costs only what it takes.
        let is_apart = |request: &Request| request.definition.is_a_sum && threads > 1 && trace.can_seek();
        reading.sort_by_key(|(_, request)| !is_apart(request));
        for together in reading.chunk_by_mut(|one, next| is_apart(one.1) == is_apart(next.1)) {
            read(trace, together, threads);
        }
        reading.retain_mut(|(report, _)| report.end_reading());
    }
    reports.into_iter().map(|report| report.into_table(trace)).collect()
}

fn read(trace: &Trace, reading: &mut [(&mut Box<dyn Report>, &Request)], threads: usize) {
    let requests: Vec<&Request> = reading.iter().map(|(_, request)| *request).collect();
    let needed = Vec::from_iter(
        reading.iter().map(|(report, request)| request.definition.kinds.within(report.needed_kinds(trace))),
    );
    let kinds = needed.iter().fold(Kinds::NONE, |all, &own| all.and(own));
    if kinds == Kinds::NONE {
        return;
    }
    let needs_launches = |(request, kinds): (&&Request, &Kinds)| {
        kinds.overlaps(Kinds::GPU_WORK)
            && (!request.definition.is_a_sum
                || request.arguments.iter().any(|argument| argument == "nvtx-name"))
    };
    let selection = Selection {
        needs_launches: requests.iter().zip(&needed).any(needs_launches),
        ..Selection::of(kinds)
    };
    // The places of the reports that take each kind, and of those that take it from Vulkan.
    let takers = Vec::from_iter(Kinds::EACH.iter().map(|&kind| {
        [false, true].map(|is_of_vulkan| {
            let takes = |&at: &usize| {
                needed[at].overlaps(kind) && (requests[at].definition.takes_vulkan || !is_of_vulkan)
            };
            Vec::from_iter((0..requests.len()).filter(takes))
        })
    }));
    let observe = |reports: &mut Vec<&mut dyn Report>, event: &Event| {
        for &at in &takers[Kinds::of(event).place()][usize::from(event.is_of_vulkan())] {
            reports[at].observe_event(trace, event);
        }
    };
    let mut forks: Vec<Vec<_>> =
        (1..threads).map(|_| reading.iter().map(|(report, _)| report.fork()).collect()).collect();
    let own = reading.iter_mut().map(|(report, _)| &mut ***report).collect();
    let mut shares: Vec<Vec<&mut dyn Report>> = vec![own];
    shares.extend(forks.iter_mut().map(|forks| forks.iter_mut().map(|fork| &mut **fork).collect()));
    if requests.iter().all(|request| request.definition.is_a_sum) {
        trace.read_unordered(&selection, &mut shares, observe);
    } else {
        trace.read_in_parallel(&selection, &mut shares, observe);
    }
    for forks in forks {
        for ((report, _), fork) in reading.iter_mut().zip(forks) {
            report.join(fork);
        }
    }
}
