//! A trace in memory, arranged for the question of what each thread and GPU was doing at a given time.

mod autograd;
mod calculations;
mod cpu;
mod extent;
mod forms;
mod frame_loop;
mod gpu_track;
mod host_collectives;
mod nesting;
mod one_way;
mod operator_calls;
mod pacing;
mod parts;
mod python_track;
mod read;
mod semaphores;
mod stream_order;
mod survey;
mod thread_track;
mod trace_summary;
mod tracks;
mod walk;

pub use self::calculations::OperatorCall;
use self::cpu::{CpuTrack, Machines};
pub use self::forms::{Form, FormId, Forms};
pub use self::frame_loop::FrameLoop;
pub use self::gpu_track::{GpuSpan, GpuTrack, Work, WorkKind, WorkName};
pub(crate) use self::host_collectives::is_on_host;
pub use self::nesting::Span;
pub use self::parts::{MOST_WORKS, Parts, most_works};
pub use self::python_track::PythonTrack;
pub(crate) use self::stream_order::StreamOrder;
pub use self::thread_track::{Call, ThreadTrack};
pub use self::tracks::Timeline;
pub use self::walk::TimeSlice;
