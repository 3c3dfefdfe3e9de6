//! The sources that `cutrace start` chooses for its captures, in the place of the session's own.

use cutrace_ffi::wire::session::Source;

use super::Recorder;
use crate::diagnostics;
use crate::options::{Options, SourceChoice};

impl Recorder {
    /// It holds for the windows that open from now on.
    pub fn choose_sources(&mut self, choice: SourceChoice) {
        self.choice = choice;
    }

    /// Call before a window opens, and with the session's own choice once no capture is left.
    pub(super) fn switch_sources(&mut self, choice: &SourceChoice) {
        let wanted = choice.applied_to(&self.session_options);
        if !wanted.observes_like(&self.options) {
            // The new observer says it again if it still holds.
            for code in ["gpu-metrics-unavailable", "sampling-refused"] {
                self.stream.forget_logged(code);
            }
            let pids = self.images.iter().map(|image| image.pid());
            if let Err(error) = self.consumers.observer.restart(&wanted, pids, &mut self.stream) {
                return self.log(diagnostics::windows::sources_not_changed(&error));
            }
        }
        self.stream.mute(self.session_options.sources & !wanted.sources);
        self.consumers.evidence.set_options(wanted.clone());
        self.options = wanted;
    }

    /// What the log of a window says if its sources are not the session's.
    pub(super) fn findings_of_choice(&self) -> Vec<diagnostics::Finding> {
        let Self { options, session_options, .. } = self;
        let left_out = |source: &Source| session_options.records(*source) && !options.records(*source);
        let off = [Source::Cuda, Source::Nvtx, Source::Osrt]
            .into_iter()
            .filter(left_out)
            .map(diagnostics::switched_off);
        let is_changed = |options: &Options| options.sources != session_options.sources;
        is_changed(options)
            .then(|| diagnostics::windows::sources_chosen(&options.source_list()))
            .into_iter()
            .chain(off)
            .collect()
    }
}
