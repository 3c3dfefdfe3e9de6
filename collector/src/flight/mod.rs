//! The flight recorder: the last few seconds in memory, and the triggers that have them written out.

mod alarm;
mod gpu_idle;
mod hang;
mod history;
mod triggers;

pub use self::alarm::{Alarm, Incident, IncidentWatch};
pub use self::gpu_idle::GpuIdle;
pub use self::hang::HangWatch;
pub use self::history::History;
pub use self::triggers::{TimedRange, Triggers};
