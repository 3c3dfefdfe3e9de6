//! Where each version of CPython keeps the fields that we read, on a 64-bit machine and with the GIL.
//!
//! A test checks each row against that version's headers, and each process checks its own row before it is used.

use core::ops::RangeInclusive;

/// The minor versions of Python 3 that have a row.
pub const VERSIONS: RangeInclusive<u64> = 8..=14;

/// Offsets in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub minor: u64,

    /// In a thread's state.
    pub newer_thread: u64,
    pub pthread: u64,
    pub top_frame: u64,
    /// In 3.11 and 3.12, `top_frame` leads to a structure on the C stack, which has the frame here.
    pub c_frame: Option<u64>,

    /// In a frame.
    pub caller: u64,
    pub code: u64,
    pub instruction: u64,
    /// In 3.11, the flag of a frame that C code called. From 3.12 on, the frame's owner.
    pub entry: Option<u64>,

    /// In a code object.
    pub name: u64,
    pub file: u64,
    pub first_line: u64,
    pub line_table: u64,
    /// From 3.11 on, a frame's instruction is an address in here. Before, it is a number.
    pub bytecode: Option<u64>,
    /// A frame that has not reached this instruction is still being set up.
    pub first_traceable: Option<u64>,

    /// In a string: its characters, if they are ASCII and if not.
    pub ascii_text: u64,
    pub other_text: u64,
}

const V8: Layout = Layout {
    minor: 8,
    newer_thread: 0,
    pthread: 176,
    top_frame: 24,
    c_frame: None,
    caller: 24,
    code: 32,
    instruction: 104,
    entry: None,
    name: 112,
    file: 104,
    first_line: 40,
    line_table: 120,
    bytecode: None,
    first_traceable: None,
    ascii_text: 48,
    other_text: 72,
};
const V9: Layout = Layout { minor: 9, ..V8 };
const V10: Layout = Layout { minor: 10, instruction: 96, ..V9 };
const V11: Layout = Layout {
    minor: 11,
    pthread: 152,
    top_frame: 56,
    c_frame: Some(8),
    caller: 48,
    instruction: 56,
    entry: Some(68),
    name: 128,
    file: 112,
    first_line: 72,
    line_table: 136,
    bytecode: Some(184),
    first_traceable: Some(168),
    ..V10
};
const V12: Layout = Layout {
    minor: 12,
    pthread: 136,
    c_frame: Some(0),
    caller: 8,
    code: 0,
    entry: Some(70),
    first_line: 68,
    bytecode: Some(192),
    first_traceable: Some(176),
    ascii_text: 40,
    other_text: 56,
    ..V11
};
const V13: Layout = Layout {
    minor: 13,
    pthread: 152,
    top_frame: 72,
    c_frame: None,
    bytecode: Some(200),
    first_traceable: Some(184),
    ..V12
};
const V14: Layout =
    Layout { minor: 14, entry: Some(74), bytecode: Some(208), first_traceable: Some(192), ..V13 };

impl Layout {
    pub fn of(minor: u64) -> Option<&'static Self> {
        [&V8, &V9, &V10, &V11, &V12, &V13, &V14].into_iter().find(|layout| layout.minor == minor)
    }
}
