//! What `analyze` and `diff` must tell of public runs on real GPUs. ../shared/data/README.md has the facts.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::support::needs::shared_file;
use crate::support::*;

/// Ends the test here if the file is missing.
macro_rules! real {
    ($name:expr) => {
        match shared_file(&format!("data/{}", $name)) {
            Some(path) => path.to_str().unwrap().to_owned(),
            None => return,
        }
    };
}

fn read(arguments: &[&str]) -> String {
    Sandbox::new().cutrace(arguments).succeeded().stdout
}

fn diagnosis(path: &str) -> Value {
    parse_diagnosis(&read(&["analyze", "-f", "json", path]))
}

fn diff(arguments: &[&str]) -> Value {
    serde_json::from_str(&Sandbox::new().cutrace(&[&["diff", "-f", "json"], arguments].concat()).stdout)
        .unwrap()
}

fn millis(nanos: &Value) -> i64 {
    (nanos.as_f64().unwrap() / 1e6).round() as i64
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[track_caller]
fn assert_tells(finding: &Value, facts: &[&str]) {
    facts.iter().for_each(|fact| assert_contains(&finding.to_string(), fact));
}

/// The count of its kernels, and their microseconds.
fn kernels(path: &str) -> (u64, u64) {
    let csv = read(&["stats", "-q", "-f", "csv", "-r", "cuda_gpu_kern_sum", path]);
    let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).collect();
    let total = |column: usize| rows.iter().map(|row| row[column].parse::<u64>().unwrap()).sum::<u64>();
    (total(2), (total(1) + 500) / 1000)
}

#[test]
fn offloaded_parameters_are_named_by_their_operator_and_the_range_around_it() {
    let found = diagnosis(&real!("h100-2gpu.sqlite"));
    let [finding] = &found["findings"].as_array().unwrap()[..] else { panic!("{found}") };
    assert_tells(
        finding,
        &["\"percent\":97.0", "Host-to-Device", "Inside `aten::copy_` (56.4%)", "Within `FSDP::pre_forward"],
    );
    assert_eq!(found["steps"]["slow_count"], 1);
    assert_tells(&found["steps"]["differences"][0], &["[CUDA memcpy Host-to-Device]"]);
    let causes = each(&found["gpus"]).flat_map(|gpu| each(&gpu["idle_causes"]));
    assert!(causes.filter(|idle| idle["cause"] == "launching").all(|idle| millis(&idle["time_ns"]) <= 1));
}

#[test]
fn a_synchronisation_in_every_layer_is_found_and_no_graph_is_advised() {
    for (name, facts) in [
        (
            "fsdp-before.sqlite",
            [
                "33 waits blocked the hosts of 2 processes for 324.5 ms",
                "100.0% of the GPU's idle time follows",
            ],
        ),
        (
            "fsdp-after.sqlite",
            [
                "30 waits blocked the hosts of 2 processes for 289.8 ms",
                "94.2% of the GPU's idle time follows",
            ],
        ),
    ] {
        let found = diagnosis(&real!(name));
        let first = &found["findings"][0];
        assert_tells(first, &facts);
        assert_tells(
            first,
            &["in `aten::to`", "cudaStreamSynchronize", "a copy of 8 B", "pageable", "A CUDA graph cannot"],
        );
        assert!(each(&found["findings"]).skip(1).all(|finding| !finding.to_string().contains("graph")));
        assert_eq!(found["steps"]["is_repeat"], true);
    }
}

#[test]
fn two_windows_of_one_job_differ_in_idle_time_and_communication_and_not_in_kernels_or_layers() {
    let found = diff(&[&real!("fsdp-before.sqlite"), &real!("fsdp-after.sqlite")]);
    let kinds: Vec<&Value> = each(&found["parts"]).take(3).map(|part| &part["kind"]).collect();
    assert_eq!(kinds, ["launching", "host_code", "communication"]);
    assert_eq!(
        (&found["kernels"]["verdict"], &found["a"]["steps"], &found["is_repeat"]),
        (&"same".into(), &16.into(), &true.into())
    );
    assert!(
        each(&found["changes"])
            .all(|change| change["verdict"] != "appeared" && change["verdict"] != "vanished")
    );
}

#[test]
fn kernels_that_are_three_times_slower_fail_the_gate_and_the_same_run_passes() {
    let (original, sandbox) = (real!("h100-2gpu.sqlite"), Sandbox::new());
    let slower = sandbox.path("slower.sqlite");
    std::fs::write(&slower, std::fs::read(&original).unwrap()).unwrap();
    let stretch = "UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET end = start + 3 * (end - start)";
    rusqlite::Connection::open(&slower).unwrap().execute_batch(stretch).unwrap();
    let found = diff(&["--fail-above=5", &original, slower.to_str().unwrap()]);
    assert_eq!((&found["kernels"]["change_percent"], &found["failed"]), (&200.0.into(), &true.into()));
    assert_eq!(diff(&["--fail-above=0", &original, &original])["failed"], false);
}

#[test]
fn counters_in_operators_names_are_no_obstacle() {
    let path = real!("fsdp-before.sqlite");
    let rows = |options: &[&str]| {
        read(&[&["stats", "-q", "-f", "csv"], options, &[&path]].concat()).lines().count() - 1
    };
    assert!(rows(&["-r", "nvtx_gpu_proj_sum"]) > 5000 && rows(&["-r", "nvtx_gpu_proj_sum:layers"]) < 60);
    assert!(rows(&["-r", "cuda_gpu_kern_sum", "--filter-nvtx", "aten::linear"]) > 0);
}

#[test]
fn a_data_loader_with_no_workers_is_the_first_finding_and_its_cure_is_foretold_within_a_fifth() {
    let [before, after] = [real!("torch/resnet-0-workers.json.gz"), real!("torch/resnet-4-workers.json.gz")];
    assert_eq!([kernels(&before), kernels(&after)], [(8772, 591_532), (8868, 594_868)]);
    let [faulty, cured] = [&before, &after].map(|path| diagnosis(path));
    assert_tells(&faulty["findings"][0], &["enumerate(DataLoader)", "num_workers"]);
    assert!(!cured["findings"].to_string().contains("num_workers"));
    let steps =
        [&faulty["steps"]["p50_ns"], &faulty["findings"][0]["step_p50_ns"], &cured["steps"]["p50_ns"]]
            .map(millis);
    assert_eq!((steps[0], steps[2], &faulty["steps"]["count"]), (175, 126, &6.into()));
    assert!(steps[1].abs_diff(126) <= 126 / 5, "{steps:?}");
    assert_eq!(millis(&faulty["gpus"][0]["wall_ns"]) - millis(&faulty["gpus"][0]["idle_ns"]), 604);
    assert_tells(&diff(&[&before, &after])["parts"][0], &["enumerate(DataLoader)"]);
}

#[test]
fn a_rank_whose_recording_begins_late_is_not_blamed_and_the_last_to_each_collective_is_named() {
    let found = diagnosis(&real!("torch/dlrm"));
    assert_eq!((&found["steps"]["count"], each(&found["ranks"]).count()), (&1.into(), 8));
    assert!(each(&found["ranks"]).all(|rank| rank["own_ns"].as_u64() <= rank["p50_ns"].as_u64()));
    assert!(each(&found["findings"]).all(|finding| !finding["title"].to_string().contains("rank")));
    assert_tells(&found["notes"][0], &["Unexplained", "rank 7", "begins 7.5 ms after the first"]);
    let long =
        each(&found["collectives"]["last_arrivals"]).filter(|late| late["wait_ns"].as_u64() > Some(300_000));
    let last: Vec<_> =
        long.map(|late| (late["rank"].as_u64().unwrap(), late["unexplained_ns"] != 0)).collect();
    assert_eq!(last, [(7, true), (7, true), (5, false), (5, false), (4, false)]);
}

#[test]
fn collectives_have_their_exposed_and_hidden_time_and_with_their_sizes_a_bandwidth() {
    let path = real!("torch/ddp-a100-rank-3.json.gz");
    let found = diagnosis(&path);
    assert_eq!(
        (kernels(&path), &found["steps"]["count"], millis(&found["steps"]["p50_ns"])),
        ((8568, 446_813), &6.into(), 77)
    );
    let total = |field| {
        each(&found["collectives"]["kinds"]).map(|kind| kind[field].as_u64().unwrap() / 1000).sum::<u64>()
    };
    assert_eq!(["time_ns", "exposed_ns", "hidden_ns"].map(total), [163_535, 87_921, 75_614]);

    let found = diagnosis(&real!("torch/collective-metadata.json.gz"));
    assert_eq!((&found["steps"]["count"], millis(&found["steps"]["p50_ns"])), (&3.into(), 222));
    assert_tells(&found["collectives"]["kinds"][0], &["allreduce", "\"count\":15", "\"gb_per_s\":6.5"]);
}

#[test]
fn a_gpu_that_is_always_busy_gets_no_finding_about_idle_time() {
    for (name, totals, kinds) in [
        ("torch/qwen-h100.json.gz", (1465, 45_433), &["unfused_elementwise"][..]),
        ("torch/vllm-decode-graph.json.gz", (425, 10_675), &[]),
    ] {
        let path = real!(name);
        assert_eq!(kernels(&path), totals);
        assert_eq!(
            each(&diagnosis(&path)["findings"]).map(|finding| &finding["kind"]).collect::<Vec<_>>(),
            kinds
        );
    }
}

#[test]
fn a_profile_of_counters_says_that_it_has_no_gpu_work() {
    assert_tells(&diagnosis(&real!("torch/counters.json.gz"))["notes"], &["The profile has no GPU work"]);
}

/// The figures of HolisticTraceAnalysis 0.6.1 are in docs/critical-path.md.
#[test]
fn the_critical_path_has_the_work_that_holistic_trace_analysis_finds() {
    const FORWARD: &str = "[param|pytorch.model.alex_net|0|0|0|measure|forward]";
    let inner = format!("--filter-nvtx={FORWARD}/1");
    for (name, options, count, micros, streams) in [
        ("event-sync", &[][..], 2, 38, &[7][..]),
        ("event-sync-streams", &[], 1, 123, &[24]),
        ("alexnet", &["--step", FORWARD, &inner], 34, 3712, &[20, 7]),
    ] {
        let path = real!(format!("torch/critical-path/{name}.json.gz"));
        let found = parse_diagnosis(&read(&[&["analyze", "-f", "json", &path], options].concat()));
        let works: Vec<&Value> = each(&found["critical_path"]["chain"])
            .filter(|link| link["kind"] == "compute" || link["kind"] == "copies")
            .collect();
        let nanos: i64 = works
            .iter()
            .map(|link| link["end_ns"].as_i64().unwrap() - link["start_ns"].as_i64().unwrap())
            .sum();
        let mut crossed: Vec<u64> = works.iter().map(|link| link["stream"].as_u64().unwrap()).collect();
        crossed.dedup();
        assert_eq!((works.len(), nanos / 1000, &crossed[..]), (count, micros, streams), "{name}");
    }
}

#[test]
fn the_time_of_operators_and_modules_adds_up_to_that_of_the_work_with_a_launch() {
    let own_times = |report: &str, path: &str| {
        let csv = read(&["stats", "-q", "-f", "csv", "-r", report, path]);
        let rows = csv::Reader::from_reader(csv.as_bytes()).into_records().map(Result::unwrap);
        rows.map(|row| (row[7].to_owned(), row[4].parse::<u64>().unwrap())).collect::<Vec<_>>()
    };
    let path = real!("torch/qwen-h100.json.gz");
    let launched = Recorded::copy_of(path.as_ref()).query(
        "SELECT sum(work.end - work.start) FROM CUPTI_ACTIVITY_KIND_RUNTIME JOIN (
            SELECT start, end, correlationId FROM CUPTI_ACTIVITY_KIND_KERNEL
            UNION ALL SELECT start, end, correlationId FROM CUPTI_ACTIVITY_KIND_MEMCPY
            UNION ALL SELECT start, end, correlationId FROM CUPTI_ACTIVITY_KIND_MEMSET) work USING (correlationId)",
    );
    for report in ["operator_sum", "module_sum", "python_line_sum"] {
        assert_eq!(
            [own_times(report, &path).iter().map(|row| row.1).sum::<u64>().to_string()][..],
            launched,
            "{report}"
        );
    }
    let export = real!("fsdp-before.sqlite");
    assert_eq!(own_times("operator_sum", &export)[0].0, "flash_attn::_flash_attn_forward");
    assert_eq!(own_times("module_sum", &export)[0].0, "blocks.N._checkpoint_wrapped_module");
}

fn table(report: &str, options: &[&str], path: &str) -> Vec<BTreeMap<String, String>> {
    let csv = read(&[&["stats", "-q", "-f", "csv", "-r", report, path], options].concat());
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[test]
fn the_gemms_of_a_language_model_have_the_rate_that_tracelens_reports() {
    let path = real!("torch/qwen-h100.json.gz");
    let rows = table("flops_sum", &[], &path);
    let columns =
        ["Operator", "Shape", "Type", "Count", "GFLOP Each", "GPU Time (ns)", "TFLOP/s", "Peak (%)", "Bound"];
    assert_eq!(
        columns.map(|column| &rows[0][column]),
        [
            "aten::mm",
            "m=8944 n=2816 k=1024",
            "bf16",
            "48",
            "51.581551",
            "4055251",
            "610.55",
            "61.7",
            "compute"
        ]
    );
    // Its tensors are larger than the cache, so a rate above that of memory would be a wrong count of bytes.
    assert!(rows.iter().all(|row| row["Bandwidth (%)"].parse::<f64>().unwrap() < 100.0));
    let found = diagnosis(&path);
    assert_eq!(found["flops"]["covered_percent"], 65.4);
    let [finding] = &found["findings"].as_array().unwrap()[..] else { panic!("{found}") };
    assert_tells(
        finding,
        &[
            "unfused_elementwise",
            "`aten::add`, then `aten::copy_`, then `aten::pow`",
            "text_base_model.py:28",
        ],
    );
}

#[test]
fn kernels_with_much_shared_memory_have_the_occupancy_that_torch_profiler_calls_zero() {
    let rows = table("kernel_efficiency_sum", &[], &real!("torch/qwen-h100.json.gz"));
    let large = rows.iter().filter(|row| row["Shared Memory (B)"].parse::<u64>().unwrap() > 48 << 10);
    assert_eq!(large.clone().map(|row| row["Instances"].parse::<u64>().unwrap()).sum::<u64>(), 241);
    assert!(
        large
            .into_iter()
            .all(|row| row["Occupancy (%)"] == "18.8" && row["Limited By"] == "registers and shared memory")
    );
}

#[test]
fn an_export_that_names_no_gpu_has_an_occupancy_once_the_user_names_it() {
    let path = real!("fsdp-before.sqlite");
    let known = |options| {
        table("kernel_efficiency_sum", options, &path)
            .iter()
            .map(|row| !row["Waves"].is_empty())
            .collect::<BTreeSet<_>>()
    };
    assert_eq!([known(&[]), known(&["--gpu-model", "H100 SXM"])], [[false].into(), [true].into()]);
}

#[test]
fn a_resnet_in_fp32_is_told_of_the_tensor_cores_and_gets_no_utilisation_without_its_strides() {
    let found = diagnosis(&real!("torch/resnet-4-workers.json.gz"));
    let finding = each(&found["findings"]).find(|finding| finding["kind"] == "fp32_gemm").unwrap();
    assert_tells(finding, &["aten::cudnn_convolution_backward", "what fp16 would save"]);
    assert!(found["flops"]["percent"].is_null());
}

#[test]
fn no_kernel_reads_like_another_in_a_table() {
    for name in ["h100-2gpu.sqlite", "torch/qwen-h100.json.gz", "torch/vllm-decode-graph.json.gz"] {
        let table = read(&["stats", "-q", "-f", "table:nohdr", "-r", "cuda_gpu_kern_sum", &real!(name)]);
        let names: Vec<&str> = table.lines().filter_map(|line| line.rsplit('|').nth(1)).collect();
        assert!(names.len() > 20, "{table}");
        assert_eq!(BTreeSet::from_iter(&names).len(), names.len(), "{table}");
    }
}
