//! The views, SQL on them, and the same as Arrow.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{RecordBatch, StringArray};
use arrow_ipc::reader::StreamReader;
use arrow_schema::DataType;
use tempfile::TempDir;

use super::traces::{every_kind, one_process};
use crate::arrow::{ResultBatch, ViewWriter};
use crate::query::{Database, Parameters, QueryError, store};
use cutrace_analysis::table::Cell;
use cutrace_analysis::views::{self, Value, View};
use cutrace_model::{Filter, FilterSpec, RangeSpec, Trace};

struct Stored(Database, TempDir);

impl Stored {
    fn new(mut trace: Trace, filter: Option<Filter>) -> Self {
        let directory = TempDir::new().unwrap();
        store(&mut trace, filter, None, directory.path()).unwrap();
        Self(Database::open(directory.path()).unwrap(), directory)
    }

    /// Each row as `column=value`, without its NULLs.
    fn try_rows(&self, sql: &str, parameters: &str) -> Result<Vec<String>, QueryError> {
        let (mut rows, parameters) = (Vec::new(), serde_json::from_str::<Parameters>(parameters).unwrap());
        self.0.run(sql, &parameters, |answer| {
            let pair = |((name, _), cell): (&(String, _), Cell)| match cell {
                Cell::Empty => None,
                Cell::Integer(number) => Some(format!("{name}={number}")),
                Cell::Id(id) => Some(format!("{name}={id}")),
                Cell::Decimal(number, digits) => Some(format!("{name}={number:.digits$}")),
                Cell::Text(text) => Some(format!("{name}={text}")),
            };
            rows.extend(
                answer
                    .rows
                    .map(|row| Vec::from_iter(answer.columns.iter().zip(row).filter_map(pair)).join(" ")),
            );
            Ok::<_, QueryError>(())
        })?;
        Ok(rows)
    }

    #[track_caller]
    fn rows(&self, sql: &str) -> Vec<String> {
        self.try_rows(sql, "[]").unwrap()
    }
}

/// Each step of 10 ms sleeps for 4, works for 1 in `augment`, and then runs a kernel of 5.
fn training(steps: i64) -> Trace {
    const MS: i64 = 1_000_000;
    let (mut builder, main) = one_process();
    for start in (0..steps).map(|step| step * 10 * MS) {
        builder.os_call(main, "usleep", "", start..start + 4 * MS);
        builder.range(main, "augment", start + 4 * MS..start + 5 * MS - 1000);
        builder.range(main, "step", start..start + 10 * MS);
        let launch = builder.cuda_call(main, "cuLaunchKernel", start + 5 * MS - 1000..start + 5 * MS);
        builder.kernel(launch, "gemm", start + 5 * MS..start + 10 * MS);
        builder.cuda_call(main, "cuCtxSynchronize", start + 5 * MS..start + 10 * MS);
    }
    builder.build()
}

#[test]
fn each_kind_of_event_has_its_row_in_a_view() {
    let stored = Stored::new(every_kind(), None);
    let of_view = |view: View| {
        format!("{}\n{}", view.name(), stored.rows(&format!("SELECT * FROM {}", view.name())).join("\n"))
    };
    insta::assert_snapshot!(View::OF_EVENTS.map(of_view).join("\n\n"));
}

#[test]
fn every_view_begins_with_a_name_and_three_times_and_has_a_value_for_each_column() {
    for view in View::ALL {
        let (names, mut widths) =
            (Vec::from_iter(view.columns().iter().map(|column| column.name)), Vec::new());
        assert_eq!(names[..4], ["name", "start_ns", "end_ns", "duration_ns"]);
        let mut note = |_, row: &[Value]| {
            widths.push(row.len());
            Ok::<_, ()>(())
        };
        views::of_events(&every_kind(), &[view], &mut note).unwrap();
        views::of_timeline(&training(4), None, u64::MAX, None, &[view], &mut note).unwrap();
        widths.dedup();
        assert_eq!(widths, [names.len()], "{view:?}");
    }
}

#[test]
fn a_gap_is_cut_by_its_causes_and_steps_are_numbered() {
    let stored = Stored::new(training(4), None);
    assert_eq!(
        stored.rows("SELECT name, start_ns, duration_ns, range, call, next, gap_end_ns, tid FROM idle WHERE gap_start_ns = 20e6"),
        [
            "name=sleep start_ns=20000000 duration_ns=4000000 range=step call=usleep next=gemm gap_end_ns=25000000 tid=100",
            "name=host_code start_ns=24000000 duration_ns=999000 range=augment next=gemm gap_end_ns=25000000 tid=100",
            "name=launching start_ns=24999000 duration_ns=1000 range=step call=cuLaunchKernel next=gemm gap_end_ns=25000000 tid=100",
        ]
    );
    assert_eq!(
        stored.rows("SELECT name, number, start_ns, duration_ns, is_slow FROM steps WHERE number > 1"),
        [
            "name=step number=2 start_ns=20000000 duration_ns=10000000 is_slow=0",
            "name=step number=3 start_ns=30000000 duration_ns=10000000 is_slow=0"
        ]
    );
}

#[test]
fn idle_time_adds_up_to_the_same_when_a_long_trace_is_read_in_parts() {
    let total = |most_works| {
        let mut total = 0;
        let add = |_, row: &[Value]| {
            let Value::Integer(nanos) = row[3] else { return Err(()) };
            total += nanos;
            Ok(())
        };
        views::of_timeline(&training(90), None, most_works, None, &[View::Idle], add).unwrap();
        total
    };
    assert_eq!([total(u64::MAX), total(30)], [450_000_000; 2]);
}

#[test]
fn a_filter_holds_for_the_views_and_the_tables() {
    let trace = training(4);
    let range = Some(RangeSpec { text: "step".into(), index: Some(2) });
    let filter = Filter::new(&trace, &FilterSpec { range, ..FilterSpec::default() }).unwrap();
    assert_eq!(
        Stored::new(trace, Some(filter)).rows("SELECT start_ns FROM kernels; SELECT start FROM CUPTI_ACTIVITY_KIND_KERNEL; SELECT sum(duration_ns) idle FROM idle"),
        ["start_ns=25000000", "start=25000000", "idle=5000000"]
    );
}

#[test]
fn no_statement_changes_or_makes_a_file() {
    let stored = Stored::new(every_kind(), None);
    let contents = || {
        let files = stored.1.path().read_dir().unwrap().map(|file| file.unwrap().path());
        std::collections::BTreeMap::from_iter(files.map(|path| (path.clone(), std::fs::read(path).unwrap())))
    };
    let (before, new) = (contents(), stored.1.path().join("new").display().to_string());
    for sql in [
        "DELETE FROM kernels",
        "DELETE FROM _kernels",
        "INSERT INTO StringIds VALUES (999, '')",
        "UPDATE NVTX_EVENTS SET start = 0",
        "WITH t AS (SELECT 1) DELETE FROM StringIds",
        "DROP VIEW kernels",
        "CREATE TABLE t (a)",
        "CREATE INDEX i ON StringIds (value)",
        "ALTER TABLE StringIds RENAME TO t",
        "PRAGMA journal_mode = WAL",
        "PRAGMA writable_schema = ON",
        "PRAGMA temp_store_directory = '.'",
        "ANALYZE",
        "VACUUM",
        &format!("VACUUM INTO '{new}'"),
        &format!("VACUUM temp INTO '{new}'; ATTACH '{new}' AS new"),
        &format!("ATTACH 'file:{new}?mode=rwc' AS new"),
        "CREATE TEMP TABLE u (a); CREATE TEMP TRIGGER t AFTER INSERT ON u BEGIN DELETE FROM StringIds; END; INSERT INTO u VALUES (1)",
    ] {
        assert!(matches!(stored.try_rows(sql, "[]"), Err(QueryError::WouldWrite)), "{sql}");
    }
    assert!(contents() == before);
    assert_eq!(
        stored.rows("CREATE TEMP TABLE t AS SELECT 1 a; INSERT INTO t VALUES (2); SELECT sum(a) n FROM t"),
        ["n=3"]
    );
}

#[test]
fn medians_percentiles_deviations_and_patterns_are_functions() {
    let stored = Stored::new(every_kind(), None);
    let of = |functions: &str, list: &str| {
        stored.rows(&format!("SELECT {functions} FROM json_each('{list}')")).concat()
    };
    let figures = "median(value) m, percentile(value, 90) p, percentile(value, 100) top, stdev(value) s";
    assert_eq!(of(figures, "[5, 1, null, 3]"), "m=3.0 p=4.6 top=5.0 s=2.0");
    assert_eq!(of("median(value) m", "[4, 1, 2, 8]"), "m=3.0");
    assert_eq!([of(figures, "[7]"), of(figures, "[]")], ["m=7.0 p=7.0 top=7.0", ""]);
    assert_eq!(of("sum(value REGEXP '(?i)gemm|nccl') n", r#"["sGEMM", "nccl", "add", null]"#), "n=2");
    assert_eq!(of("sqrt(value) r, pow(value, 2) p, floor(value) f", "[2.25]"), "r=1.5 p=5.0625 f=2.0");
    assert!(
        stored.try_rows("SELECT percentile(1, 101)", "[]").unwrap_err().to_string().contains("from 0 to 100")
    );
}

#[test]
fn parameters_stay_values_and_must_match_their_places() {
    let stored = Stored::new(every_kind(), None);
    assert_eq!(stored.try_rows("SELECT ? a; SELECT ? b", r#"["'; --", 0.5]"#).unwrap(), ["a='; --", "b=0.5"]);
    assert_eq!(stored.try_rows("SELECT :x + :x a, 1 a", r#"{"x": 2}"#).unwrap(), ["a=4 a_2=1"]);
    assert!(
        matches!(stored.try_rows("SELECT :y", r#"{"x": 2}"#), Err(QueryError::NoParameter(name)) if name == ":y")
    );
    assert!(matches!(stored.try_rows("SELECT ?", "[1, 2]"), Err(QueryError::TooManyParameters(1))));
}

fn batches(stream: &[u8]) -> Vec<RecordBatch> {
    StreamReader::try_new(stream, None).unwrap().map(Result::unwrap).collect()
}

#[test]
fn a_view_keeps_each_rows_name_across_batches_of_arrow() {
    let ((mut builder, main), mut stream) = (one_process(), Vec::new());
    let name_at = |start: i64| format!("range {}", start / 1000 + start % 3);
    for start in 0..70_000 {
        builder.range(main, &name_at(start), start..start + 1);
    }
    let trace = builder.build();
    let mut writer = ViewWriter::new(&trace, View::Ranges, &mut stream).unwrap();
    views::of_events(&trace, &[View::Ranges], |_, row| writer.push(row)).unwrap();
    writer.finish().unwrap();
    let batches = batches(&stream);
    assert_eq!(Vec::from_iter(batches.iter().map(RecordBatch::num_rows)), [65_536, 4_464]);
    for batch in batches {
        let names = batch["name"].as_dictionary::<Int32Type>().downcast_dict::<StringArray>().unwrap();
        let starts = batch["start_ns"].as_primitive::<Int64Type>().values();
        assert!(names.into_iter().zip(starts).all(|(name, &start)| name == Some(&name_at(start))));
    }
}

#[test]
fn a_column_of_a_result_takes_the_narrowest_type_that_holds_it() {
    let (mut batch, mut stream) = (
        ResultBatch::new(["none", "integer", "real", "text", "huge"].map(|name| (name.into(), None))),
        Vec::new(),
    );
    batch.push(&[Cell::Empty, Cell::Empty, Cell::Integer(1), Cell::Integer(2), Cell::Integer(1)]);
    batch.push(&[Cell::Empty, Cell::Id(7), Cell::Decimal(0.5, 1), "two".into(), u64::MAX.into()]);
    batch.write(&mut stream).unwrap();
    let batch = batches(&stream).remove(0);
    let types = Vec::from_iter(batch.columns().iter().map(|column| column.data_type().clone()));
    assert_eq!(
        types,
        [DataType::Null, DataType::Int64, DataType::Float64, DataType::LargeUtf8, DataType::Float64]
    );
    assert_eq!(Vec::from_iter(batch["integer"].as_primitive::<Int64Type>()), [None, Some(7)]);
    assert_eq!(Vec::from_iter(batch["text"].as_string::<i64>()), [Some("2"), Some("two")]);
}
