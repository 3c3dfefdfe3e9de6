//! `--python` on every version of CPython and on three of PyTorch. `make test-python` fetches them.

// This binary needs only some of the helpers.
#[expect(unused)]
mod support;

use std::collections::BTreeMap;

use cutrace_analysis::flops::FlopSums;
use cutrace_analysis::hardware::Hardware;
use cutrace_ffi::python::VERSIONS;
use cutrace_model::{Filter, FilterSpec, RangeSpec};
use support::python::{self, place, script};
use support::*;

const TORCHES: [&str; 3] = ["2.1", "2.8", "2.14"];

fn conda(name: &str) -> String {
    build::dependency(&format!("{name}/bin/python"))
}

fn torches() -> [String; 3] {
    TORCHES.map(|version| conda(&format!("torch-{version}")))
}

/// Those of conda-forge, and any that CUTRACE_TEST_PYTHONS lists, as PATH does.
fn interpreters() -> Vec<String> {
    let others = std::env::var("CUTRACE_TEST_PYTHONS").unwrap_or_default();
    VERSIONS
        .map(|minor| conda(&format!("python-3.{minor}")))
        .chain(others.split_terminator(':').map(String::from))
        .collect()
}

#[test]
fn every_layout_is_that_of_its_versions_headers() {
    let minors: Vec<u64> =
        interpreters().iter().map(|python| python::assert_layout_is_that_of_the_headers(python)).collect();
    assert!(VERSIONS.into_iter().all(|minor| minors.contains(&minor)));
}

#[test]
fn every_launch_has_the_stack_that_python_itself_gives() {
    for python in interpreters() {
        python::assert_launches_have_pythons_own_stacks(&python);
    }
}

#[test]
fn samples_have_the_right_lines_among_their_native_frames_and_exits_do_no_harm() {
    let scenes = script("scenes.py");
    for python in interpreters() {
        let run = Sandbox::new().record(Way::Profile, "--python", &[&python, &scenes, "busy"]);
        let (line, rows) = (place(&scenes, "# augment") + ")", run.report("cpu_sample_sum"));
        assert!(run.cell("cpu_sample_sum", ("Function", &line), "Total Samples") > 0, "{python}");
        assert!(rows.iter().any(|row| row["Module"] != "[python]" && row["Self Samples"] != "0"), "{python}");
        python::assert_a_deep_recursion_and_an_import_hook_are_unharmed(&python);
        for _ in 0..5 {
            python::sandbox().with("PYTHONMALLOC", "debug").record(
                Way::Profile,
                "--python",
                &[&python, &scenes, "daemons"],
            );
        }
    }
}

#[test]
fn a_newer_and_a_free_threaded_python_get_a_warning_and_native_stacks() {
    for (name, version) in [("python-3.15", "cpython 3.15."), ("python-3.14t", "t. Samples have native")] {
        let run = python::sandbox().record_unchanged(
            Way::Profile,
            "--python",
            &[&conda(name), &script("scenes.py"), "training"],
        );
        assert_contains(&run.diagnostic("python-unknown"), version);
        let rows = run.report("cpu_sample_sum");
        assert!(!rows.is_empty() && rows.iter().all(|row| row["Module"] != "[python]"));
        assert!(run.python_stacks("cuLaunchKernel").is_empty());
    }
}

/// conda-forge leaves the tests out of its builds, so this takes the Python of the other tests.
#[test]
fn cpythons_own_tests_of_threads_signals_generators_and_garbage_pass() {
    for topic in ["threading", "thread", "signal", "generators", "coroutines", "gc", "code", "frame"] {
        let run = Sandbox::new().record(
            Way::Profile,
            "--python",
            &[&conda("python"), "-m", "test", &format!("test_{topic}")],
        );
        assert!(run.ran.stdout.contains("SUCCESS") && !run.python_stacks("").is_empty(), "{:?}", run.ran);
    }
}

/// How often each operator ran with each shapes and types. Only torch.profiler names a list of numbers.
fn operators(run: &Recorded) -> BTreeMap<String, String> {
    let rows = run.query(
        "SELECT text || ' ' || json(jsonText ->> 'shapes') || ' ' || json(jsonText ->> 'types'), count(*) FROM NVTX_EVENTS
        WHERE text IN ('aten::linear', 'aten::add', 'aten::native_layer_norm', 'Scale', 'ScaleBackward')
        AND start >= (SELECT min(start) FROM NVTX_EVENTS WHERE text = 'step') GROUP BY 1",
    );
    let row = |row: &String| {
        row.replace("ScalarList", "").rsplit_once('|').map(|(key, count)| (key.into(), count.into()))
    };
    rows.iter().flat_map(row).collect()
}

#[test]
fn operators_have_the_shapes_and_types_that_torch_profiler_gives_them_in_the_same_run() {
    let mut theirs = BTreeMap::new();
    for python in torches().into_iter().rev() {
        let run = python::sandbox().record(
            Way::Profile,
            "--python",
            &[&python, &script("operators.py"), "profiled"],
        );
        // The file that conda-forge's 2.1 writes has no shapes, so that of the version after it stands in.
        if !python.contains("torch-2.1/") {
            theirs = operators(&Recorded::copy_of(&run.sandbox.path("profile.json")));
        }
        assert_eq!(operators(&run), theirs, "{python}");
        assert!(
            theirs.contains_key(r#"aten::add [[1,2,1,2,1,3],[3],[]] ["c10::BFloat16","long int","Scalar"]"#),
            "{theirs:?}"
        );
    }
}

#[test]
fn kernels_have_their_operators_and_modules_forwards_backwards_and_in_a_graph() {
    let guest = script("operators.py");
    for python in torches() {
        let run = python::sandbox().record_unchanged(Way::Profile, "--python", &[&python, &guest]);
        assert_eq!(run.warnings(), [""; 0], "{python}");
        let [forward, backward] = ["scale", "scale_backward"]
            .map(|name| run.cell("cuda_gpu_kern_sum", ("Name", name), "Total Time (ns)"));
        let of_operator = |name| run.cell("operator_sum", ("Operator", name), "Self GPU (ns)");
        assert_eq!([of_operator("Scale"), of_operator("ScaleBackward")], [forward, backward], "{python}");
        let of_module = |name, column| run.cell("module_sum", ("Module", name), column);
        assert_eq!(
            [of_module("Net.layers.N.mlp", "Self GPU (ns)"), of_module("Net", "GPU (ns)")],
            [forward + backward; 2]
        );
        assert_eq!(["Net.layers.N.ln_1", "Net.layers.N.ln_2"].map(|name| of_module(name, "Calls")), [12, 12]);
        let counts = run.counts("nvtx_sum");
        assert_eq!(
            [":step", "python:forward", "python:backward", "nn.Module:Net.layers.1.mlp"]
                .map(|name| counts[name]),
            [4, 6, 4, 6]
        );
        let [row] = &run.report("cuda_graph_kern_sum")[..] else { panic!("one kernel, from one place") };
        assert_eq!(
            ["Instances", "Range", "Operator", "Module"].map(|key| &row[key]),
            ["10", "forward", "Scale", "Net.layers.N.mlp"]
        );
        assert_contains(&row["Line"], &place(&guest, "# launch"));
    }
}

#[test]
fn torch_compile_has_the_same_graphs_breaks_and_results() {
    for python in torches() {
        let run = Sandbox::new().record_unchanged(
            Way::Profile,
            "--python -t nvtx",
            &[&python, &script("compiled.py")],
        );
        let counts = run.counts("nvtx_sum");
        assert_eq!(counts["nn.Module:Late"], 3, "{python}");
        // Before 2.3, it does not say when it compiles.
        assert_eq!(counts.contains_key("python:compile"), !python.contains("torch-2.1/"));
    }
}

#[test]
fn a_slow_transform_a_checkpoint_and_a_collection_are_each_named_by_their_lines() {
    let example = repository("examples/fine_tune.py");
    for workers in ["0", "1"] {
        let run = Sandbox::new().record(
            Way::Profile,
            "--python",
            &[&conda("torch-2.14"), example.to_str().unwrap(), workers],
        );
        let findings = run.diagnosis("")["findings"].to_string();
        for fault in ["# A slow transform", "# A checkpoint", "# A collection"] {
            assert_contains(&findings, &place(&example, fault));
        }
    }
}

#[test]
fn slices_tracing_scripting_and_a_reset_of_the_compiler_change_neither_the_program_nor_the_names() {
    for python in torches() {
        let run = Sandbox::new().record_unchanged(
            Way::Profile,
            "--python -t nvtx",
            &[&python, &script("unusual.py")],
        );
        let counts = run.counts("nvtx_sum");
        let modules = ["Net.encoder.0", "Net.decoder.0", "Net.Sequential"]
            .map(|name| counts[&format!("nn.Module:{name}")]);
        assert_eq!(modules, [3, 3, 6], "{python}");
        assert!(counts["nn.Module:Traced"] >= 9, "{python}");
        assert_eq!(counts.contains_key("python:compile"), !python.contains("torch-2.1/"));
    }
}

#[test]
fn a_slow_rank_is_named_with_its_line() {
    let (python, guest) = (conda("torch-2.8"), script("slow_rank.py"));
    let torchrun =
        "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2".split(' ');
    let command: Vec<&str> = [&python[..]].into_iter().chain(torchrun).chain([&guest[..]]).collect();
    let run = python::sandbox().with("GLOO_SOCKET_IFNAME", "lo").record(Way::Profile, "--python", &command);
    let finding = run.finding("awaited_rank");
    assert_contains(finding["title"].as_str().unwrap(), "waited for rank 1");
    assert_contains(&finding.to_string(), &place(script("scenes.py"), "# augment"));
    assert!(!run.diagnosis("").to_string().contains("prefetch_factor"));
}

#[test]
fn every_version_is_found_from_outside_by_stacks_and_by_attach() {
    let server = script("server.py");
    for python in interpreters() {
        let sandbox = python::sandbox();
        let mut program = live::Dialogue::start_when_ready(sandbox.command(&[&python, &server]));
        let idle = format!("idle ({})", place(&server, "Event().wait"));
        let stacks = || sandbox.cutrace(&["stacks", "--pid", &program.pid().to_string()]).succeeded().stdout;
        wait_until(&format!("{python} shows its idle thread"), || stacks().contains(&idle));
        let run = sandbox.record_attached(program.pid(), "--python", || {
            wait_until(&format!("{python} is sampled"), || {
                assert_eq!(program.ask("request"), "done");
                sandbox.so_far_in("attached").is_some_and(|trace| python::has_sample(&trace))
            })
        });
        let sleeping = format!("handle ({})", place(&server, "time.sleep"));
        assert!(run.trace().names.find(&sleeping).is_some(), "{python}");
        program.end().succeeded();
    }
}

#[test]
fn the_flops_of_operators_are_those_that_pytorchs_own_counter_gives() {
    for python in torches() {
        let run = python::sandbox().record(Way::Profile, "--python", &[&python, &script("flops.py")]);
        let wanted: BTreeMap<String, f64> = serde_json::from_str(&run.ran.stdout).unwrap();
        let profile = Recorded::copy_of(&run.sandbox.path("profile.json"));
        // The file that conda-forge's 2.1 writes has no shapes.
        for recorded in [&run, &profile].into_iter().take(if python.contains("torch-2.1/") { 1 } else { 2 }) {
            let mut trace = recorded.trace();
            for (case, &flops) in &wanted {
                let spec = FilterSpec {
                    range: Some(RangeSpec { text: case.clone(), index: None }),
                    ..FilterSpec::default()
                };
                trace.filter = None;
                trace.filter = Some(Filter::new(&trace, &spec).unwrap());
                let sums = FlopSums::of_trace(&trace, &Hardware::default());
                let products = sums.rows().into_iter().filter(|(key, _)| key.family.multiplies_matrices());
                let counted: Option<f64> = products.map(|(_, row)| row.flops).sum();
                assert_eq!(counted, Some(flops), "{case} with {python}");
            }
        }
        assert!(wanted.len() >= 20 && wanted.values().all(|&flops| flops > 0.0), "{wanted:?}");
    }
}

#[test]
fn the_package_works_with_the_oldest_python_and_pyarrow() {
    for file in ["test_reading.py", "test_worker.py", "test_control.py"] {
        python::pytest(&conda("oldest-arrow"), file);
    }
}
