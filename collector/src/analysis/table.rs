//! What a report produces, before it is given a format.

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Empty,
    Integer(i128),
    /// With this many digits after the point.
    Decimal(f64, usize),
    Text(String),
}

impl From<u64> for Cell {
    fn from(value: u64) -> Self {
        Self::Integer(value.into())
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

#[derive(Debug, Default)]
pub struct Table {
    pub columns: Vec<&'static str>,
    pub rows: Vec<Vec<Cell>>,
    /// What the rows leave out. These never go among the rows, where they would trip a parser.
    pub remarks: Vec<String>,
}
