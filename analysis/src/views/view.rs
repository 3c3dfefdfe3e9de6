//! The list of views.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum View {
    Kernels,
    Copies,
    Calls,
    Ranges,
    Steps,
    Idle,
}

impl View {
    pub const ALL: [Self; 6] =
        [Self::Kernels, Self::Copies, Self::Calls, Self::Ranges, Self::Steps, Self::Idle];
    pub const OF_EVENTS: [Self; 4] = [Self::Kernels, Self::Copies, Self::Calls, Self::Ranges];
    pub const OF_TIMELINE: [Self; 2] = [Self::Steps, Self::Idle];

    pub fn name(self) -> &'static str {
        match self {
            Self::Kernels => "kernels",
            Self::Copies => "copies",
            Self::Calls => "calls",
            Self::Ranges => "ranges",
            Self::Steps => "steps",
            Self::Idle => "idle",
        }
    }

    /// What one row is.
    pub fn about(self) -> &'static str {
        match self {
            Self::Kernels => "A kernel, a graph that was timed whole, or a command buffer of Vulkan",
            Self::Copies => "A copy, a memset, or a migration of managed memory",
            Self::Calls => "A call of CUDA, Vulkan, the OS or a library",
            Self::Ranges => "An NVTX range, an operator or a module",
            Self::Steps => "A step or a frame of one process, as `analyze` finds it",
            Self::Idle => "A stretch of a GPU's idle time that has one cause",
        }
    }
}
