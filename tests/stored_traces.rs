//! Traces from tests/fixtures, which every later release must read alike. Never record one again.

use cutrace_format::reader::{TraceFile, Unpacker};
use cutrace_format::summary::Summary;

use crate::support::*;

#[test]
fn a_host_trace_of_format_1_is_read_whole() {
    let run = Recorded::fixture("format-1-host");
    run.assert_whole();
    let facts = ["Duration", "Processes", "Threads", "NVTX", "OS runtime"].map(|label| run.info(label));
    assert_eq!(facts, ["641.3 ms", "4", "11", "142 events", "1,783 events"]);
    let pipeline = [
        (":load batch", 20),
        (":wait for batch", 20),
        (":train", 20),
        (":epoch", 1),
        (":save checkpoint", 1),
    ];
    run.assert_counts("nvtx_sum", &[&pipeline[..], &[(":hash", 40), ("codec:compress", 40)]].concat());
    assert_eq!(run.query("SELECT sum(int64Value) FROM NVTX_EVENTS"), ["780"]);
    assert_eq!(run.warnings(), ["cuda-driver-not-loaded"]);
}

/// tests/gpu/programs/known_calls.cu, on an H200 with driver 580 and a static CUDA 13.0 runtime.
#[test]
fn the_driver_calls_of_a_real_cuda_program_are_read() {
    let run = Recorded::fixture("h200-calls");
    let calls = run.counts("cuda_api_sum");
    assert_eq!((calls.values().sum::<u64>(), calls["cuLaunchKernel"], calls["cuGraphLaunch"]), (147, 105, 3));
    let launches =
        "SELECT value, count(*) FROM CUTRACE_CUDA_ARGUMENTS JOIN StringIds ON id = demangledName GROUP BY 1";
    assert_eq!(
        run.query(launches),
        ["extended(float*)|1", "scale(float*, float)|100", "void add<int>(float*, int)|5"]
    );
}

/// A dump of the flight recorder from a simulated GPU. Its names do not start from 1.
#[test]
fn a_window_of_format_1_is_read_with_its_edges() {
    let run = Recorded::fixture("format-1-window");
    run.assert_whole();
    run.assert_counts("nvtx_sum", &[(":recent", 300)]);
    run.assert_counts("cuda_gpu_kern_sum", &[("tick", 4)]);
    assert_eq!(run.cut_ranges(), ["mission|3", "plan|3"]);
    assert_eq!(run.query("SELECT rank FROM CUTRACE_PROCESSES"), ["2"]);
}

/// Scheduling, stacks, library calls and metrics. The GPU, its libraries and NVML were simulated.
#[test]
fn the_observations_of_format_1_are_read() {
    let run = Recorded::fixture("format-1-observed");
    run.assert_whole();
    let counts = ["thread_state", "sample", "backtrace", "library_call", "gpu_metric"]
        .map(|kind| run.lines(kind).len());
    assert_eq!(counts, [4290, 81, 4, 20, 63]);
    assert_eq!(run.report("cpu_sample_sum")[0]["Function"], "hot_function");
}

/// The host trace and the window of format 1.
#[test]
fn a_merged_trace_of_version_1_is_read_whole() {
    let run = Recorded::fixture("merged-1");
    run.assert_whole();
    let ranges = run.counts("nvtx_sum");
    assert_eq!((ranges[":recent"], ranges["codec:compress"], run.info("Processes")), (300, 40, "5".into()));
    assert_eq!(run.query("SELECT start FROM CUTRACE_PROCESSES WHERE rank = 2"), ["12857599603407"]);
}

/// The scenes `fields` and `ends` of nvtx_structured.c, and `values` of nvtx_counters.c.
#[test]
fn the_counters_and_payloads_of_format_1_are_read() {
    let run = Recorded::fixture("format-1-nvtx");
    run.assert_whole();
    assert_eq!(
        run.query("SELECT count(*), sum(value), sum(isDelta) FROM CUTRACE_NVTX_COUNTERS"),
        ["15|6192.625|2"]
    );
    assert_eq!(run.query("SELECT count(jsonText), sum(jsonText ->> 'status') FROM NVTX_EVENTS"), ["7|200"]);
}

/// The scene `tour` of managed_memory.c, on a simulated GPU that takes time to compile and to load.
#[test]
fn the_unified_memory_and_the_overhead_of_format_1_are_read() {
    let run = Recorded::fixture("format-1-unified");
    run.assert_whole();
    let counts =
        ["copy", "cpu_page_fault", "gpu_page_fault", "driver_overhead"].map(|kind| run.lines(kind).len());
    assert_eq!(counts, [10, 2, 7, 6]);
}

/// Four threads flood their rings inside a capture that a range has opened.
#[test]
fn each_cause_of_our_own_overhead_in_format_1_is_read() {
    let run = Recorded::fixture("format-1-overhead");
    run.assert_counts("nvtx_sum", &[(":work", 80_000), (":window", 1)]);
    let mut causes: Vec<String> = run.lines("overhead").iter().map(|line| line["name"].to_string()).collect();
    causes.sort();
    let capture = "Starting or ending a capture";
    let wanted = ["Growing a cutrace buffer", capture, capture, "Starting to trace a thread"];
    assert_eq!(causes, wanted.map(|name| format!("{name:?}")));
}

/// The scene `streams` of cures.c on a simulated GPU, and four ranks of libraries/communicators.c.
#[test]
fn the_waits_and_the_communicators_of_format_1_are_read() {
    let run = Recorded::fixture("format-1-waits");
    run.assert_whole();
    assert_eq!(["synchronisation", "event_record"].map(|kind| run.lines(kind).len()), [24, 24]);
    assert_eq!(run.query("SELECT count(DISTINCT communicator) FROM CUTRACE_LIBRARY_CALLS"), ["3"]);
    let path = &run.diagnosis("")["critical_path"];
    let works = path["chain"].as_array().unwrap().iter().filter(|link| link["kind"] == "compute");
    assert_eq!(works.map(|link| link["name"].as_str().unwrap()).collect::<Vec<_>>(), ["produce", "consume"]);
    assert_eq!([&path["recorded_dependencies"], &path["inferred_dependencies"]], [24, 0]);
}

/// python/operators.py with `--python`, on PyTorch 2.8 and a simulated GPU.
#[test]
fn the_python_stacks_and_the_graph_nodes_of_format_1_are_read() {
    let run = Recorded::fixture("format-1-python");
    run.assert_whole();
    assert_eq!(["python_stack", "graph_node", "sample"].map(|kind| run.lines(kind).len()), [34, 2, 15]);
    assert_eq!(run.python_stacks("cuLaunchKernel")[0][0], "Scale.forward (/opt/job/operators.py:17)");
    let of_mlp = |column| run.cell("module_sum", ("Module", "Net.layers.N.mlp"), column);
    assert_eq!([of_mlp("Calls"), of_mlp("Self GPU (ns)")], [12, 640_000]);
    let graph = &run.report("cuda_graph_kern_sum")[0];
    assert_eq!(
        ["Instances", "Operator", "Module"].map(|key| &graph[key]),
        ["10", "Scale", "Net.layers.N.mlp"]
    );
}

/// An export from before these columns and tables, which imports to the same reports.
#[test]
fn an_export_without_the_arguments_of_calls_or_the_marks_of_kernels_is_read() {
    let run = Recorded::fixture("format-1-observed");
    run.read("export -t sqlite");
    let older = "ALTER TABLE CUTRACE_LIBRARY_CALLS DROP COLUMN argumentsId;
        ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL DROP COLUMN cutraceMeasured;
        DROP TABLE CUTRACE_POOL_EVENTS; DROP TABLE CUTRACE_KERNEL_COUNTERS; DROP TABLE CUTRACE_GPU_COUNTERS;";
    rusqlite::Connection::open(run.sandbox.path("report1.sqlite")).unwrap().execute_batch(older).unwrap();
    for report in ["library_sum", "cuda_gpu_kern_sum", "gpu_metric_sum"] {
        let [own, exported] = ["report1.cutrace", "report1.sqlite"]
            .map(|file| run.sandbox.cutrace(&["stats", "-q", "-f", "csv", "-r", report, file]).succeeded());
        assert!(own.stdout.lines().count() > 1, "{own:?}");
        assert_eq!((own.stdout, own.stderr), (exported.stdout, exported.stderr));
    }
}

/// benches/guests/training.c on the simulated GPU.
#[test]
fn the_summaries_of_format_1_are_those_of_their_blocks() {
    let run = Recorded::fixture("format-1-summaries");
    run.assert_whole();
    assert_eq!(["NVTX", "Launches"].map(|label| run.info(label)), ["20,000 events", "8,000 of 8,000 timed"]);
    let file = std::fs::File::open(repository("tests/fixtures/format-1-summaries.cutrace")).unwrap();
    // SAFETY: nothing changes a fixture.
    let file = TraceFile::new(unsafe { memmap2::Mmap::map(&file) }.unwrap()).unwrap();
    let mut unpacker = Unpacker::default();
    let stored =
        Vec::from_iter(file.blocks().filter_map(|block| Some((block, unpacker.stored_summary(block)?))));
    assert!(stored.len() >= 2);
    for (block, summary) in stored {
        assert_eq!(Summary::of(block.kind, unpacker.sections(block).unwrap()), Some(summary));
    }
}

/// On lavapipe. The last label was submitted inside the window, and ran after it.
#[test]
fn a_window_of_vulkan_keeps_the_labels_that_ran_after_its_end() {
    let labels = Recorded::fixture("format-1-vulkan-window").report("vulkan_gpu_marker_sum");
    assert_eq!((labels.len(), &labels[0]["Instances"][..]), (1, "240"));
}
