//! `--python`, on the tests' own Python. python_versions.rs has the other versions, and PyTorch.

use crate::support::gpu::TIMINGS;
use crate::support::python::{self, place, script};
use crate::support::*;

fn scene(name: &str) -> [String; 3] {
    [build::dependency("python/bin/python"), script("scenes.py"), name.into()]
}

fn line(name: &str) -> String {
    place(script("scenes.py"), &format!("# {name}")) + ")"
}

#[test]
fn every_launch_has_the_stack_that_python_itself_gives() {
    python::assert_launches_have_pythons_own_stacks(&build::dependency("python/bin/python"));
}

#[test]
fn a_deep_recursion_and_an_import_hook_are_unharmed() {
    python::assert_a_deep_recursion_and_an_import_hook_are_unharmed(&build::dependency("python/bin/python"));
}

#[test]
fn the_layout_is_that_of_this_pythons_headers() {
    python::assert_layout_is_that_of_the_headers(&build::dependency("python/bin/python"));
}

#[test]
fn a_sample_never_joins_a_function_to_a_line_that_did_not_call_it() {
    let stacks = Sandbox::new()
        .record(Way::Profile, "--python --sampling-frequency 1000", &scene("changing"))
        .python_stacks("");
    assert!(stacks.iter().any(|stack| stack[0].starts_with("changing")));
    for (stack, side) in stacks.iter().flat_map(|stack| [(stack, "left"), (stack, "right")]) {
        assert!(!stack[0].contains(&format!("{side} (")) || stack[1].ends_with(&line(side)), "{stack:?}");
    }
}

#[test]
fn findings_and_reports_name_the_users_lines_under_both_sources_of_timing() {
    for (way, timing) in BOTH_WAYS.into_iter().zip(TIMINGS) {
        let run = python::sandbox().record(way, &format!("--python {timing}"), &scene("training"));
        assert_contains(run.finding("host_code")["title"].as_str().unwrap(), &line("augment"));
        assert_contains(
            &run.finding("sleep").to_string(),
            &format!("Your code: `training ({}`", line("sleep")),
        );
        let of_line = |name, column| run.cell("python_line_sum:own", ("Line", &line(name)), column);
        for kernel in ["forward", "backward"] {
            let launched = run.cell("cuda_gpu_kern_sum", ("Name", kernel), "Total Time (ns)");
            assert_eq!([of_line(kernel, "Calls"), of_line(kernel, "GPU (ns)")], [12, launched]);
        }
        assert_eq!(run.python_stacks("cuStreamSynchronize").len(), 12);
        assert!(of_line("sleep", "GPU Idle (ns)") >= 11 * 50_000_000);
        assert!(!run.read("analyze").stdout.contains("--python"));
        run.assert_survives_export_and_merge("python_line_sum");
    }
}

#[test]
fn a_python_program_without_stacks_is_pointed_to_the_option() {
    skip_without!(PerfEvents);
    let run = python::sandbox().record(Way::Profile, "--sample=cpu", &scene("training"));
    assert_contains(&run.diagnostic("python-frames-native"), "add --python");
    assert_contains(&run.diagnosis("")["notes"].to_string(), "record with `cutrace profile --python`");
    assert!(run.report("cpu_sample_sum").iter().all(|row| row["Module"] != "[python]"));
}

#[test]
fn an_unknown_pytorch_gets_a_warning_with_the_public_way_and_keeps_its_modules() {
    let sandbox = Sandbox::new();
    std::fs::copy(script("torch_stand_in.py"), sandbox.path("torch.py")).unwrap();
    let program = [&build::dependency("python/bin/python"), "-c", "import torch; print(torch.nn.Module()())"];
    let run = sandbox.record_unchanged(Way::Profile, "--python", &program);
    for wanted in ["PyTorch 9.0.0", "emit_nvtx"] {
        assert_contains(&run.diagnostic("torch-unknown"), wanted);
    }
    assert_eq!(run.counts("nvtx_sum")["nn.Module:Module"], 1);
}

#[test]
fn where_perf_events_are_refused_samples_still_have_lines() {
    let (sandbox, profile) =
        (Sandbox::new(), [&guest("no_perf.c"), "fails", &RECORDER, "profile", "--python"].map(String::from));
    let ran = run(sandbox.command(&[&profile[..], &scene("busy")].concat()));
    let run = Recorded::new(sandbox, ran.succeeded());
    assert!(run.cell("cpu_sample_sum", ("Function", &line("augment")), "Self Samples") > 0);
    assert_contains(&run.diagnostic("samples-python-only"), "To permit it");
    assert!(!run.warnings().contains(&"sampling-refused".into()));
}

#[test]
fn forked_and_spawned_children_are_sampled_and_the_program_has_no_thread_or_descriptor_of_ours() {
    let run = python::sandbox().record_unchanged(Way::Profile, "--python", &scene("children"));
    let sampled = format!(
        "SELECT count(DISTINCT globalTid) FROM CUTRACE_PYTHON_STACKS JOIN CUTRACE_PYTHON_CALLCHAINS chain ON chain.id = callchainId
        JOIN StringIds name ON name.id = symbol WHERE value = 'augment ({}'",
        line("augment")
    );
    assert_eq!(run.query(&sampled), ["2"]);
}

#[test]
fn daemon_threads_that_are_inside_hooks_at_the_exit_do_no_harm() {
    for _ in 0..rounds(5, 200) {
        let run = python::sandbox().with("PYTHONMALLOC", "debug").record(
            Way::Profile,
            "--python",
            &scene("daemons"),
        );
        assert_eq!(run.ran.stdout, "done\n");
    }
}

#[test]
fn a_graphs_kernels_have_the_range_and_the_line_of_their_capture_in_every_later_window() {
    let sandbox = python::sandbox();
    let options = "--python -c cudaProfilerApi --capture-range-end=repeat -o window";
    run(sandbox.traced(Way::Profile, options, &scene("graph"))).succeeded();
    for number in [1, 2] {
        let window = Recorded::copy_of(&sandbox.path(&format!("window.{number}.cutrace")));
        let rows = window.report("cuda_graph_kern_sum");
        let found: Vec<_> = rows
            .iter()
            .map(|row| ["Name", "Instances", "Range", "Line"].map(|key| row[key].clone()))
            .collect();
        let row = |name: &str, range: &str| {
            [name.into(), "6".into(), range.into(), format!("graph.<locals>.model ({}", line(name))]
        };
        assert_eq!(found, [row("attend", "attention"), row("project", "capture")]);
        let time = |name| window.cell("python_line_sum", ("Line", &line(name)), "GPU (ns)");
        assert_eq!(time("attend").to_string(), rows[0]["Total Time (ns)"]);
        assert_eq!(time("replay"), time("attend") + time("project"));
        window.assert_survives_export_and_merge("cuda_graph_kern_sum,python_line_sum");
    }
}

#[test]
fn every_segment_of_a_flight_recorders_dump_has_its_own_stacks() {
    let sandbox = python::sandbox();
    let [python, script, name] = scene("training");
    let dump = format!(
        "import ctypes, runpy; runpy.run_path({script:?}, run_name='__main__'); ctypes.CDLL(None).cutrace_dump(b'dump')"
    );
    let sandbox = sandbox.with("PYTHONPATH", python::script(""));
    run(sandbox.traced(Way::Profile, "--python --flight-recorder=500ms", &[&python, "-c", &dump, &name]))
        .succeeded();
    let dump = Recorded::copy_of(&sandbox.path("dump.cutrace"));
    let stacks = dump.python_stacks("cuLaunchKernel");
    assert_eq!(stacks.len() as u64, dump.counts("cuda_api_sum")["cuLaunchKernel"]);
    assert!(
        stacks.iter().all(|stack| ["forward", "backward"].iter().any(|name| stack[0].ends_with(&line(name))))
    );
}

#[test]
fn the_options_of_nsys_mean_the_same_and_a_python_that_ignores_the_script_is_explained() {
    let [python, script, name] = scene("busy");
    for (options, has_stacks) in [
        ("--python-sampling=true --python-sampling-frequency 500", true),
        ("--python-backtrace cuda", true),
        ("--pytorch=autograd-shapes-nvtx,functions-trace", true),
        ("--pytorch=none --python-sampling false", false),
    ] {
        let run = Sandbox::new().record(Way::Profile, options, &[&python, &script, &name]);
        assert_eq!(!run.python_stacks("").is_empty(), has_stacks, "{options}");
        assert!(!run.ran.stderr.contains("ignored"), "{:?}", run.ran);
    }
    let isolated = Sandbox::new().record(Way::Profile, "--python", &[&python, "-I", &script, &name]);
    assert_contains(&isolated.diagnostic("python-never-seen"), "-I");
}
