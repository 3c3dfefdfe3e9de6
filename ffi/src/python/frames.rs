//! The walk up one thread's frames.

use super::{Layout, Memory};

/// A deeper stack loses its outermost frames.
pub const MOST_FRAMES: usize = 250;
/// From this owner on, a frame is only the interpreter's mark of where C code called it.
const OWNED_BY_C: u8 = 3;
/// From 3.14 on, the low bits of a reference are flags.
const REFERENCE_FLAGS: u64 = 0b11;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub code: u64,
    /// The instruction's offset in bytes. It is negative before the first has begun.
    pub instruction: i32,
    /// How many calls of the interpreter's loop lie inside the one that runs this frame.
    pub evaluation: u32,
}

impl Layout {
    /// Visits a thread's frames, the innermost first. `None` if one cannot be read, or `visit` gives that.
    #[inline(always)]
    pub fn walk<M: Memory>(
        &self,
        memory: &mut M,
        thread_state: u64,
        mut visit: impl FnMut(&mut M, Frame) -> Option<()>,
    ) -> Option<()> {
        let mut frame: u64 = memory.value(thread_state, self.top_frame)?;
        if let Some(offset) = self.c_frame.filter(|_| frame != 0) {
            frame = memory.value(frame, offset)?;
        }
        let (mut evaluation, mut count) = (0, 0);
        // A chain that is read while it changes may run in a circle.
        for _ in 0..2 * MOST_FRAMES {
            if frame == 0 || count == MOST_FRAMES {
                break;
            }
            let code = memory.value::<u64>(frame, self.code)? & !REFERENCE_FLAGS;
            let caller = memory.value(frame, self.caller)?;
            let instruction = match self.bytecode {
                Some(start) => {
                    memory.value::<u64>(frame, self.instruction)?.wrapping_sub(code).wrapping_sub(start)
                        as i32
                }
                None => memory.value::<i32>(frame, self.instruction)? << u32::from(self.minor == 10),
            };
            let entry = self.entry.map_or(Some(1), |offset| memory.value::<u8>(frame, offset))?;
            let is_mark = self.minor >= 12 && entry >= OWNED_BY_C;
            if !is_mark {
                visit(memory, Frame { code, instruction, evaluation })?;
                count += 1;
            }
            evaluation += u32::from(is_mark || self.minor < 12 && entry != 0);
            frame = caller;
        }
        Some(())
    }
}
