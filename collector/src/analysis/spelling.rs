//! How reports spell the names of kernels, calls and kinds of memory.

use hashbrown::HashMap;

use crate::model::{Direction, MemoryKind, NameId, Operation, Trace, base_name, demangle};

/// What stands for a graph that was timed as a whole, wherever a kernel's name would.
pub const WHOLE_GRAPH: &str = "[CUDA graph]";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Spelling {
    Demangled,
    Base,
    Mangled,
    /// A call of the runtime, without a version such as `_v7000`.
    Unversioned,
}

impl Spelling {
    pub fn of(self, name: &str) -> String {
        match self {
            _ if name.is_empty() => "(unnamed)".into(),
            Self::Demangled => demangle(name),
            Self::Base => base_name(name),
            Self::Mangled => name.into(),
            Self::Unversioned => match name.rsplit_once("_v") {
                Some((stem, version)) if version.len() >= 4 && version.parse::<u32>().is_ok() => stem.into(),
                _ => name.into(),
            },
        }
    }
}

/// Gives one id to all names that are spelled alike.
#[derive(Default)]
pub struct Alike {
    by_name: HashMap<NameId, NameId>,
    by_text: HashMap<String, NameId>,
}

impl Alike {
    pub fn first(&mut self, trace: &Trace, name: NameId, spelling: Spelling) -> NameId {
        *self
            .by_name
            .entry(name)
            .or_insert_with(|| *self.by_text.entry(spelling.of(trace.names.get(name))).or_insert(name))
    }
}

/// `None` for a kernel or a graph.
pub fn memory_operation(operation: &Operation) -> Option<&'static str> {
    Some(match operation {
        Operation::Kernel(_) | Operation::Graph => return None,
        Operation::Memset { .. } => "[CUDA memset]",
        Operation::Copy(copy) => match copy.direction {
            Direction::Unknown => "[CUDA memcpy Unknown]",
            Direction::HostToDevice => "[CUDA memcpy Host-to-Device]",
            Direction::DeviceToHost => "[CUDA memcpy Device-to-Host]",
            Direction::HostToArray => "[CUDA memcpy Host-to-Array]",
            Direction::ArrayToHost => "[CUDA memcpy Array-to-Host]",
            Direction::ArrayToArray => "[CUDA memcpy Array-to-Array]",
            Direction::ArrayToDevice => "[CUDA memcpy Array-to-Device]",
            Direction::DeviceToArray => "[CUDA memcpy Device-to-Array]",
            Direction::DeviceToDevice => "[CUDA memcpy Device-to-Device]",
            Direction::HostToHost => "[CUDA memcpy Host-to-Host]",
            Direction::PeerToPeer => "[CUDA memcpy Peer-to-Peer]",
        },
    })
}

pub fn memory_kind(kind: MemoryKind) -> &'static str {
    ["Unknown", "Pageable", "Pinned", "Device", "Array", "Managed", "Device Static", "Managed Static"]
        [kind as usize]
}
