//! The session's log. Each file gets the entries from its own time, and the earlier ones that still hold.

use cutrace_format::notes::{Diagnostic, Note, Severity};
use cutrace_format::writer::{Audience, FileId, TraceWriter};
use hashbrown::{HashMap, HashSet};

use super::finding::Finding;
use super::general::more_like;

/// A build can run the same untraceable tool thousands of times.
const LOGGED_PER_CODE: u64 = 20;
/// The codes that are about one moment, and so say nothing about a later capture.
const MOMENTARY: [&str; 10] = [
    "events-lost",
    "observations-lost",
    "stacks-late",
    "switches-too-frequent",
    "gpu-work-unfinished",
    "gpu-work-dropped",
    "gpu-events-failed",
    "gpu-work-unread",
    "gpu-work-faulted",
    "cupti-awaited-capture",
];

struct Entry {
    diagnostic: Diagnostic,
    last_ticks: u64,
}

struct FileLog {
    id: FileId,
    texts: HashSet<String>,
    warnings: Vec<String>,
}

impl FileLog {
    fn write(&mut self, diagnostic: Diagnostic, writer: &mut TraceWriter) {
        if self.texts.insert(diagnostic.text.clone()) {
            // The user was told about the options before the program started.
            if diagnostic.severity > Severity::Info && diagnostic.code != "option-ignored" {
                self.warnings.push(diagnostic.text.clone());
            }
            writer.note_for(Audience::Only(self.id), &Note::Diagnostic(diagnostic));
        }
    }
}

#[derive(Default)]
pub struct Log {
    entries: Vec<Entry>,
    counts: HashMap<&'static str, u64>,
    files: Vec<FileLog>,
}

fn diagnostic(
    Finding { severity, code, text, explains }: Finding,
    image: Option<u32>,
    ticks: u64,
) -> Diagnostic {
    Diagnostic {
        severity,
        code: code.into(),
        text,
        explains: explains.map(|source| source.name().into()),
        image,
        ticks,
    }
}

impl Log {
    pub fn add(&mut self, finding: Finding, image: Option<u32>, ticks: u64, writer: &mut TraceWriter) {
        let code = finding.code;
        let diagnostic = diagnostic(finding, image, ticks);
        if let Some(known) = self.entries.iter_mut().find(|known| known.diagnostic.text == diagnostic.text) {
            known.last_ticks = ticks;
        } else {
            let count = self.counts.entry(code).or_default();
            *count += 1;
            if *count > LOGGED_PER_CODE && code != "option-ignored" {
                return;
            }
            self.entries.push(Entry { diagnostic: diagnostic.clone(), last_ticks: ticks });
        }
        for file in &mut self.files {
            file.write(diagnostic.clone(), writer);
        }
    }

    /// Adds to the log of one file alone.
    pub fn add_to(&mut self, id: FileId, finding: Finding, ticks: u64, writer: &mut TraceWriter) {
        if let Some(file) = self.files.iter_mut().find(|file| file.id == id) {
            file.write(diagnostic(finding, None, ticks), writer);
        }
    }

    /// Keeps the entries with this code out of later files.
    pub fn forget(&mut self, code: &str) {
        self.entries.retain(|entry| entry.diagnostic.code != code);
    }

    pub fn open(&mut self, id: FileId, start_ticks: u64, writer: &mut TraceWriter) {
        let mut file = FileLog { id, texts: HashSet::new(), warnings: Vec::new() };
        for Entry { diagnostic, last_ticks } in &self.entries {
            if diagnostic.ticks >= start_ticks {
                file.write(diagnostic.clone(), writer);
            } else if *last_ticks >= start_ticks || !MOMENTARY.contains(&diagnostic.code.as_str()) {
                // Its image may be long gone.
                file.write(
                    Diagnostic { image: None, ticks: start_ticks.max(*last_ticks), ..diagnostic.clone() },
                    writer,
                );
            }
        }
        self.files.push(file);
    }

    pub fn close(&mut self, id: FileId) {
        self.files.retain(|file| file.id != id);
        // A long session's later captures need room for their own.
        for code in MOMENTARY {
            if self.files.is_empty() && self.counts.get(code).is_some_and(|&count| count > LOGGED_PER_CODE) {
                self.counts.remove(code);
                self.entries.retain(|entry| entry.diagnostic.code != code);
            }
        }
    }

    pub fn warnings(&self, id: FileId) -> &[String] {
        self.files.iter().find(|file| file.id == id).map_or(&[], |file| &file.warnings)
    }

    pub fn has(&self, code: &str) -> bool {
        self.counts.contains_key(code)
    }

    /// A message for each code of which some were left out.
    pub fn omissions(&self) -> Vec<Finding> {
        let past =
            self.counts.iter().filter(|&(&code, &count)| count > LOGGED_PER_CODE && code != "option-ignored");
        past.map(|(code, count)| more_like(code, count - LOGGED_PER_CODE)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostics::{general, windows};

    const FILE: FileId = FileId(1);

    #[test]
    fn a_message_that_repeats_is_written_once() {
        let (mut log, writer) = (Log::default(), &mut TraceWriter::new().unwrap());
        log.open(FILE, 0, writer);
        for ticks in 0..30 {
            log.add(general::other_version(1), None, ticks, writer);
        }
        assert_eq!(log.warnings(FILE), [general::other_version(1).text]);
        assert!(log.omissions().is_empty());
    }

    #[test]
    fn past_twenty_of_one_code_messages_are_only_counted() {
        let (mut log, writer) = (Log::default(), &mut TraceWriter::new().unwrap());
        log.open(FILE, 0, writer);
        for pid in 0..23 {
            log.add(general::other_version(pid), None, 0, writer);
        }
        assert_eq!(log.warnings(FILE).len(), 20);
        let omissions: Vec<_> = log.omissions().into_iter().map(|finding| finding.text).collect();
        assert_eq!(omissions, ["Left out of this log: 3 more messages like `library-version`."]);
    }

    #[test]
    fn a_later_file_gets_what_still_holds_and_not_what_was_momentary() {
        let (mut log, writer) = (Log::default(), &mut TraceWriter::new().unwrap());
        let (lasting, momentary) = (|| general::other_version(1), || general::events_lost(None));
        log.add(lasting(), None, 10, writer);
        log.add(momentary(), None, 10, writer);
        log.open(FILE, 11, writer);
        assert_eq!(log.warnings(FILE), [lasting().text]);

        log.add(momentary(), None, 20, writer);
        log.open(FileId(2), 15, writer);
        assert_eq!(log.warnings(FileId(2)), [lasting().text, momentary().text]);
    }

    #[test]
    fn the_user_is_not_warned_again_of_an_ignored_option() {
        let (mut log, writer) = (Log::default(), &mut TraceWriter::new().unwrap());
        log.open(FILE, 0, writer);
        log.add(windows::option_ignored("--foo is ignored"), None, 0, writer);
        assert!(log.has("option-ignored") && log.warnings(FILE).is_empty());
    }
}
