//! One element of `traceEvents`, as it is written. Writers differ in the types of nearly all its members.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, Visitor};
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub struct Entry<'a> {
    #[serde(default, borrow, rename = "ph")]
    pub phase: Name<'a>,
    #[serde(default, borrow, rename = "cat")]
    pub category: Name<'a>,
    #[serde(default, borrow)]
    pub name: Name<'a>,
    #[serde(default, borrow)]
    pub pid: Loose<'a>,
    #[serde(default, borrow)]
    pub tid: Loose<'a>,
    #[serde(default, borrow, rename = "ts")]
    pub time: Loose<'a>,
    #[serde(default, borrow, rename = "dur")]
    pub duration: Loose<'a>,
    /// What pairs the two ends of an asynchronous range.
    #[serde(default, borrow)]
    pub id: Loose<'a>,
    #[serde(default, borrow, rename = "args")]
    pub arguments: Loose<'a>,
}

impl<'a> Entry<'a> {
    /// The arguments, or their defaults if they are not an object.
    pub fn arguments<T: Deserialize<'a> + Default>(&self) -> T {
        serde_json::from_str(self.arguments.json()).unwrap_or_default()
    }
}

/// A string that may hold control characters, which PyTorch does not escape.
#[derive(Default)]
pub struct Name<'a>(pub Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Name<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;
        impl<'de> Visitor<'de> for Bytes {
            type Value = Cow<'de, str>;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("a string")
            }

            fn visit_borrowed_bytes<E: Error>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
                Ok(String::from_utf8_lossy(bytes))
            }

            fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Self::Value, E> {
                Ok(String::from_utf8_lossy(bytes).into_owned().into())
            }
        }
        deserializer.deserialize_bytes(Bytes).map(Self)
    }
}

/// A value of any type, or none. A number may be written as a string.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Loose<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Loose<'a> {
    pub fn is_given(self) -> bool {
        self.0.is_some()
    }

    /// As it is written, or nothing.
    pub fn json(self) -> &'a str {
        self.0.map_or("", RawValue::get)
    }

    /// A string's text, or else the value as it is written.
    pub fn text(self) -> Cow<'a, str> {
        serde_json::from_str::<Name>(self.json()).map_or(self.json().into(), |name| name.0)
    }

    pub fn integer(self) -> Option<i64> {
        // A file that has been through pandas has `7.0`.
        let text = self.json().trim_matches('"');
        text.strip_suffix(".0").unwrap_or(text).parse().ok()
    }

    /// 0 unless it is a count.
    pub fn count(self) -> u64 {
        self.integer().unwrap_or(0).max(0) as u64
    }

    /// Microseconds, as nanoseconds. A double could not hold a time of day so exactly.
    pub fn nanos(self) -> Option<i64> {
        /// Two such times can be added.
        const LIMIT: u64 = 1 << 62;
        let text = self.json().trim_matches('"');
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (sign, number) = number.strip_prefix('-').map_or((1, number), |number| (-1, number));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let kept = whole.len() as isize + 3 + isize::from(exponent.parse::<i8>().ok()?);
        let digits = whole.chars().chain(fraction.chars()).chain(std::iter::repeat('0'));
        // One more digit is read, by which the rest is rounded.
        let tenths = digits
            .take((kept + 1).max(0) as usize)
            .try_fold(0u128, |all, digit| all.checked_mul(10)?.checked_add(digit.to_digit(10)?.into()))?;
        let nanos = u64::try_from(tenths.checked_add(5)? / 10)
            .ok()
            .filter(|&nanos| nanos < LIMIT && !whole.is_empty())?;
        Some(sign * nanos as i64)
    }

    /// A grid or a block.
    pub fn sides(self) -> [u32; 3] {
        let sides: [Loose; 3] = serde_json::from_str(self.json()).unwrap_or_default();
        sides.map(|side| side.count() as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn microseconds_become_exact_nanoseconds() {
        let nanos = |text| serde_json::from_str::<Loose>(text).unwrap().nanos();
        for (text, wanted) in [
            ("1623212388426902.001", 1_623_212_388_426_902_001),
            ("\"12.5\"", 12_500),
            ("-0.001", -1),
            ("1.5e3", 1_500_000),
            ("2E-3", 2),
            ("0.0019999", 2),
            ("1e-9", 0),
        ] {
            assert_eq!(nanos(text), Some(wanted), "{text}");
        }
        for text in ["null", "\"soon\"", "1e100", "[1]", "\"\""] {
            assert_eq!(nanos(text), None, "{text}");
        }
    }
}
