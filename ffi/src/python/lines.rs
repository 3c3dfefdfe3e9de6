//! The three forms of a code object's table of lines. CPython describes them in `Objects/lnotab_notes.txt` and
//! `InternalDocs/code_objects.md`.

/// The line of the instruction at this offset in bytes. One that has none, such as the clean-up of an exception, gets the
/// last line before it.
pub fn at(minor: u64, mut table: impl Iterator<Item = u8>, first_line: i32, instruction: i32) -> i32 {
    let (mut line, mut offset) = (first_line, 0);
    while let Some(first) = table.next().filter(|_| instruction >= 0) {
        let entry = match minor {
            ..=10 => table.next().map(|change| (first.into(), (change as i8).into())),
            _ => location(first, &mut table),
        };
        let Some((len, change)): Option<(i32, i32)> = entry else { break };
        offset = len.saturating_add(offset);
        // Up to 3.9, an entry says where its line starts. From 3.10 on, it says where that ends.
        if minor <= 9 && offset > instruction {
            break;
        }
        if minor != 10 || change != i8::MIN.into() {
            line = line.saturating_add(change);
        }
        if offset > instruction {
            break;
        }
    }
    line
}

/// The length in bytes and the change of line of one entry of 3.11's form, whose first byte has been read.
fn location(first: u8, table: &mut impl Iterator<Item = u8>) -> Option<(i32, i32)> {
    let change = match first >> 3 & 0xf {
        0..=9 => table.next().map(|_| 0)?,
        form @ 10..=12 => table.nth(1).map(|_| i32::from(form) - 10)?,
        13 => signed(table)?,
        14 => {
            let change = signed(table)?;
            // The last line and the two columns.
            (0..3).try_for_each(|_| unsigned(table).map(drop))?;
            change
        }
        _ => 0,
    };
    Some((2 * (i32::from(first & 0b111) + 1), change))
}

fn unsigned(table: &mut impl Iterator<Item = u8>) -> Option<u32> {
    let mut number = 0;
    for shift in (0..32).step_by(6) {
        let byte = table.next()?;
        number |= u32::from(byte & 0x3f) << shift;
        if byte & 0x40 == 0 {
            return Some(number);
        }
    }
    None
}

fn signed(table: &mut impl Iterator<Item = u8>) -> Option<i32> {
    unsigned(table).map(|number| if number & 1 == 0 { (number >> 1) as i32 } else { -((number >> 1) as i32) })
}
