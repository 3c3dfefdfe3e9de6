//! The ways in which a program's memory is read.

use bytemuck::Pod;

pub trait Memory {
    /// `None` if the bytes cannot be read.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()>;

    #[inline(always)]
    fn value<T: Pod>(&mut self, address: u64, offset: u64) -> Option<T> {
        let mut value = T::zeroed();
        self.read(address.wrapping_add(offset), bytemuck::bytes_of_mut(&mut value))?;
        Some(value)
    }
}

/// Memory that takes a system call to read, and so is read `BYTES` at a time. That is a power of two and at most a page,
/// so a window is either all readable or not at all.
pub struct Windowed<const BYTES: usize, Fill> {
    start: Option<u64>,
    bytes: [u8; BYTES],
    fill: Fill,
}

impl<const BYTES: usize, Fill: FnMut(u64, &mut [u8]) -> Option<()>> Windowed<BYTES, Fill> {
    pub fn new(fill: Fill) -> Self {
        Self { start: None, bytes: [0; BYTES], fill }
    }
}

impl<const BYTES: usize, Fill: FnMut(u64, &mut [u8]) -> Option<()>> Memory for Windowed<BYTES, Fill> {
    fn read(&mut self, mut address: u64, mut bytes: &mut [u8]) -> Option<()> {
        while !bytes.is_empty() {
            let offset = address as usize % BYTES;
            let start = address - offset as u64;
            if self.start != Some(start) {
                self.start = None;
                (self.fill)(start, &mut self.bytes)?;
                self.start = Some(start);
            }
            let len = bytes.len().min(BYTES - offset);
            bytes.split_off_mut(..len)?.copy_from_slice(&self.bytes[offset..offset + len]);
            address = address.checked_add(len as u64)?;
        }
        Some(())
    }
}
