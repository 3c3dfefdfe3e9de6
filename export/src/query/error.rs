//! Why a query has no answer.

use rusqlite::ErrorCode;

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("there is no statement")]
    Empty,
    #[error("a query can only read, and make temporary tables and views")]
    WouldWrite,
    #[error("there is no table or view `{0}`")]
    NoTable(String),
    #[error("there is no column `{0}`")]
    NoColumn(String),
    #[error("no value is given for the parameter `{0}`")]
    NoParameter(String),
    #[error("more values are given than the {0} that the query has places for")]
    TooManyParameters(usize),
    /// Any other fault of the query, in SQLite's words.
    #[error("{0}")]
    Sql(String),
    /// A fault of the stored databases, or of their disk.
    #[error("{0}")]
    Storage(String),
}

impl From<rusqlite::Error> for QueryError {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        let (code, message) = if let rusqlite::Error::SqlInputError { error, msg, .. } = error {
            (Some(error.code), msg)
        } else {
            (error.sqlite_error_code(), error.to_string())
        };
        if matches!(code, Some(AuthorizationForStatementDenied | ReadOnly))
            || message.starts_with("cannot modify ")
        {
            Self::WouldWrite
        } else if matches!(
            code,
            Some(DatabaseCorrupt | NotADatabase | CannotOpen | SystemIoFailure | DiskFull)
        ) {
            Self::Storage(message)
        } else if let Some(table) = message.strip_prefix("no such table: ") {
            Self::NoTable(table.into())
        } else if let Some(column) = message.strip_prefix("no such column: ") {
            Self::NoColumn(column.into())
        } else {
            Self::Sql(message)
        }
    }
}
