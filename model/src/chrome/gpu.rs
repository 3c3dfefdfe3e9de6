//! What an event's arguments say about a GPU: its work, its collectives, and what waited for what.

use bytemuck::{Pod, Zeroable};
use serde::Deserialize;

use super::entry::Loose;
use crate::{
    Collective, Direction, EventRecord, Kernel, MemoryKind, NO_ID, NameId, Names, Operation, SyncType,
    Synchronisation, Transfer,
};

/// The arguments that matter, of every kind of event that is about a GPU.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Arguments<'a> {
    device: Loose<'a>,
    context: Loose<'a>,
    stream: Loose<'a>,
    #[serde(alias = "correlation_id")]
    pub correlation: Loose<'a>,
    bytes: Loose<'a>,
    grid: Loose<'a>,
    block: Loose<'a>,
    #[serde(rename = "registers per thread")]
    registers: Loose<'a>,
    #[serde(rename = "shared memory")]
    shared_bytes: Loose<'a>,
    #[serde(rename = "graph id")]
    graph: Loose<'a>,
    #[serde(rename = "graph node id")]
    graph_node: Loose<'a>,
    #[serde(rename = "fromDevice")]
    from_device: Loose<'a>,
    #[serde(rename = "toDevice")]
    to_device: Loose<'a>,
    #[serde(rename = "inDevice")]
    in_device: Loose<'a>,

    #[serde(rename = "Collective name")]
    collective: Loose<'a>,
    #[serde(rename = "In msg nelems")]
    elements_in: Loose<'a>,
    #[serde(rename = "Out msg nelems")]
    elements_out: Loose<'a>,
    dtype: Loose<'a>,
    #[serde(rename = "Group size")]
    group_size: Loose<'a>,
    #[serde(rename = "Process Group Name")]
    group_name: Loose<'a>,
    #[serde(rename = "Process Group Ranks")]
    group_ranks: Loose<'a>,

    wait_on_stream: Loose<'a>,
    wait_on_cuda_event_record_corr_id: Loose<'a>,

    /// XLA puts all that it knows into one of these, as `key:value` words.
    kernel_details: Loose<'a>,
    memcpy_details: Loose<'a>,
    memset_details: Loose<'a>,
}

const KERNEL: u16 = 0;
const COPY: u16 = 1;
const MEMSET: u16 = 2;

/// A kernel, a copy or a memset.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Work {
    pub start: i64,
    pub end: i64,
    pub correlation: u64,
    pub stream: u64,
    pub graph: u64,
    pub graph_node: u64,
    bytes: u64,
    pub context: u32,
    /// The ordinal, or for XLA the pid that stands for the device.
    pub device: u32,
    name: u32,
    grid: [u32; 3],
    block: [u32; 3],
    registers: u32,
    static_shared_bytes: u32,
    dynamic_shared_bytes: u32,
    peers: [u32; 2],
    kind: u16,
    direction: u16,
    memory: [u16; 2],
}

impl Work {
    pub fn operation(&self) -> Operation {
        let [source, destination] =
            self.memory.map(|kind| MemoryKind::from_number(kind.into()).unwrap_or(MemoryKind::Unknown));
        match self.kind {
            KERNEL => Operation::Kernel(Kernel {
                name: NameId(self.name),
                grid: self.grid,
                block: self.block,
                registers: self.registers,
                static_shared_bytes: self.static_shared_bytes,
                dynamic_shared_bytes: self.dynamic_shared_bytes,
                ..Kernel::default()
            }),
            COPY => Operation::Copy(Transfer {
                bytes: self.bytes,
                direction: Direction::from_number(self.direction.into()).unwrap_or(Direction::Unknown),
                source,
                destination,
                peers: Some(self.peers).filter(|[from, to]| from != to),
                migration: None,
            }),
            _ => Operation::Memset { bytes: self.bytes, value: 0, memory: destination },
        }
    }

    fn with_copy(self, name: &str, memory: [&str; 2]) -> Self {
        use Direction::*;
        const DIRECTIONS: [(&str, &str, Direction); 10] = [
            ("HtoD", "H2D", HostToDevice),
            ("DtoH", "D2H", DeviceToHost),
            ("DtoD", "D2D", DeviceToDevice),
            ("HtoH", "H2H", HostToHost),
            ("PtoP", "P2P", PeerToPeer),
            ("HtoA", "H2A", HostToArray),
            ("AtoH", "A2H", ArrayToHost),
            ("AtoA", "A2A", ArrayToArray),
            ("AtoD", "A2D", ArrayToDevice),
            ("DtoA", "D2A", DeviceToArray),
        ];
        let direction = DIRECTIONS.iter().find(|(torch, xla, _)| name.contains(torch) || name.contains(xla));
        let direction = direction.map_or(Unknown, |found| found.2) as u16;
        Self { kind: COPY, direction, memory: memory.map(memory_kind), ..self }
    }
}

fn memory_kind(word: &str) -> u16 {
    use MemoryKind::*;
    let kind = match word.trim().to_lowercase().replace('_', " ").as_str() {
        "pageable" => Pageable,
        "pinned" => Pinned,
        "device" => Device,
        "array" => Array,
        "managed" => Managed,
        "device static" => DeviceStatic,
        "managed static" => ManagedStatic,
        _ => Unknown,
    };
    kind as u16
}

/// The value of one of XLA's `key:value` words, or nothing.
fn detail<'a>(details: &'a str, key: &str) -> &'a str {
    details.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix(':')).unwrap_or_default()
}

/// By PyTorch's name for a type.
fn element_bytes(dtype: &str) -> u64 {
    match dtype {
        "ComplexDouble" => 16,
        "Double" | "Long" | "UInt64" | "ComplexFloat" => 8,
        "Float" | "Int" | "UInt32" | "ComplexHalf" => 4,
        "Half" | "BFloat16" | "Short" | "UInt16" => 2,
        "Byte" | "Char" | "Bool" => 1,
        _ => dtype.starts_with("Float8").into(),
    }
}

fn id_or_none(id: Loose) -> u64 {
    id.integer().and_then(|id| id.try_into().ok()).unwrap_or(NO_ID)
}

impl Arguments<'_> {
    /// The work of an event of torch.profiler, without its times. `place` is its pid and its tid.
    pub fn torch_work(&self, category: &str, name: &str, place: [Loose; 2], names: &mut Names) -> Work {
        let first = |ids: &[Loose]| ids.iter().find_map(|id| id.integer()).unwrap_or(0).max(0) as u64;
        let work = Work {
            correlation: self.correlation.count(),
            stream: first(&[self.stream, place[1]]),
            graph: self.graph.count(),
            graph_node: self.graph_node.count(),
            bytes: self.bytes.count(),
            context: self.context.count() as u32,
            device: first(&[self.device, self.in_device, place[0]]) as u32,
            peers: [self.from_device, self.to_device].map(|device| device.count() as u32),
            ..Work::default()
        };
        // Such as "Memcpy HtoD (Pageable -> Device)".
        let memory = name.split_once('(').map_or("", |(_, memory)| memory.trim_end_matches(')'));
        match category {
            "gpu_memcpy" | "Memcpy" => {
                work.with_copy(name, memory.split_once("->").unwrap_or_default().into())
            }
            "gpu_memset" | "Memset" => Work { kind: MEMSET, memory: [memory_kind(memory); 2], ..work },
            _ => Work {
                name: names.add(name).0,
                grid: self.grid.sides(),
                block: self.block.sides(),
                registers: self.registers.count() as u32,
                // The file has only the sum of both kinds.
                dynamic_shared_bytes: self.shared_bytes.count() as u32,
                ..work
            },
        }
    }

    /// The work of an event of XLA, if it is one, without its times. `place` is its pid and its tid.
    pub fn xla_work(&self, name: &str, place: [u32; 2], names: &mut Names) -> Option<Work> {
        let details = [self.kernel_details, self.memcpy_details, self.memset_details]
            .into_iter()
            .find(|text| text.is_given())?
            .text();
        let number = |key| detail(&details, key).parse::<u64>().unwrap_or(0);
        let sides = |key| serde_json::from_str(&format!("[{}]", detail(&details, key))).unwrap_or_default();
        let work = Work {
            correlation: self.correlation.count(),
            device: place[0],
            stream: place[1].into(),
            bytes: number("size").max(number("num_bytes")),
            ..Work::default()
        };
        Some(if self.memcpy_details.is_given() {
            work.with_copy(name, ["kind_src", "kind_dst"].map(|key| detail(&details, key)))
        } else if self.memset_details.is_given() {
            Work { kind: MEMSET, memory: [memory_kind(detail(&details, "kind")); 2], ..work }
        } else {
            Work {
                name: names.add(name).0,
                grid: sides("grid"),
                block: sides("block"),
                registers: number("regs") as u32,
                static_shared_bytes: number("static_shared") as u32,
                dynamic_shared_bytes: number("dynamic_shared") as u32,
                ..work
            }
        })
    }

    pub fn collective(&self, names: &mut Names) -> Option<Collective> {
        self.collective.is_given().then(|| Collective {
            name: names.add(&self.collective.text()),
            correlation: self.correlation.count(),
            bytes: self
                .elements_in
                .count()
                .max(self.elements_out.count())
                .saturating_mul(element_bytes(&self.dtype.text())),
            group: names.add(format!("{} {}", self.group_name.text(), self.group_ranks.text()).trim()),
            ranks: self.group_size.count() as u32,
        })
    }

    /// A wait, and the recording of its event if that is known. The id of the recording call stands for the event.
    pub fn synchronisation(&self, name: &str) -> (Synchronisation, Option<EventRecord>) {
        let sync_type = match name {
            "Event Sync" => SyncType::Event,
            "Stream Wait Event" => SyncType::StreamWaitEvent,
            "Stream Sync" => SyncType::Stream,
            "Context Sync" => SyncType::Context,
            _ => SyncType::Unknown,
        };
        let (device, context) = (self.device.count() as u32, self.context.count());
        let (event, correlation) =
            (id_or_none(self.wait_on_cuda_event_record_corr_id), self.correlation.count());
        let record = EventRecord {
            device,
            context,
            stream: id_or_none(self.wait_on_stream),
            correlation: event,
            event,
        };
        let wait = Synchronisation {
            device,
            context,
            stream: id_or_none(self.stream),
            correlation,
            sync_type,
            event,
        };
        (wait, (event != NO_ID).then_some(record))
    }
}
