//! `cutrace diff`: what differs between two runs by more than each differs from itself.

mod compare;
mod long;
mod measurement;
mod memory;
mod parts;
mod sample;
mod samples;
mod stalls;
mod text;
mod vulkan_detail;

pub use self::compare::{Change, Diff, Side, Verdict};
pub use self::long::Subject;
pub use self::memory::{HolderChange, PeakChange};
pub use self::parts::Part;
pub use self::samples::Category;
