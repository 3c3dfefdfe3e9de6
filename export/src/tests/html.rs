//! What the page holds. The end-to-end tests check what a browser makes of it.

use cutrace_analysis::diff::Diff;
use cutrace_analysis::timeline::Timeline;
use cutrace_model::{Detail, Filter, FilterSpec, Nanos, Severity, Trace, TraceBuilder};
use serde_json::{Value, json};

use super::timeline_data::TimelineData;
use super::traces::{leave_open, log, one_process};
use crate::html::{self, Comparison};

const MS: i64 = 1_000_000;

fn page_of(trace: &Trace) -> String {
    html::page("trace", None, &Timeline::read(trace, None), &html::tables(trace), None).unwrap()
}

/// Each text that lies between `before` and the next `after`.
fn between<'a>(page: &'a str, before: &str, after: &str) -> Vec<&'a str> {
    page.split(before).skip(1).map(|rest| rest.split_once(after).unwrap().0).collect()
}

/// All the rows that the page holds of a table.
fn rows(page: &str, title: &str) -> Vec<Vec<Value>> {
    let section = between(page, &format!("<h2>{title}</h2>"), "</section>")[0];
    serde_json::from_str(between(section, "data-rows=", "</script>")[0].split_once('>').unwrap().1).unwrap()
}

/// A range `step` of each of these lengths in milliseconds, with a kernel that fills nearly all of it.
fn steps(lengths: &[i64]) -> TraceBuilder {
    let ((mut builder, main), mut start) = (one_process(), 0);
    for length in lengths {
        let end = start + length * MS;
        builder.range(main, "step", start..end);
        let call = builder.cuda_call(main, "cuLaunchKernel", start..start + 1);
        builder.kernel(call, "gemm", start + 1..end);
        builder.cuda_call(main, "cuCtxSynchronize", start + 1..end);
        start = end;
    }
    builder
}

/// The GPU computes for 10 ms, idles for 20 while the program sleeps, and communicates for 10.
fn sleepy() -> Trace {
    let (mut builder, main) = one_process();
    builder.range(main, "epoch 1", 0..40 * MS);
    builder.range(main, "load", 10 * MS..30 * MS);
    let call = builder.cuda_call(main, "cuLaunchKernel", 0..0);
    builder.kernel(call, "_Z4gemmv", 0..10 * MS);
    builder.os_call(main, "usleep", "", 10 * MS..30 * MS);
    let call = builder.cuda_call(main, "cuLaunchKernel", 30 * MS..30 * MS);
    builder.kernel(call, "ncclDevKernel_AllReduce", 30 * MS..40 * MS);
    builder.build()
}

#[test]
fn a_gpus_bar_has_its_busy_time_and_then_each_cause_of_idling() {
    let page = page_of(&sleepy());
    assert_eq!(
        between(between(&page, r#"id="gpus">"#, "</section>")[0], r#"<i style="width: "#, r#""></i>"#),
        [
            r#"25.00%; background: var(--compute)" title="compute: 10.0 ms"#,
            r#"25.00%; background: var(--communication)" title="communication: 10.0 ms"#,
            r#"50.00%; background: var(--sleep)" title="sleeping: 20.0 ms"#,
        ]
    );
    assert_eq!(between(&page, r#"<span class="idle">"#, "<"), ["50.0% idle"]);
    assert!(page.contains("50.0% idle<small> of 40.0 ms</small>"));
}

#[test]
fn the_heading_has_the_facts_of_the_run() {
    let page = page_of(&sleepy());
    let heading = between(&page, "<header>", "</header>")[0];
    assert_eq!(
        between(heading, "<dt>", "<"),
        ["Duration", "GPUs", "Processes", "Host", "Recorded", "Command"]
    );
    assert_eq!(
        between(heading, "<dd>", "<"),
        ["40.0 ms", "1 × Test GPU", "1", "host", "2026-01-01 00:00:00 UTC", "app"]
    );
}

#[test]
fn a_table_starts_with_the_name_and_sorts_by_exact_numbers() {
    let page = page_of(&sleepy());
    let tables = between(&page, r#"<div id="tables">"#, r#"<section id="diagnostics">"#)[0];
    assert_eq!(
        between(tables, "<h2>", "<"),
        ["Kernels", "Occupancy", "NVTX ranges", "CUDA calls", "OS calls"]
    );
    let ranges = between(tables, "<h2>NVTX ranges", "</table>")[0];
    assert_eq!(
        between(ranges, r#"<button type="button">"#, "<")[..4],
        ["Range", "Time (%)", "Total Time", "Instances"]
    );
    assert_eq!(
        between(ranges, "<td", "</td>")[..3],
        [">epoch", r#" class="number">66.7"#, r#" class="number">40.0 ms"#]
    );
    assert_eq!(
        rows(&page, "NVTX ranges")[0][..4],
        [json!("epoch"), json!("66.7"), json!(40 * MS), json!("1")]
    );
}

#[test]
fn a_table_holds_all_its_rows_with_their_whole_names() {
    let (mut builder, main) = one_process();
    let name = |number: i64| format!("void scale<{}, Op{number}>(float*)", ["float"; 300].join(", "));
    for number in 0..400 {
        let call = builder.cuda_call(main, "cuLaunchKernel", number * MS..number * MS + 1);
        builder.kernel(call, &name(number), number * MS + 1..number * MS + 1000 - number);
    }
    let page = page_of(&builder.build());
    let rows = rows(&page, "Kernels");
    assert_eq!(rows.len(), 400);
    let short = "scale<float, float, float, float, float, float, float, fl…Op399…";
    assert_eq!(rows[399][0], json!({"text": short, "whole": name(399)}));
    assert!(!page.contains("This file holds only"));
}

#[test]
fn a_table_too_large_for_the_page_fills_it_and_leaves_the_small_ones_whole() {
    let (mut builder, main) = one_process();
    for (at, letter) in (0..).zip('a'..='t') {
        builder.range(main, &format!("{letter}{}", "<".repeat(50_000)), at * MS..(at + 1) * MS);
        builder.os_call(main, &letter.to_string(), "", at * MS..at * MS + 1);
    }
    let page = page_of(&builder.build());
    assert!((4_200_000..=4_500_000).contains(&page.len()), "{}", page.len());
    assert_eq!([rows(&page, "NVTX ranges").len(), rows(&page, "OS calls").len()], [14, 20]);
    assert_eq!(
        between(&page, "This file holds only ", "</p>"),
        [
            "the first 14 of 20 rows, so a search or a sort misses the rest. <code>cutrace stats -r nvtx_sum:stem</code> has them all."
        ]
    );
}

#[test]
fn a_findings_shares_say_what_they_are_of() {
    let page = page_of(&sleepy());
    let card = between(&page, r#"<div class="stake">"#, "on the timeline")
        .into_iter()
        .find(|card| card.contains("usleep"))
        .unwrap();
    for words in [
        "<b>50.0%</b>",
        "of the steady time",
        "20.0 ms of 40.0 ms",
        "at most 20.0 ms (50.0% of the run&#39;s 40.0 ms of steady time).",
    ] {
        assert!(card.contains(words), "{words} in {card}");
    }
}

#[test]
fn each_ranks_median_step_is_split_and_the_one_that_the_others_wait_for_is_marked() {
    let mut builder = TraceBuilder::new();
    for (rank, compute) in [(0, 4), (1, 8), (2, 4)] {
        let main = builder.process("train", 100 + rank);
        builder.process_of(main).rank = Some(rank);
        for start in (0..6).map(|step| step * 10 * MS) {
            builder.range(main, "step", start..start + 10 * MS);
            // The collective begins beside the computing.
            for (name, from, to) in [("gemm", 1, 1 + compute), ("ncclDevKernel_AllReduce", compute, 10)] {
                let call =
                    builder.cuda_call(main, "cuLaunchKernel", start + from * MS - 1..start + from * MS);
                builder.kernel(call, name, start + from * MS..start + to * MS).device = rank;
            }
        }
    }
    let page = page_of(&builder.build());
    let bars = between(between(&page, r#"id="ranks">"#, "</section>")[0], "<summary>", "</summary>");
    let split = |bar: &&str| {
        (between(bar, "<b>", "<").concat(), between(bar, "title=\"", "\"").join(", "), bar.contains("worse"))
    };
    let wanted = [(0, 4, false), (1, 8, true), (2, 4, false)].map(|(rank, compute, is_marked)| {
        let parts = format!(
            "compute: {compute}.0 ms, GPU idle: 1.0 ms, communication, with no compute beside it: {}.0 ms",
            9 - compute
        );
        (format!("Rank {rank}"), parts, is_marked)
    });
    assert_eq!(Vec::from_iter(bars.iter().map(split)), wanted);
}

#[test]
fn the_flame_graph_of_the_gpu_colours_each_box_by_what_it_is() {
    let mut builder = TraceBuilder::new();
    let main = builder.process("train", 1);
    for (depth, name) in (0..).zip(["forward", "nn.Module: Linear_0", "aten::mm"]) {
        builder.range(main, name, depth..100 - depth);
    }
    let call = builder.cuda_call(main, "cuLaunchKernel", 10..20);
    let kernel = format!("void cutlass::Kernel<{}>(Params)", "tensorop_".repeat(9));
    builder.kernel(call, &kernel, 100..100 + MS);
    let page = page_of(&builder.build());
    let graph = between(&page, r#"<details class="graph""#, "</details>")[0];
    assert_eq!(between(graph, "data-name=\"", "\""), [kernel.replace('<', "&#60;").replace('>', "&#62;")]);
    let colours = between(graph, "--colour: var(--", ")");
    let meaning =
        |colour: &&str| between(graph, &format!("background: var(--{colour})\"></i>"), "<").concat();
    assert_eq!(
        Vec::from_iter(colours.iter().map(meaning)),
        ["range", "module", "operator", "work on the GPU"]
    );
}

#[test]
fn the_step_chart_has_a_bar_for_each_step_and_marks_the_slow_one() {
    let page = page_of(&steps(&[10, 10, 10, 10, 10, 40, 10, 10]).build());
    let chart = between(&page, r#"<div class="chart""#, "</div>")[0];
    assert_eq!(
        between(chart, "--height: ", "%"),
        ["25.0", "25.0", "25.0", "25.0", "25.0", "100.0", "25.0", "25.0"]
    );
    let slow: Vec<&str> =
        between(chart, "<a ", "></a>").into_iter().filter(|bar| bar.contains("slow")).collect();
    let [slow] = slow[..] else { panic!("{slow:?}") };
    assert_eq!(between(slow, "#at=", "\""), ["50000000,90000000;rows=gpu0,thread0"]);
    assert!(slow.ends_with(r#"title="Step 5: 40.0 ms, slow" class="slow marked""#), "{slow}");
    assert_eq!(between(chart, "bottom: ", "%"), ["25.0"]);
}

#[test]
fn among_many_steps_a_bar_is_the_longest_of_its_neighbours() {
    let mut lengths = [10; 402];
    lengths[7] = 12;
    let page = page_of(&steps(&lengths).build());
    let titles = between(&page, r#"title="Step "#, "\"");
    assert_eq!((titles.len(), &titles[2..5]), (201, &["4: 10.0 ms", "7: 12.0 ms", "8: 10.0 ms"][..]));
    assert!(page.contains("Each is the longest of 2 steps in a row."));
}

#[test]
fn the_flame_graph_puts_each_function_under_its_caller_and_leaves_out_the_narrowest() {
    let (mut builder, main) = one_process();
    let mut time = 0;
    for (functions, count) in [
        (&["parse", "load", "main"][..], 100),
        (&["load", "main"], 99),
        (&["rare", "main"], 1),
        (&["train", "main"], 200),
    ] {
        let stack = builder.stack("/bin/app", functions);
        for _ in 0..count {
            time += MS;
            builder.instant(main, time, Detail::Sample { stack, cpu: 0 });
        }
    }
    let page = page_of(&builder.build());
    assert_eq!(
        between(&page, r#"tabindex="-1" style=""#, "; --colour"),
        [
            "--row: 1; --left: 0; --width: 400",
            "--row: 2; --left: 0; --width: 199",
            "--row: 3; --left: 0; --width: 100",
            "--row: 2; --left: 200; --width: 200",
        ]
    );
    assert_eq!(
        between(&page, r#"data-figures="In app: "#, "</button>"),
        [
            r#"400 samples, 100.0% of 400 samples">main"#,
            r#"199 samples, 49.8% of 400 samples">load"#,
            r#"100 samples, 25.0% of 400 samples">parse"#,
            r#"200 samples, 50.0% of 400 samples">train"#,
        ]
    );
    assert!(page.contains("Those under 2 samples are left out."));
}

#[test]
fn a_name_that_is_markup_stays_text_everywhere() {
    let name = "</script><img src=x onerror=\"go()\"><!--\u{202e}";
    let mut builder = steps(&[10; 8]);
    let main = builder.process(name, 200);
    let thread = builder.thread(main, name, 201);
    builder.range(thread, name, 0..MS);
    builder.os_call(thread, "read", name, 0..MS);
    let call = builder.cuda_call(thread, "cuLaunchKernel", MS..MS);
    builder.kernel(call, name, MS..2 * MS).device = 1;
    let stack = builder.stack(name, &[name]);
    builder.instant(thread, 0, Detail::Sample { stack, cpu: 0 });
    log(&mut builder, 0, Severity::Error, name);
    let trace = builder.build();
    let page =
        html::page(name, Some(name), &Timeline::read(&trace, None), &html::tables(&trace), None).unwrap();
    for markup in ["<img", "<!--", "onerror=\"", "\u{202e}"] {
        assert!(!page.contains(markup), "{markup}");
    }
    assert_eq!(page.matches("</script>").count(), page.matches("<script type=").count());
    let shown = name.replace('\u{202e}', "\\u{202e}");
    assert_eq!(TimelineData::of_page(&page).named(&shown).len(), 2);
}

#[test]
fn the_log_has_the_gravest_entries_first_with_commands_as_code() {
    let (mut builder, _) = one_process();
    log(&mut builder, 1, Severity::Info, "Run `this`.");
    log(&mut builder, 2, Severity::Warning, "One ` alone.");
    let page = page_of(&builder.build());
    assert_eq!(between(&page, "</small><span>", "</span></li>"), ["One ` alone.", "Run <code>this</code>."]);
}

#[test]
fn a_trace_with_no_events_has_a_page_with_no_charts() {
    let page = page_of(&TraceBuilder::new().build());
    assert_eq!(between(&page, "<h2>", "<"), ["Diagnosis", "Timeline", "Diagnostics"]);
    assert!(page.contains("No finding") && page.contains("The log is empty."));
}

#[test]
fn a_filtered_page_says_so_and_has_only_the_chosen_process() {
    let (mut builder, main) = one_process();
    let other = builder.process("other", 200);
    builder.range(main, "hidden", 0..MS);
    builder.range(other, "shown", 0..MS);
    let trace = builder.build();
    let filter =
        Filter::new(&trace, &FilterSpec { processes: vec!["other".into()], ..FilterSpec::default() })
            .unwrap();
    let timeline = Timeline::read(&trace, Some(&filter));
    let page =
        html::page("trace", Some("--filter-process other"), &timeline, &html::tables(&trace), None).unwrap();
    let data = TimelineData::of_page(&page);
    assert_eq!(["shown", "hidden"].map(|name| data.named(name).len()), [1, 0]);
    assert!(page.contains("chosen by <code>--filter-process other</code>"));
    assert!(page.contains("<dt>Processes</dt><dd>1</dd>") && page.contains("<dt>Command</dt><dd>other</dd>"));
}

#[test]
fn past_its_bound_on_gpu_work_the_page_covers_the_start_and_its_tables_cover_all() {
    let trace = steps(&[10; 48]).build();
    let timeline = Timeline::read_at_most(&trace, None, 10);
    let page = html::page("trace", None, &timeline, &html::tables(&trace), None).unwrap();
    assert_eq!(TimelineData::of_page(&page).named("gemm").len(), 10);
    assert!(page.contains("There are too many events to hold"));
    assert_eq!(rows(&page, "Kernels")[0][3], "48");
    assert_eq!(html::shortening(&Timeline::read_at_most(&trace, None, 48)), None);
}

#[test]
fn a_comparison_comes_first_and_marks_what_got_slower() {
    let [before, after] = [10, 20].map(|length| steps(&[length; 20]).build());
    let timelines = [&before, &after].map(|trace| Timeline::read(trace, None));
    let comparison =
        Comparison { names: ["a".into(), "b".into()], diff: Diff::of(timelines.each_ref(), None) };
    let page = html::page("b", None, &timelines[1], &html::tables(&after), Some(&comparison)).unwrap();
    assert_eq!(between(&page, "<h2>", "<")[..2], ["What changed", "Diagnosis"]);
    let changes = rows(&page, "What changed");
    let gemm = changes.iter().find(|row| row[0] == "gemm").unwrap();
    assert_eq!(gemm[2], json!({"text": "slower", "class": "worse"}));
    assert_eq!(gemm[3], json!({"text": "+10.0 ms", "number": 1e7}));
}

#[test]
fn the_report_of_a_timeline_that_ends_before_the_hang_has_the_hang() {
    let (mut builder, main) = one_process();
    for start in (0..10).map(|step| step * 1_000_000) {
        builder.range(main, "step", start..start + 900_000);
        let call = builder.cuda_call(main, "cuLaunchKernel", start..start + 10);
        builder.kernel(call, "gemm", start + 10..start + 20);
    }
    builder.range(main, "step", 10_000_000..10_000_000);
    leave_open(&mut builder);
    builder.os_call(main, "sem_wait", "", 10_000_000..10_000_000);
    leave_open(&mut builder);
    builder.metadata.duration = Nanos(8_000_000_000);
    let trace = builder.build();
    let timeline = Timeline::read_at_most(&trace, None, 3);
    assert!(timeline.end < Nanos(10_000_000));
    assert!(
        html::page("", None, &timeline, &html::tables(&trace), None).unwrap().contains("Probably a hang: ")
    );
}

#[test]
fn the_roofline_puts_a_product_at_its_peak_on_the_flat_of_the_roof() {
    let mut builder = TraceBuilder::new();
    let main = builder.process("train", 1);
    let fields = builder.name(r#"{"shapes":[[5000,1000],[1000,10000]],"types":["float","float"]}"#);
    builder.range(main, "aten::mm", 0..100).fields[0] = fields;
    let call = builder.cuda_call(main, "cuLaunchKernel", 10..20);
    builder.kernel(call, "gemm", 100..100 + MS);
    let trace = builder.build();
    assert!(page_of(&trace).contains("There is no roof"));
    let mut timeline = Timeline::read(&trace, None);
    (timeline.hardware.peak_tflops, timeline.hardware.peak_tbps) = (vec!["100".parse().unwrap()], Some(1.0));
    let page = html::page("trace", None, &timeline, &html::tables(&trace), None).unwrap();
    // Across from 10 to 1,000 FLOPs a byte, and upwards from 10 to 1,000 TFLOP/s.
    assert_eq!(between(&page, r#"<polyline points=""#, "\""), ["0,100 50,50 100,50 "]);
    assert_eq!(between(&page, "<circle ", " r="), [r#"cx="79.3%" cy="50%""#]);
    assert!(page.contains("aten::mm of m=5000 n=10000 k=1000, fp32: 100.00 TFLOP/s, 384.62 FLOPs a byte"));
}

#[test]
fn a_kernel_with_no_shapes_is_put_on_the_roofline_by_its_counters() {
    let mut builder = TraceBuilder::new();
    let main = builder.process("simulate", 1);
    let call = builder.cuda_call(main, "cuLaunchKernel", 10..20);
    builder.kernel(call, "stencil", 100..100 + MS);
    let values = [
        ("smsp__sass_thread_inst_executed_op_ffma_pred_on.sum", 2e9),
        ("dram__bytes_read.sum", 3e8),
        ("dram__bytes_write.sum", 1e8),
        ("gpu__time_duration.sum", 2e6),
    ];
    builder.kernel_counters(call, "stencil", 1, &values);
    let page = page_of(&builder.build());
    assert!(
        page.contains("stencil: 2.00 TFLOP/s, 10.00 FLOPs a byte")
            && page.contains("kernel, by its counters")
    );
    assert!(page.contains("Take times from a run without --kernel-counters"));
}

#[test]
fn frames_have_their_section_and_their_names_stay_text() {
    let ((mut builder, main), mut now) = (one_process(), 0);
    for frame in 0..20 {
        let (submit, slow) =
            (builder.vulkan_call(main, "vkQueueSubmit", now..now + MS), if frame == 5 { 30 * MS } else { 0 });
        builder.command_buffer(submit, "scene", now + MS..now + 8 * MS + slow);
        builder.span(submit, cutrace_model::SpanKind::RenderPass, "main", now + MS..now + 8 * MS + slow);
        builder.span(submit, cutrace_model::SpanKind::Draw, "<img>", now + 2 * MS..now + 3 * MS + slow);
        builder.vulkan_call(main, "vkQueuePresentKHR", now + MS..now + 9 * MS + slow);
        now += 9 * MS + slow;
    }
    let page = page_of(&builder.build());
    let section = between(&page, r#"<section id="frames">"#, "</section>")[0];
    for words in [
        "The GPU bounds the frames.",
        "Frame 5, at 45.0 ms,",
        "where the draw <code>",
        "#at=45000000,84000000",
    ] {
        assert!(section.contains(words), "{words} in {section}");
    }
    assert_eq!(
        between(section, "title=\"", "\""),
        ["on the CPU: 1.0 ms", "waiting for the GPU: 7.0 ms", "presenting: 1.0 ms"]
    );
    assert!(!page.contains("<img>") && page.contains(r#"title="Frame 5: 39.0 ms, slow""#));
    for title in ["Vulkan on the GPU", "Vulkan calls", "Frames"] {
        assert!(page.contains(&format!("\"><h2>{title}</h2>")), "{title}");
    }
}
