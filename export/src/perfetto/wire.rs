//! Protobuf's encoding, for the few messages that come once for each event. Building those as structures first would
//! take most of an export's time.

#[inline(always)]
pub fn put_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

#[inline(always)]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[inline(always)]
pub fn put_number(bytes: &mut Vec<u8>, field: u64, value: u64) {
    put_varint(bytes, field << 3);
    put_varint(bytes, value);
}

/// For a `fixed64`, or the bits of a `double`.
#[inline(always)]
pub fn put_fixed(bytes: &mut Vec<u8>, field: u64, value: u64) {
    put_varint(bytes, field << 3 | 1);
    bytes.extend_from_slice(&value.to_le_bytes());
}

/// For a message or a text, which `write` appends.
#[inline(always)]
pub fn put_nested(bytes: &mut Vec<u8>, field: u64, write: impl FnOnce(&mut Vec<u8>)) {
    put_varint(bytes, field << 3 | 2);
    bytes.push(0);
    let start = bytes.len();
    write(bytes);
    let len = bytes.len() - start;
    if len < 0x80 {
        bytes[start - 1] = len as u8;
    } else {
        let mut length = Vec::new();
        put_varint(&mut length, len as u64);
        bytes.splice(start - 1..start, length);
    }
}
