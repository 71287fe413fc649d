//! What a filter and two computed columns cost capture, beside the same table without them.

use anyhow::Result;

use super::rows::{ORDERS, refresh};
use super::{Figures, cpu_seconds, finish, start_with};
use crate::compare::expressions::{Computed, Expressions, Kind};
use crate::{Role, Stack};

const TABLE: &str = "bench.orders";

/// The filter keeps nearly every row, so that it saves no work.
fn expressions() -> Expressions {
    let computed = |name, text: &str, kind| Computed {
        name,
        text: text.to_owned(),
        kind,
    };
    let domain = "LOWER(SUBSTRING_INDEX(email, '@', -1))";
    let money = Kind::Decimal {
        precision: 17,
        scale: 2,
    };
    Expressions {
        filter: Some("shop_id <> 7 AND status <> 'draft'".to_owned()),
        computed: vec![
            computed("domain", domain, Kind::VarChar { length: 120 }),
            computed("total", "quantity * amount", money),
        ],
    }
}

pub async fn measure(stack: &Stack, rows: u64) -> Result<Figures> {
    stack.mysql.run_script(ORDERS).await?;
    let plain = costs(stack, rows, None).await?;
    stack.mysql.sql.execute("TRUNCATE bench.orders").await?;
    stack.doris.sql.execute("DROP DATABASE bench").await?;
    let shaped = costs(stack, rows, Some(expressions())).await?;
    let mut figures = Figures::new();
    for (place, path) in ["inserts", "updates", "snapshot"].iter().enumerate() {
        let (plain, shaped) = (plain[place], shaped[place]);
        figures.extend([
            (format!("{path}, plain"), plain, "CPU-µs a row"),
            (format!("{path}, with expressions"), shaped, "CPU-µs a row"),
            (format!("{path}, speed kept"), 100.0 * plain / shaped, "%"),
        ]);
    }
    Ok(figures)
}

/// Capture's CPU-µs for each row that is inserted, updated and read.
async fn costs(stack: &Stack, rows: u64, expressions: Option<Expressions>) -> Result<Vec<f64>> {
    let settings = expressions.as_ref().map(|it| it.to_toml(TABLE));
    let mut pipeline = start_with(stack, &settings.unwrap_or_default())?;
    let expected = expressions.map(|it| (TABLE.to_owned(), it));
    pipeline.comparison.expressions.extend(expected);
    pipeline.command(&["wait"]).await?;
    let mut seconds = Vec::new();
    for procedure in ["fill", "churn"] {
        // A capture that keeps running has its collations already, as it would in use.
        pipeline.service(Role::Capture).freeze()?;
        let [before, ..] = cpu_seconds(&pipeline)?;
        let call = format!("CALL bench.{procedure}({rows})");
        stack.mysql.sql.execute(&call).await?;
        pipeline.service(Role::Capture).thaw()?;
        pipeline.command(&["wait"]).await?;
        seconds.push(cpu_seconds(&pipeline)?[0] - before);
    }
    let [before, ..] = cpu_seconds(&pipeline)?;
    refresh(&pipeline).await?;
    seconds.push(cpu_seconds(&pipeline)?[0] - before);
    finish(pipeline).await?;
    Ok(seconds.iter().map(|it| it * 1e6 / rows as f64).collect())
}
