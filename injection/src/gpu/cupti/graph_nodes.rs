//! Tells the collector where each node of a graph was captured, so that the node's work can be given that place at every
//! replay. Graphs are mostly captured long before a window opens, so this does not ask whether one is open.
//!
//! Runs inside CUDA calls, not hidden.

use cutrace_ffi::Ptr;
use cutrace_ffi::cupti::{
    FIRST_VERSION_WITH_NODES, GRAPH_NODE_CLONED, GRAPH_NODE_CREATED, RESOURCE_DOMAIN, ResourceData, SUCCESS,
};
use cutrace_ffi::wire::record::Kind;
use cutrace_ffi::wire::session::Source;

use super::api::{API, Api};
use crate::gpu::captures;
use crate::runtime::current;
use crate::runtime::python_stacks::{self, Caller};

pub(super) fn enable(api: &Api, subscriber: Ptr) {
    let is_wanted = current::session().is_some_and(|session| session.records(Source::Python));
    if is_wanted && api.graph_node_id.is_some() && api.version >= FIRST_VERSION_WITH_NODES {
        for id in [GRAPH_NODE_CREATED, GRAPH_NODE_CLONED] {
            // SAFETY: the subscriber is ours. If this is refused, nodes only lack their places.
            unsafe { (api.enable_callback)(1, subscriber, RESOURCE_DOMAIN, id) };
        }
    }
}

/// # Safety
/// `data` is that of the callback in progress, whose `id` is one that [`enable`] has asked for.
pub(super) unsafe fn on_resource(id: u32, data: &ResourceData) {
    // SAFETY: the caller's promise.
    let (Some(thread), Some(graph)) = (current::thread(), unsafe { data.graph.as_ref() }) else { return };
    let id_of = |handle: Ptr| {
        let (query, mut id) = (API.get()?.graph_node_id?, 0);
        // SAFETY: CUPTI has just given us the handle.
        (!handle.is_null() && unsafe { query(handle, &mut id) } == SUCCESS).then_some(id)
    };
    let Some(node) = id_of(graph.node) else { return };
    if id == GRAPH_NODE_CLONED {
        if let Some(original) = id_of(graph.original_node) {
            thread.write(Source::Tracer, |writer| writer.fields(Kind::GraphNodeCloned, 0, &[node, original]));
        }
    } else if captures::is_any_open() {
        // The collector must know all the ranges that are open.
        thread.write(Source::Tracer, |writer| {
            writer.spill_kept();
            Some(())
        });
        python_stacks::write(thread, Caller::Extension, Kind::GraphNodeCaptured, 0, &node, true);
    }
}
