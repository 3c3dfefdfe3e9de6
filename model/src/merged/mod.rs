//! Several traces read as one: their events are moved onto one clock, and their ids made distinct.

mod archive;
mod part;

use std::fs::File;
use std::path::Path;

use cutrace_format::reader::TraceFile;
use cutrace_text::counted;

use self::archive::Unpacked;
pub use self::archive::{MAGIC, Manifest, Member};
use self::part::{Part, number_gpus};
use crate::metadata::ALIGNMENT;
use crate::reading::{EventSource, Reading, Shard};
use crate::recorded::{Completion, Recorded};
use crate::trace::Origin;
use crate::{Diagnostic, Event, Metadata, Nanos, OpenErrorKind, Severity, Trace};

struct Merged {
    parts: Vec<Part>,
    /// The flaws that say which members cannot be read.
    missing: Vec<String>,
    bytes: u64,
}

/// `open_member` opens a member that is not a plain recording: an export, or another merged trace.
pub fn open(
    path: &Path,
    open_member: fn(&Path) -> Result<Trace, OpenErrorKind>,
) -> Result<Trace, OpenErrorKind> {
    let file = File::open(path).map_err(OpenErrorKind::Unreadable)?;
    let (mut whole, mut parts) = (Metadata::default(), Vec::new());
    let mut problem = String::from("the file ends too soon");
    let manifest = archive::read(&file, |member, unpacked| {
        let trace = match unpacked {
            Unpacked::Copied(copy) => open_member(&copy),
            Unpacked::Recorded(bytes) => {
                TraceFile::new(bytes).map_err(OpenErrorKind::from).and_then(|file| {
                    let (metadata, recorded) = Recorded::new(file, Completion::Closed)?;
                    Ok(Trace::new(metadata, Origin::Recorded(Box::new(recorded))))
                })
            }
        };
        match trace {
            Ok(trace) => parts.push(Part::join(member.clone(), trace, &mut whole)),
            Err(error) => problem = format!("{}: {error}", member.name),
        }
    })?;
    let missing = (parts.len() < manifest.members.len()).then(|| {
        let count = counted(manifest.members.len() - parts.len(), "trace");
        format!("Left out: {count} of the merged ones ({problem}). If the file is a copy, copy it again.")
    });
    let bytes = file.metadata().map_err(OpenErrorKind::Unreadable)?.len();
    Ok(finish(whole, manifest, Merged { parts, missing: missing.into_iter().collect(), bytes }))
}

/// Reads traces that are open as one. They are in the order of the manifest's members.
pub fn join(manifest: Manifest, traces: Vec<Trace>, missing: Vec<String>) -> Trace {
    let (mut whole, bytes) = (Metadata::default(), traces.iter().map(Trace::file_bytes).sum());
    let members = manifest.members.iter().cloned().zip(traces);
    let parts = members.map(|(member, trace)| Part::join(member, trace, &mut whole)).collect();
    finish(whole, manifest, Merged { parts, missing, bytes })
}

fn finish(mut whole: Metadata, manifest: Manifest, mut merged: Merged) -> Trace {
    whole.session.start_unix_nanos = manifest.start_unix_nanos;
    whole.gpus = number_gpus(&mut merged.parts);
    let (code, text) = (ALIGNMENT.into(), manifest.alignment);
    let alignment =
        Diagnostic { time: Nanos(0), severity: Severity::Info, code, text, explains: None, image: None };
    whole.diagnostics.insert(0, alignment);
    whole.diagnostics.sort_by_key(|entry| entry.time);
    if let [host] = whole.hosts()[..] {
        whole.session.host = host.into();
    }
    Trace::new(whole, Origin::Other(Box::new(merged)))
}

impl EventSource for Merged {
    fn read(&self, _: &Metadata, reading: Reading, visit: &mut dyn FnMut(&Event)) {
        for (number, part) in self.parts.iter().enumerate() {
            // A member's first shard is its largest, so the members take turns in who gets that.
            let shard =
                Shard { index: (reading.shard.index + number) % reading.shard.count, ..reading.shard };
            let own = |time: Nanos| Nanos(time.0.saturating_sub(part.member.shift_nanos));
            let time = reading.time.map(|(start, end)| (own(start), own(end)));
            let mut convert = |event: &Event| visit(&part.convert(event));
            part.trace.source().read(&part.trace, Reading { shard, time, ..reading }, &mut convert);
        }
    }

    fn size(&self) -> u64 {
        self.parts.iter().map(|part| part.trace.source().size()).sum()
    }

    fn file_bytes(&self) -> u64 {
        self.bytes
    }

    fn can_seek(&self) -> bool {
        self.parts.iter().all(|part| part.trace.can_seek())
    }

    fn flaws(&self, _: &Metadata) -> Vec<String> {
        let mut flaws = self.missing.clone();
        for Part { member, trace, .. } in &self.parts {
            flaws.extend(trace.flaws().iter().map(|flaw| format!("In {}: {flaw}", member.name)));
        }
        flaws
    }

    fn recordings(&self, _: &Metadata) -> Vec<String> {
        self.parts.iter().flat_map(|part| part.trace.recordings()).collect()
    }
}
