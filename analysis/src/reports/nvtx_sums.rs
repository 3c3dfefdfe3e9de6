//! Time in NVTX ranges, by name.

use super::report::Report;
use super::summary::{Measure, Summary};
use crate::spelling::{RangeName, RangeNamer};
use cutrace_model::{Detail, Event, Trace};

fn namer(arguments: &[String]) -> impl FnMut(&Trace, &Event) -> Option<RangeName> + Clone + Send + use<> {
    let mut namer = RangeNamer::new(arguments);
    move |trace, event| {
        if let Detail::Range(annotation, style) = &event.detail {
            Some(namer.name(trace, annotation, style))
        } else {
            None
        }
    }
}

pub fn all(arguments: &[String]) -> Box<dyn Report> {
    Box::new(Summary::new(Measure::Time, "Instances", "Style,Range", namer(arguments), |trace, name| {
        vec![name.style().into(), name.text(trace)]
    }))
}

fn of_style(arguments: &[String], is_push_pop: bool) -> Box<dyn Report> {
    let mut name = namer(arguments);
    let select =
        move |trace: &Trace, event: &Event| name(trace, event).filter(|name| name.is_push_pop == is_push_pop);
    Box::new(Summary::new(Measure::Time, "Instances", "Range", select, |trace, name| vec![name.text(trace)]))
}

pub fn push_pop(arguments: &[String]) -> Box<dyn Report> {
    of_style(arguments, true)
}

pub fn start_end(arguments: &[String]) -> Box<dyn Report> {
    of_style(arguments, false)
}
