//! Adds a timeline to a tree.

use std::cmp::Reverse;

use cutrace_model::{NameId, Nanos, StackId, ThreadId, Trace};
use hashbrown::HashMap;

use super::scope::{Role, Scope, kind_of};
use super::tree::{CallTree, NameKind, NodeId};
use crate::diagnosis::words::cut_to_size;
use crate::diagnosis::{Explainer, Ledger};
use crate::intervals::between_edges;
use crate::spelling::Spelling;
use crate::steps::Steps;
use crate::timeline::{MOST_WORKS, PythonTrack, ThreadTrack, TimeSlice, Timeline, Work, WorkName};

/// Code that is nested deeper counts as the code around it.
const DEEPEST: usize = 128;

#[derive(Clone, Copy)]
enum Target {
    /// The place of a name, which goes under whatever is open.
    Name(usize),
    Node(NodeId),
}

type Unit = (Nanos, Nanos, Target);

/// One thread's time, in order and apart, each piece with the innermost node then.
#[derive(Default)]
struct Pieces(Vec<(Nanos, Nanos, NodeId)>);

impl Pieces {
    /// Calls are counted from `counted_from` on.
    fn new(tree: &mut CallTree, mut units: Vec<Unit>, counted_from: Nanos) -> Self {
        units.sort_by_key(|unit| (unit.0, Reverse(unit.1)));
        // Each has its end, its node, and the parent of the names inside it.
        let (mut pieces, mut open, mut reached) =
            (Vec::new(), Vec::<(Nanos, NodeId, NodeId)>::new(), Nanos(i64::MIN));
        for unit in units.into_iter().map(Some).chain([None]) {
            let start = unit.map_or(Nanos(i64::MAX), |unit| unit.0);
            while let Some(&(end, node, _)) = open.last() {
                pieces.extend((reached < end.min(start)).then_some((reached, end.min(start), node)));
                reached = end.min(start);
                if end > start {
                    break;
                }
                open.pop();
            }
            let Some((_, end, target)) = unit.filter(|_| open.len() < DEEPEST) else { continue };
            let (outer_end, _, parent) =
                open.last().copied().unwrap_or((end, CallTree::ROOT, CallTree::ROOT));
            let (node, inner_parent) = match target {
                Target::Name(name) => {
                    let node = tree.child(parent, name);
                    tree.node_mut(node).calls += u64::from(start >= counted_from);
                    (node, node)
                }
                // A forward pass that a checkpoint repeats is no part of the module whose gradient needs it.
                Target::Node(node) => (node, CallTree::ROOT),
            };
            reached = start;
            open.push((end.min(outer_end), node, inner_parent));
        }
        Self(pieces)
    }

    /// Cuts the pieces, and the time between them, at the edges of the user's lines. What lies in a line goes to `child` of its node.
    fn under_lines(&self, track: &ThreadTrack, mut child: impl FnMut(NodeId, NameId) -> NodeId) -> Self {
        let lines = track.nesting.own_frames().iter().map(|line| (line.start, line.end));
        let pieces =
            between_edges(self.0.iter().map(|piece| (piece.0, piece.1)).chain(lines)).map(|(start, end)| {
                let node = self.node_at(start);
                (start, end, track.nesting.own_frame_at(start).map_or(node, |line| child(node, line.name)))
            });
        Self(pieces.filter(|piece| piece.2 != CallTree::ROOT).collect())
    }

    fn from(&self, time: Nanos) -> &[(Nanos, Nanos, NodeId)] {
        &self.0[self.0.partition_point(|piece| piece.1 <= time)..]
    }

    fn node_at(&self, time: Nanos) -> NodeId {
        self.from(time).first().filter(|piece| piece.0 <= time).map_or(CallTree::ROOT, |piece| piece.2)
    }
}

struct Walk<'a> {
    tree: &'a mut CallTree,
    timeline: &'a Timeline<'a>,
    scope: Scope,
    kernel_spelling: Spelling,
    roles: HashMap<NameId, Option<Role<usize>>>,
    /// By thread.
    pieces: Vec<Pieces>,
    leaves: HashMap<Leaf, usize>,
    stacks: HashMap<StackId, NodeId>,
    /// By the node of its launch, and its number.
    graph_nodes: HashMap<(NodeId, u32), NodeId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Leaf {
    Work(WorkName),
    Call(NameId),
    Cause(&'static str),
    Line(NameId),
}

impl Walk<'_> {
    fn units(&mut self, thread: ThreadId) -> Vec<Unit> {
        let Self { tree, timeline, scope, roles, .. } = self;
        let (mut units, mut begun) = (Vec::new(), HashMap::<usize, Vec<Nanos>>::new());
        for range in timeline.thread_track(thread).ranges.iter().filter(|_| timeline.is_chosen(thread)) {
            let role = roles.entry(range.name).or_insert_with(|| {
                let mut place = |name| tree.place_of_kind(cut_to_size(name), kind_of(timeline.trace, range));
                Some(match scope.role(timeline.trace, range)? {
                    Role::Whole(name) => Role::Whole(place(name)),
                    Role::Before(name) => Role::Before(place(name)),
                    Role::After(name) => Role::After(place(name)),
                })
            });
            match *role {
                Some(Role::Whole(name)) => units.push((range.start, range.end, Target::Name(name))),
                Some(Role::Before(name)) => begun.entry(name).or_default().push(range.start),
                Some(Role::After(name)) => {
                    let start =
                        begun.get_mut(&name).and_then(Vec::pop).unwrap_or(timeline.start.min(range.start));
                    units.push((start, range.end, Target::Name(name)));
                }
                None => {}
            }
        }
        // A capture may end inside a module.
        let unended = begun
            .into_iter()
            .filter_map(|(name, starts)| Some((*starts.last()?, timeline.end, Target::Name(name))));
        units.extend(unended);
        units
    }

    /// Each thread's backward operators, each with the node in which its forward one ran.
    fn backward_units(&mut self) -> Vec<Vec<Unit>> {
        let (timeline, mut forward) = (self.timeline, HashMap::new());
        for (thread, track) in timeline.threads() {
            let units = self.units(thread);
            let pieces = Pieces::new(self.tree, units, Nanos(i64::MAX));
            // Operators share a number until one of them needs a gradient, so that one is the last.
            let mut own: Vec<_> = track.sequenced.iter().filter(|operator| !operator.is_backward).collect();
            own.sort_by_key(|operator| operator.start);
            forward.extend(own.into_iter().map(|operator| {
                ((timeline.process_of(thread), operator.number), pieces.node_at(operator.start))
            }));
        }
        let of_thread = |(thread, track): (ThreadId, &ThreadTrack)| {
            let backward = track.sequenced.iter().filter(|operator| operator.is_backward);
            let units = backward.filter_map(|operator| {
                let node = *forward.get(&(timeline.process_of(thread), operator.number))?;
                (node != CallTree::ROOT).then_some((operator.start, operator.end, Target::Node(node)))
            });
            units.collect()
        };
        timeline.threads().map(of_thread).collect()
    }

    fn node_of_stack(&mut self, stack: StackId) -> NodeId {
        let Self { tree, timeline: Timeline { trace, .. }, scope, stacks, .. } = self;
        *stacks.entry(stack).or_insert_with(|| {
            let lines = trace.stacks.get(stack).iter().rev().map(|frame| trace.names.text(frame.function));
            tree.descend(
                CallTree::ROOT,
                lines.filter(|line| scope.has_frame(line)).map(|line| cut_to_size(line.into())),
            )
        })
    }

    /// Stacks do not show how often a line ran, so its calls are those of CUDA and of the OS that it made.
    fn pieces_of_stacks(&mut self, track: &PythonTrack) -> Pieces {
        let mut calls = HashMap::<NodeId, u64>::new();
        for call in track.at_calls.iter().filter(|call| call.start >= self.timeline.start) {
            *calls.entry(self.node_of_stack(call.stack)).or_default() += 1;
        }
        for (node, count) in calls {
            self.tree.add_calls_outwards(node, count);
        }
        let pieces = track.stays.iter().map(|stay| (stay.start, stay.end, self.node_of_stack(stay.stack)));
        Pieces(pieces.filter(|piece| piece.2 != CallTree::ROOT).collect())
    }

    fn pieces_of(&mut self, thread: ThreadId, backward: Vec<Unit>) -> Pieces {
        let (timeline, track) = (self.timeline, self.timeline.thread_track(thread));
        let has_stacks = track.python.has_stacks() && timeline.is_chosen(thread);
        if has_stacks && matches!(self.scope, Scope::PythonFunctions | Scope::OwnPython) {
            return self.pieces_of_stacks(&track.python);
        }
        let units = [self.units(thread), backward].concat();
        let pieces = Pieces::new(self.tree, units, timeline.start);
        if has_stacks && self.scope == Scope::Everything {
            pieces.under_lines(track, |node, line| self.leaf(node, Some(Leaf::Line(line))))
        } else {
            pieces
        }
    }

    /// The node itself, unless the scope has leaves.
    fn leaf(&mut self, node: NodeId, leaf: Option<Leaf>) -> NodeId {
        let (Self { tree, timeline, leaves, kernel_spelling, .. }, Some(leaf)) = (&mut *self, leaf) else {
            return node;
        };
        let name = *leaves.entry(leaf).or_insert_with(|| {
            let (name, kind) = match leaf {
                Leaf::Work(WorkName::Kernel(name)) => {
                    (kernel_spelling.of(timeline.trace, name), NameKind::GpuWork)
                }
                Leaf::Work(WorkName::CommandBuffer(name)) => {
                    (Spelling::Mangled.of(timeline.trace, name), NameKind::GpuWork)
                }
                Leaf::Work(WorkName::Other(name)) => (name.into(), NameKind::GpuWork),
                Leaf::Cause(name) => (name.into(), NameKind::IdleCause),
                Leaf::Line(name) => (timeline.trace.names.text(name).into(), NameKind::Python),
                Leaf::Call(name) => (Spelling::Unversioned.of(timeline.trace, name), NameKind::Call),
            };
            tree.place_of_kind(cut_to_size(name), kind)
        });
        tree.child(node, name)
    }

    fn add_work(&mut self, work: &Work) {
        let node = work
            .launch
            .map_or(CallTree::ROOT, |launch| self.pieces[launch.thread.0 as usize].node_at(launch.start));
        let Self { tree, timeline, scope, graph_nodes, .. } = self;
        let node = timeline.graph_nodes.get(&work.graph_node).map_or(node, |captured| {
            let path = || scope.path_of(timeline.trace, captured).into_iter().map(cut_to_size);
            *graph_nodes.entry((node, work.graph_node)).or_insert_with(|| tree.descend(node, path()))
        });
        let node = self.leaf(node, (self.scope == Scope::Everything).then_some(Leaf::Work(work.name)));
        let nanos = work.end.min(self.timeline.end).since(work.start.max(self.timeline.start));
        let own = &mut self.tree.node_mut(node).own;
        own.gpu = own.gpu.saturating_add(nanos);
    }

    fn add_idle(&mut self, node: NodeId, slice: &TimeSlice, nanos: u64) {
        let outside = (node == CallTree::ROOT).then_some(Leaf::Cause(slice.cause.label()));
        let leaf = slice
            .call
            .map(|call| Leaf::Call(call.name))
            .or(outside)
            .filter(|_| self.scope == Scope::Everything);
        let node = self.leaf(node, leaf);
        let own = &mut self.tree.node_mut(node).own;
        own.idle = own.idle.saturating_add(nanos);
    }
}

impl<'a> Ledger<'a> for Walk<'_> {
    fn add(&mut self, slice: &TimeSlice<'a>, _: Option<&'a Work>) {
        if slice.cause.is_set_apart() {
            return;
        }
        let pieces = slice.thread.map_or(&[][..], |thread| self.pieces[thread.0 as usize].from(slice.start));
        let during = pieces.iter().take_while(|piece| piece.0 < slice.end);
        let shares: Vec<_> = during
            .map(|&(start, end, node)| (node, end.min(slice.end).since(start.max(slice.start))))
            .collect();
        let outside = slice.nanos() - shares.iter().map(|share| share.1).sum::<u64>();
        for (node, nanos) in shares.into_iter().chain((outside > 0).then_some((CallTree::ROOT, outside))) {
            self.add_idle(node, slice, nanos);
        }
    }
}

impl CallTree {
    pub fn of(timeline: &Timeline, steps: Option<&Steps>, scope: Scope) -> Self {
        let mut tree = Self::empty();
        add(&mut tree, timeline, steps, scope, Spelling::Base);
        tree
    }

    /// As of [`Scope::Everything`], but each instance of a kernel's template has a leaf of its own.
    pub fn with_whole_kernel_names(timeline: &Timeline, steps: Option<&Steps>) -> Self {
        let mut tree = Self::empty();
        add(&mut tree, timeline, steps, Scope::Everything, Spelling::Demangled);
        tree
    }

    /// Of all that passes the trace's filter, in bounded memory.
    pub fn of_trace(trace: &Trace, scope: Scope) -> Self {
        let mut tree = Self::empty();
        Timeline::read_in_parts(trace, None, MOST_WORKS, &mut |timeline| {
            add(&mut tree, &timeline, Steps::find(&timeline).as_ref(), scope, Spelling::Base);
        });
        tree
    }
}

fn add(
    tree: &mut CallTree,
    timeline: &Timeline,
    steps: Option<&Steps>,
    scope: Scope,
    kernel_spelling: Spelling,
) {
    let (roles, pieces, leaves, stacks, graph_nodes) = Default::default();
    let mut walk =
        Walk { tree, timeline, scope, kernel_spelling, roles, pieces, leaves, stacks, graph_nodes };
    let mut backward = if scope == Scope::Modules { walk.backward_units() } else { Vec::new() }.into_iter();
    for (thread, _) in timeline.threads() {
        let pieces = walk.pieces_of(thread, backward.next().unwrap_or_default());
        for &(start, end, node) in &pieces.0 {
            let own = &mut walk.tree.node_mut(node).own;
            own.host = own.host.saturating_add(end.min(timeline.end).since(start.max(timeline.start)));
        }
        walk.pieces.push(pieces);
    }
    if scope != Scope::Everything
        && walk.pieces.iter().all(|pieces| pieces.0.is_empty())
        && timeline.graph_nodes.is_empty()
    {
        return;
    }
    let explainer = Explainer::new(timeline, steps);
    for gpu_track in timeline.gpu_tracks.values() {
        for work in gpu_track.works.iter().filter(|work| timeline.has_process(work.process)) {
            walk.add_work(work);
        }
        explainer.explain_gpu(gpu_track, timeline.start, timeline.end, &mut walk);
    }
}
