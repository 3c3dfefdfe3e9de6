//! Serves those who watch a session live. Each asks for the last seconds when it wants them, so nothing ever waits for one.

use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use cutrace_format::notes::Note;
use cutrace_format::writer::{Audience, write_header};

use super::Recorder;
use crate::drain::Image;
use crate::flight::History;

/// How long the past is still kept for viewers once none has asked for it.
const KEPT_FOR: Duration = Duration::from_secs(5);

impl Recorder {
    /// Writes the last `span` to `file`, as a whole trace that waits for no GPU work. `then` runs once it is written, and
    /// is told for how long before its end such work may be missing.
    pub fn write_excerpt(
        &mut self,
        file: File,
        span: Duration,
        then: impl FnOnce(Duration) + Send + 'static,
    ) -> io::Result<()> {
        // A write to anything else could block.
        if !file.metadata()?.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        write_header(&file)?;
        self.keep_history_for_viewers();
        let end_ticks = self.now();
        self.drain();
        for image in self.images.iter_mut() {
            image.note_unfinished(&mut self.stream, &mut self.consumers);
        }
        self.drain();
        self.consumers.observer.store_pending(&mut self.stream);
        self.flush();

        let history = self.history.as_ref().expect("it has just been made");
        let past = history.since(end_ticks.saturating_sub(self.stream.sampler().ticks_in(span)));
        let (id, _) = self.stream.writer().open(file, past.segments);
        self.write_preamble(id, past.start_ticks.map(|ticks| (ticks.min(end_ticks), "a live view".into())));
        // These calls go on, and are counted for the captures when they return.
        let tally = self.stream.tally().clone();
        for image in self.images.iter_mut() {
            image.write_open_calls(Audience::Only(id), &mut self.stream);
        }
        *self.stream.tally_mut() = tally;
        let end = Note::WindowEnd { ticks: end_ticks, cause: "a live view".into() };
        self.stream.writer().note_for(Audience::Only(id), &end);
        self.stream.writer().close(id);
        self.stream.close_log(id);

        let behind = self.images.iter().filter(|image| image.has_unread_gpu_work(end_ticks));
        let read_until = behind.filter_map(Image::gpu_work_read_until).min().unwrap_or(end_ticks);
        let lag = self.stream.sampler().time_of(end_ticks.saturating_sub(read_until)).min(span);
        self.stream.writer().when_written(move || then(lag));
        Ok(())
    }

    fn keep_history_for_viewers(&mut self) {
        if self.options.flight.is_some() {
            return;
        }
        self.viewed_until = Some(Instant::now() + KEPT_FOR);
        if self.history.is_none() {
            self.drain();
            self.history = Some(History::for_viewers(self.stream.sampler()));
            self.rotate_history();
            self.update_gate();
        }
    }

    /// Once nobody watches, the program pays for it no more.
    pub(super) fn forget_absent_viewers(&mut self) {
        if self.viewed_until.take_if(|until| Instant::now() > *until).is_some() {
            self.history = None;
            self.update_gate();
            self.start_segment();
            if self.captures.is_empty() {
                self.stream.switch_off();
            }
        }
    }
}
