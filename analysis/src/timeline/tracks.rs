//! The timeline: a track for each thread and each GPU.

use std::collections::BTreeMap;

use cutrace_model::{Collective, Filter, GpuId, GraphNode, Nanos, ThreadId, ThreadNames, Trace};
use hashbrown::HashMap;

use super::{Forms, FrameLoop, GpuSpan, GpuTrack, Machines, OperatorCall, StreamOrder, ThreadTrack};
use crate::arithmetic::Calculation;
use crate::hardware::{Hardware, Peaks};
use crate::memory;

pub struct Timeline<'a> {
    pub trace: &'a Trace,
    pub start: Nanos,
    pub end: Nanos,
    /// Whether it ends before the time that was asked for, to bound its memory.
    pub is_shortened: bool,
    /// In the order of [`Trace::threads`].
    pub thread_tracks: Vec<ThreadTrack>,
    pub gpu_tracks: BTreeMap<GpuId, GpuTrack>,
    /// By process.
    pub frame_loops: Vec<FrameLoop>,
    pub forms: Forms,
    pub calculations: Vec<Calculation>,
    pub operator_calls: Vec<OperatorCall>,
    /// What the user has said about the GPUs.
    pub hardware: Hardware,
    pub machines: Machines,
    /// In order.
    pub(crate) stream_orders: Vec<StreamOrder>,
    /// What the trace says about kernels of NCCL, by their processes and starts.
    pub(crate) collectives: HashMap<(u32, Nanos), Collective>,
    /// Where the nodes of graphs were captured, by [`Work::graph_node`](super::Work::graph_node).
    pub(crate) graph_nodes: HashMap<u32, GraphNode>,
    /// The range that the user has said marks a step.
    pub step_name: Option<String>,
    /// Shorter ranges and OS calls are left out.
    pub shortest_kept: u64,
    /// Whether the whole trace has any.
    pub has_os_calls: bool,
    /// By process: the first launch whose work ends after the time that is looked at.
    pub cut_launches: HashMap<u32, Nanos>,
    /// Those of its own calls, and of the whole trace's other events.
    pub memory: memory::Clues,
    pub filter: Option<&'a Filter>,
    pub(super) thread_names: ThreadNames,
}

impl<'a> Timeline<'a> {
    pub fn thread_track(&self, thread: ThreadId) -> &ThreadTrack {
        &self.thread_tracks[thread.0 as usize]
    }

    pub fn threads(&self) -> impl Iterator<Item = (ThreadId, &ThreadTrack)> {
        (0..).map(ThreadId).zip(&self.thread_tracks)
    }

    pub fn process_of(&self, thread: ThreadId) -> u32 {
        self.trace.process_of(thread).process
    }

    /// The parts of Vulkan's work in the processes that the user has asked about.
    pub fn spans(&self) -> impl Iterator<Item = &GpuSpan> {
        let all = self.gpu_tracks.values().flat_map(|gpu_track| &gpu_track.spans);
        all.filter(|span| self.has_process(span.process))
    }

    /// Whether there is GPU work, and all of it is Vulkan's.
    pub fn has_only_vulkan(&self) -> bool {
        let mut works = self.gpu_tracks.values().flat_map(|gpu_track| &gpu_track.works);
        !self.gpu_tracks.is_empty() && works.all(super::Work::is_of_vulkan)
    }

    pub fn peaks(&self) -> BTreeMap<GpuId, Peaks> {
        self.gpu_tracks.keys().map(|&gpu| (gpu, self.hardware.peaks(self.trace.gpus.get(gpu)))).collect()
    }

    /// Whether the user has asked about its process.
    pub fn is_chosen(&self, thread: ThreadId) -> bool {
        self.has_process(self.process_of(thread))
    }

    pub fn has_process(&self, process: u32) -> bool {
        self.filter.is_none_or(|filter| filter.has_process(process))
    }

    /// When the recording of the thread's process began, if that is later than the timeline's start.
    pub(crate) fn recorded_from(&self, thread: ThreadId) -> Nanos {
        self.trace.process_of(thread).start.max(self.start)
    }

    pub(crate) fn begins_with_the_program(&self) -> bool {
        self.trace.window.opened_by.is_none() && self.start <= self.trace.start
    }

    /// Whether the trace is known to have all of the program's run, and not only a capture of it.
    pub(crate) fn is_the_whole_run(&self) -> bool {
        self.is_ours() && self.trace.window.is_whole_run()
    }

    /// Whether cutrace wrote the file.
    pub fn is_ours(&self) -> bool {
        self.trace.exported_by.as_ref().is_none_or(|exporter| exporter.starts_with("cutrace"))
    }

    pub fn thread_name(&self, thread: ThreadId) -> &'a str {
        Some(self.trace.names.get(self.thread_names.get(self.trace, thread)))
            .filter(|name| !name.is_empty())
            .unwrap_or(&self.trace.process_of(thread).name)
    }
}
