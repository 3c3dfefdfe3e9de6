//! `cutrace analyze`: where each GPU's time went, why it was idle, and what to mend first.

mod blame;
mod collectives;
mod critical_path;
mod facts;
mod findings;
mod frames;
mod hang;
mod idle;
mod memory;
mod parts;
mod profile;
mod ranks;
mod savings;
mod site;
mod slow_steps;
mod split;
mod step_split;
mod text;
mod what_if;
mod whole;
pub mod words;

pub use self::collectives::Collectives;
pub use self::critical_path::{CriticalPath, PathKind, PathPlace, PathSegment, PathSubject};
pub use self::findings::Finding;
pub use self::frames::{Bound, FrameReport, Stutter};
pub use self::idle::{Explainer, Ledger};
pub use self::memory::MemoryReport;
pub(crate) use self::profile::{Period, Profile};
pub use self::ranks::Rank;
pub use self::site::Site;
pub use self::slow_steps::StepReport;
pub(crate) use self::split::{Use, split};
pub use self::step_split::StepSplit;
pub use self::what_if::{Supposition, WhatIf};
pub use self::whole::{Diagnosis, GpuTime, IdleCause, Questions};
