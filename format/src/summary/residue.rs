//! Collects the records of a residue, which are chosen in any order and must keep that of their block.

use crate::columns::Columns;

pub struct Kept {
    /// Its place in the block.
    pub place: u64,
    pub kind: u8,
    pub time: u64,
    pub fields: Vec<u64>,
}

pub fn columns_of(mut records: Vec<Kept>) -> Vec<Vec<u8>> {
    records.sort_by_key(|record| record.place);
    let mut columns = Columns::default();
    for record in records {
        columns.push(record.kind, record.time, &record.fields);
    }
    columns.into_sections()
}
