//! The rows of the timeline, and what each is called.

use std::collections::BTreeMap;
use std::io;

use hashbrown::{HashMap, HashSet};

use super::packets::Packets;
use super::proto::{self, Counter, Process, Thread, Track};
use cutrace_analysis::queues::QueueNames;
use cutrace_analysis::spelling::memory_kind;
use cutrace_model::{CounterSample, GpuId, Image, ImageId, MemoryKind, NameId, Quantity, ThreadNames, Trace};

/// Linux gives no pid or tid above this.
const FIRST_SPARE_ID: u32 = 1 << 22;

/// What a group of records has in common. With the process, it makes a row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Row {
    Thread {
        tid: u32,
    },
    Stream {
        gpu: GpuId,
        context: u64,
        stream: u64,
    },
    /// A queue of Vulkan, with its command buffers and their spans.
    Queue {
        gpu: GpuId,
        queue: u64,
    },
    /// A thread's ranges, as the GPU ran them.
    Projection {
        gpu: GpuId,
        tid: u32,
    },
    /// A track beside a thread, such as its state or its samples.
    Beside {
        tid: u32,
        what: &'static str,
    },
    /// A track about the whole process, or the whole machine.
    Named {
        what: &'static str,
    },
    /// The moves of unified memory to and from a GPU.
    Migrations {
        gpu: GpuId,
    },
    /// An NVTX counter. The sample's value is 0.
    Counter(CounterSample),
    Metric {
        device: u32,
        quantity: Quantity,
    },
    GpuCounter {
        device: u32,
        name: NameId,
    },
    /// A counter of allocated memory. Host memory has no GPU.
    Memory {
        gpu: Option<GpuId>,
        kind: u8,
    },
}

pub struct Group {
    pub row: Row,
    /// The last image that had a record here.
    pub image: ImageId,
    pub is_approximate: bool,
    /// The handle by which the program knew the stream.
    pub handle: Option<u64>,
}

pub struct Tracks<'a> {
    trace: &'a Trace,
    pub groups: Vec<Group>,
    by_row: HashMap<(u32, Row), u32>,
    /// The last two that were asked for. Work takes turns with its launch.
    recent: [Option<(ImageId, Row, u32)>; 2],
    pub thread_names: ThreadNames,
    /// The names that the program gave its streams, by process and handle.
    pub stream_names: HashMap<(u32, u64), NameId>,
    pub queue_names: QueueNames,
    /// The uuid of each process's track, and the pid that it was given.
    processes: HashMap<u32, (u64, u32)>,
    last_images: BTreeMap<u32, &'a Image>,
    taken_ids: HashSet<u32>,
}

impl<'a> Tracks<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self {
            trace,
            groups: Vec::new(),
            by_row: HashMap::new(),
            recent: [None; 2],
            thread_names: ThreadNames::default(),
            stream_names: HashMap::new(),
            queue_names: QueueNames::default(),
            processes: HashMap::new(),
            last_images: trace.processes(),
            taken_ids: HashSet::new(),
        }
    }

    #[inline]
    pub fn group(&mut self, image: ImageId, row: Row) -> u32 {
        let known = self
            .recent
            .iter()
            .flatten()
            .find(|recent| recent.0 == image && recent.1 == row)
            .map(|recent| recent.2);
        known.unwrap_or_else(|| self.find_group(image, row))
    }

    fn find_group(&mut self, image: ImageId, row: Row) -> u32 {
        let id = *self.by_row.entry((self.trace.image(image).process, row)).or_insert_with(|| {
            self.groups.push(Group { row, image, is_approximate: false, handle: None });
            self.groups.len() as u32 - 1
        });
        let group = &mut self.groups[id as usize];
        group.image = group.image.max(image);
        self.recent = [Some((image, row, id)), self.recent[0]];
        id
    }

    /// The pid or tid itself if it is free, or else a spare one. Perfetto would take two processes or threads with
    /// one id, such as those of two hosts, for one.
    fn distinct(&mut self, id: u32) -> u32 {
        if id != 0 && id < FIRST_SPARE_ID && self.taken_ids.insert(id) {
            return id;
        }
        let spare = FIRST_SPARE_ID + self.taken_ids.len() as u32;
        self.taken_ids.insert(spare);
        spare
    }

    fn process(&mut self, packets: &mut Packets, image: ImageId) -> io::Result<(u64, u32)> {
        let (trace, process) = (self.trace, self.trace.image(image).process);
        if let Some(&known) = self.processes.get(&process) {
            return Ok(known);
        }
        let image = self.last_images[&process];
        let pid = self.distinct(image.pid);
        let name = [
            image.rank.map(|rank| format!("rank {rank}:")),
            Some(image.name.clone()),
            (image.host != trace.session.host).then(|| format!("on {}", image.host)),
            (pid != image.pid).then(|| format!("(pid {})", image.pid)),
        ];
        let name = name.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let uuid = packets.add_track(Track {
            process: Some(Process { pid, command: image.command.clone(), name }),
            ..Track::default()
        })?;
        self.processes.insert(process, (uuid, pid));
        Ok((uuid, pid))
    }

    fn thread_name(&self, image: ImageId, tid: u32) -> &'a str {
        Some(self.trace.names.get(self.thread_names.of_tid(image, tid)))
            .filter(|name| !name.is_empty())
            .unwrap_or(&self.trace.image(image).name)
    }

    /// Writes the group's own track, or with a `suffix`, one beside it.
    pub fn add(&mut self, packets: &mut Packets, group: u32, suffix: &str) -> io::Result<u64> {
        let Group { row, image, is_approximate, handle } = self.groups[group as usize];
        let trace = self.trace;
        let (parent, pid) = self.process(packets, image)?;
        let (name, counter) = match row {
            Row::Thread { tid } if suffix.is_empty() => {
                let shown = if tid == trace.image(image).pid { pid } else { self.distinct(tid) };
                let name = self.thread_name(image, tid);
                let name = if shown == tid { name.into() } else { format!("{name} (tid {tid})") };
                return packets
                    .add_track(Track { thread: Some(Thread { pid, tid: shown, name }), ..Track::default() });
            }
            Row::Thread { tid } => (format!("{} {tid}", self.thread_name(image, tid)), None),
            Row::Stream { gpu, stream, .. } => {
                let named =
                    handle.and_then(|handle| self.stream_names.get(&(trace.image(image).process, handle)));
                let named = named.map_or(String::new(), |&name| format!(": {}", trace.names.get(name)));
                (
                    format!(
                        "GPU {} stream {stream}{named}{}",
                        gpu.0,
                        if is_approximate { " (approximate)" } else { "" }
                    ),
                    None,
                )
            }
            Row::Queue { gpu, queue } => {
                let queue = self.queue_names.title(trace, trace.image(image).process, queue);
                (format!("GPU {} {queue}", gpu.0), None)
            }
            Row::Projection { gpu, tid } => {
                (format!("GPU {} ranges of {} {tid}", gpu.0, self.thread_name(image, tid)), None)
            }
            Row::Beside { tid, what } => (format!("{} {tid}: {what}", self.thread_name(image, tid)), None),
            Row::Named { what } => (what.into(), None),
            Row::Migrations { gpu } => (format!("GPU {} unified memory", gpu.0), None),
            Row::Counter(counter) => {
                let unit_name = trace.names.text(counter.unit).into();
                (counter_title(trace, counter), Some(Counter { unit_name, ..Counter::default() }))
            }
            Row::Metric { device, quantity } => {
                let unit = if quantity == Quantity::Memory { proto::UNIT_BYTES } else { 0 };
                (format!("Device {device} {}", quantity.name()), Some(Counter { unit, ..Counter::default() }))
            }
            Row::GpuCounter { device, name } => {
                (format!("Device {device} {}", trace.names.text(name)), Some(Counter::default()))
            }
            Row::Memory { gpu, kind } => {
                let kind = memory_kind(MemoryKind::from_number(kind.into()).unwrap_or(MemoryKind::Unknown))
                    .to_lowercase();
                // What was allocated before the part that is shown is not known.
                let is_partial = trace.window.opened_by.is_some() || trace.filter.is_some();
                let place = gpu.map_or("Host".into(), |gpu| format!("GPU {}", gpu.0));
                (
                    format!("{place} {kind} memory{}", if is_partial { " (change)" } else { "" }),
                    Some(Counter { unit: proto::UNIT_BYTES, ..Counter::default() }),
                )
            }
        };
        packets.add_track(Track {
            name: Some(name + suffix),
            parent: Some(parent),
            counter,
            ..Track::default()
        })
    }
}

/// Such as "io: queue depth (disk 0, change)".
fn counter_title(trace: &Trace, counter: CounterSample) -> String {
    let [domain, name, scope] =
        [counter.domain, counter.name, counter.scope].map(|name| trace.names.text(name));
    let title = if domain.is_empty() { name.into() } else { format!("{domain}: {name}") };
    let remarks = [&*scope, if counter.is_delta != 0 { "change" } else { "" }];
    let remarks: Vec<&str> = remarks.into_iter().filter(|remark| !remark.is_empty()).collect();
    if remarks.is_empty() { title } else { format!("{title} ({})", remarks.join(", ")) }
}
