//! What waited for what: the edges between launches, a GPU's work, the waits of threads, and the ranks' collectives.
//!
//! An edge is *recorded* if the trace says so, and *inferred* if only the times do. A thread's own order needs no edges,
//! so a thread has a node only where it waits.

mod collectives;
mod graph;
mod hand_offs;
mod streams;
mod waits;
mod wakers;

pub use self::collectives::{Arrival, Meeting, Participant};
pub use self::graph::{Graph, Source, Wait, WaitKind, WorkId};
pub use self::hand_offs::HandOffs;
pub use self::streams::CLOCK_ERROR;
pub use self::wakers::Wakers;
