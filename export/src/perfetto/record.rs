//! What waits in the sorter for each slice, instant, sample or launch.

use super::wire::{put_varint, take_varint};
use cutrace_model::Nanos;

/// A slice, an instant or a change of a counter. In the layer of launches, the work of the call that comes next.
#[derive(Clone, Copy, Default)]
pub struct Record {
    pub is_instant: bool,
    pub flow: Option<u64>,
    pub stream_handle: Option<u64>,
    pub change: Option<i64>,
    /// The interned name, if this is a range.
    pub name: Option<u64>,
    /// The value of an NVTX counter.
    pub sample: Option<f64>,
    /// The group of a launch's work, and that work's start and end.
    pub work: Option<(u32, Nanos, Nanos)>,
}

impl Record {
    /// A byte says which numbers follow. The work's times are counted from `start`, which is the record's own.
    #[inline(always)]
    pub fn put(self, start: Nanos, described: &[u8], bytes: &mut Vec<u8>) {
        let numbers = [
            self.flow,
            self.stream_handle,
            self.change.map(i64::cast_unsigned),
            self.name,
            self.sample.map(f64::to_bits),
            self.work.map(|work| work.0.into()),
        ];
        bytes.push(
            numbers
                .iter()
                .rev()
                .fold(self.is_instant.into(), |bits, number| bits << 1 | u8::from(number.is_some())),
        );
        for number in numbers.into_iter().flatten() {
            put_varint(bytes, number);
        }
        if let Some((_, from, to)) = self.work {
            put_varint(bytes, from.0.wrapping_sub(start.0) as u64);
            put_varint(bytes, to.0.wrapping_sub(from.0) as u64);
        }
        bytes.extend_from_slice(described);
    }

    /// The record, and its event as [`Packets::describe`](super::packets::Packets::describe) gave it.
    #[inline(always)]
    pub fn take(start: Nanos, mut bytes: &[u8]) -> Option<(Self, &[u8])> {
        let bits = *bytes.split_off_first()?;
        let mut next = |place: u8| if bits >> place & 1 == 1 { take_varint(&mut bytes) } else { None };
        let (flow, stream_handle, change, name) = (next(0), next(1), next(2).map(u64::cast_signed), next(3));
        let sample = next(4).map(f64::from_bits);
        let work = next(5).and_then(|group| {
            let from = Nanos(start.0.wrapping_add(next(5)? as i64));
            Some((group as u32, from, Nanos(from.0.wrapping_add(next(5)? as i64))))
        });
        Some((Self { is_instant: bits >> 6 == 1, flow, stream_handle, change, name, sample, work }, bytes))
    }
}
