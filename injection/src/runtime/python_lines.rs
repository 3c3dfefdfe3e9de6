//! The lines of Python that a thread has told the collector about, so that each crosses the ring only once.
//!
//! Runs in any hook.

use core::fmt::Write;

use cutrace_ffi::python::{Frame, MOST_FRAMES, MOST_TEXT_BYTES};
use cutrace_ffi::wire::record::PYTHON_LINE_LIMIT;

use crate::sys::path::Path;

/// At most half are in use, so a search ends soon.
const SLOTS: usize = 2 * PYTHON_LINE_LIMIT;

#[derive(Clone, Copy, PartialEq)]
pub struct Key {
    code: u64,
    instruction: i32,
    generation: u32,
}

impl Key {
    #[inline(always)]
    pub fn new(frame: Frame, generation: u32) -> Self {
        Self { code: frame.code, instruction: frame.instruction, generation }
    }
}

/// Zeros are an empty table.
pub struct KnownLines {
    count: usize,
    /// Where the search for a key starts: one more than its number, or 0.
    slots: [u16; SLOTS],
    /// By number.
    keys: [Key; PYTHON_LINE_LIMIT],
    text: Path<{ MOST_TEXT_BYTES + 1 }>,
}

impl KnownLines {
    /// Call before each stack, whose numbers must all hold at once.
    #[inline(always)]
    pub fn make_room(&mut self) {
        if self.count + MOST_FRAMES > PYTHON_LINE_LIMIT {
            self.slots.fill(0);
            self.count = 0;
        }
    }

    /// The line's number. For a new line, `describe` writes its text, and `send` passes that on with the number.
    #[inline(always)]
    pub fn number_of(
        &mut self,
        key: Key,
        describe: impl FnOnce(&mut dyn Write) -> Option<()>,
        send: impl FnOnce(u16, &[u8]) -> Option<()>,
    ) -> Option<u16> {
        let hash = (key.code ^ (key.instruction as u64) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut slot = (hash >> 40) as usize % SLOTS;
        while let Some(number) = self.slots[slot].checked_sub(1) {
            if self.keys[usize::from(number) % PYTHON_LINE_LIMIT] == key {
                return Some(number);
            }
            slot = (slot + 1) % SLOTS;
        }
        crate::sys::out_of_line(|| {
            self.text.set(&[])?;
            describe(&mut self.text)?;
            let number = self.count as u16;
            send(number, self.text.bytes())?;
            *self.keys.get_mut(self.count)? = key;
            self.count += 1;
            self.slots[slot] = number + 1;
            Some(number)
        })
    }
}
