//! The functions that people expect of SQL on times and names, and that the bundled SQLite lacks.

use regex_lite::Regex;
use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Error, Result};

type Unary = fn(f64) -> f64;

const MATH: [(&str, Unary); 7] = [
    ("sqrt", f64::sqrt),
    ("exp", f64::exp),
    ("ln", f64::ln),
    ("log2", f64::log2),
    ("log10", f64::log10),
    ("floor", f64::floor),
    ("ceil", f64::ceil),
];

pub fn add_all(database: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    database.create_aggregate_function("median", 1, flags, Percentile)?;
    database.create_aggregate_function("percentile", 2, flags, Percentile)?;
    for name in ["stdev", "stddev"] {
        database.create_aggregate_function(name, 1, flags, Deviation)?;
    }
    for (name, function) in MATH {
        database
            .create_scalar_function(name, 1, flags, move |context| Ok(number(context, 0)?.map(function)))?;
    }
    database.create_scalar_function("pow", 2, flags, |context| {
        Ok(number(context, 0)?.zip(number(context, 1)?).map(|(base, exponent)| base.powf(exponent)))
    })?;
    database.create_scalar_function("regexp", 2, flags, |context| {
        let compile = |pattern: ValueRef| -> Result<Regex, String> {
            let pattern = pattern.as_str().map_err(|_| "REGEXP takes a pattern in quotes")?;
            Regex::new(pattern).map_err(|error| format!("`{pattern}` is no regular expression: {error}"))
        };
        let pattern = context.get_or_create_aux(0, compile)?;
        Ok(context.get_raw(1).as_str().ok().map(|text| pattern.is_match(text)))
    })
}

fn number(context: &Context, at: usize) -> Result<Option<f64>> {
    context.get(at).map_err(|_| Error::UserFunctionError("a function of numbers was given text".into()))
}

/// It lies between the two nearest values, as in NumPy.
struct Percentile;

impl Aggregate<(Vec<f64>, f64), Option<f64>> for Percentile {
    fn init(&self, context: &mut Context) -> Result<(Vec<f64>, f64)> {
        let percent = if context.len() == 2 { context.get(1).ok() } else { Some(50.0) };
        let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
        let wrong =
            || Error::UserFunctionError("percentile takes a column and a number from 0 to 100".into());
        Ok((Vec::new(), percent.ok_or_else(wrong)?))
    }

    fn step(&self, context: &mut Context, (values, _): &mut (Vec<f64>, f64)) -> Result<()> {
        values.extend(number(context, 0)?);
        Ok(())
    }

    fn finalize(&self, _: &mut Context, state: Option<(Vec<f64>, f64)>) -> Result<Option<f64>> {
        Ok(state.filter(|(values, _)| !values.is_empty()).map(|(mut values, percent)| {
            let place = (values.len() - 1) as f64 * percent / 100.0;
            let (_, &mut below, higher) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
            let above = higher.iter().copied().reduce(f64::min).unwrap_or(below);
            below + (above - below) * place.fract()
        }))
    }
}

/// The standard deviation of a sample. Its state is the count, the mean, and the sum of squares about that.
struct Deviation;

impl Aggregate<[f64; 3], Option<f64>> for Deviation {
    fn init(&self, _: &mut Context) -> Result<[f64; 3]> {
        Ok([0.0; 3])
    }

    fn step(&self, context: &mut Context, [count, mean, squares]: &mut [f64; 3]) -> Result<()> {
        if let Some(value) = number(context, 0)? {
            let distance = value - *mean;
            *count += 1.0;
            *mean += distance / *count;
            *squares += distance * (value - *mean);
        }
        Ok(())
    }

    fn finalize(&self, _: &mut Context, state: Option<[f64; 3]>) -> Result<Option<f64>> {
        Ok(state
            .filter(|&[count, ..]| count > 1.0)
            .map(|[count, _, squares]| (squares / (count - 1.0)).sqrt()))
    }
}
