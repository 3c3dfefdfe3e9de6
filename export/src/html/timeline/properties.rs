//! What the panel says about an event, besides its name and its times.

use serde_json::{Map, Value};
use thousands::Separable;

use crate::html::text::{clipped, time};
use cutrace_analysis::spelling::memory_kind;
use cutrace_model::{Annotation, GpuWork, MemoryKind, MigrationCause, NameId, Operation, Payload, Trace};
use cutrace_text::counted;

const MOST_FIELDS: usize = 40;
const LONGEST_VALUE: usize = 4000;

/// Many events share theirs, so each is put into words only once.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Property {
    Grid([u32; 3]),
    Block([u32; 3]),
    Registers(u32),
    /// The static and the dynamic bytes of a block.
    SharedMemory(u32, u32),
    LocalMemory(u32),
    Measured,
    Bytes(u64),
    Memory(&'static str, &'static str),
    Peers([u32; 2]),
    Migration(&'static str),
    Stream(u64),
    Graph(u64),
    /// In microseconds, rounded up.
    TimingError(u64),
    Domain(NameId),
    Payload(String),
    /// As in [`Annotation::fields`].
    Fields([NameId; 2]),
    Returned(i64),
    Errno(i32),
}

pub fn of_work(work: &GpuWork) -> Vec<Property> {
    let mut all = match work.operation {
        Operation::Kernel(kernel) => {
            let shared = (kernel.static_shared_bytes, kernel.dynamic_shared_bytes);
            let known = [
                (kernel.grid != [0; 3]).then_some(Property::Grid(kernel.grid)),
                (kernel.block != [0; 3]).then_some(Property::Block(kernel.block)),
                (kernel.registers > 0).then_some(Property::Registers(kernel.registers)),
                (shared != (0, 0)).then_some(Property::SharedMemory(shared.0, shared.1)),
                (kernel.local_bytes_per_thread > 0)
                    .then_some(Property::LocalMemory(kernel.local_bytes_per_thread)),
                kernel.is_measured.then_some(Property::Measured),
            ];
            known.into_iter().flatten().collect()
        }
        Operation::Copy(copy) => {
            let is_known = [copy.source, copy.destination] != [MemoryKind::Unknown; 2];
            let known = [
                (copy.bytes > 0).then_some(Property::Bytes(copy.bytes)),
                is_known.then(|| Property::Memory(memory_kind(copy.source), memory_kind(copy.destination))),
                copy.peers.map(Property::Peers),
                copy.migration.map(|migration| Property::Migration(MigrationCause::name(migration.cause))),
            ];
            known.into_iter().flatten().collect()
        }
        Operation::Memset { bytes, .. } => Vec::from_iter((bytes > 0).then_some(Property::Bytes(bytes))),
        Operation::Graph | Operation::CommandBuffer { .. } => Vec::new(),
    };
    all.extend(work.graph.map(Property::Graph));
    all.extend(
        work.error_bound.filter(|&bound| bound > 0).map(|bound| Property::TimingError(bound.div_ceil(1000))),
    );
    all
}

/// An operator's domain says no more than its colour, and its payload is a sequence number that no two share.
pub fn of_annotation(annotation: &Annotation, is_the_users: bool) -> Vec<Property> {
    let payload = annotation.payload.filter(|_| is_the_users).map(|payload| match payload {
        Payload::U64(number) => number.to_string(),
        Payload::I64(number) => number.to_string(),
        Payload::F64(number) => number.to_string(),
        Payload::U32(number) => number.to_string(),
        Payload::I32(number) => number.to_string(),
        Payload::F32(number) => number.to_string(),
    });
    let known = [
        (is_the_users && annotation.domain != NameId::EMPTY).then_some(Property::Domain(annotation.domain)),
        payload.map(Property::Payload),
        (annotation.fields != [NameId::EMPTY; 2]).then_some(Property::Fields(annotation.fields)),
    ];
    known.into_iter().flatten().collect()
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// An operator's inputs, such as "float[32, 64], Scalar 1". Those of which nothing was recorded are left out.
fn inputs(fields: &mut Map<String, Value>) -> Option<String> {
    let shapes = fields.get("shapes")?.as_array()?.clone();
    let [_, types, values] = ["shapes", "types", "values"].map(|key| fields.remove(key).unwrap_or_default());
    let input = |(at, shape): (usize, &Value)| {
        let [kind, value] = [&types, &values].map(|all| all[at].as_str().unwrap_or_default());
        match shape.to_string().replace(',', ", ") {
            shape if shape == "[]" => format!("{kind} {value}").trim().to_owned(),
            shape => format!("{kind}{shape}"),
        }
    };
    let all: Vec<String> = shapes.iter().enumerate().map(input).filter(|input| !input.is_empty()).collect();
    (!all.is_empty()).then(|| all.join(", "))
}

fn spell_fields(mut fields: Map<String, Value>) -> Vec<(String, String)> {
    let inputs = inputs(&mut fields).map(|inputs| ("Inputs".to_owned(), inputs));
    let others = fields.iter().take(MOST_FIELDS).map(|(key, value)| (key.clone(), plain(value)));
    inputs.into_iter().chain(others).collect()
}

impl Property {
    /// Each term, with its value.
    pub fn spell(&self, trace: &Trace) -> Vec<(String, String)> {
        let sides = |sides: [u32; 3]| sides.map(|side| side.separate_with_commas()).join(" × ");
        let (term, value) = match *self {
            Self::Grid(grid) => ("Grid", sides(grid)),
            Self::Block(block) => ("Block", sides(block)),
            Self::Registers(count) => ("Registers", format!("{count} for each thread")),
            Self::SharedMemory(fixed, dynamic) => {
                let [fixed, dynamic] = [fixed, dynamic].map(|bytes| bytes.separate_with_commas());
                ("Shared memory", format!("{fixed} static + {dynamic} dynamic bytes"))
            }
            Self::LocalMemory(bytes) => {
                ("Local memory", format!("{} for each thread", counted(bytes, "byte")))
            }
            Self::Measured => {
                ("Counters", "It ran alone under counters, so its time is not the usual one".into())
            }
            Self::Bytes(bytes) => ("Bytes", bytes.separate_with_commas()),
            Self::Memory(source, destination) => ("Memory", format!("{source} to {destination}")),
            Self::Peers([source, destination]) => ("Devices", format!("{source} to {destination}")),
            Self::Migration(cause) => ("Cause", cause.into()),
            Self::Stream(id) => ("Stream", id.to_string()),
            Self::Graph(id) => ("Graph", id.to_string()),
            Self::TimingError(micros) => {
                ("Timing", format!("Each end may be wrong by up to {}", time(micros.saturating_mul(1000))))
            }
            Self::Domain(name) => ("Domain", trace.names.text(name).into()),
            Self::Payload(ref number) => ("Payload", number.clone()),
            Self::Returned(result) => ("Returned", result.to_string()),
            Self::Errno(errno) => ("errno", errno.to_string()),
            Self::Fields(names) => {
                let fields = spell_fields(trace.names.fields_of(names));
                let fit = |text: &str| clipped(text, LONGEST_VALUE);
                return fields.iter().map(|(term, value)| (fit(term), fit(value))).collect();
            }
        };
        vec![(term.into(), clipped(&value, LONGEST_VALUE))]
    }
}
