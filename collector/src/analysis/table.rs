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

impl Cell {
    pub fn megabytes(bytes: f64) -> Self {
        Self::Decimal(bytes / 1e6, 3)
    }
}

pub struct Rows {
    len: usize,
    make: Box<dyn Fn(usize) -> Vec<Cell>>,
}

impl Rows {
    /// `make` may be asked for a row more than once.
    pub fn made_on_demand(len: usize, make: impl Fn(usize) -> Vec<Cell> + 'static) -> Self {
        Self { len, make: Box::new(make) }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = Vec<Cell>> {
        (0..self.len).map(&self.make)
    }
}

impl FromIterator<Vec<Cell>> for Rows {
    fn from_iter<I: IntoIterator<Item = Vec<Cell>>>(rows: I) -> Self {
        let rows = Vec::from_iter(rows);
        Self::made_on_demand(rows.len(), move |index| rows[index].clone())
    }
}

pub struct Table {
    pub columns: Vec<&'static str>,
    pub rows: Rows,
    /// What the rows leave out. These never go among the rows, where they would trip a parser.
    pub remarks: Vec<String>,
}
