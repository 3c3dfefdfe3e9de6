//! Walks the top of the JSON text, and parses one event at a time. It goes on past a damaged event, and stops without
//! an error where the text does.

use std::io::Read;

use cutrace_text::counted;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::entry::Entry;

const READ_BYTES: usize = 1 << 20;
/// A value that is longer counts as damaged.
const MOST_VALUE_BYTES: usize = 64 << 20;
/// The keys with which writers begin an event.
const FIRST_KEYS: [&[u8]; 8] =
    [b"\"ph\"", b"\"name\"", b"\"cat\"", b"\"pid\"", b"\"tid\"", b"\"ts\"", b"\"dur\"", b"\"args\""];

/// What is done with the parts of the text.
pub trait Sink {
    fn event(&mut self, entry: &Entry);
    /// A member of the outermost object, other than its events.
    fn member(&mut self, key: &str, value: &RawValue);
}

/// What was wrong with the text.
#[derive(Default)]
pub struct Damage {
    pub has_events: bool,
    pub is_cut_short: bool,
    damaged_events: u64,
    read_error: Option<std::io::Error>,
}

impl Damage {
    pub fn flaws(&self) -> Vec<String> {
        let cut = self.is_cut_short.then(|| {
            "The file is cut short, and the events that it still has are read. torch.profiler writes the GPU's work last. \
             If the file is a copy, copy it again."
                .into()
        });
        let unreadable =
            self.read_error.as_ref().filter(|error| error.kind() != std::io::ErrorKind::UnexpectedEof);
        let damaged = (self.damaged_events > 0).then(|| {
            format!("Left out: {} that could not be read as JSON.", counted(self.damaged_events, "event"))
        });
        let unreadable =
            unreadable.map(|error| format!("The file is damaged ({error}). If it is a copy, copy it again."));
        [unreadable.or(cut), damaged].into_iter().flatten().collect()
    }
}

struct Text<R> {
    source: R,
    buffer: Vec<u8>,
    at: usize,
    has_ended: bool,
    damage: Damage,
}

/// Why a value could not be parsed.
#[derive(PartialEq)]
enum Failure {
    Ended,
    Malformed,
}

/// The first value of `text`, and its length.
fn parse<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<(T, usize), Failure> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter();
    match values.next() {
        Some(Ok(value)) => Ok((value, values.byte_offset())),
        Some(Err(error)) if !error.is_eof() => Err(Failure::Malformed),
        _ => Err(Failure::Ended),
    }
}

impl<R: Read> Text<R> {
    fn rest(&self) -> &[u8] {
        &self.buffer[self.at..]
    }

    /// Returns whether there is more. The amount doubles, so that a long value is not parsed over and over.
    fn read_more(&mut self) -> bool {
        self.buffer.drain(..std::mem::take(&mut self.at));
        let (before, wanted) = (self.buffer.len(), READ_BYTES.max(self.buffer.len()));
        if self.has_ended || before > MOST_VALUE_BYTES {
            return false;
        }
        self.damage.read_error = self.source.by_ref().take(wanted as u64).read_to_end(&mut self.buffer).err();
        self.has_ended = self.buffer.len() < before + wanted;
        self.buffer.len() > before
    }

    /// The next byte that is neither a space nor one of `skipped`.
    fn peek(&mut self, skipped: &[u8]) -> Option<u8> {
        loop {
            match self.rest().first().copied() {
                Some(byte) if byte.is_ascii_whitespace() || skipped.contains(&byte) => self.at += 1,
                Some(byte) => return Some(byte),
                None if self.read_more() => {}
                None => return None,
            }
        }
    }

    /// `take` parses a value from the start of some text, and returns its length.
    fn value(&mut self, mut take: impl FnMut(&[u8], bool) -> Result<usize, Failure>) -> Result<(), Failure> {
        loop {
            match take(self.rest(), self.has_ended) {
                Ok(len) => {
                    self.at += len;
                    break Ok(());
                }
                Err(Failure::Ended) if !self.has_ended && self.rest().len() <= MOST_VALUE_BYTES => {
                    _ = self.read_more()
                }
                Err(Failure::Ended) if self.has_ended => break Err(Failure::Ended),
                Err(_) => break Err(Failure::Malformed),
            }
        }
    }

    /// Any value but an event. A number at the end of the buffer may go on.
    fn raw_value(&mut self, mut visit: impl FnMut(&RawValue)) -> Result<(), Failure> {
        self.value(|text, has_ended| match parse::<&RawValue>(text)? {
            (_, len) if len == text.len() && !has_ended => Err(Failure::Ended),
            (value, len) => {
                visit(value);
                Ok(len)
            }
        })
    }

    /// Moves on to the place that `find` gives. Returns the text before it, or its end if that is very long.
    fn skip_to(&mut self, find: impl Fn(&[u8]) -> Option<usize>) -> Option<&[u8]> {
        loop {
            if let Some(len) = find(self.rest()) {
                self.at += len;
                return Some(&self.buffer[self.at - len..self.at]);
            }
            self.at += self.rest().len().saturating_sub(READ_BYTES);
            if !self.read_more() {
                return None;
            }
        }
    }

    /// Call after the array's `[`.
    fn events(&mut self, sink: &mut impl Sink) -> Option<()> {
        while self.peek(b",")? != b']' {
            let mut take = |text: &[u8], _| {
                let (entry, len) = parse::<Entry>(text)?;
                sink.event(&entry);
                Ok(len)
            };
            match self.value(&mut take) {
                Ok(()) => self.damage.has_events = true,
                Err(Failure::Ended) => return None,
                Err(Failure::Malformed) => {
                    let mended = self.skip_to(end_of_event).map(with_bare_words_as_null);
                    if mended.as_ref().is_none_or(|mended| take(mended, true).is_err()) {
                        self.damage.damaged_events += 1;
                    }
                    mended?;
                }
            }
        }
        self.at += 1;
        self.damage.has_events = true;
        Some(())
    }

    /// Call after the object's `{`.
    fn members(&mut self, sink: &mut impl Sink) -> Option<()> {
        while self.peek(b",")? != b'}' {
            let mut key = String::new();
            let mut outcome =
                self.raw_value(|text| key = serde_json::from_str(text.get()).unwrap_or_default());
            if outcome.is_ok() && self.peek(b":")? == b'[' && key == "traceEvents" {
                self.at += 1;
                self.events(sink)?;
                continue;
            }
            outcome = outcome.and_then(|()| self.raw_value(|value| sink.member(&key, value)));
            if outcome == Err(Failure::Malformed) {
                // Whatever else is lost, these two must be found.
                let wanted =
                    if self.damage.has_events { "\"baseTimeNanoseconds\"" } else { "\"traceEvents\"" };
                self.at += 1;
                if self.skip_to(|text| memchr::memmem::find(text, wanted.as_bytes())).is_none() {
                    break;
                }
            } else {
                outcome.ok()?;
            }
        }
        Some(())
    }
}

/// The length of the text up to the `}` that another event follows, or the array's end.
fn end_of_event(text: &[u8]) -> Option<usize> {
    fn after<'a>(text: &'a [u8], mark: &[u8]) -> Option<&'a [u8]> {
        text.trim_ascii_start().strip_prefix(mark)
    }
    memchr::memchr_iter(b'}', text).map(|at| at + 1).find(|&end| {
        let next = after(&text[end..], b",").and_then(|rest| after(rest, b"{"));
        let beyond = after(&text[end..], b"]");
        next.is_some_and(|next| FIRST_KEYS.iter().any(|key| after(next, key).is_some()))
            || beyond.is_some_and(|beyond| after(beyond, b"}").or(after(beyond, b",")).is_some())
                && text[..end].ends_with(b"\n  }")
    })
}

/// Some releases of PyTorch write `inf`, a word without its quotes, or nothing at all as a value.
fn with_bare_words_as_null(event: &[u8]) -> Vec<u8> {
    let (mut mended, mut rest) = (Vec::with_capacity(event.len()), event);
    while let Some(at) = memchr::memmem::find(rest, b"\":") {
        mended.extend(&rest[..at + 2]);
        rest = &rest[at + 2..];
        let word = &rest[..rest.iter().position(|byte| b",}".contains(byte)).unwrap_or(rest.len())];
        if !word.iter().any(|byte| b"\"[{".contains(byte))
            && serde_json::from_slice::<&RawValue>(word).is_err()
        {
            mended.extend(b"null");
            rest = &rest[word.len()..];
        }
    }
    mended.extend(rest);
    mended
}

pub fn read(source: impl Read, sink: &mut impl Sink) -> Damage {
    let mut text = Text { source, buffer: Vec::new(), at: 0, has_ended: false, damage: Damage::default() };
    let first = text.peek(b"");
    text.at += usize::from(first.is_some());
    text.damage.is_cut_short = if first == Some(b'{') {
        text.members(sink).is_none()
    } else {
        // Chrome's format lets a bare array go without its end.
        text.events(sink).is_none() && !text.rest().is_empty()
    };
    text.damage
}
