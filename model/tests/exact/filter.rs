//! Which events pass a filter.

use cutrace_model::{Filter, FilterError, FilterSpec, Nanos, RangeSpec, Trace, TraceBuilder};

use crate::file::described;

fn filtered(spec: FilterSpec) -> Result<Trace, FilterError> {
    let mut builder = TraceBuilder::new();
    let (train, load) = (builder.process("train", 100), builder.process("load", 200));
    builder.process_of(train).rank = Some(3);
    builder.range(train, "step", 0..40);
    builder.range(train, "step", 50..90).domain = builder.name("loop");
    let call = builder.cuda_call(train, "cuLaunchKernel", 10..20);
    builder.kernel(call, "gemm", 45..60).device = 1;
    builder.os_call(train, "write", "", 35..48);
    builder.os_call(load, "read", "", 5..15);
    let mut trace = builder.build();
    trace.filter = Some(Filter::new(&trace, &spec)?);
    Ok(trace)
}

fn passing(spec: FilterSpec) -> String {
    described(&filtered(spec).unwrap()).join(", ")
}

fn range(text: &str, index: Option<usize>) -> FilterSpec {
    FilterSpec { range: Some(RangeSpec { text: text.into(), index }), ..FilterSpec::default() }
}

fn process(typed: &str) -> FilterSpec {
    FilterSpec { processes: vec![typed.into()], ..FilterSpec::default() }
}

fn from(start: i64) -> FilterSpec {
    FilterSpec { time: Some((Some(Nanos(start)), None)), ..FilterSpec::default() }
}

#[test]
fn a_time_passes_what_overlaps_it() {
    assert_eq!(passing(from(49)), "work 45..60, step 50..90");
}

#[test]
fn a_range_passes_what_lies_or_was_launched_inside_it_in_its_own_process() {
    for spec in [range("step", Some(0)), range("step@default", None), range(":step", None)] {
        assert_eq!(passing(spec), "cuLaunchKernel 10..20, step 0..40, work 45..60");
    }
    for spec in [range("step@*", Some(1)), range("step@loop", None), range("loop:step", None)] {
        assert_eq!(passing(spec), "step 50..90");
    }
}

#[test]
fn a_process_goes_by_its_name_its_pid_or_its_rank() {
    assert_eq!([passing(process("load")), passing(process("200"))], ["read 5..15"; 2]);
    assert_eq!(passing(process("rank:3")), passing(process("train")));
}

#[test]
fn a_filter_that_nothing_could_pass_says_what_the_trace_has() {
    for (spec, message) in [
        (from(91), "the time is outside the trace, which runs from 0 ns to 90 ns"),
        (process("serve"), "the trace has no process `serve`; it has train (100), load (200)"),
        (FilterSpec { gpus: vec![0], ..FilterSpec::default() }, "the trace has no GPU 0; it has GPU 1"),
        (range("stpe", None), "the trace has no NVTX range `stpe`; it has `step`"),
        (range("step", Some(2)), "the instances of `step` are numbered from 0 to 1"),
    ] {
        assert_eq!(filtered(spec).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_name_with_no_counter_passes_the_ranges_of_that_stem_unless_some_have_it_in_full() {
    let mut builder = TraceBuilder::new();
    let main = builder.process("serve", 100);
    for (start, name) in (0..).step_by(10).zip(["request 1", "request 2", "load", "load 2", "blocks.4.mlp"]) {
        builder.range(main, name, start..start + 5);
    }
    let mut trace = builder.build();
    let mut passing = |text| {
        trace.filter = None;
        trace.filter = Some(Filter::new(&trace, &range(text, None)).unwrap());
        described(&trace).join(", ")
    };
    assert_eq!(passing("request"), "request 1 0..5, request 2 10..15");
    assert_eq!(passing("request 2"), "request 2 10..15");
    assert_eq!(passing("load"), "load 20..25");
    assert_eq!(passing("blocks.N.mlp"), "blocks.4.mlp 40..45");
}

#[test]
fn a_trace_that_is_counted_from_its_start_has_the_same_events_under_the_same_filter() {
    const LATE: i64 = 60_000;
    let mut builder = TraceBuilder::new();
    let main = builder.process("train", 100);
    for start in [LATE, LATE + 50] {
        builder.range(main, "step", start..start + 40);
        let call = builder.cuda_call(main, "cuLaunchKernel", start + 10..start + 20);
        builder.kernel(call, "gemm", start + 30..start + 45);
    }
    builder.metadata.start = Nanos(LATE);
    let mut trace = builder.build();
    let began_at = trace.start_time().unwrap();
    let spec = FilterSpec { time: Some((Some(Nanos(LATE + 42)), None)), ..range("step", None) };
    trace.filter = Some(Filter::new(&trace, &spec).unwrap());

    let (trace, mut times) = (trace.counted_from_start(), Vec::new());
    trace.for_each_event(|event| {
        times.push((
            event.start.0,
            event.end.unwrap().0,
            event.gpu_work().map(|work| work.launch.unwrap().start.0),
        ));
    });
    assert_eq!(times, [(30, 45, Some(10)), (60, 70, None), (50, 90, None), (80, 95, Some(60))]);
    assert_eq!([trace.start.0, trace.duration.0, trace.zero_in_file.0], [0, 95, LATE]);
    assert_eq!(trace.start_time().unwrap().as_nanosecond() - began_at.as_nanosecond(), LATE.into());
}
