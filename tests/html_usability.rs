//! The report's search, names and charts: by keyboard, on a phone, in a notebook and on paper, in both browsers.

use cutrace_export::ExportType;
use cutrace_model::{Detail, MemoryKind, MemoryUse, Trace, TraceBuilder};

use crate::support::*;

const MS: i64 = 1_000_000;
const PAGE: &str = "run.html";

fn elementwise(number: i64) -> String {
    format!(
        "void at::native::vectorized_elementwise_kernel<4, at::native::Op{number}Functor<float>, char*>(int, float*)"
    )
}

/// Eight steps of two products, of which step 5 is slow. The first step also has 302 small kernels.
fn training() -> Trace {
    let mut builder = TraceBuilder::new();
    let main = builder.process("train", 1);
    let mut now = 0;
    for step in 0..8 {
        let (start, forward) = (now, if step == 5 { 24 * MS } else { 6 * MS });
        for (name, side, length) in [("forward", 2000, forward), ("backward", 1000, 3 * MS)] {
            let shapes = format!(r#"{{"shapes":[[{side},1000],[1000,1000]],"types":["float","float"]}}"#);
            let fields = builder.name(&shapes);
            builder.range(main, name, now + 1..now + length);
            builder.range(main, "aten::mm", now + 2..now + 100).fields[0] = fields;
            let call = builder.cuda_call(main, "cuLaunchKernel", now + 10..now + 20);
            builder.kernel(call, "gemm", now + 100..now + length);
            now += length;
        }
        let small = (0..300).map(elementwise).chain(["ncclDevKernel_AllReduce".into(), "[memset]".into()]);
        for (at, name) in (0..).zip(small).filter(|_| step == 0) {
            let call = builder.cuda_call(main, "cuLaunchKernel", now + 1000 * at..now + 1000 * at + 10);
            builder.kernel(call, &name, now + 1000 * at + 20..now + 1000 * at + 520 - at);
        }
        now += MS;
        builder.range(main, "step", start..now);
        let (address, memory) = (64 << step, MemoryKind::Device);
        let used = MemoryUse {
            correlation: 0,
            address,
            bytes: 1 << 20,
            memory,
            device: 0,
            context: 1,
            is_freed: false,
        };
        builder.instant(main, start + 5, Detail::MemoryUse(used));
    }
    builder.build()
}

fn reported(trace: &Trace) -> Sandbox {
    let sandbox = Sandbox::new();
    ExportType::Sqlite.write(trace, &sandbox.path("run.sqlite")).unwrap();
    sandbox.cutrace(&["report", "run.sqlite"]).succeeded();
    sandbox
}

fn check_in(browser: &str) {
    let checks = "search drawn_as_written whole_name charts_by_keyboard phone notebook";
    let found = reported(&training()).check_page_in(browser, PAGE, checks);
    let wanted = [
        // Two patterns, and a name that is past row 256.
        "2 of 303",
        "10 of 303",
        "1 of 303",
        // A pasted name, a name that as a pattern matches all, no valid pattern, and a name from a terminal.
        "1 of 303",
        "1 of 303",
        "300 of 303",
        "1 of 303",
        "0 of 303",
        "303 rows, 303 names",
        &elementwise(299),
        "Step 5: 28.0 ms, slow",
        "Step 1: 10.0 ms",
        "aten::mm of m=2000 n=1000 k=1000, fp32: 0.48 TFLOP/s, 200.00 FLOPs a byte, 66.0 ms in all",
        "aten::mm of m=1000 n=1000 k=1000, fp32: 0.67 TFLOP/s, 166.67 FLOPs a byte, 24.0 ms in all",
        "1 MiB in all: 1 MiB",
        "8 MiB in all: 8 MiB",
        "aten::mm: 66.0 ms, 73.2% of 90.1 ms",
        "backward: 24.0 ms, 26.6% of 90.1 ms",
        "Copied",
    ];
    assert_eq!(found.lines().collect::<Vec<_>>(), wanted);
}

#[test]
fn the_page_can_be_used_in_chromium() {
    skip_without!(Chromium);
    check_in("chromium");
}

#[test]
fn the_page_can_be_used_in_firefox() {
    skip_without!(Firefox);
    check_in("firefox");
}

#[test]
fn printing_leaves_no_sheet_blank_and_cuts_no_table_off() {
    skip_without!(Chromium, PythonClients);
    assert_eq!(reported(&training()).check_page(PAGE, "printed"), "True True True\n");
}

#[test]
fn a_search_says_when_rows_are_not_in_the_file() {
    skip_without!(Chromium);
    let mut builder = TraceBuilder::new();
    let main = builder.process("train", 1);
    // JSON spells each `<` in six bytes, so these would take 6 MB.
    for (at, letter) in (0..).zip('a'..='t') {
        builder.range(main, &format!("{letter}{}", "<".repeat(50_000)), at * MS..(at + 1) * MS);
    }
    assert_eq!(
        reported(&builder.build()).check_page(PAGE, "search_of_a_cut_table"),
        "0 of 14. 6 more are not in this file, so search `cutrace stats -r nvtx_sum:stem` too\n"
    );
}
