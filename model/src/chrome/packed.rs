//! A list of plain records that is kept compressed, and read from its start.

use bytemuck::Pod;

const CHUNK_BYTES: usize = 128 << 10;

pub struct Packed<T> {
    full: Vec<Box<[u8]>>,
    last: Vec<T>,
}

impl<T> Default for Packed<T> {
    fn default() -> Self {
        Self { full: Vec::new(), last: Vec::new() }
    }
}

impl<T: Pod> Packed<T> {
    const PER_CHUNK: usize = CHUNK_BYTES / size_of::<T>();

    pub fn push(&mut self, record: T) {
        self.last.push(record);
        if self.last.len() == Self::PER_CHUNK {
            let chunk = zstd::bulk::compress(bytemuck::cast_slice(&self.last), 1)
                .expect("any bytes can be compressed");
            self.full.push(chunk.as_slice().into());
            self.last.clear();
        }
    }

    pub fn len(&self) -> usize {
        self.full.len() * Self::PER_CHUNK + self.last.len()
    }

    /// Visits the records, many at a time, while `visit` returns true.
    pub fn visit_while(&self, mut visit: impl FnMut(&[T]) -> bool) {
        let mut records = vec![T::zeroed(); if self.full.is_empty() { 0 } else { Self::PER_CHUNK }];
        let mut unpack = |chunk: &[u8]| {
            zstd::bulk::decompress_to_buffer(chunk, bytemuck::cast_slice_mut(&mut records))
                .expect("we compressed it");
            visit(&records)
        };
        if self.full.iter().all(|chunk| unpack(chunk)) {
            visit(&self.last);
        }
    }
}

impl<T: Pod> FromIterator<T> for Packed<T> {
    fn from_iter<I: IntoIterator<Item = T>>(records: I) -> Self {
        let mut packed = Self::default();
        for record in records {
            packed.push(record);
        }
        packed.last.shrink_to_fit();
        packed
    }
}
