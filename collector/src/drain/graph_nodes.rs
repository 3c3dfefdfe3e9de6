//! Where each node of a CUDA graph was captured. A segment is told of a node only when the node's work comes, since a
//! server captures far more graphs than one window replays.

use std::cell::Cell;
use std::rc::Rc;

use cutrace_ffi::calls::RangeClass;
use cutrace_ffi::wire::gpu::GraphNode;
use cutrace_ffi::wire::record::MAX_NAME_BYTES;
use cutrace_format::writer::TraceWriter;
use hashbrown::HashMap;

use super::names::Name;
use super::open_ranges::OpenRange;
use crate::observe::PythonStack;

/// A program that captures without end must not use up our memory. Later nodes have no place.
const MOST_NODES: usize = 1 << 20;
const MOST_TEXT_BYTES: usize = 64 << 20;

struct Node {
    /// The ranges, the operators, the modules and the Python stack.
    place: [Rc<Name>; 4],
    /// The first name of the segment that has it, or 0.
    stored_in: Cell<u64>,
}

#[derive(Default)]
pub struct GraphNodes {
    /// By CUPTI's id.
    nodes: HashMap<u64, Node>,
    texts: HashMap<Box<[u8]>, Rc<Name>>,
    text_bytes: usize,
}

/// One on each line, the outermost first. Too many lose the outermost.
fn joined<'a>(innermost_first: impl Iterator<Item = &'a [u8]>) -> Box<[u8]> {
    let mut len = 0;
    let fits = |name: &&[u8]| {
        len += name.len() + 1;
        len <= MAX_NAME_BYTES
    };
    let mut names: Vec<&[u8]> = innermost_first.take_while(fits).collect();
    names.reverse();
    names.join(&b'\n').into()
}

impl GraphNodes {
    /// `open` are the ranges of the capturing thread, the outermost first.
    pub fn captured(&mut self, id: u64, open: &[&OpenRange], stack: &PythonStack) {
        // The copies that an instantiation makes are reported as new nodes too.
        if self.nodes.contains_key(&id) || self.text_bytes > MOST_TEXT_BYTES {
            return;
        }
        let place_of = |range: &OpenRange| {
            let domain = range.domain.as_ref().map(|domain| &*domain.text);
            let own = [RangeClass::OPERATORS, RangeClass::MODULES]
                .iter()
                .position(|own| domain == Some(own.as_bytes()));
            own.map_or(0, |at| at + 1)
        };
        let [ranges, operators, modules] = [0, 1, 2].map(|at| {
            joined(open.iter().rev().filter(|range| place_of(range) == at).map(|range| &*range.name.text))
        });
        let stack = joined(stack.lines.iter().map(|line| line.as_bytes()));
        let place = [ranges, operators, modules, stack].map(|text| self.intern(text));
        self.add(id, place);
    }

    pub fn cloned(&mut self, id: u64, original: u64) {
        if let Some(original) = self.nodes.get(&original) {
            self.add(id, original.place.clone());
        }
    }

    fn intern(&mut self, text: Box<[u8]>) -> Rc<Name> {
        let entry = self.texts.entry(text).or_insert_with_key(|text| {
            self.text_bytes += text.len();
            Rc::new(Name::new(text.clone(), false))
        });
        entry.clone()
    }

    fn add(&mut self, id: u64, place: [Rc<Name>; 4]) {
        if self.nodes.len() < MOST_NODES {
            self.nodes.insert(id, Node { place, stored_in: Cell::new(0) });
        }
    }

    /// The record of a node whose place is known, unless this segment has had it.
    #[inline]
    pub fn take_record(&self, id: u64, writer: &mut TraceWriter) -> Option<GraphNode> {
        let (node, segment) = (self.nodes.get(&id)?, writer.first_name_of_segment);
        (node.stored_in.replace(segment) != segment).then(|| {
            let [ranges, operators, modules, stack] = node.place.each_ref().map(|name| name.stored(writer));
            GraphNode { ranges, operators, modules, stack, node: id }
        })
    }
}
