//! One thing that the timeline draws, and the track that it is on.

use super::label::Label;
use super::properties::Property;
use cutrace_model::{GpuId, NameId, Nanos, ThreadId};

/// What a group of tracks is about.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    /// The steps, the frames and the critical path.
    Run,
    Gpu(GpuId),
    Thread(ThreadId),
    /// The GPUs and threads for which there is no room.
    Rest,
}

/// In the order in which a group shows them. A GPU's idle time is last and a thread's calls are first, so that a gap
/// and its cause can be side by side.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TrackKind {
    Frames { process: u32 },
    Steps { process: u32, are_repeats: bool },
    CriticalPath,
    Stream { process: u32, id: u64 },
    OtherStreams,
    Queue { process: u32, id: u64 },
    Migrations,
    Idle,
    Calls,
    Ranges,
    StartEndRanges,
    Marks,
    Python,
    Rest,
}

impl TrackKind {
    /// The process that it is about, in a group that may have several.
    pub fn process(self) -> Option<u32> {
        match self {
            Self::Frames { process }
            | Self::Steps { process, .. }
            | Self::Stream { process, .. }
            | Self::Queue { process, .. } => Some(process),
            Self::CriticalPath
            | Self::OtherStreams
            | Self::Migrations
            | Self::Idle
            | Self::Calls
            | Self::Ranges
            | Self::StartEndRanges
            | Self::Marks
            | Self::Python
            | Self::Rest => None,
        }
    }

    /// Whether it holds the trace's own events, and not what the analysis has made of them.
    pub fn is_recorded(self) -> bool {
        !matches!(self, Self::Frames { .. } | Self::Steps { .. } | Self::CriticalPath | Self::Idle)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Track {
    pub owner: Owner,
    pub kind: TrackKind,
}

/// The bits of [`Details::flags`], which `page/timeline/data.js` has too.
pub mod flags {
    /// Its start is only where the trace, or the part that was analysed, begins.
    pub const BEGAN_EARLIER: u8 = 1;
    pub const ENDED_LATER: u8 = 2;
    /// It had not ended when its process did.
    pub const UNFINISHED: u8 = 4;
    pub const END_LOST: u8 = 8;
    /// The trace has its launch, and the page does not.
    pub const LAUNCH_LEFT_OUT: u8 = 16;
    /// It stands for several events.
    pub const JOINED: u8 = 32;
    pub const INSTANT: u8 = 64;
}

/// What is kept of every event, even of one that is joined with others.
#[derive(Clone, Copy)]
pub struct Item {
    pub track: Track,
    pub start: Nanos,
    pub end: Nanos,
    pub label: Label,
}

/// Tells a call from all others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallKey {
    pub thread: ThreadId,
    pub start: Nanos,
    pub name: NameId,
}

/// Where an item leads.
#[derive(Clone, Copy, Default)]
pub enum Lead {
    #[default]
    Nowhere,
    Launch(CallKey),
    /// To whatever this thread or GPU was doing at the time.
    Meanwhile(Owner),
}

/// What is kept only of an event that is shown by itself.
#[derive(Default)]
pub struct Details {
    pub flags: u8,
    /// Of two events with the same times, the one with the lesser depth holds the other.
    pub depth: u32,
    pub lead: Lead,
    pub properties: Vec<Property>,
}
