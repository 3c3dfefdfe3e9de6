//! Time in NVTX ranges, by name.

use super::Report;
use crate::analysis::summary::{Measure, Summary};
use crate::model::{Detail, Event, NameId, Style, Trace};

#[derive(PartialEq, Eq, Hash)]
struct Key {
    domain: NameId,
    name: NameId,
    is_push_pop: bool,
}

fn key(_: &Trace, event: &Event) -> Option<Key> {
    let Detail::Range(annotation, style) = &event.detail else { return None };
    Some(Key {
        domain: annotation.domain,
        name: annotation.name,
        is_push_pop: matches!(style, Style::PushPop { .. }),
    })
}

fn range_name(trace: &Trace, key: &Key) -> String {
    format!("{}:{}", trace.names.get(key.domain), trace.names.get(key.name))
}

pub fn all() -> Box<dyn Report> {
    Summary::boxed(Measure::Time, "Instances", &["Style", "Range"], key, |trace, key| {
        vec![if key.is_push_pop { "PushPop" } else { "StartEnd" }.into(), range_name(trace, key)]
    })
}

fn of_style(is_push_pop: bool) -> Box<dyn Report> {
    let select =
        move |trace: &Trace, event: &Event| key(trace, event).filter(|key| key.is_push_pop == is_push_pop);
    Summary::boxed(Measure::Time, "Instances", &["Range"], select, |trace, key| vec![range_name(trace, key)])
}

pub fn push_pop() -> Box<dyn Report> {
    of_style(true)
}

pub fn start_end() -> Box<dyn Report> {
    of_style(false)
}
