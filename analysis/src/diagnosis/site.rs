//! Which GPU, process and thread something happened on, so that a link can show their rows.

use cutrace_model::{GpuId, ThreadId};

use crate::timeline::Work;

/// Who took part in a finding's longest case, a step or a frame, as far as that is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Site {
    pub gpu: Option<GpuId>,
    pub process: Option<u32>,
    pub thread: Option<ThreadId>,
}

impl Site {
    pub fn of_process(process: u32, thread: Option<ThreadId>) -> Self {
        Self { gpu: None, process: Some(process), thread }
    }

    pub(super) fn of(gpu: Option<GpuId>, thread: Option<ThreadId>) -> Self {
        Self { gpu, process: None, thread }
    }

    pub(super) fn of_work(gpu: Option<GpuId>, work: &Work) -> Self {
        Self { gpu, process: Some(work.process), thread: work.launch.map(|launch| launch.thread) }
    }
}
