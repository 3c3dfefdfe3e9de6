//! Timing with CUPTI, which also names the runtime's calls. It is loaded when the driver starts.
//!
//! [`cutrace_ffi::cupti::faults`] lists what each version is known to get wrong.

mod api;
mod buffers;
mod by_id;
mod callbacks;
mod clock;
mod correlation;
mod device_buffers;
mod extra_records;
mod extras;
mod graph_nodes;
mod hand_over;
mod health;
pub mod ledger;
pub mod program_clock;
mod reader;
mod records;
mod search;
mod start;
mod subscription;
pub mod switch;
pub mod thread_ids;
mod timer;
mod unavailable;

pub use self::api::next_definition;
pub(super) use self::hand_over::{hand_over, is_ours, leave};
pub use self::health::note_kernel_fault;
pub use self::reader::note_unload;
pub(super) use self::start::{is_under_mps, load, start};
pub use self::subscription::is_subscribed;
pub(super) use self::timer::{CuptiTimer, force_out_overdue};
pub(super) use self::unavailable::Unavailable;
