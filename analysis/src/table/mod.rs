//! What a report produces, and the formats that it is written in.

mod apart;
mod cells;
mod columns;
mod layout;
mod shorten;
mod write;

pub use self::apart::shorten_apart;
pub use self::cells::{Cell, Rows, Table, TimeUnit};
pub use self::layout::{Format, Layout};
pub use self::shorten::shorten;
