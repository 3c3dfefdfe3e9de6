//! The name, the file and the line of a frame.

use core::fmt::Write;

use super::{Frame, Interpreter, Layout, Memory, lines};

/// Of a longer name or file, only the end is kept.
const MOST_CHARACTERS: u64 = 400;
/// The most that [`Layout::describe`] writes.
pub const MOST_TEXT_BYTES: usize = 2 * 4 * MOST_CHARACTERS as usize + 20;

// These are the same in every version.
const TYPE: u64 = 8;
const LENGTH: u64 = 16;
const BYTES: u64 = 32;
const STRING_STATE: u64 = 32;
const IS_COMPACT: u8 = 1 << 5;
const IS_ASCII: u8 = 1 << 6;
const MOST_TABLE_BYTES: u64 = 1 << 26;

impl Layout {
    /// Writes such as `load (/home/ada/data.py:12)`, or nothing for a frame that Python's own tracebacks leave out and for
    /// those of our script. `None` if the frame has no readable code object.
    pub fn describe(
        &self,
        interpreter: &Interpreter,
        memory: &mut impl Memory,
        Frame { code, instruction, .. }: Frame,
        out: &mut impl Write,
    ) -> Option<()> {
        if memory.value::<u64>(code, TYPE)? != interpreter.code_type {
            return None;
        }
        let [name, file, table] =
            [self.name, self.file, self.line_table].map(|at| memory.value::<u64>(code, at));
        let (name, file, table, first_line) = (name?, file?, table?, memory.value(code, self.first_line)?);
        let traceable = self.first_traceable.map_or(Some(-1), |at| memory.value::<i32>(code, at))?;
        if file == interpreter.own_file || instruction < traceable.saturating_mul(2) {
            return Some(());
        }
        let len = memory.value::<u64>(table, LENGTH)?.min(MOST_TABLE_BYTES);
        let bytes = (0..len).map_while(|at| memory.value::<u8>(table, BYTES + at));
        let line = lines::at(self.minor, bytes, first_line, instruction);
        self.write_string(memory, name, out)?;
        out.write_str(" (").ok()?;
        self.write_string(memory, file, out)?;
        write!(out, ":{line})").ok()
    }

    fn write_string(&self, memory: &mut impl Memory, string: u64, out: &mut impl Write) -> Option<()> {
        let (len, state): (u64, u8) = (memory.value(string, LENGTH)?, memory.value(string, STRING_STATE)?);
        let width = u64::from(state >> 2 & 0b111);
        let start = match (state & IS_COMPACT != 0, state & IS_ASCII != 0) {
            (true, true) => string.wrapping_add(self.ascii_text),
            (true, false) => string.wrapping_add(self.other_text),
            // An instance of a subclass of `str` keeps its characters elsewhere.
            (false, _) => memory.value(string, self.other_text)?,
        };
        for at in len.saturating_sub(MOST_CHARACTERS)..len {
            let mut unit = [0; 4];
            memory.read(start.wrapping_add(at.wrapping_mul(width)), unit.get_mut(..width as usize)?)?;
            let character = char::from_u32(u32::from_le_bytes(unit)).filter(|&character| character != '\n');
            out.write_char(character.unwrap_or(char::REPLACEMENT_CHARACTER)).ok()?;
        }
        Some(())
    }
}
