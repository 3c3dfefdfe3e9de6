//! What the builder works out, and the descriptions of flat events.

use std::collections::HashSet;

use cutrace_model::{Detail, FieldType, FieldValue, Flat, Metric, NameId, Quantity, Style, TraceBuilder};

use crate::file::{described, events};

#[test]
fn ranges_get_their_depths_and_a_launch_its_innermost_range_in_whatever_order_they_are_added() {
    let mut builder = TraceBuilder::new();
    let main = builder.process("train", 100);
    let call = builder.cuda_call(main, "cuLaunchKernel", 25..26);
    builder.kernel(call, "gemm", 100..200);
    for (name, time) in [("inner", 20..30), ("later", 40..50), ("outer", 10..90)] {
        builder.range(main, name, time);
    }
    let trace = builder.build();
    let order = ["cuLaunchKernel 25..26", "inner 20..30", "later 40..50", "outer 10..90", "work 100..200"];
    assert_eq!(described(&trace), order);
    let all = events(&trace);
    let depths = all.iter().filter_map(|event| match event.detail {
        Detail::Range(_, Style::PushPop { depth }) => Some(depth),
        _ => None,
    });
    assert_eq!(depths.collect::<Vec<_>>(), [1, 1, 0]);
    assert_eq!(all[4].gpu_work().unwrap().launch.unwrap().range, trace.names.find("inner"));
}

#[test]
fn a_flat_event_comes_back_from_its_values_and_not_from_wrong_ones() {
    let metric = Flat::Metric(Metric { device: 1, uuid: NameId(5), quantity: Quantity::Power, value: 9 });
    let mut values: Vec<FieldValue> = metric.fields().map(|(_, value)| value).collect();
    assert_eq!(values[2], FieldValue::Word("power (mW)"));
    assert_eq!(Flat::from_values(Metric::KIND, values.clone()), Some(metric));
    assert_eq!(Flat::from_values(Metric::KIND, values[..3].to_vec()), None);
    values[2] = FieldValue::Word("a quantity of a later release");
    assert_eq!(Flat::from_values(Metric::KIND, values), None);
}

#[test]
fn every_flat_kind_has_its_own_name_and_table_and_exactly_one_title() {
    let mut seen = HashSet::new();
    for kind in Flat::KINDS {
        assert!(seen.insert(kind.name) && seen.insert(kind.table));
        let is_of_nsys = kind.table.starts_with("CUDA_UM_") || kind.table.starts_with("CUPTI_ACTIVITY_KIND_");
        assert!(is_of_nsys || kind.table.starts_with("CUTRACE_"), "{}", kind.table);
        let titles =
            kind.fields.iter().filter(|field| field.is_title && field.field_type != FieldType::Number);
        assert_eq!(titles.count() + usize::from(!kind.title.is_empty()), 1, "{}", kind.name);
    }
}

#[test]
fn the_manual_lists_every_flat_kind_with_its_table_and_its_keys() {
    let (sqlite, exports) =
        (include_str!("../../../docs/sqlite.md"), include_str!("../../../docs/exports.md"));
    for kind in Flat::KINDS {
        assert!(sqlite.contains(&format!("| `{}` |", kind.table)), "docs/sqlite.md lacks {}", kind.table);
        let row = exports.lines().find(|line| line.starts_with(&format!("| `{}` |", kind.name)));
        let row = row.unwrap_or_else(|| panic!("docs/exports.md lacks {}", kind.name));
        for key in kind.fields.iter().filter_map(|field| field.key) {
            assert!(row.contains(&format!("`{key}`")), "docs/exports.md lacks {key} of {}", kind.name);
        }
    }
}
