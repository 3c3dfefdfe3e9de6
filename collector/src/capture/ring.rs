//! Turns one ring's records into blocks of the file. It parses a copy, since the program may scribble.

use std::sync::atomic::Ordering::Relaxed;

use cutrace_ffi::calls;
use cutrace_ffi::wire::notice::{Notice, NoticeKind};
use cutrace_ffi::wire::record::{self, FIRST_THREAD_NAME, Head, Kind, NAME_LIMIT, UnfinishedCall};
use cutrace_ffi::wire::ring::{Corrupt, RingReader};
use cutrace_ffi::wire::session::{SOURCE_COUNT, Source};

use super::arena::Arena;
use super::gpu;
use super::recording::Recording;
use crate::store::block::{EventsOf, FULL_BLOCK_BYTES};
use crate::store::columns::Columns;

/// More than any record has.
const MAX_FIELDS: usize = 32;

/// A notice with its text.
pub struct Heard {
    pub kind: NoticeKind,
    pub value: u64,
    pub text: String,
    pub ticks: u64,
}

pub struct Ring {
    pub reader: RingReader,
    /// `None` until a thread has said that the ring is its own.
    owner: Option<EventsOf>,
    image: u32,
    columns: Columns,
    /// The file's number for each name that the thread has sent.
    names: Vec<u32>,
    dropped: [u64; SOURCE_COUNT],
    /// When a thread last put work on a GPU, or 0.
    pub last_submission: u64,
}

impl Ring {
    pub fn new(image: u32, first_chunk: u32) -> Self {
        let reader = RingReader::new(first_chunk);
        Self {
            reader,
            owner: None,
            image,
            columns: Columns::default(),
            names: Vec::new(),
            dropped: [0; SOURCE_COUNT],
            last_submission: 0,
        }
    }

    pub fn tid(&self) -> u32 {
        self.owner.map_or(0, |owner| owner.tid)
    }

    pub fn parse(
        &mut self,
        mut words: &[u64],
        recording: &mut Recording,
        heard: &mut Vec<Heard>,
    ) -> Result<(), Corrupt> {
        while let [head, ticks, ref rest @ ..] = *words {
            let head = Head(head);
            let fields;
            (fields, words) =
                head.words().checked_sub(2).and_then(|len| rest.split_at_checked(len)).ok_or(Corrupt)?;
            match (head.kind().ok_or(Corrupt)?, fields) {
                (kind @ (Kind::Push | Kind::Pop), []) => {
                    let [name, depth] = head.short_fields();
                    let name = self.stored_name(name, recording)?;
                    recording.counts[Source::Nvtx as usize] += u64::from(kind == Kind::Push);
                    self.columns.push(kind as u8, ticks, &[name, depth]);
                }
                (Kind::Text, &[number, len, ref text @ ..]) => {
                    let text = bytemuck::cast_slice::<u64, u8>(text).get(..len as usize).ok_or(Corrupt)?;
                    self.define_name(number, recording.writer.name(text))?;
                }
                (Kind::ThreadStart, &[tid]) => {
                    self.write_out(recording);
                    self.owner = Some(recording.new_thread(self.image, tid as u32));
                }
                (Kind::Notice, _) => heard.push(hear(ticks, fields).ok_or(Corrupt)?),
                (Kind::GpuClock, _) => recording.writer.note(&gpu::clock_note(self.image, ticks, fields)),
                (Kind::GpuDevice, _) => recording.writer.note(&gpu::device_note(self.image, fields)),
                (Kind::Text | Kind::ThreadStart, _) => return Err(Corrupt),
                (kind, []) => self.store(kind, ticks, &head.short_fields(), recording)?,
                (kind, _) => self.store(kind, ticks, fields, recording)?,
            }
        }
        if self.columns.bytes() >= FULL_BLOCK_BYTES {
            self.write_out(recording);
        }
        if words.is_empty() { Ok(()) } else { Err(Corrupt) }
    }

    fn store(
        &mut self,
        kind: Kind,
        ticks: u64,
        fields: &[u64],
        recording: &mut Recording,
    ) -> Result<(), Corrupt> {
        let mut stored = [0; MAX_FIELDS];
        let stored = stored.get_mut(..fields.len()).ok_or(Corrupt)?;
        for (index, (stored, &field)) in stored.iter_mut().zip(fields).enumerate() {
            *stored = if kind.name_fields() >> index & 1 != 0 {
                self.stored_name(field, recording)?
            } else {
                field
            };
        }
        recording.count(kind, stored);
        if matches!(kind, Kind::DriverCall | Kind::NestedDriverCall)
            && let Some(ticks) = gpu::submitted_at(ticks, stored)
        {
            (self.last_submission, recording.has_submitted_work) = (ticks, true);
        }
        self.columns.push(kind as u8, ticks, stored);
        Ok(())
    }

    #[inline]
    fn stored_name(&self, name: u64, recording: &mut Recording) -> Result<u64, Corrupt> {
        let stored = match name.checked_sub(FIRST_THREAD_NAME.into()) {
            _ if name == 0 => Some(0),
            Some(index) => self.names.get(index as usize).copied(),
            None => recording.call_name(name),
        };
        stored.map(u64::from).ok_or(Corrupt)
    }

    fn define_name(&mut self, number: u64, stored: u32) -> Result<(), Corrupt> {
        let index = number
            .checked_sub(FIRST_THREAD_NAME.into())
            .filter(|_| number < NAME_LIMIT.into())
            .ok_or(Corrupt)? as usize;
        if index >= self.names.len() {
            self.names.resize(index + 1, 0);
        }
        self.names[index] = stored;
        Ok(())
    }

    pub fn write_out(&mut self, recording: &mut Recording) {
        if self.columns.bytes() > 0 {
            let owner = self.owner.get_or_insert_with(|| recording.new_thread(self.image, 0));
            recording.write_events(*owner, std::mem::take(&mut self.columns));
            owner.sequence = owner.sequence.wrapping_add(1);
        }
    }

    pub fn count_losses(&mut self, arena: &mut Arena, recording: &mut Recording) {
        let Ok(header) = self.reader.header(arena) else { return };
        for &source in Source::ALL {
            let (total, counted) =
                (header.dropped[source as usize].load(Relaxed), &mut self.dropped[source as usize]);
            if total > *counted {
                recording.lose(self.image, source, total - std::mem::replace(counted, total));
            }
        }
    }

    /// Stores the calls that the thread was still in when its image ended.
    pub fn store_open_calls(&mut self, arena: &mut Arena, recording: &mut Recording) {
        let Ok(header) = self.reader.header(arena) else { return };
        for (nesting, open) in header.open_calls.iter().enumerate() {
            let name = open.name.load(Relaxed);
            if let Some((source, _)) = calls::by_wire_name(name) {
                let call =
                    UnfinishedCall { name, source: source as u64, nesting: nesting as u64, is_abandoned: 0 };
                let _ = self.store(
                    Kind::UnfinishedCall,
                    open.start_ticks.load(Relaxed),
                    record::to_fields(&call),
                    recording,
                );
            }
        }
    }
}

fn hear(ticks: u64, fields: &[u64]) -> Option<Heard> {
    let (notice, text) = fields.split_at_checked(size_of::<Notice>() / 8)?;
    let notice: Notice = record::from_fields(notice);
    let text =
        String::from_utf8_lossy(bytemuck::cast_slice(text).get(..notice.text_len as usize)?).into_owned();
    Some(Heard { kind: NoticeKind::from_number(notice.kind)?, value: notice.value, text, ticks })
}
