//! The trace being written, and the tally from which the collector explains it.

use std::collections::BTreeMap;

use anyhow::Result;
use bytesize::ByteSize;
use cutrace_ffi::calls;
use cutrace_ffi::wire::gpu::Timing;
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::record::{FIRST_THREAD_NAME, Kind, UnfinishedCall, from_fields};
use cutrace_ffi::wire::session::{SOURCE_COUNT, Source};
use hashbrown::{HashMap, HashSet};

use super::Options;
use super::diagnostics::{self, Finding};
use super::output::Output;
use super::ring::Heard;
use super::sampler::Sampler;
use crate::store::block::EventsOf;
use crate::store::columns::Columns;
use crate::store::notes::{self, Diagnostic, Note, Severity};
use crate::store::writer::TraceWriter;
use crate::text::{cause, counted, printable};

/// A build can run the same untraceable tool thousands of times.
const LOGGED_PER_CODE: u64 = 20;
const SHOWN_AT_EXIT: usize = 5;
const SAMPLE_INTERVAL_NANOS: u64 = 100_000_000;

pub struct Recording {
    pub writer: TraceWriter,
    pub sampler: Sampler,
    /// Events stored, by source.
    pub counts: [u64; SOURCE_COUNT],
    pub process_count: u32,
    pub has_submitted_work: bool,
    /// Where rings are copied to. It is kept so that a drain allocates nothing.
    pub copy_buffer: Vec<u64>,
    sources: Vec<Source>,
    osrt_threshold_nanos: u64,
    never_wait: bool,
    gpu_timings: Vec<Timing>,
    /// The file's number for each call of the tables, or 0 until it is first seen.
    call_names: Vec<u32>,
    image_count: u32,
    thread_count: u32,
    last_sample_ticks: u64,
    sample_interval_ticks: u64,
    lost: BTreeMap<String, u64>,
    past_limits: BTreeMap<NoticeKind, u64>,
    /// How many processes could not attach, and the last one's error.
    pub unattached: (u32, i32),
    driver: Option<String>,
    init_failure: Option<String>,
    has_cuda_started: bool,
    has_gpu_timing_failed: bool,
    findings_by_code: HashMap<&'static str, u64>,
    logged: HashSet<String>,
    warnings: Vec<String>,
    is_finished: bool,
}

impl Recording {
    pub fn start(output: &Output, options: &Options, sampler: Sampler) -> Result<Self> {
        let mut writer = output
            .file()
            .try_clone()
            .and_then(TraceWriter::new)
            .map_err(|error| output.cannot_write(&error))?;
        writer.note(&Note::Session(notes::Session {
            cutrace_version: env!("CARGO_PKG_VERSION").into(),
            host: rustix::system::uname().nodename().to_string_lossy().into(),
            architecture: std::env::consts::ARCH.into(),
            start_unix_nanos: sampler.start_unix_nanos,
            sources: options.sources.iter().map(|source| source.name().into()).collect(),
            osrt_threshold_nanos: options.osrt_threshold_nanos,
        }));
        writer.note(&Note::Clock(sampler.first));
        let mut recording = Self {
            writer,
            counts: [0; SOURCE_COUNT],
            process_count: 0,
            has_submitted_work: false,
            copy_buffer: Vec::new(),
            sources: options.sources.clone(),
            osrt_threshold_nanos: options.osrt_threshold_nanos,
            never_wait: options.never_wait,
            gpu_timings: options.gpu_timings.clone(),
            call_names: vec![0; FIRST_THREAD_NAME.into()],
            image_count: 0,
            thread_count: 0,
            last_sample_ticks: 0,
            sample_interval_ticks: sampler.ticks_in(SAMPLE_INTERVAL_NANOS),
            sampler,
            lost: BTreeMap::new(),
            past_limits: BTreeMap::new(),
            unattached: (0, 0),
            driver: None,
            init_failure: None,
            has_cuda_started: false,
            has_gpu_timing_failed: false,
            findings_by_code: HashMap::new(),
            logged: HashSet::new(),
            warnings: Vec::new(),
            is_finished: false,
        };
        recording.sample_clock();
        recording.log(None, diagnostics::started(&options.sources, options.osrt_threshold_nanos));
        for source in [Source::Cuda, Source::Nvtx, Source::Osrt]
            .into_iter()
            .filter(|source| !options.sources.contains(source))
        {
            recording.log(None, diagnostics::switched_off(source));
        }
        if options.sources.contains(&Source::Cuda) && options.gpu_timings.is_empty() {
            recording.log(None, diagnostics::gpu::switched_off());
        }
        recording.writer.flush();
        Ok(recording)
    }

    pub fn now(&self) -> u64 {
        self.sampler.source.now()
    }

    pub fn sample_clock(&mut self) {
        let sample = self.sampler.sample();
        self.last_sample_ticks = sample.ticks;
        self.writer.note(&Note::Clock(sample));
    }

    pub fn new_image(&mut self) -> u32 {
        self.image_count += 1;
        self.image_count
    }

    pub fn new_thread(&mut self, image: u32, tid: u32) -> EventsOf {
        self.thread_count = self.thread_count.wrapping_add(1);
        EventsOf { image, thread: self.thread_count, tid, sequence: 0 }
    }

    pub fn call_name(&mut self, wire_name: u64) -> Option<u32> {
        let stored = self.call_names.get_mut(wire_name as usize)?;
        if *stored == 0 {
            *stored = self.writer.name(calls::by_wire_name(wire_name)?.1.as_bytes());
        }
        Some(*stored)
    }

    #[inline]
    pub fn count(&mut self, kind: Kind, fields: &[u64]) {
        let source = match kind {
            Kind::UnfinishedCall => Source::from_number(from_fields::<UnfinishedCall>(fields).source),
            kind => kind.counts_for(),
        };
        if let Some(source) = source {
            self.counts[source as usize] += 1;
        }
    }

    pub fn write_events(&mut self, owner: EventsOf, columns: Columns) {
        if self.now().wrapping_sub(self.last_sample_ticks) > self.sample_interval_ticks {
            self.sample_clock();
        }
        self.writer.events(owner, columns);
    }

    /// Counts records that a ring did not take.
    pub fn lose(&mut self, image: u32, source: Source, count: u64) {
        self.log(Some(image), diagnostics::events_lost(self.never_wait));
        self.count_loss(image, source, count);
    }

    fn count_loss(&mut self, image: u32, source: Source, count: u64) {
        let lost = self.lost.entry(source.name().into()).or_default();
        *lost = lost.saturating_add(count);
        self.writer.note(&Note::Loss { image, source: source.name().into(), count, ticks: self.now() });
    }

    pub fn log(&mut self, image: Option<u32>, finding: Finding) {
        self.log_at(image, finding, self.now());
    }

    pub fn log_notice(&mut self, image: u32, process: &str, notice: &Heard) {
        match notice.kind {
            NoticeKind::DriverLoaded => self.driver = Some(notice.text.clone()),
            NoticeKind::CudaInitFailed => self.init_failure = Some(diagnostics::init_failure(notice)),
            NoticeKind::NameCut | NoticeKind::TooManyDomains => {
                *self.past_limits.entry(notice.kind).or_default() += 1
            }
            NoticeKind::CudaStarted => self.has_cuda_started = true,
            NoticeKind::GpuWorkUnfinished | NoticeKind::GpuWorkDropped | NoticeKind::GpuEventsFailed => {
                self.count_loss(image, Source::Gpu, notice.value);
            }
            _ => {}
        }
        if matches!(notice.kind, NoticeKind::CudaInitFailed | NoticeKind::CudaStarted) {
            self.writer.note(&Note::CudaStart { image });
        }
        let of_gpu = diagnostics::gpu::from_notice(notice, &self.gpu_timings);
        self.has_gpu_timing_failed |=
            of_gpu.as_ref().is_some_and(|finding| finding.severity == Severity::Error);
        if let Some(finding) = of_gpu.or_else(|| diagnostics::from_notice(process, notice)) {
            self.log_at(Some(image), finding, notice.ticks);
        }
    }

    fn log_at(&mut self, image: Option<u32>, finding: Finding, ticks: u64) {
        if self.logged.contains(&finding.text) {
            return;
        }
        let count = self.findings_by_code.entry(finding.code).or_default();
        *count += 1;
        if *count <= LOGGED_PER_CODE || self.is_finished {
            self.logged.insert(finding.text.clone());
            let Finding { severity, code, text, explains } = finding;
            if severity > Severity::Info {
                self.warnings.push(text.clone());
            }
            let explains = explains.map(|source| source.name().into());
            self.writer.note(&Note::Diagnostic(Diagnostic {
                severity,
                code: code.into(),
                text,
                explains,
                image,
                ticks,
            }));
        }
    }

    /// Why a source that is on has no events, and the totals of what was left out, as far as can be told now.
    fn verdicts(&self) -> Vec<Finding> {
        let is_silent =
            |source: &&Source| self.counts[**source as usize] == 0 && !self.lost.contains_key(source.name());
        let verdict = |&source: &Source| match source {
            _ if self.image_count == 0 => Some(diagnostics::nothing_traced(source)),
            Source::Cuda => Some(diagnostics::no_cuda_calls(self.driver.as_deref())),
            Source::Nvtx if self.findings_by_code.contains_key("nvtx-taken") => None,
            Source::Nvtx => Some(diagnostics::no_nvtx_calls()),
            Source::Osrt => Some(diagnostics::no_os_calls(self.osrt_threshold_nanos)),
            Source::Gpu
                if self.has_gpu_timing_failed || self.findings_by_code.contains_key("gpu-work-unread") =>
            {
                None
            }
            Source::Gpu => Some(diagnostics::gpu::no_work(self.has_submitted_work)),
            Source::Tracer => None,
        };
        let timed = (self.has_cuda_started && !self.gpu_timings.is_empty()).then_some(Source::Gpu);
        let totals = (self.past_limits.iter().map(|(&kind, &count)| diagnostics::past_limit(kind, count)))
            .chain(
                Some(self.unattached)
                    .filter(|(count, _)| *count > 0)
                    .map(|(count, errno)| diagnostics::unattached(count, errno)),
            );
        let only_failures = self
            .init_failure
            .as_deref()
            .filter(|_| !self.has_cuda_started)
            .map(diagnostics::cuda_never_started);
        self.sources
            .iter()
            .chain(&timed)
            .filter(is_silent)
            .filter_map(verdict)
            .chain(only_failures)
            .chain(totals)
            .collect()
    }

    pub fn finish(&mut self) {
        self.is_finished = true;
        let unlogged = self.findings_by_code.iter().filter(|&(_, &count)| count > LOGGED_PER_CODE);
        let unlogged: Vec<Finding> =
            unlogged.map(|(code, count)| diagnostics::more_like(code, count - LOGGED_PER_CODE)).collect();
        self.verdicts().into_iter().chain(unlogged).for_each(|finding| self.log(None, finding));
        self.sample_clock();
        self.writer.trailer();
        self.writer.wait_until_written();
    }

    /// Lines for the user's stderr.
    pub fn closing_message(&self, output: &Output) -> String {
        let name = output.shown();
        let size = ByteSize(output.file().metadata().map_or(0, |file| file.len())).display().si();
        let events = counted(self.counts.iter().sum::<u64>(), "event");
        let mut lines = vec![match self.writer.failure() {
            None => format!("wrote {name}: {events} from {}, {size}", counted(self.process_count, "process")),
            Some(error) => format!(
                "{name} stops after {size}: {}. What was written can be read; next time, choose a place with room, with -o.",
                cause(error)
            ),
        }];
        if !self.lost.is_empty() {
            lines.push(format!("Lost while recording: {}.", notes::describe_losses(&self.lost)));
        }
        let pending = self
            .verdicts()
            .into_iter()
            .filter(|verdict| !self.is_finished && verdict.severity > Severity::Info);
        let warnings: Vec<String> =
            self.warnings.iter().cloned().chain(pending.map(|verdict| verdict.text)).collect();
        lines.extend(warnings.iter().take(SHOWN_AT_EXIT).cloned());
        if warnings.len() > SHOWN_AT_EXIT {
            lines.push(format!(
                "`cutrace info` shows {}.",
                counted(warnings.len() - SHOWN_AT_EXIT, "more warning")
            ));
        }
        lines.iter().map(|line| format!("cutrace: {}\n", printable(line))).collect()
    }
}
