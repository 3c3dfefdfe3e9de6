//! Time in NVTX ranges, by name.

use super::Report;
use crate::analysis::spelling::RangeName;
use crate::analysis::summary::{Measure, Summary};
use crate::model::{Detail, Event, Trace};

fn name(_: &Trace, event: &Event) -> Option<RangeName> {
    if let Detail::Range(annotation, style) = &event.detail {
        Some(RangeName::of(annotation, style))
    } else {
        None
    }
}

pub fn all(_: &[String]) -> Box<dyn Report> {
    Summary::boxed(Measure::Time, "Instances", "Style,Range", name, |trace, name| {
        vec![name.style().into(), name.text(trace)]
    })
}

fn of_style(is_push_pop: bool) -> Box<dyn Report> {
    let select =
        move |trace: &Trace, event: &Event| name(trace, event).filter(|name| name.is_push_pop == is_push_pop);
    Summary::boxed(Measure::Time, "Instances", "Range", select, |trace, name| vec![name.text(trace)])
}

pub fn push_pop(_: &[String]) -> Box<dyn Report> {
    of_style(true)
}

pub fn start_end(_: &[String]) -> Box<dyn Report> {
    of_style(false)
}
