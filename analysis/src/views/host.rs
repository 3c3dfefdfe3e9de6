//! The views `calls` and `ranges`.

use cutrace_model::{Annotation, Api, ApiCall, Detail, Event, Flat, NameId, Payload, Request, Style, Trace};

use super::columns::{Column, PROCESS, TIMES, integer, process, real, text, times};
use super::value::{Name, Value};
use super::view::View;
use crate::spelling::Spelling;

pub const CALLS: &[&[Column]] = &[
    &[text("name", "The function")],
    TIMES,
    &[
        text("kind", "cuda, vulkan, os or library"),
        text("library", "For a library's call, the library"),
        integer("result", "What a call of CUDA, Vulkan or the OS returned"),
        integer("correlation", "With `process`, this joins it to its rows in `kernels` and `copies`"),
        integer("bytes", "The size of its copy, allocation, message or collective"),
        text("subject", "The file or socket of a long OS call"),
    ],
    CUT,
    PROCESS,
];

pub const RANGES: &[&[Column]] = &[
    &[text("name", "Its message")],
    TIMES,
    &[
        text("stem", "Its name without what differs from one instance to the next"),
        text("kind", "What it stands for, such as annotation, operator, module, collective or python_frame"),
        text("domain", "Its NVTX domain, unless that is the default one"),
        integer("depth", "For a push/pop range, how many ranges of its domain were open around it"),
        integer("category", "Its NVTX category"),
        real("payload", "The number that came with it"),
        text("fields", "Its structured payloads, such as an operator's input shapes, as JSON"),
    ],
    CUT,
    PROCESS,
];

const CUT: &[Column] = &[text("cut", "start, end or both, if it crosses that edge of the capture")];

/// The driver calls that the runtime makes are left out, since they are a part of its own calls' time.
pub fn view_of(event: &Event) -> Option<View> {
    if matches!(event.detail, Detail::Range(..)) {
        return Some(View::Ranges);
    }
    let is_nested = matches!(event.detail, Detail::ApiCall(ApiCall { api: Api::DriverForRuntime, .. }));
    event.call_name().filter(|_| !is_nested).map(|_| View::Calls)
}

pub fn fill<'a>(row: &mut Vec<Value<'a>>, trace: &'a Trace, event: &Event) {
    let times = times(event.start, event.end, event.duration());
    if let Detail::Range(annotation, style) = &event.detail {
        row.push(Value::spelled(Spelling::Mangled, annotation.name));
        row.extend(times);
        row.extend(range(annotation, style));
    } else {
        row.push(event.call_name().map(|name| Value::spelled(Spelling::Unversioned, name)).into());
        row.extend(times);
        row.extend(call(trace, event));
    }
    row.push(match (event.cut.at_start, event.cut.at_end) {
        (false, false) => Value::Null,
        (true, false) => "start".into(),
        (false, true) => "end".into(),
        (true, true) => "both".into(),
    });
    row.extend(process(Some(trace.process_of(event.thread)), trace.thread(event.thread).tid));
}

fn call(trace: &Trace, event: &Event) -> [Value<'static>; 6] {
    // torch.profiler stores no results, and Nsight Systems 0 for every OS call.
    let is_ours = trace.exported_by.as_ref().is_none_or(|exporter| exporter.starts_with("cutrace"));
    let is_stored = is_ours || trace.is_an_export() && !matches!(event.detail, Detail::OsCall(_));
    let has_result = is_stored && event.end.is_some() && !event.cut.at_end;
    let result = |code: i64| has_result.then_some(Value::Integer(code)).into();
    let none = Value::Null;
    if let Detail::OsCall(call) = &event.detail {
        ["os".into(), none, result(call.result), none, none, Value::unless_empty(call.subject)]
    } else if let Detail::ApiCall(call) = &event.detail {
        let kind = if call.api == Api::Vulkan { "vulkan" } else { "cuda" };
        let bytes = call.request.and_then(|request| match request {
            Request::Copy { bytes, .. } | Request::Memset { bytes } | Request::Allocation { bytes } => {
                Some(bytes)
            }
            Request::Launch { .. } => None,
        });
        [kind.into(), none, result(call.code()), Value::unless_zero(call.correlation), bytes.into(), none]
    } else if let Detail::Flat(Flat::LibraryCall(call)) = &event.detail {
        let is_by_file = call.module != NameId::EMPTY;
        let library = if is_by_file { Value::unless_empty(call.module) } else { call.library.name().into() };
        ["library".into(), library, none, none, Value::unless_zero(call.bytes), none]
    } else {
        [none; 6]
    }
}

fn range(annotation: &Annotation, style: &Style) -> [Value<'static>; 7] {
    let payload = annotation.payload.map(|payload| match payload {
        Payload::U64(number) => number as f64,
        Payload::I64(number) => number as f64,
        Payload::F64(number) => number,
        Payload::U32(number) => number.into(),
        Payload::I32(number) => number.into(),
        Payload::F32(number) => number.into(),
    });
    let depth = if let Style::PushPop { depth } = *style { Some(depth) } else { None };
    let has_fields = annotation.fields != [NameId::EMPTY; 2];
    [
        Value::spelled(Spelling::Stem, annotation.name),
        Value::Name(Name::RangeClass(annotation.name, annotation.domain)),
        Value::unless_empty(annotation.domain),
        depth.into(),
        Value::unless_zero(annotation.category),
        payload.map(Value::Real).into(),
        has_fields.then_some(Value::Name(Name::Fields(annotation.fields))).into(),
    ]
}
