//! SQL on a trace. [`store`] writes its tables and views once, and a [`Database`] answers from those.

mod database;
mod error;
mod functions;
mod store;

pub use self::database::{Answer, Database, Parameters, SchemaEntry};
pub use self::error::QueryError;
pub use self::store::store;
