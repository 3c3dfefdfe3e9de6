//! Reads a trace as what is known about the run, and one stream of typed events.
//!
//! [`Trace::open`] takes a `.cutrace` file, merged or not, a SQLite export of cutrace or of Nsight Systems, a
//! database of nvprof, a trace of torch.profiler or any other in Chrome's format, or a directory of those. Events carry
//! ids in place of text, and [`Metadata`] has what the ids stand for. GPU work comes joined to the call that launched it.
//!
//! ```
//! use std::collections::BTreeMap;
//!
//! use cutrace_model::{Operation, TraceBuilder};
//!
//! // A front-end would call `Trace::open("report1.cutrace".as_ref())?` instead.
//! let mut builder = TraceBuilder::new();
//! let main = builder.process("train", 100);
//! builder.range(main, "forward", 0..50);
//! let call = builder.cuda_call(main, "cuLaunchKernel", 10..20);
//! builder.kernel(call, "_Z4gemmv", 30..90);
//! let trace = builder.build();
//!
//! // The time on the GPU, by the range around the launch and the kernel.
//! let mut totals = BTreeMap::new();
//! trace.for_each_event(|event| {
//!     if let Some(work) = event.gpu_work()
//!         && let Operation::Kernel(kernel) = work.operation
//!         && let Some(range) = work.launch.and_then(|launch| launch.range)
//!     {
//!         let key = (trace.names.get(range), trace.names.demangled(kernel.name));
//!         *totals.entry(key).or_insert(0) += event.duration().unwrap_or(0);
//!     }
//! });
//! assert_eq!(totals, BTreeMap::from([(("forward", "gemm()".into()), 60)]));
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Read every event | [`Trace::for_each_event`] |
//! | Read a range of time, or stop early | [`Trace::read`] |
//! | Read on several threads | [`Trace::read_unordered`], [`Trace::read_in_parallel`] |
//! | Keep to some processes, GPUs or NVTX ranges | [`Filter`] |
//! | Follow a trace that is being recorded | [`Feed`] |
//! | Know what a call means | [`Names::api_class`] and its like |
//! | Make a trace for a test | [`TraceBuilder`] |
//!
//! Show [`Trace::caveats`] with any result, since it says what the trace lacks. Nothing in this crate prints, sleeps
//! or draws: errors are typed, and [`Progress`] is a callback.

#![warn(missing_docs, clippy::wildcard_enum_match_arm)]

mod ahead;
mod builder;
mod chrome;
mod directory;
mod error;
mod event;
mod feed;
mod filter;
mod filter_spec;
mod ids;
mod import;
mod innermost;
mod merged;
mod metadata;
mod open;
mod parallel;
mod progress;
mod reading;
mod rebased;
mod recorded;
mod switches;
mod thread_names;
mod trace;

pub use cutrace_ffi::calls::{ApiClass, KernelClass, Library, LibraryClass, OsClass, RangeClass};
pub use cutrace_ffi::wire::gpu::{
    Access, DriverActivity, MemoryKind, MigrationCause, NO_ID, PoolAction, SyncType, Timing,
};
pub use cutrace_ffi::wire::record::{Direction, Labelled, Overhead};
pub use cutrace_ffi::wire::session::Source;
pub use cutrace_ffi::wire::vulkan::{FIRST_DEVICE, FIRST_QUEUE, SpanKind};
pub use cutrace_format::clock::Nanos;
pub use cutrace_format::notes::{Gpu, Session, Severity};
pub use cutrace_format::observed::{Quantity, ThreadState};

pub use self::builder::{BuiltCall, TraceBuilder};
pub use self::error::{FilterError, OpenError, OpenErrorKind};
pub use self::event::flat::*;
pub use self::event::gpu::{
    GpuWork, Kernel, Launch, MemoryUse, Migration, Operation, Transfer, WHOLE_GRAPH, queue_number,
};
pub use self::event::host::{Annotation, Api, ApiCall, Label, OsCall, Payload, Request, Style};
pub use self::event::schema::{Extent, Field, FieldType, FieldValue, FlatKind, Float, Track};
pub use self::event::{Cut, Detail, Event};
pub use self::feed::Feed;
pub use self::filter::Filter;
pub use self::filter_spec::{FilterSpec, RangeSpec};
pub use self::ids::{GpuId, ImageId, NameId, StackId, ThreadId};
pub use self::import::THREAD_STATES;
pub use self::merged::{Manifest, Member};
pub use self::metadata::gpus::Gpus;
pub use self::metadata::names::Names;
pub use self::metadata::stacks::{Frame, Stacks};
pub use self::metadata::window::Window;
pub use self::metadata::{Diagnostic, Image, Metadata, Thread};
pub use self::open::{is_being_recorded, is_merged, locate, members_of};
pub use self::parallel::{limit_threads, map_in_parallel};
pub use self::progress::{Activity, Progress, ProgressListener};
pub use self::reading::{Kinds, Selection};
pub use self::thread_names::ThreadNames;
pub use self::trace::Trace;
