//! What a summary holds, and how it is stored.

use crate::columns::{put_varints, take_varint};

/// The least and the greatest of some numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub least: u64,
    pub most: u64,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { least: u64::MAX, most: 0 }
    }
}

impl Bounds {
    #[inline(always)]
    pub(super) fn add(&mut self, start: u64, length: u64) {
        *self = self.join(Self { least: start, most: start.saturating_add(length) });
    }

    #[inline(always)]
    pub fn join(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), most: self.most.max(other.most) }
    }

    pub fn is_empty(self) -> bool {
        self.least > self.most
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.least.max(other.least) <= self.most.min(other.most)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub records: u64,
    /// The [`bit_of`] each kind of record in it.
    pub kinds: u64,
    /// The starts and ends of its records that are in ticks, and of those in the system's nanoseconds.
    pub ticks: Bounds,
    pub nanos: Bounds,
    /// How many nanoseconds before its record a counter's sample may lie.
    pub most_age: u64,
    /// The correlation ids of its calls and of its GPU work. Even and odd ids are counted apart, so each has its own.
    pub call_ids: [Bounds; 2],
    pub work_ids: [Bounds; 2],
    /// The starts and ends on each GPU clock, with that clock's id.
    pub gpu_times: Vec<(u64, Bounds)>,
    /// Columns of the few records that matter outside the block's time: the ends of ranges and states that reach
    /// beyond it, names, and calls that never returned. Decoding these leaves a reader as decoding the block would.
    pub residue: Vec<Vec<u8>>,
}

#[inline(always)]
pub fn bit_of(kind: u8) -> u64 {
    1 << kind.min(63)
}

impl Summary {
    pub fn encode(&self) -> Vec<u8> {
        // An empty pair takes two bytes, since its least is stored as one more.
        let pair = |bounds: &Bounds| [bounds.least.wrapping_add(1), bounds.most];
        let mut numbers = vec![self.records, self.kinds, self.most_age];
        numbers.extend(
            [self.ticks, self.nanos].iter().chain(&self.call_ids).chain(&self.work_ids).flat_map(pair),
        );
        numbers.push(self.gpu_times.len() as u64);
        for (clock, bounds) in &self.gpu_times {
            numbers.push(*clock);
            numbers.extend(pair(bounds));
        }
        let mut bytes = Vec::new();
        put_varints(&mut bytes, &numbers);
        for column in &self.residue {
            put_varints(&mut bytes, &[column.len() as u64]);
            bytes.extend(column);
        }
        bytes
    }

    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let bytes = &mut bytes;
        let bounds = |bytes: &mut &[u8]| {
            Some(Bounds { least: take_varint(bytes)?.wrapping_sub(1), most: take_varint(bytes)? })
        };
        let column = |bytes: &mut &[u8]| {
            let len = take_varint(bytes)? as usize;
            Some(bytes.split_off(..len)?.to_vec())
        };
        Some(Self {
            records: take_varint(bytes)?.min(u32::MAX.into()),
            kinds: take_varint(bytes)?,
            most_age: take_varint(bytes)?,
            ticks: bounds(bytes)?,
            nanos: bounds(bytes)?,
            call_ids: [bounds(bytes)?, bounds(bytes)?],
            work_ids: [bounds(bytes)?, bounds(bytes)?],
            gpu_times: (0..take_varint(bytes)?)
                .map(|_| Some((take_varint(bytes)?, bounds(bytes)?)))
                .collect::<Option<_>>()?,
            residue: vec![column(bytes)?, column(bytes)?, column(bytes)?],
        })
    }
}
