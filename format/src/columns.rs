//! One thread's records as three columns, which compress far better and faster than the records would.
//!
//! - tags: two bytes a record, its kind and its number of fields
//! - ticks: the difference from the record before, as a zigzag varint
//! - fields: varints
//!
//! The number of fields lets a reader step over kinds and fields that it does not know.

pub const TICKS_SECTION: usize = 1;
/// A block may have its [summary](super::summary) after its three columns.
pub const SUMMARY_SECTION: usize = 3;
pub const MAX_FIELDS: usize = u8::MAX as usize;

const LONGEST_VARINT: usize = 10;

/// The collector's hottest code. Pushing each byte would store the vector's length again for each.
#[inline(always)]
pub fn put_varints(bytes: &mut Vec<u8>, values: &[u64]) {
    bytes.reserve(LONGEST_VARINT * values.len());
    let (start, mut len) = (bytes.as_mut_ptr(), bytes.len());
    let mut put = |byte: u8| {
        // SAFETY: room has been reserved for each value at its longest.
        unsafe { start.add(len).write(byte) };
        len += 1;
    };
    for &(mut value) in values {
        while value >= 0x80 {
            put(value as u8 | 0x80);
            value >>= 7;
        }
        put(value as u8);
    }
    // SAFETY: all up to there have been written.
    unsafe { bytes.set_len(len) };
}

#[inline(always)]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let first = *bytes.split_off_first()?;
    let mut value = u64::from(first & 0x7f);
    if first < 0x80 {
        return Some(value);
    }
    for shift in (1..LONGEST_VARINT).map(|at| 7 * at) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[derive(Default)]
pub struct Columns {
    tags: Vec<u8>,
    ticks: Vec<u8>,
    fields: Vec<u8>,
    last_ticks: u64,
}

impl Columns {
    #[inline(always)]
    pub fn push(&mut self, kind: u8, ticks: u64, fields: &[u64]) {
        debug_assert!(fields.len() <= MAX_FIELDS);
        self.tags.extend_from_slice(&[kind, fields.len() as u8]);
        let difference = self.advance_to(ticks);
        put_varints(&mut self.ticks, &[difference]);
        put_varints(&mut self.fields, fields);
    }

    /// Pushes two records of two fields each, for little more than the cost of one.
    #[inline(always)]
    pub fn push_two(&mut self, kinds: [u8; 2], ticks: [u64; 2], fields: [[u64; 2]; 2]) {
        self.tags.extend_from_slice(&[kinds[0], 2, kinds[1], 2]);
        let differences = [self.advance_to(ticks[0]), self.advance_to(ticks[1])];
        put_varints(&mut self.ticks, &differences);
        put_varints(&mut self.fields, fields.as_flattened());
    }

    /// Returns the difference from the last record's ticks, in zigzag form.
    #[inline(always)]
    fn advance_to(&mut self, ticks: u64) -> u64 {
        let delta = ticks.wrapping_sub(std::mem::replace(&mut self.last_ticks, ticks)) as i64;
        ((delta << 1) ^ (delta >> 63)) as u64
    }

    pub fn bytes(&self) -> usize {
        self.tags.len() + self.ticks.len() + self.fields.len()
    }

    pub fn into_sections(self) -> Vec<Vec<u8>> {
        vec![self.tags, self.ticks, self.fields]
    }
}

/// By kind: how many of a record's fields are wanted. With 0, the record itself is not.
pub type Widths = [u8; 256];
pub const ALL_FIELDS: Widths = [MAX_FIELDS as u8; 256];

/// In eight bytes, the bits that say that a varint goes on.
const GOES_ON: u64 = 0x8080_8080_8080_8080;

#[inline(always)]
fn take_varints(bytes: &mut &[u8], mut values: &mut [u64]) -> Option<()> {
    // A long record is mostly small numbers, which are taken eight at a time.
    while values.len() >= 8
        && let Some(word) = bytes.first_chunk::<8>()
    {
        values[..8].copy_from_slice(&word.map(u64::from));
        let small = (u64::from_le_bytes(*word) & GOES_ON).trailing_zeros() as usize / 8;
        (*bytes, values) = (&bytes[small..], &mut values[small..]);
        if small < 8 {
            *values.split_off_first_mut()? = take_varint(bytes)?;
        }
    }
    for value in values {
        *value = take_varint(bytes)?;
    }
    Some(())
}

#[inline(always)]
fn skip_varints(bytes: &mut &[u8], mut count: usize) -> Option<()> {
    while count >= 8
        && let Some((word, rest)) = bytes.split_first_chunk::<8>()
    {
        // The product adds up a 1 for each byte that ends a varint.
        count -= (((!u64::from_le_bytes(*word) & GOES_ON) >> 7).wrapping_mul(GOES_ON >> 7) >> 56) as usize;
        *bytes = rest;
    }
    while count > 0 {
        count -= usize::from(*bytes.split_off_first()? < 0x80);
    }
    Some(())
}

/// Calls `visit` with each record's kind, ticks and fields. Returns `None` where the columns stop agreeing.
#[inline]
pub fn decode(sections: &[Vec<u8>], visit: impl FnMut(u8, u64, &[u64])) -> Option<()> {
    decode_some(sections, &ALL_FIELDS, visit)
}

/// [`decode`], for only the records and the fields that are wanted.
#[inline]
pub fn decode_some(
    sections: &[Vec<u8>],
    widths: &Widths,
    mut visit: impl FnMut(u8, u64, &[u64]),
) -> Option<()> {
    let [tags, ticks, fields, ..] = sections else { return None };
    let (mut ticks, mut fields) = (&ticks[..], &fields[..]);
    let (mut now, mut record, mut unwanted) = (0u64, [0; MAX_FIELDS], 0);
    for &[kind, count] in tags.as_chunks().0 {
        let zigzag = take_varint(&mut ticks)?;
        now = now.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
        let width = widths[usize::from(kind)];
        if width != 0 {
            skip_varints(&mut fields, std::mem::take(&mut unwanted))?;
            let record = &mut record[..count.min(width).into()];
            take_varints(&mut fields, record)?;
            visit(kind, now, record);
        }
        unwanted += usize::from(count.saturating_sub(width));
    }
    skip_varints(&mut fields, unwanted)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_records_come_back_as_they_went_in(records in prop::collection::vec((any::<u8>(), any::<u64>(), prop::collection::vec((any::<u64>(), 0..64u32).prop_map(|(field, shift)| field >> shift), 0..40)), 0..50)) {
            let (mut columns, mut decoded) = (Columns::default(), Vec::new());
            for (kind, ticks, fields) in &records {
                columns.push(*kind, *ticks, fields);
            }
            let (sections, widths, mut some) = (columns.into_sections(), std::array::from_fn(|kind| kind as u8 % 3 * 5), Vec::new());
            decode(&sections, |kind, ticks, fields| decoded.push((kind, ticks, fields.to_vec()))).unwrap();
            decode_some(&sections, &widths, |kind, ticks, fields| some.push((kind, ticks, fields.to_vec()))).unwrap();
            let cut = |(kind, ticks, fields): &(u8, u64, Vec<u64>)| (*kind, *ticks, fields.iter().copied().take(widths[*kind as usize].into()).collect());
            prop_assert_eq!(some, Vec::from_iter(records.iter().filter(|record| widths[record.0 as usize] != 0).map(cut)));
            prop_assert_eq!(decoded, records);
        }
    }
}
