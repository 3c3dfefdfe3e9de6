//! A hang, which comes before every other finding.

use super::finding::Finding;
use crate::diagnosis::hang::Case;

const KIND: &str = "hang";

/// Its share is that of all the time that was analysed, since the steady time may end where the hang begins.
pub fn of(case: Case, analysed_nanos: u64) -> Finding {
    let Case { title, evidence, remedy, time, .. } = case;
    Finding::new(KIND, title, (time.nanos(), analysed_nanos), (time.nanos(), time.start), remedy)
        .with(evidence)
}
