//! What an image has said that outlives the moment: a capture that starts later is told it again.

use std::collections::BTreeMap;
use std::rc::Rc;

use cutrace_ffi::wire::record::{Kind, Label, Labelled, to_fields};
use cutrace_format::block::{EventsOf, FULL_BLOCK_BYTES};
use cutrace_format::columns::Columns;
use cutrace_format::writer::{Audience, TraceWriter};

use super::gpu::GpuContext;
use super::graph_nodes::GraphNodes;
use super::names::Name;
use super::open_ranges::StartedRanges;
use super::pending::Pending;
use super::tids::Tids;

/// A program may name every CUDA event that it makes.
const MOST_LABELS: usize = 1 << 16;

pub struct Labelling {
    pub owner: EventsOf,
    pub ticks: u64,
    pub name: Rc<Name>,
    pub domain: Rc<Name>,
}

#[derive(Default)]
pub struct Context {
    /// By what is named, its id, and the domain.
    labels: BTreeMap<(Labelled, u64, Box<[u8]>), Labelling>,
    pub started: StartedRanges,
    pub gpu: GpuContext,
    pub graph_nodes: GraphNodes,
    pub pending: Pending,
    /// How many calls for input or output have returned.
    pub io_calls: u64,
    /// `None` unless the process is in another PID namespace.
    pub tids: Option<Tids>,
}

impl Context {
    pub fn new(tids: Option<Tids>) -> Self {
        Self { tids, ..Self::default() }
    }

    pub fn label(&mut self, labelled: Labelled, id: u64, labelling: Labelling) {
        let key = (labelled, id, labelling.domain.text.clone());
        let is_newer =
            self.labels.get(&key).map_or(self.labels.len() < MOST_LABELS, |old| old.ticks <= labelling.ticks);
        if is_newer && labelled != Labelled::DestroyedDomain {
            self.labels.insert(key, labelling);
        }
    }

    pub fn forget_thread(&mut self, tid: u32, ended_before: u64) {
        for labelled in [Labelled::OsThread, Labelled::NvtxThread, Labelled::InheritedThreadName] {
            let key = (labelled, tid.into(), Box::default());
            if self.labels.get(&key).is_some_and(|label| label.ticks < ended_before) {
                self.labels.remove(&key);
            }
        }
    }

    pub fn write(&self, image: u32, with_ranges: bool, writer: &mut TraceWriter) {
        for note in self.gpu.notes(image) {
            writer.note_for(Audience::Context, &note);
        }
        let mut blocks = Blocks::default();
        for (&(labelled, id, _), Labelling { owner, ticks, name, domain }) in &self.labels {
            let label = Label {
                name: name.stored(writer),
                domain: domain.stored(writer),
                labelled: labelled as u64,
                id,
            };
            blocks.of(*owner, writer).push(Kind::Label as u8, *ticks, to_fields(&label));
        }
        for (owner, range) in self.started.open.values().filter(|_| with_ranges) {
            range.store(Kind::RangeStart, blocks.of(*owner, writer), writer);
        }
        // Any thread will do, since only the start says whose range it is.
        if let Some(&(owner, _)) = blocks.0.values().next().filter(|_| with_ranges) {
            for (id, ticks) in self.started.early_ends() {
                blocks.of(owner, writer).push(Kind::RangeEnd as u8, ticks, &[id]);
            }
        }
        for (owner, columns) in blocks.0.into_values() {
            writer.events(Audience::Context, owner, columns);
        }
    }
}

/// The blocks that are being filled, by thread.
#[derive(Default)]
struct Blocks(BTreeMap<u32, (EventsOf, Columns)>);

impl Blocks {
    fn of(&mut self, owner: EventsOf, writer: &mut TraceWriter) -> &mut Columns {
        let (owner, columns) = self.0.entry(owner.thread).or_insert((owner, Columns::default()));
        if columns.bytes() >= FULL_BLOCK_BYTES {
            writer.events(Audience::Context, *owner, std::mem::take(columns));
        }
        columns
    }
}
