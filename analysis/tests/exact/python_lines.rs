//! A thread's Python stacks, at calls and sampled, give each moment and each finding a line.

use std::ops::Range;

use cutrace_model::{Detail, Payload, ThreadId, Trace};

use crate::scene::*;

const MAIN: &str = "<module> (/job/train.py:30)";
const LINEAR: &str = "Linear.forward (/env/lib/python3.11/site-packages/torch/nn/modules/linear.py:125)";

impl Scene {
    /// `lines` lie inside [`MAIN`], the innermost first. An empty `call` makes it samples.
    fn stack_on(&mut self, thread: ThreadId, time: Range<i64>, call: &str, lines: &[&str]) {
        let (stack, call) =
            (self.builder.stack("[python]", &[lines, &[MAIN]].concat()), self.builder.name(call));
        self.builder.event(thread, time, Detail::PythonStack { stack, call });
    }

    fn sample(&mut self, lines: &[&str]) {
        self.stack_on(self.main, self.now..self.now, "", lines);
    }

    /// Its call takes 10 µs.
    fn launch_at(&mut self, lines: &[&str], nanos: i64) {
        let start = self.now;
        self.queue(7, "gemm", nanos);
        self.stack_on(self.main, start + US..self.now - US, "cuLaunchKernel", lines);
    }
}

/// Each row's line without its directory, with its calls and its own host and GPU time in microseconds.
fn lines(trace: &Trace, report: &str) -> Vec<String> {
    let brief = |row: String| {
        let cells: Vec<&str> = row.split(',').collect();
        let [host, gpu] = [2, 4].map(|at| cells[at].parse::<i64>().unwrap() / US);
        format!("{} {} {host} {gpu}", cells[7].rsplit('/').next().unwrap().trim_end_matches(')'), cells[0])
    };
    let mut all: Vec<String> = rows(trace, report).into_iter().map(brief).collect();
    all.sort();
    all
}

#[test]
fn the_time_between_two_calls_goes_to_the_samples_in_it_or_if_short_to_the_second_call() {
    let mut scene = Scene::new();
    scene.launch_at(&["a (/job/train.py:1)"], MS);
    scene.pass(100 * US);
    scene.launch_at(&["b (/job/train.py:2)"], MS);
    scene.pass(3 * MS);
    scene.launch_at(&["c (/job/train.py:3)"], MS);
    for (nanos, line) in [(MS, "d (/job/train.py:4)"), (4 * MS, "e (/job/train.py:5)")] {
        scene.pass(nanos);
        scene.sample(&[line]);
    }
    scene.pass(4 * MS);
    scene.launch_at(&["a (/job/train.py:1)"], MS);
    let wanted = ["1 2 20 2000", "2 1 110 1000", "3 1 10 1000", "30 4 0 0", "4 0 3000 0", "5 0 6000 0"];
    assert_eq!(lines(&scene.build(), "python_line_sum"), wanted.map(|row| format!("train.py:{row}")));
}

#[test]
fn own_lines_get_the_time_of_the_libraries_that_they_call_and_a_recursion_counts_once() {
    let mut scene = Scene::new();
    scene.launch_at(&[LINEAR, "Net.forward (/job/train.py:9)", "Net.forward (/job/train.py:9)"], 2 * MS);
    let trace = scene.build();
    assert_eq!(
        lines(&trace, "python_line_sum"),
        ["linear.py:125 1 10 2000", "train.py:30 1 0 0", "train.py:9 1 0 0"]
    );
    assert_eq!(lines(&trace, "python_line_sum:own"), ["train.py:30 1 0 0", "train.py:9 1 10 2000"]);
}

#[test]
fn kernels_of_autograds_own_thread_count_for_the_line_that_called_backward() {
    let mut scene = Scene::new();
    let (autograd, domain) = (scene.thread("pt_autograd_0"), scene.builder.name("PyTorch"));
    for (thread, name, time) in [(scene.main, "aten::mm", 0..MS), (autograd, "MmBackward0", 2 * MS..3 * MS)] {
        let range = scene.builder.range(thread, name, time);
        (range.domain, range.payload) = (domain, Some(Payload::U64(5)));
    }
    scene.stack_on(scene.main, MS..4 * MS, "pthread_cond_wait", &["train (/job/train.py:12)"]);
    let call = scene.builder.cuda_call(autograd, "cuLaunchKernel", 2 * MS..2 * MS + US);
    scene.builder.kernel(call, "gemm_backward", 3 * MS..8 * MS);
    assert_eq!(lines(&scene.build(), "python_line_sum")[0], "train.py:12 1 4000 5000");
}

#[test]
fn host_code_outside_any_annotation_is_named_by_its_line_with_the_librarys_frame_beside_it() {
    let trace = Scene::stalled(|scene| {
        let start = scene.now;
        scene.launch_at(&["step (/job/train.py:20)"], US);
        scene.pass(5 * MS);
        scene.stack_on(scene.main, start + MS..scene.now, "", &[LINEAR, "augment_2 (/job/data.py:7)"]);
    });
    let finding = first_finding(&trace);
    assert!(finding.title.ends_with("ran host code in `augment_2 (/job/data.py:7)`"), "{}", finding.title);
    let own = "Your code: `augment_2 (/job/data.py:7)` (100.0%), in `Linear.forward (torch/nn/modules/linear.py:125)`.";
    assert!(finding.evidence.contains(&own.into()), "{:?}", finding.evidence);
}

#[test]
fn a_collection_a_checkpoint_and_compiling_each_have_their_own_remedy() {
    for (name, remedy) in
        [("garbage collection", "gc.freeze"), ("checkpoint", "async_save"), ("compile", "recompiles")]
    {
        let trace = Scene::stalled(|scene| {
            let (time, domain) = (scene.pass(5 * MS), scene.builder.name("python"));
            scene.builder.range(scene.main, name, time).domain = domain;
        });
        assert!(first_finding(&trace).remedy.contains(remedy), "{name}");
    }
}
