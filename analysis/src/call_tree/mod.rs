//! A run's time by the nesting of its code: the host's own, that of the GPU work which the code launched, and the time
//! for which the GPU was idle while it ran.

mod scope;
mod tree;
mod walk;

pub use self::scope::Scope;
pub use self::tree::{CallTree, NameKind, Node, Times};
