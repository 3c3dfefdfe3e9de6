//! A hang, which comes before every other finding.

use cutrace_model::Nanos;

use super::finding::Finding;
use super::trigger;
use crate::diagnosis::Site;
use crate::diagnosis::hang::Case;
use crate::progress::Period;

/// Its share is that of all the time that was analysed, since the steady time may end where the hang begins.
pub fn put_first(findings: &mut Vec<Finding>, case: Case, analysed_nanos: u64) {
    let site = Site::of(None, case.threads.first().copied());
    let Case { title, evidence, remedy, time, .. } = case;
    // Advice to shorten a wait that never ends would only mislead.
    findings.retain(|other| {
        let longest = Period { start: Nanos(other.start_ns), end: Nanos(other.end_ns) };
        other.kind == trigger::KIND || longest.overlap(time) <= other.time_ns / 2
    });
    let hang =
        Finding::new("hang", title, (time.nanos(), analysed_nanos), (time.nanos(), time.start), remedy);
    findings.insert(0, hang.at(site).with(evidence));
}
