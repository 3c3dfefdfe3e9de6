//! The report's timeline, in a browser. The export crate tests what it holds.

use cutrace_analysis::timeline::Timeline;
use cutrace_export::html;
use cutrace_model::{Detail, Trace, TraceBuilder};

use crate::support::needs::shared_file;
use crate::support::*;

const PAGE: &str = "page.html";
const US: i64 = 1000;
const MS: i64 = 1_000_000;
const TEMPLATE: &str = "void scale<float, Pair<int, char*>>(float const*, int (&)[4])";

fn page_of(trace: &Trace) -> Sandbox {
    let sandbox = Sandbox::new();
    let page = html::page("trace", None, &Timeline::read(trace, None), &html::tables(trace), None).unwrap();
    std::fs::write(sandbox.path(PAGE), page).unwrap();
    sandbox
}

/// `None`, and a skip, if the run is missing.
fn real_page(name: &str, options: &[&str]) -> Option<Sandbox> {
    let (path, sandbox) = (shared_file(&format!("data/{name}"))?, Sandbox::new());
    sandbox.cutrace(&[&["report", "-o", PAGE, path.to_str().unwrap()], options].concat()).succeeded();
    Some(sandbox)
}

/// Takes each step of tests/browser/timeline.py, and compares what it says. An empty text is for one that says nothing.
#[track_caller]
fn assert_steps(sandbox: &Sandbox, browser: &str, steps: &[(&str, &str)]) {
    let said = sandbox.drive_timeline(browser, PAGE, &Vec::from_iter(steps.iter().map(|step| step.0)));
    let wanted = steps.iter().flat_map(|step| step.1.lines());
    assert_eq!(Vec::from_iter(said.lines()), Vec::from_iter(wanted));
}

/// Eight ranks launch their work in the first millisecond. Rank 5 then sleeps, which leaves its GPU idle.
fn eight_ranks() -> Sandbox {
    let mut builder = TraceBuilder::new();
    for rank in 0..8 {
        let main = builder.process("train", 100 + rank);
        builder.process_of(main).rank = Some(rank);
        let fields = builder.name(r#"{"shapes":[[8,16],[16,4]],"types":["float","float"]}"#);
        builder.range(main, "forward", 0..MS);
        builder.range(main, "aten::mm", 100 * US..200 * US).fields[0] = fields;
        let call = builder.cuda_call(main, "cudaLaunchKernel", 150 * US..160 * US);
        builder.kernel(call, &format!("Gemm_of_{rank}x"), 200 * US..30 * MS).device = rank;
        let name = builder.name("cudaLaunchKernel");
        let stack = builder.stack("[python]", &["forward (net.py:12)", "main (train.py:3)"]);
        builder.event(main, 150 * US..160 * US, Detail::PythonStack { stack, call: name });
        let stack = builder.stack("/lib/libtorch.so", &["at::mm"]);
        builder.event(main, 150 * US..160 * US, Detail::Backtrace { stack, call: name });
        let call = builder.cuda_call(main, "cudaLaunchKernel", 300 * US..310 * US);
        builder.kernel(call, TEMPLATE, 30 * MS..40 * MS).device = rank;
        let resumed = if rank == 5 { 60 * MS } else { 40 * MS };
        if rank == 5 {
            builder.os_call(main, "usleep", "", 35 * MS..60 * MS);
        }
        let call = builder.cuda_call(main, "cudaLaunchKernel", resumed..resumed);
        builder.kernel(call, "ncclDevKernel_AllReduce", resumed..100 * MS).device = rank;
    }
    page_of(&builder.build())
}

fn a_kernel_leads_to_its_launch_and_back(browser: &str) {
    let kernel = "scale<float, Pair<int, char*>>(…), kernel, 10.0 ms, stream 7 of GPU 0";
    assert_steps(
        &eight_ranks(),
        browser,
        &[
            ("select:of_3x", ""),
            ("fact:Duration", "29.8 ms (29,800,000 ns)"),
            ("fact:Where", "GPU 3, stream 7 driven by rank 3 (process 103) · Test GPU"),
            ("fact:Launch", "cudaLaunchKernel 10.0 µs | at 150.000 µs, 50.0 µs earlier"),
            ("fact:Inputs", "float[8, 16], float[16, 4]"),
            ("fact:In ranges", "aten::mm 100 µs | forward 1.00 ms"),
            ("fact:Python stack", "forward (net.py:12) | main (train.py:3)"),
            ("fact:Native stack", "at::mm (libtorch.so)"),
            ("keys:Escape", ""),
            ("select:Pair<int", ""),
            ("name", TEMPLATE),
            ("mouse", "10.0 ms scale<float, Pair<int, char*>>(…)"),
            ("press:Show all", ""),
            ("press:Go to the launch", ""),
            ("selected", "cudaLaunchKernel, CUDA call, 10.0 µs, calls of train 100"),
            ("shown", "205 µs to 405 µs (200 µs)"),
            ("press:Back to the kernel", ""),
            ("selected", kernel),
            ("shown", "0 to 100 ms (100 ms)"),
            ("trackpad", "2.00"),
        ],
    );
}

fn the_keyboard_leads_from_a_finding_to_the_gap_and_its_call(browser: &str) {
    let sandbox = eight_ranks();
    let said = sandbox.drive_timeline(
        browser,
        PAGE,
        &["tab_to:.findings a[href*='gpu5']", "keys:Enter", "wait_for:#rows:focus", "seen"],
    );
    assert!(said.starts_with("Run, GPU 5, train 105, ") && said.ends_with("selected, partner\n"), "{said}");
    assert_steps(
        &sandbox,
        browser,
        &[
            ("follow:.findings li:has-text('usleep') a[href*='gpu5']", ""),
            ("shown", "20.0 ms to 80.0 ms (60.0 ms)"),
            ("selected", "sleeping: usleep, idle time, 20.0 ms, idle, and why of GPU 5"),
            ("fact:Call", "usleep 25.0 ms"),
            ("keys:ArrowDown", ""),
            ("selected", "usleep, OS call, 25.0 ms, calls of train 105"),
            ("keys:. l", ""),
            ("selected", "ncclDevKernel_AllReduce, kernel, 40.0 ms, stream 7 of GPU 5"),
            ("keys:, Enter", ""),
            ("shown", "20.0 ms to 50.0 ms (30.0 ms)"),
            ("keys:+ ArrowRight", ""),
            ("shown", "30.5 ms to 45.5 ms (15.0 ms)"),
            ("keys:f", ""),
            ("text:#titles .group[aria-expanded=true] b", "Run | train 105"),
            ("press:Critical path", ""),
            ("find:gemm|a;b", "8 events"),
            ("reload:", ""),
            ("text:#timeline [aria-pressed=true]", "Critical path"),
            ("reload:tables", ""),
        ],
    );
}

fn a_search_takes_patterns_and_pasted_names(browser: &str) {
    let pasted = format!("find:{TEMPLATE}");
    assert_steps(
        &eight_ranks(),
        browser,
        &[
            (&pasted, "8 events, as plain text"),
            ("find:(&)[4", "8 events, as plain text"),
            ("find:absent(", "0 events, as plain text"),
            ("find:usleep", "1 event"),
            ("find:of_[2-4]x$", "3 events"),
            ("find:gemm|NCCL", "16 events"),
            ("keys:Enter Enter", ""),
            ("found", "2 of 16 events"),
            ("keys:Shift+Enter Shift+Enter", ""),
            ("found", "16 of 16 events"),
            ("selected", "ncclDevKernel_AllReduce, kernel, 40.0 ms, stream 7 of GPU 5"),
            ("press:Next match", ""),
            ("name", "Gemm_of_0x"),
        ],
    );
}

const IN_BOTH_BROWSERS: [fn(&str); 3] = [
    a_kernel_leads_to_its_launch_and_back,
    the_keyboard_leads_from_a_finding_to_the_gap_and_its_call,
    a_search_takes_patterns_and_pasted_names,
];

#[test]
fn selection_links_and_search_work_in_chromium() {
    skip_without!(Chromium);
    for check in IN_BOTH_BROWSERS {
        check("chromium");
    }
}

#[test]
fn selection_links_and_search_work_in_firefox() {
    skip_without!(Firefox);
    for check in IN_BOTH_BROWSERS {
        check("firefox");
    }
}

#[test]
fn on_a_phone_a_tap_selects_and_a_pinch_zooms() {
    skip_without!(Chromium);
    assert_steps(&eight_ranks(), "chromium", &[("select:Pair<int", ""), ("phone", ""), ("pinch", "3.0")]);
}

#[test]
fn the_panel_is_copied_as_text_and_all_ranks_are_printed() {
    skip_without!(Chromium, PythonClients);
    let copy = "OS call: usleep\nDuration: 25.0 ms (25,000,000 ns)\nStart: 35.000000 ms\nEnd: 60.000000 ms\n\
        Where: train 105 (drives GPU 5 · in rank 5 (process 105))\nCritical path: Some or all of its time is on it";
    assert_steps(
        &eight_ranks(),
        "chromium",
        &[("select:usleep", ""), ("copied", copy), ("printed", "17 of 17 groups")],
    );
}

#[test]
fn a_search_counts_joined_events_and_leads_to_them() {
    skip_without!(Chromium);
    let mut builder = TraceBuilder::new();
    let main = builder.process("serve", 1);
    for at in 0..300_000 {
        builder.os_call(main, if at % 2 == 0 { "read" } else { "write" }, "", at * US..at * US + 900);
    }
    builder.range(main, "needle", 123 * MS..123 * MS + 1);
    for at in 0..30_000 {
        builder.range(main, &format!("request {at}"), at * 10 * US + 2..at * 10 * US + 4);
    }
    let sandbox = page_of(&builder.build());
    let said = sandbox.drive_timeline(
        "chromium",
        PAGE,
        &[
            "find:read|write",
            "find:request",
            "find:needle",
            "keys:Enter",
            "fact:Names",
            "fact:To see each",
            "text:#timeline > p",
        ],
    );
    let [calls, requests, needle, names, more, remarks] = Vec::from_iter(said.lines())[..] else {
        panic!("{said}")
    };
    assert!(
        calls.starts_with("300,000 events") && requests == "30,000 events" && names.starts_with("needle × 1"),
        "{said}"
    );
    assert!(needle.starts_with("1 event, and perhaps more among "), "{needle}");
    assert!(more.starts_with("Make a report with --filter-time 0.12"), "{more}");
    assert_contains(remarks, "250,000 of 330,001 events are shown by themselves");
}

#[test]
fn a_real_kernel_that_overlaps_the_one_before_has_its_own_length() {
    skip_without!(Chromium);
    let Some(sandbox) = real_page("fsdp-before.sqlite", &[]) else { return };
    assert_steps(
        &sandbox,
        "chromium",
        &[
            ("find:flash_fwd|ncclDevKernel", "134 events"),
            // It starts at 60.362772749 s in the file, and the trace at 60.111430336 s.
            ("open_address:at=251342413,251385549;rows=gpu0", ""),
            ("fact:Duration", "43.1 µs (43,136 ns)"),
            ("fact:Start", "251.342413 ms"),
            ("text:#view-filter", "--filter-time 60.362729613s/60.362859021s"),
        ],
    );
}

#[test]
fn under_a_filter_a_real_call_has_its_own_length_and_a_kernel_leads_to_its_launch_long_before() {
    skip_without!(Chromium);
    let Some(sandbox) = real_page("h100-2gpu.sqlite", &["--filter-time", "155.8588s/155.8589s"]) else {
        return;
    };
    assert_steps(
        &sandbox,
        "chromium",
        &[
            ("find:sm80_xmma_gemm", "3 events in this part of the trace"),
            ("keys:Enter", ""),
            ("fact:Duration", "137 µs (136,704 ns)"),
            ("fact:By", "python3 112 drives GPU 1 · in process 112 (python3)"),
            ("keys:l", ""),
            // The file has 155.429617581 s, which is 429.127054 ms before the kernel.
            ("fact:Start", "72.092579 ms"),
            ("select:cudaStreamSynchronize", ""),
            ("fact:Duration", "428 ms (428,468,918 ns)"),
            ("fact:Note", "It begins 223 ms before the chosen time. | It ends 206 ms after the chosen time."),
        ],
    );
}

#[test]
fn a_finding_among_eight_real_ranks_shows_the_gap_beside_its_thread() {
    skip_without!(Chromium);
    let Some(sandbox) = real_page("torch/dlrm", &[]) else { return };
    let said = sandbox.drive_timeline("chromium", PAGE, &["follow:.findings a[href^='#at']", "seen"]);
    assert!(said.contains("GPU 5, python3 59816") && said.ends_with("selected, partner\n"), "{said}");
}

#[test]
fn a_real_product_has_its_operators_shapes_its_module_and_its_python_stack() {
    skip_without!(Chromium);
    let Some(sandbox) = real_page("torch/qwen-h100.json.gz", &[]) else { return };
    let steps = [
        "find:xmma_gemm",
        "keys:Shift+Enter",
        "fact:Operator",
        "fact:Inputs",
        "fact:Module",
        "fact:Python stack",
    ];
    let said = sandbox.drive_timeline("chromium", PAGE, &steps);
    for words in [
        "aten::mm 40.2 µs\n",
        "c10::BFloat16[8944, 2816], c10::BFloat16[2816, 1024]\n",
        "nn.Module: Linear_167 372 µs\n",
        "linear.py(124): forward",
    ] {
        assert_contains(&said, words);
    }
}
