//! `cutrace stats` and `info` tell the truth, in every format, whatever the names.

use crate::support::gpu::{cuda_guest, gpu_sandbox};
use crate::support::*;

const STATISTICS: &str = "Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns)";

/// Works each row of a summary out again, from the export's durations for its name.
#[track_caller]
fn assert_report_equals_sql(run: &Recorded, report: &str, events: &str) {
    let number = |text: &str| text.parse::<f64>().unwrap();
    let all = number(&run.query(&format!("SELECT total(length) FROM ({events})"))[0]);
    let rows = run.report(report);
    assert_eq!([rows.len().to_string()], *run.query(&format!("SELECT count(DISTINCT name) FROM ({events})")));
    assert!(!rows.is_empty() && rows.is_sorted_by_key(|row| -number(&row["Total Time (ns)"])));
    for row in rows {
        let name = row.get("Range").or(row.get("Name")).unwrap();
        let lengths: Vec<f64> = run
            .query(&format!("SELECT length FROM ({events}) WHERE name = '{name}' ORDER BY 1"))
            .iter()
            .map(|text| number(text))
            .collect();
        let (count, total) = (lengths.len(), lengths.iter().sum::<f64>());
        let mean = total / count as f64;
        let variance =
            lengths.iter().map(|length| (length - mean).powi(2)).sum::<f64>() / (count.max(2) - 1) as f64;
        let median = (lengths[(count - 1) / 2] + lengths[count / 2]) / 2.0;
        let wanted =
            [100.0 * total / all, total, mean, median, lengths[0], lengths[count - 1], variance.sqrt()];
        for (column, wanted) in
            ["Time (%)", "Total Time (ns)"].into_iter().chain(STATISTICS.split(',')).zip(wanted)
        {
            assert!(
                (number(&row[column]) - wanted).abs() <= 0.0501,
                "{name} {column}: {} is not {wanted}",
                row[column]
            );
        }
    }
}

#[test]
fn every_figure_equals_one_worked_out_from_the_export() {
    let script = "$0 many 30000; $0 odd 7; $0 even 10 exit; $1; $2";
    let program =
        ["sh", "-c", script, &guest("ranges.c"), &guest("nvtx_classes.cpp"), &cuda_guest("cuda_arguments.c")];
    let run = gpu_sandbox().with("SIM_DEVICES", "2").record(Way::Profile, "", &program);
    let ranges = "SELECT coalesce((SELECT text FROM NVTX_EVENTS WHERE eventType = 75 AND domainId = range.domainId), '')
            || ':' || coalesce(text, (SELECT value FROM StringIds WHERE id = textId)) AS name, end - start AS length
        FROM NVTX_EVENTS AS range WHERE end IS NOT NULL AND eventType";
    // Only the ranges of a named domain need the look-up, which is slow without an index.
    run.query("CREATE INDEX types ON NVTX_EVENTS (eventType)");
    assert_report_equals_sql(&run, "nvtx_sum", &format!("{ranges} IN (59, 60)"));
    assert_report_equals_sql(&run, "nvtx_pushpop_sum", &format!("{ranges} = 59"));
    assert_report_equals_sql(&run, "nvtx_startend_sum", &format!("{ranges} = 60"));
    for (report, table) in [("osrt_sum", "OSRT_API"), ("cuda_api_sum", "CUPTI_ACTIVITY_KIND_RUNTIME")] {
        assert_report_equals_sql(
            &run,
            report,
            &format!(
                "SELECT value AS name, end - start AS length FROM {table} JOIN StringIds ON id = nameId"
            ),
        );
    }
}

#[test]
fn quiet_csv_is_the_table_alone_with_the_columns_that_scripts_expect() {
    let run = Sandbox::new().record(Way::Profile, "-t nvtx", &[&guest("ranges.c"), "x", "1500"]);
    let reports = [
        ("nvtx_sum", "Instances", "Style,Range", 1),
        ("nvtx_pushpop_sum", "Instances", "Range", 1),
        ("nvtx_startend_sum", "Instances", "Range", 0),
        ("osrt_sum", "Num Calls", "Name", 0),
        ("cuda_api_sum", "Num Calls", "Name", 0),
    ];
    for (report, count, key, rows) in reports {
        let ran = run.read(&format!("stats -q -f csv -r {report}"));
        assert_eq!(
            ran.stdout.lines().next().unwrap(),
            format!("Time (%),Total Time (ns),{count},{STATISTICS},{key}")
        );
        assert_eq!((ran.stdout.lines().count(), ran.stderr.is_empty()), (1 + rows, rows > 0));
    }
    let json: serde_json::Value =
        serde_json::from_str(&run.read("stats -q -f json -r nvtx_sum").stdout).unwrap();
    assert_eq!(
        (&json[0]["Instances"], &json[0]["Time (%)"], &json[0]["Style"]),
        (&1500.into(), &100.0.into(), &"PushPop".into())
    );

    let paired = run.read("stats -r nvtx_sum,nvtx_pushpop_sum -r osrt_sum -f column,csv").stdout;
    for part in [
        " ** NVTX Range Summary (nvtx_sum):",
        " 1,500 ",
        ",1500,",
        "SKIPPED: report1.cutrace does not contain OS Runtime data. No OS-runtime events",
    ] {
        assert_contains(&paired, part);
    }
}

#[test]
fn a_closed_pipe_ends_the_output_quietly() {
    let recorded = Sandbox::new().record(Way::Profile, "-t nvtx", &[guest("nvtx_names.c")]);
    for format in ["column", "csv", "json"] {
        let script = "set -o pipefail; $0 stats -f $1 report1.cutrace | head -c 1";
        assert_eq!(
            run(recorded.sandbox.command(&["bash", "-c", script, CUTRACE, format])).succeeded().stderr,
            ""
        );
    }
}

#[test]
fn the_manuals_query_finds_every_range_around_a_launch() {
    let manual = include_str!("../docs/sqlite.md");
    let query = manual.split("```sql").nth(1).unwrap().split("```").next().unwrap();
    let rows = gpu_sandbox().record_scene("", "everything").query(query.trim());
    assert_eq!(
        rows.iter().map(|row| row.rsplit_once('|').unwrap().0).collect::<Vec<_>>(),
        ["inner|1", "outer|7"]
    );
}
