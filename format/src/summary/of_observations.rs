//! Summarises a block of what the collector saw from outside.

use std::mem::offset_of;

use hashbrown::HashMap;

use super::layout::{Summary, bit_of};
use super::residue::{Kept, columns_of};
use crate::columns::{self, Widths};
use crate::observed::{GpuCounter, Kind, PythonStack, Stack, Usage};

/// Enough for every duration, and for the whole of each record that a residue may keep.
const WIDTHS: Widths = [5; 256];

pub fn summarise(sections: &[Vec<u8>]) -> Option<Summary> {
    // A thread's first switch ends the state that it had before the block, and its last begins the one after.
    let (mut summary, mut kept, mut last_switches) = (Summary::default(), Vec::new(), HashMap::new());
    columns::decode_some(sections, &WIDTHS, |number, time, fields| {
        let (place, field) = (summary.records, |offset: usize| fields.get(offset / 8).copied().unwrap_or(0));
        let record = || Kept { place, kind: number, time, fields: fields.to_vec() };
        summary.records += 1;
        summary.kinds |= bit_of(number);
        match Kind::from_number(number) {
            Some(Kind::Backtrace) => summary.ticks.add(time, field(offset_of!(Stack, duration))),
            Some(Kind::PythonCall) => summary.ticks.add(time, field(offset_of!(PythonStack, duration))),
            Some(Kind::PythonSamples) => summary.nanos.add(time, field(offset_of!(PythonStack, duration))),
            Some(Kind::Usage) => summary.nanos.add(time, field(offset_of!(Usage, duration))),
            Some(Kind::GpuCounter) => summary.nanos.add(time, field(offset_of!(GpuCounter, duration))),
            Some(Kind::Sample | Kind::Metric | Kind::CompetingThread) => summary.nanos.add(time, 0),
            Some(Kind::Switch) => {
                summary.nanos.add(time, 0);
                let switch = (place, time, [0, 8, 16, 24].map(field));
                let last = last_switches.entry([field(0), field(8)]);
                last.and_modify(|last| *last = Some(switch)).or_insert_with(|| {
                    kept.push(record());
                    None
                });
            }
            Some(Kind::Gap | Kind::Thread) => kept.push(record()),
            Some(Kind::PythonFrames) | None => {}
        }
    })?;
    let lasts = last_switches.into_values().flatten();
    kept.extend(lasts.map(|(place, time, fields)| Kept {
        place,
        kind: Kind::Switch as u8,
        time,
        fields: fields.into(),
    }));
    Some(Summary { residue: columns_of(kept), ..summary })
}
