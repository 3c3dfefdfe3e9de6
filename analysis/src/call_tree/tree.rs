//! The tree itself.

use hashbrown::{HashMap, HashSet};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct NodeId(u32);

#[derive(Clone, Copy, Default)]
pub struct Times {
    pub host: u64,
    pub gpu: u64,
    pub idle: u64,
}

impl Times {
    pub fn add(&mut self, more: Self) {
        self.host = self.host.saturating_add(more.host);
        self.gpu = self.gpu.saturating_add(more.gpu);
        self.idle = self.idle.saturating_add(more.idle);
    }
}

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameKind {
    Range,
    Python,
    Module,
    Operator,
    GpuWork,
    Call,
    IdleCause,
}

/// One name, under one chain of others.
pub struct Node {
    parent: NodeId,
    /// Its place in [`CallTree::names`].
    pub name: usize,
    pub calls: u64,
    /// Without the nodes under it.
    pub own: Times,
}

pub struct CallTree {
    /// Each is here once.
    pub names: Vec<String>,
    /// For each of `names`. A name that stands for several things has the kind of the last.
    pub kinds: Vec<NameKind>,
    /// The root is first, and stands for what lies in no range. A node comes after its parent.
    nodes: Vec<Node>,
    places: HashMap<String, usize>,
    children: HashMap<(NodeId, usize), NodeId>,
}

impl CallTree {
    pub(super) const ROOT: NodeId = NodeId(0);

    pub(super) fn empty() -> Self {
        let root = Node { parent: Self::ROOT, name: 0, calls: 0, own: Times::default() };
        Self {
            names: vec![String::new()],
            kinds: vec![NameKind::Range],
            nodes: vec![root],
            places: HashMap::new(),
            children: HashMap::new(),
        }
    }

    pub(super) fn place_of(&mut self, name: String) -> usize {
        *self.places.entry(name).or_insert_with_key(|name| {
            self.names.push(name.clone());
            self.kinds.push(NameKind::Range);
            self.names.len() - 1
        })
    }

    pub(super) fn place_of_kind(&mut self, name: String, kind: NameKind) -> usize {
        let place = self.place_of(name);
        self.kinds[place] = kind;
        place
    }

    pub(super) fn child(&mut self, parent: NodeId, name: usize) -> NodeId {
        *self.children.entry((parent, name)).or_insert_with(|| {
            self.nodes.push(Node { parent, name, calls: 0, own: Times::default() });
            NodeId(self.nodes.len() as u32 - 1)
        })
    }

    pub(super) fn descend(&mut self, from: NodeId, names: impl Iterator<Item = String>) -> NodeId {
        names.fold(from, |parent, name| {
            let name = self.place_of(name);
            self.child(parent, name)
        })
    }

    /// Adds to the calls of a node, and of all around it. A name that recurs gets them once.
    pub(super) fn add_calls_outwards(&mut self, mut id: NodeId, count: u64) {
        let mut seen = HashSet::new();
        while id != Self::ROOT {
            let node = self.node_mut(id);
            node.calls += if seen.insert(node.name) { count } else { 0 };
            id = node.parent;
        }
    }

    pub(super) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }

    /// All but the root.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes[1..]
    }

    /// The node, and then those around it.
    pub fn stack<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        std::iter::successors(Some(node), |node| {
            (node.parent != Self::ROOT).then(|| &self.nodes[node.parent.0 as usize])
        })
    }

    /// The times of each of [`Self::nodes`], with all under it.
    pub fn totals(&self) -> Vec<Times> {
        let mut totals: Vec<Times> = self.nodes.iter().map(|node| node.own).collect();
        for (at, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let total = totals[at];
            totals[node.parent.0 as usize].add(total);
        }
        totals.split_off(1)
    }
}
