//! What the observing threads send to the collector's, and the records that each observation becomes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cutrace_ffi::python;
use cutrace_ffi::wire::record::to_fields;
use cutrace_ffi::wire::session::Source;
use cutrace_format::block::FULL_BLOCK_BYTES;
use cutrace_format::columns::Columns;
use cutrace_format::observed::{self, CompetingThread, Metric, Quantity, Stack};
use hashbrown::HashMap;

use super::python_stack::PythonStack;
use crate::diagnostics::{self, Finding};
use crate::stream::Stream;

/// The frame that stands for all those past the end of a stack that is cut short.
pub const CUT: &str = "[cut]";

pub struct Frame {
    pub function: Box<str>,
    pub module: Arc<str>,
}

/// The leading number of a variant is its time.
pub enum Observation {
    Switches(Vec<(u64, observed::Switch)>),
    /// No thread's state is known from here on, until its next switch.
    Gap(u64),
    Usage(u64, observed::Usage),
    /// With the name of a backtrace's call, and that of the thread.
    Stack {
        time: u64,
        stack: observed::Stack,
        call: Option<&'static str>,
        thread: Arc<str>,
        frames: Vec<Arc<Frame>>,
    },
    /// Every sample of a thread from `start` to `end` had this stack.
    Python {
        pid: u32,
        tid: u32,
        start: u64,
        end: u64,
        stack: Arc<PythonStack>,
    },
    Metric {
        time: u64,
        device: u32,
        uuid: Arc<str>,
        quantity: Quantity,
        value: u64,
    },
    GpuCounter {
        start: u64,
        end: u64,
        device: u32,
        uuid: Arc<str>,
        name: String,
        value: f64,
    },
    /// A thread that may have no ring and no sample to make it known.
    Thread {
        time: u64,
        pid: u32,
        tid: u32,
        name: String,
    },
    CompetingThread(u64, observed::CompetingThread, String),
    Lost(u64, Source, u64),
    Finding(Finding),
}

/// Turns observations into blocks of the file.
#[derive(Default)]
pub struct Encoder {
    /// The records without stacks, and those with.
    columns: [Columns; 2],
    /// The threads that this block of stacks has named, by tid.
    named: HashMap<u64, Arc<str>>,
    python_stack_count: u64,
}

impl Encoder {
    pub fn add(&mut self, observation: Observation, stream: &mut Stream) {
        let [plain, stacks] = &mut self.columns;
        match observation {
            Observation::Finding(finding) => stream.log(None, finding),
            _ if !stream.is_on() => {}
            Observation::Switches(all) => {
                stream.tally_mut().events[Source::Sched as usize] += all.len() as u64;
                for (time, switch) in &all {
                    plain.push(observed::Kind::Switch as u8, *time, to_fields(switch));
                }
            }
            Observation::Gap(time) => plain.push(observed::Kind::Gap as u8, time, &[]),
            Observation::Thread { time, pid, tid, name } => {
                let name = stream.writer().name(name.as_bytes());
                stacks.push(observed::Kind::Thread as u8, time, &[pid.into(), tid.into(), name]);
            }
            Observation::Usage(time, usage) => {
                stream.tally_mut().events[Source::Sched as usize] += 1;
                plain.push(observed::Kind::Usage as u8, time, to_fields(&usage));
            }
            Observation::Stack { time, stack, call, thread, frames } => {
                if self.named.insert(stack.tid, thread.clone()).is_none_or(|old| old != thread) {
                    stacks.push(
                        observed::Kind::Thread as u8,
                        time,
                        &[stack.pid, stack.tid, stream.writer().name(thread.as_bytes())],
                    );
                }
                let stack =
                    Stack { name: stream.writer().name(call.unwrap_or_default().as_bytes()), ..stack };
                let mut fields = bytemuck::cast_slice(&[stack]).to_vec();
                fields.extend(
                    frames
                        .iter()
                        .flat_map(|frame| [&*frame.function, &frame.module])
                        .map(|text| stream.writer().name(text.as_bytes())),
                );
                let (kind, source) = if call.is_some() {
                    (observed::Kind::Backtrace as u8, Source::Backtrace)
                } else {
                    (observed::Kind::Sample as u8, Source::Sample)
                };
                stream.tally_mut().events[source as usize] += 1;
                stacks.push(kind, time, &fields);
            }
            Observation::Python { pid, tid, start, end, stack } => {
                let record = observed::PythonStack {
                    pid: pid.into(),
                    tid: tid.into(),
                    frames: 0,
                    duration: end - start,
                    call: 0,
                };
                self.add_python(observed::Kind::PythonSamples, start, record, &stack, stream);
            }
            Observation::Metric { time, device, uuid, quantity, value } => {
                stream.tally_mut().events[Source::Metric as usize] += 1;
                let metric = Metric {
                    device: device.into(),
                    uuid: stream.writer().name(uuid.as_bytes()),
                    quantity: quantity as u64,
                    value,
                };
                plain.push(observed::Kind::Metric as u8, time, to_fields(&metric));
            }
            Observation::GpuCounter { start, end, device, uuid, name, value } => {
                stream.tally_mut().events[Source::Metric as usize] += 1;
                let [uuid, name] = [&*uuid, &name].map(|text| stream.writer().name(text.as_bytes()));
                let (device, duration, value) = (device.into(), end - start, value.to_bits());
                let counter = observed::GpuCounter { device, uuid, name, value, duration };
                plain.push(observed::Kind::GpuCounter as u8, start, to_fields(&counter));
            }
            Observation::CompetingThread(time, rival, name) => {
                plain.push(
                    observed::Kind::CompetingThread as u8,
                    time,
                    to_fields(&CompetingThread { name: stream.writer().name(name.as_bytes()), ..rival }),
                );
            }
            Observation::Lost(time, source, lost) => {
                if source == Source::Sched {
                    plain.push(observed::Kind::Gap as u8, time, &[]);
                }
                stream.log(None, diagnostics::observing::lost(source));
                stream.count_lost(0, source, lost);
            }
        }
        self.flush_if_full(stream);
    }

    /// Gives `record` the number of the stack, whose frames are stored first if this segment lacks them.
    pub fn add_python(
        &mut self,
        kind: observed::Kind,
        time: u64,
        record: observed::PythonStack,
        stack: &PythonStack,
        stream: &mut Stream,
    ) {
        if stack.lines.is_empty() {
            return;
        }
        let ([number, stored_in], segment) = (&stack.stored, stream.writer().first_name_of_segment);
        if stored_in.swap(segment, Relaxed) != segment {
            self.python_stack_count += 1;
            number.store(self.python_stack_count, Relaxed);
            let texts = [python::MODULE].into_iter().chain(stack.lines.iter().map(|line| &**line));
            let names = texts.take(1 + python::MOST_FRAMES).map(|text| stream.writer().name(text.as_bytes()));
            let fields: Vec<u64> = [self.python_stack_count].into_iter().chain(names).collect();
            self.columns[1].push(observed::Kind::PythonFrames as u8, time, &fields);
        }
        let record = observed::PythonStack { frames: number.load(Relaxed), ..record };
        self.columns[1].push(kind as u8, time, to_fields(&record));
        stream.tally_mut().events[Source::Python as usize] += 1;
        self.flush_if_full(stream);
    }

    fn flush_if_full(&mut self, stream: &mut Stream) {
        if self.columns.iter().any(|columns| columns.bytes() >= FULL_BLOCK_BYTES) {
            self.flush(stream);
        }
    }

    pub fn flush(&mut self, stream: &mut Stream) {
        self.named.clear();
        for (columns, has_stacks) in
            self.columns.iter_mut().zip([false, true]).filter(|(columns, _)| columns.bytes() > 0)
        {
            stream.writer().observed(has_stacks, std::mem::take(columns));
        }
    }
}
