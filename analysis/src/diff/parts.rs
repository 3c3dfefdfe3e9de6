//! How much of a change is compute, communication, copies and each cause of idleness. Users' scripts read the names of
//! the fields here.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::diagnosis::Use;

/// Host code in a range that has changed by less than this share of the time is added to the rest of the host code.
const NAMED_FROM: f64 = 0.01;

#[derive(Serialize)]
pub struct Part {
    /// `compute`, `communication`, `copies`, or a cause of idleness.
    pub kind: String,
    #[serde(skip)]
    pub label: &'static str,
    /// The range around host code.
    pub range: Option<String>,
    pub a_ns: i64,
    pub b_ns: i64,
    pub change_ns: i64,
}

/// The largest change is first.
pub fn compare(sides: [&BTreeMap<Use, f64>; 2]) -> Vec<Part> {
    let (least, mut merged) = (NAMED_FROM * sides[0].values().sum::<f64>(), BTreeMap::<Use, [f64; 2]>::new());
    for part in sides.into_iter().flat_map(BTreeMap::keys).collect::<BTreeSet<_>>() {
        let [a, b] = sides.map(|side| side.get(part).copied().unwrap_or(0.0));
        let key = match *part {
            Use::Idle(cause, _) if (b - a).abs() < least => Use::Idle(cause, None),
            Use::Compute | Use::Communication | Use::Copies | Use::Idle(..) => part.clone(),
        };
        let totals = merged.entry(key).or_default();
        *totals = [totals[0] + a, totals[1] + b];
    }
    let part = |(part, times): (Use, [f64; 2])| {
        let plain = |label: &'static str| (label.to_owned(), label, None);
        let (kind, label, range) = match part {
            Use::Compute => plain("compute"),
            Use::Communication => plain("communication"),
            Use::Copies => plain("copies"),
            Use::Idle(cause, range) => (cause.name(), cause.label(), range),
        };
        let [a_ns, b_ns] = times.map(|nanos| nanos.round() as i64);
        Part { kind, label, range, a_ns, b_ns, change_ns: b_ns - a_ns }
    };
    let mut parts: Vec<Part> = merged.into_iter().map(part).collect();
    parts.sort_by_key(|part| Reverse(part.change_ns.unsigned_abs()));
    parts
}
