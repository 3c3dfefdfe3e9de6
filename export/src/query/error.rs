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
    #[error("there is no function `{0}`")]
    NoFunction(String),
    /// `rest` is the length of the text from the fault on.
    #[error("{message}")]
    Syntax { message: String, rest: usize },
    #[error("the stored tables were damaged: {0}")]
    Damaged(String),
    /// Any other fault of the query, in SQLite's words.
    #[error("{0}")]
    Sql(String),
    /// A fault of the disk.
    #[error("{0}")]
    Storage(String),
}

impl From<rusqlite::Error> for QueryError {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        let (code, message) = if let rusqlite::Error::SqlInputError { error, msg, sql, offset } = error {
            if msg.ends_with("syntax error") || msg.starts_with("unrecognized token") {
                return Self::Syntax { message: msg, rest: sql.len().saturating_sub(offset.max(0) as usize) };
            }
            (Some(error.code), msg)
        } else {
            (error.sqlite_error_code(), error.to_string())
        };
        if matches!(code, Some(AuthorizationForStatementDenied | ReadOnly))
            || message.starts_with("cannot modify ")
        {
            Self::WouldWrite
        } else if matches!(code, Some(DatabaseCorrupt | NotADatabase)) {
            Self::Damaged(message)
        } else if matches!(code, Some(CannotOpen | SystemIoFailure | DiskFull)) {
            Self::Storage(message)
        } else if let Some(table) = message.strip_prefix("no such table: ") {
            Self::NoTable(table.into())
        } else if let Some(column) = message.strip_prefix("no such column: ") {
            // SQLite adds a question of its own to one in double quotes.
            Self::NoColumn(column.split(" - should this be").next().unwrap_or(column).into())
        } else if let Some(function) = message.strip_prefix("no such function: ") {
            Self::NoFunction(function.into())
        } else {
            Self::Sql(message)
        }
    }
}
