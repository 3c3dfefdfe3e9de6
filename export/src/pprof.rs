//! The profile format of pprof, which many viewers of flame graphs read. The numbers are those of its profile.proto.

use std::io::{self, Write};

use cutrace_analysis::call_tree::{CallTree, Scope};
use cutrace_analysis::diagnosis::words::cut_to_size;
use cutrace_model::{Detail, Frame, StackId, Trace};
use flate2::Compression;
use flate2::write::GzEncoder;
use hashbrown::HashMap;
use prost::Message;

/// Each sample has these values.
const VALUES: [(&str, &str); 4] =
    [("samples", "count"), ("host", "nanoseconds"), ("gpu", "nanoseconds"), ("gpu_idle", "nanoseconds")];

/// Two that are encoded one after the other read as one, so each item is written by itself.
#[derive(Message)]
pub struct Profile {
    #[prost(message, repeated, tag = "1")]
    pub value_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    pub locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    pub functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    pub strings: Vec<String>,
    #[prost(int64, tag = "10")]
    pub duration: i64,
    #[prost(uint64, tag = "14")]
    pub default_value_type: u64,
}

#[derive(Message)]
pub struct ValueType {
    #[prost(uint64, tag = "1")]
    pub name: u64,
    #[prost(uint64, tag = "2")]
    pub unit: u64,
}

#[derive(Message)]
pub struct Sample {
    /// The innermost is first.
    #[prost(uint64, repeated, tag = "1")]
    pub locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    pub values: Vec<i64>,
}

#[derive(Message)]
pub struct Location {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(message, repeated, tag = "4")]
    pub lines: Vec<Line>,
}

#[derive(Message)]
pub struct Line {
    #[prost(uint64, tag = "1")]
    pub function: u64,
}

#[derive(Message)]
pub struct Function {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub name: u64,
    #[prost(uint64, tag = "4")]
    pub file: u64,
}

struct Writer<W: Write> {
    out: GzEncoder<W>,
    string_count: u64,
    /// Whether some sample has each value.
    has_values: [bool; 4],
}

impl<W: Write> Writer<W> {
    fn write(&mut self, part: Profile) -> io::Result<()> {
        self.out.write_all(&part.encode_to_vec())
    }

    fn string(&mut self, text: &str) -> io::Result<u64> {
        self.write(Profile { strings: vec![text.into()], ..Profile::default() })?;
        self.string_count += 1;
        Ok(self.string_count - 1)
    }

    /// A function and its location have the id of its name.
    fn location(&mut self, name: &str, file: &str) -> io::Result<u64> {
        let (id, file) = (self.string(name)?, if file.is_empty() { 0 } else { self.string(file)? });
        let (locations, functions) = (
            vec![Location { id, lines: vec![Line { function: id }] }],
            vec![Function { id, name: id, file }],
        );
        self.write(Profile { locations, functions, ..Profile::default() }).map(|()| id)
    }

    fn sample(&mut self, locations: Vec<u64>, values: [u64; 4]) -> io::Result<()> {
        self.has_values = std::array::from_fn(|at| self.has_values[at] || values[at] > 0);
        let values = values.map(|value| value.min(i64::MAX as u64) as i64).into();
        self.write(Profile { samples: vec![Sample { locations, values }], ..Profile::default() })
    }

    fn ranges(&mut self, trace: &Trace) -> io::Result<()> {
        let tree = CallTree::of_trace(trace, Scope::Everything);
        let ids: Vec<u64> =
            tree.names.iter().map(|name| self.location(name, "")).collect::<Result<_, _>>()?;
        for node in tree.nodes().iter().filter(|node| node.own.host | node.own.gpu | node.own.idle != 0) {
            self.sample(
                tree.stack(node).map(|node| ids[node.name]).collect(),
                [0, node.own.host, node.own.gpu, node.own.idle],
            )?;
        }
        Ok(())
    }

    fn cpu_samples(&mut self, trace: &Trace) -> io::Result<()> {
        let (mut counts, mut ids) =
            (std::collections::BTreeMap::<StackId, u64>::new(), HashMap::<Frame, u64>::new());
        trace.for_each_event(|event| {
            if let Detail::Sample { stack, .. } = event.detail {
                *counts.entry(stack).or_default() += 1;
            }
        });
        for (stack, count) in counts {
            let frames = trace.stacks.get(stack);
            for &frame in frames {
                if !ids.contains_key(&frame) {
                    let name = cut_to_size(trace.names.text(frame.function).into());
                    ids.insert(frame, self.location(&name, &trace.names.text(frame.module))?);
                }
            }
            self.sample(frames.iter().map(|frame| ids[frame]).collect(), [count, 0, 0, 0])?;
        }
        Ok(())
    }
}

pub fn write(trace: &Trace, out: impl Write) -> io::Result<()> {
    let mut writer =
        Writer { out: GzEncoder::new(out, Compression::fast()), string_count: 0, has_values: [false; 4] };
    writer.string("")?;
    let mut value_types = Vec::new();
    for (name, unit) in VALUES {
        value_types.push(ValueType { name: writer.string(name)?, unit: writer.string(unit)? });
    }
    writer.ranges(trace)?;
    writer.cpu_samples(trace)?;
    // A viewer opens with the GPU's time, or else the samples, or else the host's time.
    let shown = [2, 0].into_iter().find(|&at| writer.has_values[at]).unwrap_or(1);
    let (default_value_type, duration) = (value_types[shown].name, trace.duration.since(trace.start) as i64);
    writer.write(Profile { value_types, default_value_type, duration, ..Profile::default() })?;
    writer.out.finish().map(drop)
}
