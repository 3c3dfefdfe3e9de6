//! Time in OS-runtime and CUDA calls, by function.

use super::Report;
use crate::analysis::summary::Summary;
use crate::model::{Detail, Event, NameId};

fn by_name(select: impl Fn(&Event) -> Option<NameId> + 'static) -> Box<dyn Report> {
    Summary::boxed("Num Calls", &["Name"], select, |trace, &name| vec![trace.names.get(name).into()])
}

pub fn os() -> Box<dyn Report> {
    by_name(|event| if let Detail::OsCall(call) = &event.detail { Some(call.name) } else { None })
}

pub fn cuda() -> Box<dyn Report> {
    by_name(|event| if let Detail::CudaCall(call) = &event.detail { Some(call.name) } else { None })
}
