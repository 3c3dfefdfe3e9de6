//! An export's flat events, each kind from the table that its description names.

use super::database::Row;
use super::export::process_of;
use super::scan::{OWN, Scan};
use crate::{Detail, Event, FieldType, FieldValue, Flat, Float};

pub fn read_events(scan: Scan, visit: &mut dyn FnMut(&Event)) {
    for kind in Flat::KINDS {
        let columns: Vec<&str> = kind.fields.iter().map(|field| field.column).collect();
        let columns = format!("{} start end cutraceCut {}", kind.owner_column(), columns.join(" "));
        scan.query(kind.table, &columns, "", |row| {
            let values = (OWN..).zip(kind.fields).map(|(at, field)| match field.field_type {
                FieldType::Number => FieldValue::Number(row.count(at)),
                FieldType::Name => FieldValue::Name(scan.export.string(row.number(at))),
                FieldType::Word => FieldValue::Word(row.word(at)),
                FieldType::Code => FieldValue::Code(row.count(at), ""),
                // SQLite stores NaN as NULL.
                FieldType::Float => FieldValue::Float(Float::new(row.real(at).unwrap_or(f64::NAN))),
            });
            let placed = |flat| scan.event(row, Detail::Flat(flat)).or_else(|| at_its_call(scan, row, flat));
            if let Some(event) = Flat::from_values(kind, values).and_then(placed) {
                visit(&event);
            }
        });
    }
}

/// Nsight Systems gives the recording of an event no time, only the id of its call.
fn at_its_call(scan: Scan, row: &Row, flat: Flat) -> Option<Event> {
    let Flat::EventRecord(record) = flat else { return None };
    let call = (*scan.export.launches.get(&(process_of(row.count(0) as i64), record.correlation as i64))?)?;
    Some(Event::new(scan.export.thread(row.number(0))?, call.start, None, Detail::Flat(flat)))
}
