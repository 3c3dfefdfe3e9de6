//! NVTX, from each of its libraries and in each of its forms.

use crate::support::build::dependency;
use crate::support::*;

/// Type, text, registered text, domain, category, colour, the six payloads, and whether it ended.
const EVENTS: &str = "
    SELECT eventType, text, (SELECT value FROM StringIds WHERE id = textId),
        (SELECT text FROM NVTX_EVENTS WHERE eventType = 75 AND domainId = event.domainId), category, color,
        uint64Value, int64Value, doubleValue, uint32Value, int32Value, floatValue, end >= start
    FROM NVTX_EVENTS AS event ORDER BY start";

fn assert_every_form_is_recorded(program: String) {
    for way in BOTH_WAYS {
        let run = Sandbox::new().record(way, "", &[&program]);
        let wanted = [
            "39|main thread|||||||||||",
            "33|three|||3||||||||",
            "34|mark A|||||||||||",
            "34|mark W ✓😀|||||||||||",
            "34|colour|||3|4278255360|||||||",
            "34|u64|||||1099511627776||||||",
            "34|i64||||||-5|||||",
            "34|f64|||||||2.5||||",
            "34|u32||||||||0|||",
            "34|i32|||||||||-7||",
            "34|f32||||||||||0.25|",
            "75|io||io|||||||||",
            "75|größe||größe|||||||||",
            "33|four||io|4||||||||",
            "59|push A|||||||||||1",
            "59|push W|||||||||||1",
            "59|in domain||io|||||||||1",
            "59|push Ex|||||||||||1",
            "34||registered A|größe|||||||||",
            "60||registered W|größe|||||||||1",
            "60|start W|||||||||||1",
            "60|start Ex|||||||||||1",
            "60|start A|||||||||||1",
            "39|wörker|||||||||||",
            "60|never ended|||||||||||",
            "76|||io|||||||||",
        ];
        assert_eq!(run.query(EVENTS), wanted);
        let name_of = |tid| {
            format!(
                "(SELECT value FROM ThreadNames AS named JOIN StringIds ON id = nameId WHERE named.globalTid = event.{tid})"
            )
        };
        let ends = format!(
            "SELECT {}, {} FROM NVTX_EVENTS AS event WHERE text = 'start A'",
            name_of("globalTid"),
            name_of("endGlobalTid")
        );
        assert_eq!(run.query(&ends), ["main thread|wörker"]);
        let streams =
            run.query("SELECT kind, handle, value FROM CUTRACE_CUDA_NAMES JOIN StringIds ON id = nameId");
        assert_eq!(streams, ["stream|4096|copies", "stream|8192|kernels"]);
        run.assert_counts(
            "nvtx_pushpop_sum",
            &[(":push A", 1), (":push W", 1), (":push Ex", 1), ("io:in domain", 1)],
        );
        run.assert_counts(
            "nvtx_startend_sum",
            &[(":start A", 1), (":start W", 1), (":start Ex", 1), ("größe:registered W", 1)],
        );
    }
}

#[test]
fn every_form_is_recorded_from_the_v3_headers() {
    assert_every_form_is_recorded(guest("nvtx_forms.c"));
}

#[test]
fn every_form_is_recorded_from_the_legacy_library() {
    let guest = Guest::new("nvtx_forms.c").flags(&[
        "-DLEGACY",
        "-isystem",
        &dependency("cuda-11.8/nvidia/nvtx/include"),
    ]);
    assert_every_form_is_recorded(
        guest.linked_to(&dependency("cuda-11.8/nvidia/nvtx/lib/libnvToolsExt.so.1")).build(),
    );
}

#[test]
fn the_cpp_classes_are_recorded() {
    let run = Sandbox::new().record(Way::Profile, "", &[guest("nvtx_classes.cpp")]);
    run.assert_counts("nvtx_sum", &[(":all", 1), ("engine:step", 3), ("engine:unique", 1)]);
    assert_eq!(
        run.query("SELECT printf('%x', color), int32Value FROM NVTX_EVENTS WHERE text = 'all'"),
        ["ff010203|42"]
    );
}

#[test]
fn names_stay_right_in_a_reused_buffer_and_past_the_size_of_the_cache() {
    let run = Sandbox::new().record(Way::Profile, "-t nvtx", &[guest("nvtx_names.c")]);
    let numbered =
        (0..5000).map(|number| if number % 10 == 0 { format!("{number:03000}") } else { number.to_string() });
    let numbered = numbered.flat_map(|name| [(format!(":{name}"), 2), (format!("d:{name}"), 2)]);
    let others = [(":".into(), 2), (format!(":{}", "x".repeat(16_000)), 2), (":still right".into(), 1)];
    assert!(run.counts("nvtx_sum") == numbered.chain(others).collect());
    assert_eq!(run.warnings(), ["name-cut", "nvtx-unbalanced-pop"]);
    assert_contains(&run.diagnostic("name-cut"), "2 names");
}

#[test]
fn a_change_of_any_one_byte_in_a_buffer_is_another_name() {
    let run = Sandbox::new().record(Way::Profile, "-t nvtx", &[guest("nvtx_buffer.c")]);
    let mut wanted = vec![(":across two pages".to_string(), 2), (":ac".into(), 2)];
    for len in 1..=40 {
        wanted.push((format!(":{}", "a".repeat(len)), 2 * len as u64 + 1 + u64::from(len < 40)));
        wanted.extend((0..len).map(|at| (format!(":{}b{}", "a".repeat(at), "a".repeat(len - at - 1)), 1)));
    }
    assert_eq!(run.counts("nvtx_sum"), wanted.into_iter().collect());
}

#[test]
fn a_constructor_that_runs_before_ours_is_recorded() {
    let program = Guest::new("ranges.c")
        .linked_to(&Guest::new("early_constructor.c").library("libearly.so").build())
        .build();
    for way in BOTH_WAYS {
        let run = Sandbox::new().record(way, "", &[&program, "main", "1"]);
        run.assert_counts("nvtx_sum", &[(":early", 1), (":main", 1)]);
        run.assert_counts("osrt_sum", &[("usleep", 1)]);
    }
}

#[test]
fn an_empty_nvtx_report_says_why() {
    let ranges = [&guest("ranges.c"), "x", "1"];
    let reason = |run: Recorded| run.read("stats -r nvtx_sum").stdout;
    assert_contains(
        &reason(Sandbox::new().record(Way::Profile, "-t osrt", &ranges)),
        "switched off. Add nvtx to --trace",
    );
    assert_contains(
        &reason(Sandbox::new().record(Way::Profile, "", &["true"])),
        "made no NVTX mark or range",
    );
    let taken =
        Sandbox::new().with("NVTX_INJECTION64_PATH", "/opt/other.so").record(Way::Profile, "", &ranges);
    assert_contains(&reason(taken), "NVTX_INJECTION64_PATH is /opt/other.so. Unset it");
}
